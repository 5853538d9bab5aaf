#!/usr/bin/env bats
# Waits that began before the run.

load common
load stacks

setup() {
    needs_bpf
    cd "$BATS_TEST_TMPDIR" || return
}

is_asleep() {
    [ "$(cat "/proc/$PID/comm")" = "$1" ] && grep -q '^State:.S' "/proc/$PID/status"
}

# seconds_run: the run's length, from record's summary.
seconds_run() {
    sed -nE 's/^ktally: .* samples in ([0-9.]+) s.*/\1/p' summary
}

@test "a process that is already blocked waits the whole run, under its whole stack" {
    mkfifo never
    background cat never
    eventually is_asleep cat
    ktally record --off-cpu --value off-cpu --no-inline -p "$PID" -d 1s -o out.folded 2>summary
    cat summary out.folded
    [ "$(wc -l <out.folded)" -eq 1 ]
    near "$(weight out.folded '^cat;[^;]*;__libc_start_main;.*open[^;]*;.*fifo_open')" "$(seconds_run) * 1e9" 1
}

@test "a wait that ends during the run is charged from the run's start, and only once" {
    mkfifo pipe
    make_cgroup
    # shellcheck disable=SC2016 # the inner shell expands it
    background sh -c 'echo $$ >"$1/cgroup.procs"; exec cat pipe' - "$CGROUP_DIR"
    eventually is_asleep cat
    sleep 0.5
    # The command marks the run's start and the wait's end.
    ktally record --off-cpu --value off-cpu --no-inline -G "$CGROUP" -o out.folded -- \
        sh -c 'sleep 0.3; echo >pipe; sleep 0.3' 2>summary
    cat summary out.folded
    waited=$(weight out.folded '^cat;[^;]*;__libc_start_main;.*fifo_open')
    holds "$waited >= 0.3e9 && $waited <= ($(seconds_run) - 0.29) * 1e9"
}
