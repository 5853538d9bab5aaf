# shellcheck shell=bash
# guests: x86-6.1+cpus=4+possible=256+memory=1536+coarse
# timeout: 420
# files: tests/cli/stacks.bash
# Sampling the whole machine while its CPUs and its limits change.

# shellcheck source=tests/cli/stacks.bash
source "$ROOT/tests/cli/stacks.bash"

CPU=/sys/devices/system/cpu

test_sparse_cpus_and_one_that_comes_back() {
    echo 0 >$CPU/cpu1/online
    echo 0 >$CPU/cpu2/online
    # shellcheck disable=SC2016 # the inner shell expands it
    ktally record -v -a --by cpu --drain 200ms --no-inline -o out.folded -- sh -c '
        echo 0 >$1/cpu3/online; echo 1 >$1/cpu3/online; echo 1 >$1/cpu2/online; sleep 2
        for cpu in 0 2 3; do taskset -c $cpu "$0" 400 plain; done
        ls /proc/$PPID/fd | wc -l >descriptors' "$WORKLOADS/chains" $CPU 2>summary
    echo 1 >$CPU/cpu1/online
    cat summary
    note "256 possible CPUs, 3 online: $(grep -o '[0-9.]* MiB of maps' summary), $(cat descriptors) descriptors"
    conserved out.folded summary
    grep -qE 'cpus_added 2\b' summary
    local cpu
    for cpu in 0 2 3; do
        holds "$(weight out.folded "^$cpu;$ENTRY;plain;middle;leaf") > 15"
    done
    holds "$(cat descriptors) < 150"
}

# This guest's scheduler clock is coarse, so a live event's time stands still between ticks.
# That shows best on the CPU that reads it, when that is never idle.
test_a_cpu_that_stays_online_is_never_opened_again() {
    taskset -c 0 ktally record -a --drain 10ms --no-inline -o out.folded -- \
        timeout 2 sh -c 'while :; do :; done' 2>summary || true
    cat summary
    conserved out.folded summary
    [ "$(grep -c cpus_added summary)" -eq 0 ]
}

test_throttling_is_counted() {
    local usual
    usual=$(cat /proc/sys/kernel/perf_event_max_sample_rate)
    # shellcheck disable=SC2016 # the inner shell expands it
    ktally record -F 2000 --no-inline -o out.folded -- sh -c \
        'echo 250 >/proc/sys/kernel/perf_event_max_sample_rate; exec "$0" 500 plain' \
        "$WORKLOADS/chains" 2>summary
    echo "$usual" >/proc/sys/kernel/perf_event_max_sample_rate
    cat summary
    conserved out.folded summary
    grep -q 'not sampled.*throttles' summary
}

test_a_user_with_two_capabilities_and_no_kernel_addresses() {
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    echo 2 >/proc/sys/kernel/kptr_restrict
    setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +bpf,+perfmon \
        --ambient-caps +bpf,+perfmon ktally record --no-inline -o - -- \
        "$WORKLOADS/chains" 400 plain in_kernel >out.folded 2>summary || fail "$(cat summary)"
    cat summary
    chain_is out.folded middle "$ENTRY;plain;middle"
    holds "$(weight out.folded "$ENTRY;in_kernel;.*\\[kernel\\]_\\[k\\]") > 5"
    [ "$(grep -c kptr_restrict summary)" -eq 1 ]
}
