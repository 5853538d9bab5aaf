# shellcheck shell=bash
# guests: native x86-6.1 x86-6.12 x86-7
# timeout: 600
# files: tests/cli/stacks.bash
# Sampling in NMI context, where a PMU's samples are taken. A watchpoint that is hit from kernel mode
# enters the same way, even while interrupts are off and another of ktally's programs is running.

# shellcheck source=tests/cli/stacks.bash
source "$ROOT/tests/cli/stacks.bash"

WATCHPOINT=mem:0x1001c800/1:rw
THREAD='^watched;[^;[]+;[^;]+;work'
ROUNDS=$([ "$GUEST" = native ] && echo 5000 || echo 500)
# A preemptible kernel also skips overflows on a CPU where a task was preempted inside a call on a BPF
# map, as a drain can be. They are counted like the others. Nesting skips a quarter or more.
FEW=$(case $GUEST in x86-6.*) echo 0 ;; *) echo $((ROUNDS / 50)) ;; esac)

needs_x86() {
    [ "$(uname -m)" = x86_64 ] || lacks_hardware "only x86 takes a watchpoint's hit as an NMI"
}

with_tracefs() {
    unshare -m sh -c 'grep -q " /sys/kernel/tracing " /proc/mounts || mount -t tracefs nodev /sys/kernel/tracing
        exec "$@"' - "$@"
}

# loss REASON: its count in the summary.
loss() {
    sed -nE "s/.*[ ,]$1 ([0-9]+).*/\\1/p" summary | grep . || echo 0
}

# watch ACTIVITY OPTION...: every hit that the workload's own watchpoint counted is in the profile
# or in a loss, and each stack that ktally does not disown is whole. Sets `inside` to the samples
# that interrupted ktally's unwinder, and `skipped` to the hits for which the kernel ran no program.
watch() {
    local hits all own disowned
    needs_x86
    hits=$(with_tracefs ktally record -v --no-inline -e $WATCHPOINT "${@:2}" --value $WATCHPOINT \
        -o out.folded -- "$WORKLOADS/watched" "$ROUNDS" "$1" 2>summary) || fail "$(cat summary)"
    cat summary out.folded
    all=$(weight out.folded)
    own=$(weight out.folded "$THREAD;hit;syscall;.*sys_time_.k.(;[^;]*put_user[^;]*)?$")
    inside=$(weight out.folded "$THREAD;.*;copy_from_user_nofault")
    skipped=$(loss skipped_overflows)
    disowned=$(weight out.folded '\[lost\]|\[truncated\]')
    note "$hits hits: $own in time(2), $inside in the unwinder, $skipped skipped, $disowned lost or truncated"
    holds "$all + $skipped == $hits"
    holds "$own + $inside + $disowned == $all && $own <= $ROUNDS && $own + $disowned + $skipped >= $ROUNDS"
    # A stack may be given up only while its tables are not ready, or the ring's lock is taken.
    holds "$disowned <= $(loss late_budget) + $(loss ring_full) && $disowned <= $all / 2"
}

# The kernel notes its preempt count in each tracepoint's record, so a page fault that ktally's
# unwinder takes tells in which context that runs. A hit from user mode is no NMI.
test_the_unwinder_runs_in_nmi_context_for_a_hit_from_the_kernel() {
    local id mode faults in_nmi
    needs_x86
    id=$(with_tracefs cat /sys/kernel/tracing/events/exceptions/page_fault_kernel/id)
    for mode in kernel user; do
        ktally record --no-inline -e $WATCHPOINT -o out.folded -- "$WORKLOADS/watched" $mode "$id" >counts
        read -r faults in_nmi <counts
        note "hits from $mode mode: $in_nmi of the unwinder's $faults faults were in an NMI"
        holds "$faults >= 50 && $in_nmi == $([ $mode = kernel ] && echo "$faults" || echo 0)"
    done
}

test_every_hit_has_a_whole_stack_during_drains() {
    watch spin --drain 1ms
    # Each drain that fell among the hits read a row of its own.
    holds "$skipped <= $FEW && $inside == 0 && $(said summary rows) >= 10"
}

# The kernel lets an overflow's program interrupt those of raw tracepoints and of uprobes.
test_hits_inside_the_sample_of_a_wait_are_sampled() {
    watch nap --off-cpu --drain 1ms -o out.pb.gz
    holds "$skipped <= $FEW && $inside >= $ROUNDS / 4"
    ktally report out.pb.gz --value off-cpu -o waits.folded
    # The samples that were interrupted are whole too.
    holds "$(weight waits.folded "$THREAD;act;usleep;") > 0"
    holds "$(weight waits.folded ';act;') == $(weight waits.folded "$THREAD;act;")"
}

test_hits_inside_the_sample_of_a_page_are_sampled() {
    watch touch --memory
    holds "$skipped <= $FEW && $inside >= 10"
}

test_hits_inside_the_sample_of_a_uprobe_are_sampled() {
    watch rest -e "uprobe:$WORKLOADS/watched:act"
    holds "$skipped <= $FEW && $inside >= $ROUNDS / 4"
}

# It runs no overflow's program inside another's, or inside a classic tracepoint's.
test_hits_inside_a_tracepoints_sample_are_shown_as_skipped() {
    watch nap -e sched:sched_switch
    holds "$skipped >= $ROUNDS / 4"
}

# With :u the clock adds no skipped ticks of its own to the count.
test_hits_inside_a_clocks_sample_are_shown_as_skipped() {
    watch spin -e cpu-clock/freq=499/u
    holds "$skipped >= 10"
}

test_hits_inside_a_system_calls_sample_are_one_or_the_other() {
    watch call -e syscalls:sys_enter_getppid
    holds "$skipped + $inside >= $ROUNDS / 4"
}
