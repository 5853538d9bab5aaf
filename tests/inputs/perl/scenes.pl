# Perl programs with known call chains: `scenes.pl NAME[,NAME] [SECONDS]` plays them.
# The tests look lines up by the comments that end them.
use v5.36;
use utf8;
use List::Util 'first';
use Time::HiRes qw(clock_gettime CLOCK_THREAD_CPUTIME_ID);

my $seconds = $ARGV[1] // 0.2;

sub spin ($length = $seconds) {
    my $end = clock_gettime(CLOCK_THREAD_CPUTIME_ID) + $length;
    while (clock_gettime(CLOCK_THREAD_CPUTIME_ID) < $end) {
        my $sum = 0; $sum ^= $_ for 1 .. 20000;    # in spin
    }
}

package Shop {
    sub new ($class) {
        bless({}, $class)->café;    # in new
    }

    sub café ($self) {
        eval { main::spin() for 1 };    # in café
    }
}

sub chain {
    Shop->new;    # in chain
}

sub compare { spin(); 0 }    # in compare

sub callback {
    my @sorted = sort compare 1, 2;    # in callback
}

sub from_xs {
    first { spin() } 1;    # in from_xs
}

sub worker {
    spin();    # in worker
}

sub in_thread {
    require threads;
    threads->create(\&worker)->join;
}

# Each sub is freed before the next is made, and most take the same address.
sub reuse {
    for my $number (10 .. 29) {
        eval "#line 1 $number.pl\nsub made_$number { spin($seconds / 10) } made_$number()";
        delete $main::{"made_$number"};
    }
}

sub descend ($depth) {
    $depth ? descend($depth - 1) : spin();
}

sub deep {
    descend(30);
}

sub forever {
    open my $mark, '>', 'started';
    deep() while 1;
}

# For benchmarks: 30 different subs, since a repeated one costs less to walk.
sub varied {
    eval join "\n", 'sub level_30 { spin() while 1 }', map { "sub level_$_ { level_" . ($_ + 1) . '() }' } 0 .. 29;
    level_0();
}

sub hangs {
    open my $mark, '>', 'started';
    sleep 1000;    # in hangs
}

spin(0.02);
Time::HiRes::sleep($ENV{SETTLE} // 0);
main->can($_)->() for split /,/, $ARGV[0];    # in main
