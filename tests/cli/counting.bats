#!/usr/bin/env bats
# Exact counting against the kernel's own figures, and against work of known size.

load common
load counting

setup() {
    needs_bpf
    cd "$BATS_TEST_TMPDIR" || return
    STEPS=$WORKLOADS/tally_steps
}

count() {
    ktally stat -x, -o counts "$@"
}

@test "100,000 touched pages are 100,000 more faults" {
    count -e faults -- "$STEPS" touch 1
    few=$(total counts faults)
    count -e faults -- "$STEPS" touch 100001
    between "$(total counts faults) - $few" 99980 100020
}

@test "a process outside the target adds nothing, and descendants add all" {
    background "$STEPS" touch 100000000
    count -e faults -- "$STEPS" fork 2 fork 3 touch 1000
    between "$(total counts faults)" 6000 6600
}

@test "200 cgroups of 40 ms each agree with cpu.stat and with perf" {
    make_cgroup
    perf stat -x, -o perf.csv -C "$(cat /sys/devices/system/cpu/online)" \
        --for-each-cgroup "$CGROUP" -e faults,cs -- \
        ktally stat -x, -o counts -G "$CGROUP" --by cgroup -e faults,cs,user_time,system_time -- \
        "$WORKLOADS/tally_churn" "$CGROUP_DIR" 200 40 >usage
    near "$(total counts faults "$CGROUP")" "$(total perf.csv faults)" 0.1
    near "$(total counts cs "$CGROUP")" "$(total perf.csv cs)" 0.1
    near "($(total counts user_time "$CGROUP") + $(total counts system_time "$CGROUP")) / 1e9" \
        "$(cpu_stat_seconds "$CGROUP_DIR")" 1
    # Each one is charged under its full name, although it is gone.
    [ "$(awk -F, -v name="^$CGROUP/job-[0-9]+\$" \
        '$3 == "faults" && $4 ~ name && $1 > 200 && $1 < 260' counts | wc -l)" -eq 200 ]
}

@test "a task that moves itself is charged to each cgroup for its time there" {
    make_cgroup
    mkdir "$CGROUP_DIR"/{a,b}
    count -G "$CGROUP/a,$CGROUP_DIR/b" --by cgroup -e faults -- "$STEPS" touch 500 \
        join "$CGROUP_DIR/a" touch 1000 join "$CGROUP_DIR/b" touch 3000 join "$CGROUP_DIR" touch 500
    between "$(total counts faults "$CGROUP/a")" 1000 1005
    between "$(total counts faults "$CGROUP/b")" 3000 3005
}

@test "a task that never sleeps and is moved from outside agrees with cpu.stat" {
    make_cgroup
    mkdir "$CGROUP_DIR"/{a,b}
    background "$STEPS" spin 100000
    cat >mover <<END
for place in a b a b; do
    echo $PID >$CGROUP_DIR/\$place/cgroup.procs
    start=\$(cut -d' ' -f1 /proc/$PID/schedstat)
    until [ \$(cut -d' ' -f1 /proc/$PID/schedstat) -gt \$((start + 400000000)) ]; do sleep 0.1; done
done
echo $PID >$CGROUP_DIR/cgroup.procs
sleep 0.05
END
    ktally cost -G "$CGROUP" --cpu-hour 1 --format json -o bill -- sh mover
    near "$(billed bill cpu_seconds "$CGROUP/a")" "$(cpu_stat_seconds "$CGROUP_DIR/a")" 1
    near "$(billed bill cpu_seconds "$CGROUP/b")" "$(cpu_stat_seconds "$CGROUP_DIR/b")" 1
}

@test "a running thread that another moves or renames changes rows without a switch" {
    [ "$(nproc)" -ge 2 ] || lacks_hardware "needs two CPUs"
    make_cgroup
    taskset -c 0 ktally stat -x, -o counts -e task-clock --by comm -- \
        "$STEPS" cpu 1 name-afar renamed spin 100
    holds "$(total counts task-clock renamed) > 70"
    taskset -c 0 ktally cost -G "$CGROUP" --cpu-hour 1 --format json -o bill -- \
        "$STEPS" cpu 1 join-afar "$CGROUP_DIR" spin 100
    holds "$(billed bill cpu_seconds) > 0.07"
}

@test "intervals add up to the run, and each has its part of a task that never sleeps" {
    make_cgroup
    count -G "$CGROUP" -I 20 -e faults,task-clock -- \
        "$STEPS" join "$CGROUP_DIR" touch 20000 spin 300
    between "$(total counts faults)" 20000 20020
    [ "$(awk -F, '$4 == "task-clock" && $2 + 0 > 0' counts | wc -l)" -ge 3 ]
}

@test "exec and renaming start a new row, and a thread outlives its leader" {
    cp "$STEPS" second
    count --by comm -e faults -- "$STEPS" touch 1000 exec ./second touch 2000 \
        thread name worker sleep 20 touch 4000
    between "$(total counts faults tally_steps)" 1000 1200
    between "$(total counts faults second)" 2000 2300
    between "$(total counts faults worker)" 4000 4100
}

@test "-p takes a process whose leader has exited, and its later children" {
    background "$STEPS" thread say ready await go touch 1000 fork 1 touch 2000 say over
    eventually grep -q ') Z' "/proc/$PID/stat"
    count -p "$PID" --by pid -e faults -- "$STEPS" say go await over
    between "$(total counts faults "tally_steps-$PID")" 1000 1100
    between "$(total counts faults)" 3000 3200
}

@test "a reused pid is another process" {
    # In a pid namespace of its own, the next pid can be chosen.
    cat >inside <<END
"$STEPS" await go touch 1000 &
first=\$!
"$STEPS" await over &
ktally stat -x, -o counts -p \$first,\$! --by pid -e faults -- "$STEPS" say go await over &
wait \$first
echo \$((first - 1)) >/proc/sys/kernel/ns_last_pid
"$STEPS" touch 5000 say over &
echo \$first \$! >pids
wait
END
    unshare --pid --fork --mount-proc sh inside
    read -r first second <pids
    [ "$first" -eq "$second" ]
    between "$(total counts faults "tally_steps-$first")" 1000 1100
}

@test "pids are those of ktally's namespace, when it or its target is in another" {
    unshare --pid --fork --mount-proc ktally stat -x, -o counts --by pid -e faults -- \
        sh -c "echo \$\$ >pid; exec '$STEPS' touch 1000"
    between "$(total counts faults "tally_steps-$(cat pid)")" 1000 1200
    count --by pid -e faults -- unshare --pid --fork \
        sh -c "read -r pid rest </proc/self/stat; echo \$pid >pid; exec '$STEPS' touch 1000"
    between "$(total counts faults "tally_steps-$(cat pid)")" 1000 1200
}

@test "a cgroup 300 levels down is charged to its ancestor at level 128" {
    make_cgroup
    cd "$CGROUP_DIR"
    ktally stat -x, -o "$BATS_TEST_TMPDIR/counts" -G "$CGROUP" --by cgroup -e faults -- \
        "$STEPS" descend 300 touch 1000 2>"$BATS_TEST_TMPDIR/log"
    cd "$BATS_TEST_TMPDIR"
    between "$(total counts faults "$CGROUP$(printf '/d%.0s' {1..127})")" 1000 1020
    [ "$(total counts faults "$CGROUP$(printf '/d%.0s' {1..128})")" = 0.000 ]
    grep -q 'too many or too deep' log
    between "$(total counts faults "$CGROUP/d")" 1000 1020
}

@test "in a cgroup namespace, paths start at the root of what is mounted" {
    make_cgroup
    mkdir "$CGROUP_DIR/app" 'own root'
    work=("$STEPS" join "$CGROUP_DIR/app" touch 1000)
    (in_cgroup "$CGROUP_DIR" unshare --cgroup \
        ktally stat -x, -o counts -G "$CGROUP/app" --by cgroup -e faults -- "${work[@]}")
    between "$(total counts faults "$CGROUP/app")" 1000 1020

    cat >inside <<END
mount -t cgroup2 none 'own root' && umount -l "${CGROUP_DIR%/*}" &&
    ktally stat -x, -o counts -G app --by cgroup -e faults -- "$STEPS" join 'own root/app' touch 1000
END
    (in_cgroup "$CGROUP_DIR" unshare --cgroup --mount sh inside)
    between "$(total counts faults app)" 1000 1020
}

@test "a target cgroup that is removed and made again stays the target" {
    make_cgroup
    local web=$CGROUP_DIR/a/web others
    local restart="rmdir $web $web-2 ${web%/*}; mkdir -p $web $web-2; $STEPS join $web touch 1000 spin 30"
    mkdir -p "$web" "$web-2" "$CGROUP_DIR/b"
    for others in "" ",$CGROUP/b"; do
        ktally cost -G "$CGROUP/a/web$others" -e faults --cpu-hour 1 --format json -o bill.json -- sh -ec \
            "$STEPS join $web touch 1000; $restart; $STEPS join $web-2 touch 5000; $restart"
        between "$(billed bill.json faults)" 3000 3500
    done
    ktally record -G "$web" -F 999 --by cgroup -o stacks.folded -- sh -ec "$restart"
    grep -q "^$CGROUP/a/web;" stacks.folded
}

@test "10,000 cgroups are all charged" {
    make_cgroup
    count -G "$CGROUP" --by cgroup -e cs -- "$WORKLOADS/tally_churn" "$CGROUP_DIR" 10000 0 >/dev/null
    [ "$(grep -c ",cs,$CGROUP/job-" counts)" -eq 10000 ]
}

@test "rows by CPU hold what ran there" {
    [ "$(nproc)" -ge 2 ] || lacks_hardware "needs two CPUs"
    count --by cpu -e faults -- "$STEPS" cpu 0 touch 1000 cpu 1 touch 3000
    between "$(total counts faults CPU0)" 1000 1200
    between "$(total counts faults CPU1)" 3000 3200
}

@test "a dead pid, a missing cgroup and no privilege each give one line" {
    true &
    wait $!
    run -1 ktally stat -p $! -d 1
    [[ ${#lines[@]} -eq 1 && $output == *"process"*"$!"*" ps"* ]]
    run -1 ktally stat -G no/such/cgroup -d 1
    [[ ${#lines[@]} -eq 1 && $output == *"no such cgroup: 'no/such/cgroup'; give a folder under /"* ]]
    run -1 setpriv --bounding-set=-all ktally stat -e cs -- touch ran
    [[ ${#lines[@]} -eq 1 && $output == *CAP_BPF* && ! -e ran ]]
}
