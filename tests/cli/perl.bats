#!/usr/bin/env bats
# Perl frames.

load common
load symbols
load runtimes

SCENES=$ROOT/tests/inputs/perl/scenes.pl

# under FUNCTION CHAIN: 95% of the samples that spin below that sub show exactly this chain.
under() {
    share_of "$2$(at main::spin)$C " "::$1 [(].*;main::spin " 0.95
}

# shows_every_scene PROGRAM [LIBRARY]
shows_every_scene() {
    local start
    start="^[^;]*$C;perl_run$(at '[(]main[)]' main)"
    # shellcheck disable=SC2016 # Perl expands it
    checks_layout "$ROOT/tests/inputs/perl/layout.c" "${2:-$1}" -I "$("$1" -MConfig -e 'print "$Config{archlibexp}/CORE"')"
    profile --no-inline -- "$1" "$SCENES" chain,callback,from_xs,in_thread,reuse,deep 0.1
    under chain "$start$(at main::chain chain)$(at Shop::new new)$(at Shop::café café)"
    share_of "$(at main::spin spin)" '::chain .*::spin ' 0.8
    under callback "$start$(at main::callback callback);[^;(]*$C$(at main::compare compare)"
    under from_xs "$start$(at main::from_xs from_xs);[^;(]*$C$(at main::__ANON__ from_xs)"
    under worker ";Perl_call_sv.*$(at main::worker worker)"
    under deep "$start$(at main::deep)$(times_over 31 "$(at main::descend)")"

    grep -o 'made_.. (..\.pl' out.folded | sort -u >made
    holds "$(wc -l <made) >= 18"
    run ! grep -v 'made_\(..\) (\1' made
}

@test "the system's Perl: the layout is its headers', and every scene shows its exact chain" {
    shows_every_scene /usr/bin/perl
}

@test "Perl 5.44: the same" {
    needs_conda perl 5.44
    shows_every_scene "$CONDA/bin/perl" "$CONDA"/lib/perl5/5.44/core_perl/CORE/libperl.so
}

@test "Perl through libperl" {
    # shellcheck disable=SC2046 # several flags
    gcc -o embed "$ROOT/tests/inputs/perl/embed.c" $(/usr/bin/perl -MExtUtils::Embed -e 'ccopts; ldopts')
    profile -- ./embed "$SCENES" chain
    under chain "$(at main::chain chain)$(at Shop::new new)$(at Shop::café café)"
}

@test "a Perl is joined while it runs, and while it hangs" {
    joins '-d 500ms' /usr/bin/perl "$SCENES" forever
    under forever "$(at main::forever)$(at main::deep)$(times_over 31 "$(at main::descend)")"
    joins '--off-cpu --value off-cpu -d 200ms' /usr/bin/perl "$SCENES" hangs
    share_of "^perl$C$(at '[(]main[)]' main)$(at main::hangs hangs)$C;[^;]*nanosleep" . 0.99
}
