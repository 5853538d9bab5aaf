#!/usr/bin/env bats
# record's numbers, against programs that do known amounts of work.

load common
load stacks

sample() {
    needs_bpf
    ktally record --no-inline -o out.folded "$@" >out 2>summary || fail "$(cat summary)"
    cat summary
}

@test "a 3:1 split is measured, at CPU time x frequency, and a busy outsider adds nothing" {
    background "$WORKLOADS/chains" 60000 plain
    sample -F 1999 -- "$WORKLOADS/loads" split 30 10
    conserved out.folded summary
    holds "($(weight out.folded three_parts) / $(weight out.folded) - 0.75) ^ 2 < 0.03 ^ 2"
    near "$(weight out.folded)" "$(cat out) * 1999" 3
    [ "$(weight out.folded '^loads;')" -eq "$(weight out.folded)" ]
}

@test "a stream of 2 ms processes is sampled in full at 99 Hz" {
    # One CPU, kept busy: which of two CPUs ticks first would otherwise add noise.
    sample -- chrt --fifo 1 taskset -c 0 "$WORKLOADS/loads" forks 2500 2
    near "$(weight out.folded)" "$(cat out) * 99" 3
    chain_is out.folded computing "$ENTRY;forks;computing"
}

@test "-p follows later children, and -G later cgroups" {
    needs_bpf
    make_cgroup
    mkfifo gate
    # shellcheck disable=SC2016 # the inner shell expands it
    background bash -c 'read -r <gate; "$0" 100 plain; :' "$WORKLOADS/chains"
    # shellcheck disable=SC2016 # the inner shell expands it
    sample -F 999 -p "$PID" -- sh -c 'echo >gate; while [ -d "/proc/$0/fd/1" ] || [ -L "/proc/$0/fd/1" ]; do sleep 0.05; done' "$PID"
    near "$(weight out.folded '^chains;.*;middle;')" 100 20

    # shellcheck disable=SC2016 # the inner shell expands it
    sample -F 999 -G "$CGROUP" --by cgroup -- sh -c 'mkdir "$1/late"; "$0" 50 plain
        sh -c "echo \$\$ >$1/late/cgroup.procs; exec $0 100 plain"; rmdir "$1/late"' \
        "$WORKLOADS/chains" "$CGROUP_DIR"
    near "$(weight out.folded "^$CGROUP/late;.*;middle;")" 100 20
    [ "$(weight out.folded "^$CGROUP/late;")" -eq "$(weight out.folded)" ]
}

@test "10,000 distinct stacks lose nothing" {
    sample -e page-faults -c 1 -- "$WORKLOADS/loads" paths 10000 0
    conserved out.folded summary
    [ "$(said summary lost)" -eq 0 ]
    [ "$(grep -cE ";main;paths;(turn_(left|right);){14}tip 1\$" out.folded)" -eq 10000 ]
}

@test "with tiny maps the weight is kept under [lost]" {
    sample -e page-faults -c 1 --max-stacks 16 -- "$WORKLOADS/loads" paths 10000 0
    conserved out.folded summary
    holds "$(weight out.folded '\[lost\]$') > 9900 && $(weight out.folded) >= 10000"
    grep -q 'lost: maps_full' summary
}

@test "drains every 10 ms leave no gap" {
    sample -e page-faults -c 1 --drain 10ms -- "$WORKLOADS/loads" phases 100000 1
    conserved out.folded summary
    near "$(weight out.folded ';faulting$')" 100000 0.01
}

@test "ktally stopped and continued accounts for every sample" {
    # shellcheck disable=SC2016 # the inner shell expands it
    sample -F 4999 -- sh -c "$STOP_KTALLY"' "$0" 500 deep; kill -CONT $PPID' "$WORKLOADS/chains"
    conserved out.folded summary
    holds "$(weight out.folded leaf) > 2000"
}

@test "each event is sampled on its own, and faults for CPU time tell two functions apart" {
    sample -e cpu-clock/freq=999/,page-faults/period=20/ -o out.pb.gz -- "$WORKLOADS/loads" phases 50000 150
    ktally report out.pb.gz --value page-faults/period=20/ -o faults.folded
    ktally report out.pb.gz --value cpu-clock/freq=999/ -o time.folded
    near "$(weight faults.folded faulting)" 50000 1
    near "$(weight time.folded computing)" 3e8 10
    holds "$(weight faults.folded faulting) / $(weight time.folded faulting) >= \
        100 * ($(weight faults.folded computing) + 20) / $(weight time.folded computing)"
}

@test "a :S group adds its counts to the leader's stacks, and none of an outsider's" {
    background taskset -c 0 "$WORKLOADS/loads" faults 1000
    sample -F 999 -e '{cpu-clock,page-faults}:S' --value page-faults -- \
        taskset -c 0 "$WORKLOADS/loads" phases 50000 30
    near "$(weight out.folded)" 50000 1.5
    near "$(weight out.folded faulting)" 50000 5
}

@test "a :S group reports no failed read for a sample inside the command's exec" {
    needs_bpf
    # Loading a program faults before exec is over. A switch that the kernel hides is a true failure.
    is_clean() {
        ktally record -e '{page-faults,cpu-clock}:S' -c 1 -o out.folded -- true 2>summary
        cat summary
        [ "$(weight out.folded 'execve')" -gt 0 ] && ! grep -q failed_reads summary
    }
    is_clean || is_clean || is_clean
}

@test "a tracepoint is sampled by its hits, and says that it takes no frequency" {
    needs_bpf
    traced() {
        # shellcheck disable=SC2016 # the inner shell expands it
        unshare -m sh -c 'mountpoint -q /sys/kernel/tracing || mount -t tracefs nodev /sys/kernel/tracing
            exec ktally record --no-inline -o out.folded "$@" -- taskset -c 0 dd if=/dev/zero of=/dev/null count=500 status=none' - "$@" 2>summary
        cat summary
    }
    traced -e syscalls:sys_enter_write -F 5
    [ "$(grep -c 'not at a frequency' summary)" -eq 1 ]
    [ "$(weight out.folded '^dd;')" -eq 500 ]
    traced -e syscalls:sys_enter_write/period=10/ -F 5
    run ! grep 'not at a frequency' summary
    [ "$(weight out.folded '^dd;')" -eq 50 ]
}

@test "--by data tells variables, heap, stack and files apart" {
    truncate -s 32768 mapped
    sample -e page-faults -c 1 --by data -- "$WORKLOADS/loads" data 0 0 mapped
    [ "$(weight out.folded '^zeroed_table;.*;data$')" -eq 64 ]
    [ "$(weight out.folded '^filled_table;.*;data$')" -eq 32 ]
    [ "$(weight out.folded '^\[heap\];.*;data$')" -eq 40 ]
    [ "$(weight out.folded '/mapped;.*;data$')" -eq 8 ]
    near "$(weight out.folded '^\[stack\];.*;data$')" 47 8

    sample --hwc +faults,1 -- "$WORKLOADS/loads" data 0 0 mapped
    [ "$(weight out.folded '^loads;zeroed_table;')" -eq 64 ]
}

@test "--by tid and --by cpu tell threads and CPUs apart" {
    sample -F 999 --by tid,cpu -- taskset -c 0 "$WORKLOADS/loads" threads 3 30
    [ "$(grep ';worker;computing' out.folded | cut -d';' -f 1,2 | sort -u | grep -c ';0$')" -eq 3 ]
}

@test "--off-cpu charges a sleep to its caller, and keeps runnable time apart" {
    sample --off-cpu --value off-cpu -- "$WORKLOADS/loads" sleeper 1500
    near "$(weight out.folded "^loads;$ENTRY;sleeper;.*schedule_\\[k\\]\$")" 1.5e9 5

    sample --off-cpu -o out.pb.gz -- taskset -c 0 "$WORKLOADS/loads" threads 2 150
    ktally report out.pb.gz --value runnable -o runnable.folded
    ktally report out.pb.gz --value off-cpu -o asleep.folded
    holds "$(weight runnable.folded computing) > 2e8 && $(weight asleep.folded computing) < 2e7"
}

@test "--off-cpu includes a wait that is still open at the end" {
    sample --off-cpu --value off-cpu -d 700ms -- "$WORKLOADS/loads" sleeper 60000
    holds "$(weight out.folded ';main;sleeper;') > 4e8"
}

@test "a terminal shows progress, and the command's status is ktally's" {
    needs_bpf
    run -7 script -qec "ktally record --drain 100ms -o out.folded -- sh -c 'sleep 0.5; exit 7'" /dev/null
    [[ $output == *'ktally: 0 s, '*' samples, 0 lost'$'\r'*'distinct stacks'* ]]
    [ -f out.folded ]
}

@test "wrong options are refused before the command runs" {
    needs_bpf
    run -2 ktally record -F 99 -c 5 -- touch ran
    run -2 ktally record --by colour -- touch ran
    run -2 ktally record --unwind dwarf -- touch ran
    run -2 ktally record -c 10 -- touch ran
    run -2 ktally record -e duration_time -- touch ran
    run ! ktally record --value cycles -- touch ran
    run -1 ktally record -F 1000000 -- touch ran
    [[ $output == *perf_event_max_sample_rate* ]]
    [ -z "$(ls -A)" ]
}

@test "the summary is one line; -v adds the cost, and -q leaves nothing" {
    needs_bpf
    ktally record -g -o out.folded -- true 2>summary
    [ "$(grep -c -v 'not sampled, in any task' summary)" -eq 1 ]
    ktally record -v --call-graph dwarf,8192 -o out.folded -- true 2>&1 | grep 'own cost.*late walks'
    run ktally record -q -- true
    [[ $status == 0 && -z $output && -s ktally.pb.gz ]]
    run -2 ktally record --call-graph lbr -- true
    for command in record stat cost top report agent; do
        [ "$(ktally $command -h)" = "$(ktally $command --help)" ]
    done
}

@test "-t, -C and -u narrow the target" {
    needs_bpf
    background taskset -c 0 "$WORKLOADS/waiting" lifetimes 60000
    eventually grep -qx 'Threads:.5' "/proc/$PID/status"
    # The thread that is made first never sleeps.
    tid=$(find "/proc/$PID/task" -mindepth 1 -maxdepth 1 -printf '%f\n' | sed -n 2p)
    owners() {
        ktally record -q -F 2999 --by tid -d 500ms -o - "$@" | cut -d';' -f1 | sort -u | xargs
    }
    [ "$(owners -t "$tid")" = "$tid" ]
    [[ $(owners -p "$PID" -C 0 -u root) == *"$tid"* ]]
    [ -z "$(owners -p "$PID" -u nobody)" ]
    [ "$(nproc)" -eq 1 ] || [ -z "$(owners -p "$PID" -C 1)" ]
    run -2 ktally record -p "$PID" -C 4000
    run -2 ktally record -p "$PID" -u no-such-user
    run -2 ktally record -p "$PID" -t "$tid"
}

@test "-p on a parent says how to include its workers, and that advice works" {
    needs_bpf
    make_cgroup
    # shellcheck disable=SC2016 # the inner shell expands it
    background in_cgroup "$CGROUP_DIR" sh -c '("$0" spin 60000 & touch started; wait) & wait' "$WORKLOADS/waiting"
    eventually test -e started
    ktally record -p "$PID" -d 100ms -o out.folded 2>summary
    advice=$(grep -oP 'add \K[0-9,]+(?= to -p)' summary)
    ktally record -p "$PID,$advice" -F 999 -d 500ms -o out.folded 2>summary
    grep -q ';spin_until' out.folded
    run ! grep children summary
}
