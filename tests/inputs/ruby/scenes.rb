# Ruby programs with known call chains: `scenes.rb NAME[,NAME] [SECONDS]` plays them.
# The tests look lines up by the comments that end them.
SECONDS = Float(ARGV[1] || 0.2)

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def count
  sum = turn = 0
  (sum ^= turn; turn += 1) while turn < 20_000 && sum.itself # in count
end

def spin(length = SECONDS)
  finish = now + length
  count while now < finish # in spin
end

module Store
  module Till
    def café
      'till' =~ /t/
      spin # in café
    end
  end

  # Its name is not its first instance variable.
  Shop = Class.new do
    @opens = 'early'
    include Till

    def self.open
      new.serve # in open
    end

    define_method(:serve) do
      café # in serve
    end
  end
end

def chain
  Store::Shop.open # in chain
end

def callback
  [1, 2].sort do # in callback
    spin # in comparison
    0
  end
end

def worker
  spin # in worker
end

def in_thread = Thread.new { worker }.join

def in_fiber
  Fiber.new do
    Fiber.yield
    spin # in fiber
  end.tap(&:resume).resume
end

# The call is far into its method, past the first blocks of the index of lines.
eval "def long\n#{"now\n" * 700}spin\n#{"now\n" * 50}end", nil, 'long.rb', 1

# Each class and method is freed or moved before the next is made, and many take the same address.
def reuse
  (10..29).each do |number|
    eval "class ::Made#{number}; def run = spin(SECONDS / 10); end", nil, "#{number}.rb"
    Object.const_get("Made#{number}").new.run
    Object.send(:remove_const, "Made#{number}")
    number % 5 == 0 ? GC.compact : GC.start
  end
end

# Here all three addresses in a frame come again: of its bytecode, its instruction and its method.
(10..29).each { |number| eval "def callee#{number} = spin(SECONDS / 20)" }

def twins
  sources = (10..29).map { |number| "def twin = callee#{number}" }
  files = (10..29).map { |number| "twin#{number}.rb" }
  sources.zip(files) do |source, file|
    eval source, TOPLEVEL_BINDING, file
    send(:twin)
    Object.remove_method(:twin)
    GC.start
  end
end

def descend(depth, length)
  depth.zero? ? spin(length) : descend(depth - 1, length)
end

def deep
  descend(30, SECONDS)
end

def nest(depth, length)
  depth.zero? ? spin(length) : [1, 2].sort { nest(depth - 1, length); 0 }
end

# Under YJIT, C enters compiled code at each level, once the first rounds have made it hot.
def nested
  5.times { nest(20, 0) }
  nest(20, SECONDS)
end

30.times { |level| eval "def level#{level} = #{level == 29 ? 'spin' : "level#{level + 1}"}" }

def varied
  level0 while true
end

def forever
  File.write('started', '')
  deep while true
end

def hangs
  File.write('started', '')
  sleep 1000 # in hangs
end

spin(0.02)
sleep Float(ENV['SETTLE'] || 0)
scenes = ARGV[0].split(',')
send(scenes.shift) until scenes.empty? # in main
