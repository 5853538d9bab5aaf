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

test_cgroups_and_idle_add_up_to_the_machine() {
    make_cgroup
    write_runner
    ktally cost -a --host-hour 1 -e faults --format json -o bill -- \
        bash runner "$CGROUP_DIR" "$STEPS" spin 700 touch 2000 sleep 300
    near "$(billed bill cpu_seconds)" "$(nproc) * $(billed bill elapsed_seconds "$CGROUP")" 1
    between "$(billed bill faults "$CGROUP")" 2000 2500
    if [ "$CGROUPS" = v1 ]; then
        kernel_seconds="$(cat "/sys/fs/cgroup/"*cpuacct"/$CGROUP/cpuacct.usage") / 1e9"
    else
        kernel_seconds=$(cpu_stat_seconds "$CGROUP_DIR")
    fi
    near "$(billed bill cpu_seconds "$CGROUP")" "$kernel_seconds" 1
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
