#!/usr/bin/env bats
# --off-cpu: how long tasks waited, for what, and for whom.

load common
load stacks

WAITING=$WORKLOADS/waiting

teardown() {
    clean_up
    [ -z "${QUOTA_DIR:-}" ] || eventually rmdir "$QUOTA_DIR"
}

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

@test "each thread's wall time is its lifetime" {
    ktally record --off-cpu --by tid --value wall -o out.folded -- "$WAITING" lifetimes 700 >lives
    cat lives
    [ "$(wc -l <lives)" -eq 4 ]
    while read -r tid least most; do
        holds "$(weight out.folded "^$tid;") >= 0.99 * $least && $(weight out.folded "^$tid;") <= 1.01 * $most"
    done <lives
}

has_threads() {
    grep -qx "Threads:.$1" "/proc/$PID/status"
}

@test "so it is for threads that outlast the run, and for those that get no sample" {
    background "$WAITING" lifetimes 60000
    eventually has_threads 5
    ktally record --off-cpu -F 1 -p "$PID" -d 600ms --by tid -o out.pb.gz
    ktally report out.pb.gz --by tid --value wall -o out.folded
    cat out.folded
    for task in "/proc/$PID/task/"*; do
        near "$(weight out.folded "^${task##*/};")" "$(weight out.folded "^$PID;")" 0.1
    done
    holds "$(weight out.folded "^$PID;") >= 0.6e9"
    grep -q '^[0-9]*;\[running\] ' out.folded
}

@test "a sleep, a lock, a poll and the disk are told apart, and the table names the program's functions" {
    # The test's own folder may lie in memory.
    cd "$(mktemp -d -p "$KT_BUILD")"
    ktally record --off-cpu -- "$WAITING" reasons 400 2>"$BATS_TEST_TMPDIR/table"
    mv ktally.pb.gz "$BATS_TEST_TMPDIR" && rm -r "$PWD" && cd "$BATS_TEST_TMPDIR"
    cat table
    grep -E '^ *0\.[34].*% +sleep +waiting +sleeping ' table
    run ! grep schedule table
    ktally report --waits --format csv >waits.csv
    for pair in sleep,waiting,sleeping lock,waiting,locking poll,waiting,polling disk,waiting,syncing; do
        grep "^[^,]*,[^,]*,$pair," waits.csv
    done
    ktally report --waits --by pid --format csv | grep '^[^,]*,[^,]*,lock,[0-9]*,locking,'
    ktally report --by wait --value off-cpu -o out.folded
    holds "$(weight out.folded '^disk;.*fsync') == $(weight out.folded fsync)"

    ktally report --waits --ignore '^sleeping$' --where 'wait!=poll' >rest
    grep locking rest
    run ! grep -E 'sleeping|poll ' rest
}

@test "the thread that holds a lock gets the blame, and a timer is not the task that it hit" {
    background taskset -c 0 "$WAITING" spin 60000
    ktally record --wakers --value off-cpu -o out.folded -o out.pb.gz -- taskset -c 0 "$WAITING" lock 600
    holds "$(weight out.folded ';victim;locking;.*_.k.;.woken by hoarder.;.*;hold_long;.*mutex_unlock') > \
        0.9 * $(weight out.folded ';victim;locking;')"
    holds "$(weight out.folded ';hold_long;.*nanosleep.*;.woken by a timer interrupt.$') > \
        0.9 * $(weight out.folded ';hold_long;.*nanosleep')"
    run ! grep 'nanosleep.*woken by waiting' out.folded
    ktally report out.pb.gz --waits | grep -E 'lock +waiting +locking +victim.* woken by hoarder in hold_long'
}

@test "the other end of a pipe is the waker, and one outside the target shows only its name and cgroup" {
    ktally record --wakers --value off-cpu -o out.folded -- "$WAITING" pipe 300
    holds "$(weight out.folded ';consume;.*;.woken by producer.;_start;.*;main;use_pipe;') > \
        0.9 * $(weight out.folded ';consume;.*pipe_read')"

    make_cgroup
    mkfifo pipe
    # shellcheck disable=SC2016 # the inner shell expands it
    background in_cgroup "$CGROUP_DIR" sh -c 'exec >pipe; for i in 1 2 3; do sleep 0.1; echo; done'
    ktally record --wakers --value off-cpu -o out.folded -- cat pipe
    grep -E "pipe_read.*;\[woken by sh\];\[in cgroup $CGROUP\] [0-9]+$" out.folded
    run ! grep -E 'woken by sh\];[^[]' out.folded
}

@test "runnable time is charged to the cgroups that had the CPU, by how long they had it" {
    make_cgroup
    mkdir "$CGROUP_DIR"/{noisy,quiet}
    background in_cgroup "$CGROUP_DIR/noisy" taskset -c 0 "$WAITING" spin 60000
    background in_cgroup "$CGROUP_DIR/quiet" taskset -c 0 "$WAITING" naps 60000
    # Each wait is one random draw. A run of a set CPU time has enough of them however busy the CPU is.
    ktally record --off-cpu --by wait,behind --value runnable -o out.folded -- \
        taskset -c 0 "$WORKLOADS/chains" 1500 plain
    # Whatever else this machine runs takes its turns too, and is not the test's to judge.
    # It takes them from the noisy one more than from the quiet one, so the kernel gives the shares.
    read -r noisy quiet < <(awk '$1 == "usage_usec" { printf "%s ", $2 } END { print "" }' \
        "$CGROUP_DIR"/{noisy,quiet}/cpu.stat)
    holds "$(weight out.folded "^queued;$CGROUP/noisy;") > \
        ($noisy / ($noisy + $quiet) - 0.1) * $(weight out.folded "^queued;$CGROUP/")"
    holds "$(weight out.folded "^queued;$CGROUP/noisy;") > 0.02e9"
}

# limit_cpu QUOTA_US: makes QUOTA_DIR, a cgroup with that much CPU time in each 50 ms.
limit_cpu() {
    local mount
    mount=$(findmnt -n -t cgroup -O cpu -o TARGET || findmnt -n -t cgroup2 -o TARGET)
    QUOTA_DIR=$(mktemp -d "${mount%%$'\n'*}/ktally-test-XXXXXX")
    if [ -e "$QUOTA_DIR/cpu.max" ]; then
        echo "$1 50000" >"$QUOTA_DIR/cpu.max"
    else
        echo 50000 >"$QUOTA_DIR/cpu.cfs_period_us"
        echo "$1" >"$QUOTA_DIR/cpu.cfs_quota_us"
    fi
}

@test "throttled time agrees with cpu.stat" {
    limit_cpu 5000
    # shellcheck disable=SC2016 # the inner shell expands them
    ktally record --off-cpu --by wait --value runnable -o out.folded -- taskset -c 0 \
        sh -c 'echo $$ >"$0/cgroup.procs"; exec "$1" spin 1500' "$QUOTA_DIR" "$WAITING"
    throttled=$(awk '$1 == "throttled_time" { print $2 } $1 == "throttled_usec" { print $2 "000" }' "$QUOTA_DIR/cpu.stat")
    cat "$QUOTA_DIR/cpu.stat" out.folded
    holds "$throttled > 0.1e9"
    near "$(weight out.folded '^throttled;')" "$throttled" 2
}

has_stored() {
    compgen -G 'store/*.pb.gz' >/dev/null
}

# start_agent OPTION...: on a new cgroup.
start_agent() {
    make_cgroup
    background ktally agent -G "$CGROUP" --off-cpu --max-overhead 100 --interval 1s --store store --listen none "$@"
    AGENT=$PID
    eventually has_stored
}

stop_agent() {
    kill "$AGENT"
    wait "$AGENT"
    ktally report store --value wall -o out.folded
}

@test "the agent samples short waits by their length, and keeps a long one whole" {
    start_agent -F 999
    (in_cgroup "$CGROUP_DIR" "$WAITING" naps 3500) >spent
    stop_agent
    read -r brief longer stalled <spent
    # The short naps share 740 ticks, at least 100 of them the brief ones'. The bounds are 4 sigma.
    near "$(weight out.folded ';main;.*;nap_briefly;')" "$brief" 40
    near "$(weight out.folded ';main;.*;nap_longer;')" "$longer" 15
    near "$(weight out.folded ';main;.*;stall;')" "$stalled" 3
}

# weight_in PROFILE: the most that it says a sample of off-cpu stands for.
weight_in() {
    zcat "$1" | grep -aoP 'ktally.wait_weight ."name":"off-cpu","ns":\K[0-9]+' | sort -n | tail -n 1
}

@test "the agent says what a sample of its waits stands for, and record's stay exact" {
    start_agent -F 1
    (in_cgroup "$CGROUP_DIR" "$WAITING" naps 1500) >spent
    stop_agent
    ktally report store --by none -o merged.pb.gz
    holds "$(weight_in merged.pb.gz) > 2 * 4194304"
    ktally report merged.pb.gz --diff store --value off-cpu --fail-over 0

    ktally record --off-cpu -o short.pb.gz -- sleep 0.01
    ktally record --off-cpu -o long.pb.gz -- sleep 1
    run -3 ktally report long.pb.gz --diff short.pb.gz --by comm --value off-cpu --fail-over 10
}

has_charged_the_hang() {
    ktally report store --by wait --value off-cpu -o out.folded 2>/dev/null &&
        holds "$(weight out.folded '^poll;[^;]*;__libc_start_main;.*fifo_open') > 4e9" 2>/dev/null
}

@test "the agent charges a wait that does not end, under its whole stack" {
    start_agent
    mkfifo never
    background in_cgroup "$CGROUP_DIR" cat never
    eventually has_charged_the_hang
    stop_agent
}

is_in_turns() {
    ktally report store --value wall -o out.folded 2>&1 | grep waits_unfollowed_ms
}

@test "past its budget the agent follows waits in turns, and their total stays right" {
    make_cgroup
    mkfifo never
    background in_cgroup "$CGROUP_DIR" cat never
    eventually is_asleep cat
    background in_cgroup "$CGROUP_DIR" "$WAITING" naps 120000
    # A turn is never shorter than a quarter of a second.
    background ktally agent -G "$CGROUP" --off-cpu --max-overhead 0.0001 --interval 1s --store store --listen none
    eventually is_in_turns
    since=$(date +%s)
    sleep 5
    kill "$PID"
    wait "$PID"
    ktally report store --since "@$since" --value wall -o out.folded
    cat out.folded
    # Both threads lived for the whole time: one in a single wait, and one in thousands.
    holds "$(weight out.folded '^cat;[^;]*;__libc_start_main;.*fifo_open') > 3e9"
    holds "$(weight out.folded '^cat;') < 9e9"
    near "$(weight out.folded '^waiting;')" "$(weight out.folded '^cat;')" 50
}

@test "a tenant that does nothing but switch does not lower the others' sample rate" {
    make_cgroup
    background in_cgroup "$CGROUP_DIR" "$WAITING" switches 120000
    background ktally agent -G "$CGROUP" --off-cpu --max-overhead 0.1 --interval 1s --store store --listen none 2>log
    eventually is_in_turns
    kill "$PID"
    wait "$PID"
    run ! grep 'sample rate is lowered' log
}
