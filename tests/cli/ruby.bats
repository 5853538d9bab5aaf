#!/usr/bin/env bats
# Ruby frames.

load common
load symbols
load runtimes

SCENES=$ROOT/tests/inputs/ruby/scenes.rb

# under METHOD CHAIN: 95% of the samples that count below that method show exactly this chain.
under() {
    share_of "$2$(at Object#spin spin)$(at Object#count)$C " "$1 [(].*;Object#count " 0.95
}

# shows_every_scene RUBY [OPTION]
shows_every_scene() {
    local start
    start="^[^;]*$C;__libc_start_main$C$(at '<main>' main)"
    profile --no-inline -- "$@" --disable-gems "$SCENES" chain,callback,in_thread,in_fiber,long,deep,nested,reuse,twins 0.1
    under '#chain' "$start$(at Object#chain chain)$(at Store::Shop.open open)$C$(at Store::Shop#serve serve)$(at Store::Till#café café)"
    share_of "$(at Object#count count)" '#chain .*#count ' 0.9
    under '#callback' "$start$(at Object#callback callback);Array#sort$C;rb_ary_sort_bang$C$(at 'block in Object#callback' comparison)"
    under '#worker' "^[^;]*$C$(at 'block in Object#in_thread')$(at Object#worker worker)"
    under 'in Object#in_fiber' "^[^;]*$C$(at 'block in Object#in_fiber' fiber)"
    under '#long' "$start;Object#long [(]long.rb:702[)]"
    under '#deep' "$start$(at Object#deep)$(times_over 31 "$(at Object#descend)")"
    under '#nested' "$start$(at Object#nested)$(times_over 20 "$(at Object#nest);Array#sort$C;rb_ary_sort_bang$C$(at 'block in Object#nest')")$(at Object#nest)"

    grep -o 'Made..#run (..\.rb' out.folded | sort -u >made
    holds "$(wc -l <made) >= 18"
    run ! grep -v 'Made\(..\)#run (\1' made
    pairs_agree '(twin' 'Object#callee'
}

@test "the system's Ruby, which is stripped: every scene shows its exact chain" {
    shows_every_scene /usr/bin/ruby
}

@test "Ruby 3.2, whose classes keep their names by shape: the same" {
    needs_conda ruby 3.2
    shows_every_scene "$CONDA/bin/ruby"
}

@test "Ruby 4.0: the same" {
    needs_conda ruby 4.0
    shows_every_scene "$CONDA/bin/ruby"
}

@test "YJIT: the same, with every native frame" {
    needs_conda ruby 4.0
    shows_every_scene "$CONDA/bin/ruby" --yjit
    share_of '^[^[]*$' '#count ' 0.95
}

@test "a Ruby is joined while it runs, and while it hangs" {
    joins '-d 500ms' /usr/bin/ruby "$SCENES" forever
    under '#forever' "$(at Object#forever)$(at Object#deep)$(times_over 31 "$(at Object#descend)")"
    joins '--off-cpu --value off-cpu -d 200ms' /usr/bin/ruby "$SCENES" hangs
    # From 3.3 a timer thread waits too, from __clone3.
    share_of "^ruby$C$(at '<main>' main)$(at Object#hangs hangs);Kernel#sleep;" '^ruby;([^_]|_start)' 0.99
}

@test "a version that is not known gives native frames and one notice" {
    cat >future.c <<'END'
#include <time.h>
const int ruby_api_version[] = {9, 1, 0};
int main(void) { while (clock() < CLOCKS_PER_SEC / 2) continue; }
END
    gcc -rdynamic -o future future.c
    profile -- ./future
    [ "$(grep -c 'it is Ruby 9.1' stderr)" -eq 1 ]
    grep -q ';main;' out.folded
}
