# shellcheck shell=bash
# guests: x86-6.1+intel x86-6.12+nodes=2 x86-7+nodes=2 arm64-6.1 arm64-6.12+nodes=2
# timeout: 600
# files: tests/cli/hardware.bash tests/inputs/events/memory_pmus.txt
# programs: perf
# The CPU's own records: on each kernel, with two NUMA nodes, and beside perf on each vendor's CPU.

# shellcheck source=tests/cli/hardware.bash
source "$ROOT/tests/cli/hardware.bash"

# The helpers need $WORKLOADS/fake_pmu and $WORKLOADS/ktally_stand_in in the guest.
SCRIPT=$WORKLOADS/pmu_script

test_accesses_are_weighed() {
    accesses_are_weighed
}

test_branches_are_counted() {
    branches_are_counted
}

test_each_page_has_the_node_that_it_was_taken_from() {
    if [[ $GUEST == *-6.1+* || $GUEST == *-6.1 ]]; then
        ! ktally record -e minor-faults --by node -- true 2>error || fail "it ran"
        grep 'upgrade to Linux 6.3' error
        return
    fi
    ktally record -e minor-faults -c 1 --by node,data -o out.pb.gz -- "$SCRIPT" nodes
    is "$(rows '.data == "[anon]" and (.function | test("^on_"))' '.function, .node, .total' \
        out.pb.gz --by node,data --sort total)" 'on_first_node 0 300|on_second_node 1 200'
}

# Linux 6.1 leaves the address of such a sample as it found it on the stack.
test_an_event_with_no_address_has_none() {
    ktally record -e context-switches -c 1 --by data -o out.folded -- sleep 0.2
    is "$(cut -d';' -f1 out.folded | sort -u)" '[no address]'
}

test_a_precise_sample_in_the_kernel_has_the_stack_of_a_plain_one() {
    local event
    for event in k kp; do
        ktally record -e "minor-faults:$event" -c 1 -o - -- dd if=/dev/zero of=/dev/null bs=1M count=1 |
            awk '$NF > 200 { print $1 }' | grep -o '[^;]*_.k..*' | tee "$event"
    done
    [ -s k ]
    cmp k kp
}

test_a_pmu_with_no_branch_records_says_so() {
    ! ktally record --branches -- true 2>error || fail "it ran"
    cat error
    if [[ $GUEST == arm64* ]]; then grep 'gives no branch records' error; else grep 'exposes none' error; fi
}

test_requests_are_those_of_perf() {
    local machine machines=(zen4)
    [[ $GUEST == x86* ]] || return 0
    [[ $GUEST != *+intel* ]] || machines=(icelake sapphire alder)
    asks_as_perf 'record -b' --branches
    for machine in "${machines[@]}"; do
        pretend "$machine"
        asks_as_perf 'mem record' --mem-latency
    done
    if [[ $GUEST == *+intel* ]]; then
        asks_as_perf 'mem record --ldlat 103' --mem-latency=103
    else
        asks_as_perf 'mem record --phys-data' '--by node'
    fi
}
