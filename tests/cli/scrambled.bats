#!/usr/bin/env bats
# Fuzzes the runtimes' stages with the memory of real programs. SEED=N tries other damage.

load common
load symbols
load runtimes

INPUTS=$ROOT/tests/inputs

busiest_thread() {
    awk '$1 > most { most = $1; file = FILENAME } END { split(file, parts, "/"); print parts[5] }' \
        "/proc/$1"/task/*/schedstat
}

has_run() {
    [ "$(cut -d' ' -f1 "/proc/$1/task/$(busiest_thread "$1")/schedstat")" -gt $(($2 * 1000000)) ]
}

# withstands MILLISECONDS COMMAND...: the command is busy for ever, and in its stride after so long.
withstands() {
    local program recorder turn
    gcc -O1 -shared -fPIC -fno-stack-protector -D_GNU_SOURCE -o scramble.so "$INPUTS/runtimes/scramble.c"
    background ktally record --no-inline -F 2999 -o out.folded -- env SETTLE=0 LD_PRELOAD="$PWD/scramble.so" "${@:2}" 2>stderr
    recorder=$PID
    eventually test -s pid
    program=$(<pid)
    eventually has_run "$program" "$1"
    eventually stays_idle "$recorder"
    for turn in 1 2 3; do
        kill -s RTMIN+5 "$(busiest_thread "$program")"
        eventually test -e "scrambled$turn"
    done
    kill -KILL "$program"
    wait "$recorder" || is $? 137

    # Children of one name have one stack above the handler, so it is the damage that makes them differ.
    sed -n 's/^\(scrambled.*\);on_signal.*/\1/p' out.folded | sort -u >damaged
    grep -Eq ':[0-9]+[)]' damaged
    holds "$(wc -l <damaged) > 3"
    iconv -f UTF-8 -t UTF-8 out.folded >/dev/null
    LC_ALL=C run ! grep '[[:cntrl:]]' out.folded
    run ! grep -v ' [0-9][0-9]*$' out.folded
}

@test "a scrambled Python" { withstands 100 /usr/bin/python3 "$INPUTS/python/scenes.py" forever; }
@test "a scrambled Ruby" { withstands 150 /usr/bin/ruby --disable-gems "$INPUTS/ruby/scenes.rb" varied; }
@test "a scrambled PHP" { withstands 100 /usr/bin/php "$INPUTS/php/scenes.php" varied; }
@test "a scrambled Perl" { withstands 100 /usr/bin/perl "$INPUTS/perl/scenes.pl" varied; }

@test "a scrambled Node" {
    needs_conda nodejs 24
    withstands 200 "$CONDA/bin/node" "$INPUTS/node/scenes.js" deep 1000
}

@test "a scrambled JVM" {
    echo 'class Busy { static long turns;
        static void descend(int depth) { if (depth > 0) descend(depth - 1); else for (int i = 0; i < 9999; i++) turns ^= i; turns++; }
        public static void main(String[] words) { while (true) descend(600); } }' >Busy.java
    javac -J-XX:TieredStopAtLevel=1 Busy.java
    withstands 200 java -Xmx16m -XX:+UseSerialGC -XX:-UsePerfData -XX:TieredStopAtLevel=1 Busy
}
