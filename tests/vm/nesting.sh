# shellcheck shell=bash
# guests: native x86-7+tracefs
# From Linux 7.2 a system call's tracepoint runs its program where other programs can interrupt it,
# and other tasks preempt it.

# counts_every_call THREADS OPTION...
counts_every_call() {
    local calls=300000 pause=1
    [ "$GUEST" = native ] || calls=20000 pause=6
    # Eight calls ask for the unwind tables first, since the busy threads would starve their compiler.
    # shellcheck disable=SC2016 # the inner shells expand them
    unshare -m sh -c 'grep -q " /sys/kernel/tracing " /proc/mounts || mount -t tracefs nodev /sys/kernel/tracing
        exec "$@"' - ktally record --no-inline -e syscalls:sys_enter_getppid,cpu-clock/freq=997/ "${@:2}" \
        -o out.folded -- sh -c '"$0" 1 8 && sleep "$3" && "$0" "$1" "$2"' \
        "$WORKLOADS/nested" "$1" $((calls - 8)) $pause 2>summary
    cat summary
    # The first hits come before the unwind tables, faster than they can be handed over.
    late=$(sed -nE 's/.* truncated: .*late_budget ([0-9]+).*/\1/p' summary)
    # The shell makes a call of its own.
    all=$(awk '!/^sh;/ { sum += $NF } END { print sum + 0 }' out.folded)
    whole=$(awk '/^nested;[^;[]*;[^;]*;work;(descend;)+syscall[; ]/ && gsub(/descend/, "") == 41 {
        sum += $NF } END { print sum + 0 }' out.folded)
    holds "$all == $calls && $whole + ${late:-0} >= $calls && $whole >= $calls / 2"
}

test_a_tracepoint_that_overflows_interrupt_is_counted_exactly() {
    counts_every_call 1
}

test_so_is_one_whose_threads_preempt_each_other() {
    counts_every_call 4 --off-cpu
}
