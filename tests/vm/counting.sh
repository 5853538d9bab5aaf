# shellcheck shell=bash
# guests: x86-6.1+v1+possible=256 x86-6.12+cpus=3
# files: tests/cli/counting.bash
# Counting on a whole machine of the test's own: the idle row, and CPUs that come and go.

# shellcheck source=tests/cli/counting.bash
source "$ROOT/tests/cli/counting.bash"

STEPS=$WORKLOADS/tally_steps
CPU1=/sys/devices/system/cpu/cpu1/online

# Writes a script that runs its arguments in a cgroup, in every hierarchy.
write_runner() {
    declare -f in_cgroup >runner
    echo 'in_cgroup "$@"' >>runner
}

kernel_seconds() {
    if [ "$CGROUPS" = v1 ]; then
        echo "$(cat "/sys/fs/cgroup/"*cpuacct"/$CGROUP/cpuacct.usage") / 1e9"
    else
        cpu_stat_seconds "$CGROUP_DIR"
    fi
}

test_cgroups_and_idle_add_up_to_the_machine() {
    make_cgroup
    write_runner
    # The kernel's books lag by a tick at the move, and an emulator's ticks come late.
    ktally cost -a --host-hour 1 -e faults --format json -o bill -- \
        bash runner "$CGROUP_DIR" "$STEPS" spin 3000 touch 2000 sleep 300
    near "$(billed bill cpu_seconds)" "$(nproc) * $(billed bill elapsed_seconds "$CGROUP")" 1
    between "$(billed bill faults "$CGROUP")" 2000 2500
    near "$(billed bill cpu_seconds "$CGROUP")" "$(kernel_seconds)" 1
}

test_the_agent_charges_cgroups_and_idle_without_a_program_at_switches() {
    make_cgroup
    write_runner
    echo 0 >$CPU1
    ktally agent -a --listen none --count cs --store store --interval 1s --host-hour 1 -- sh -c \
        "bash runner $CGROUP_DIR $STEPS spin 3000; echo 1 >$CPU1; sleep 2"
    zcat store/*.usage.json.gz | jq -rs --arg own "$CGROUP" '[(map(.duration_ns) | add),
        (map(.rows[].cpu_ns) | add), (map(.rows[] | select(.cgroup == $own).cpu_ns) | add)] |
        map(. / 1e9) | @tsv' >sums
    read -r elapsed all own <sums
    near "$own" "$(kernel_seconds)" 1
    between "$all" "($(nproc) - 1) * $elapsed + 2" "$(nproc) * $elapsed - 3"
}

test_a_cpu_that_is_offline_at_first_is_counted_once_it_comes() {
    echo 0 >$CPU1
    ktally stat -x, -o counts --by cpu -I 100 -e faults -- \
        sh -c "echo 1 >$CPU1; exec $STEPS sleep 600 cpu 1 touch 3000"
    between "$(total counts faults CPU1)" 3000 3600
}

test_a_cpu_that_leaves_and_returns_between_two_drains_is_counted_again() {
    ktally stat -x, -o counts --by comm -e faults -- \
        sh -c "echo 0 >$CPU1; echo 1 >$CPU1; exec $STEPS sleep 1800 cpu 1 name late touch 3000"
    between "$(total counts faults late)" 3000 3020
}

test_time_offline_is_not_idle() {
    ktally cost -a --host-hour 1 --format json -o bill -- \
        sh -c "echo 0 >$CPU1; sleep 1.5; echo 1 >$CPU1"
    elapsed=$(billed bill elapsed_seconds /)
    between "$(billed bill cpu_seconds)" "($(nproc) - 1) * $elapsed" "$(nproc) * $elapsed - 1.45"
}
