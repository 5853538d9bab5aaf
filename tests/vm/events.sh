# shellcheck shell=bash
# guests: arm64-6.1 native
# Event names and scheduling checks against a PMU.

needs_pmu() {
    ktally list -j instructions | grep '"event":"instructions".*"available":true' >/dev/null ||
        lacks_hardware "no hardware counters"
}

# repeated COUNT TEXT: joins that many copies with commas.
repeated() {
    local list=$2 i
    for ((i = 1; i < $1; i++)); do list+=,$2; done
    echo "$list"
}

test_a_set_that_cannot_be_scheduled_is_explained_first() {
    needs_pmu
    ktally stat -e "{$(repeated 40 instructions)}" -- touch ran 2>said && fail "a group of 40 ran"
    grep 'cannot be scheduled.*add :W' said
    ktally stat -e "$(repeated 40 instructions:D)" -- touch ran 2>said && fail "40 were pinned"
    grep 'cannot be scheduled: pinned events' said
    [ ! -e ran ]
    ktally stat -e "{$(repeated 40 instructions)}:W,{cycles,instructions}" -- touch ran
    [ -e ran ]
}

test_each_dialect_counts_the_same_instructions() {
    needs_pmu
    ktally stat -x ';' -o counts -e instructions:u,PERF_COUNT_HW_INSTRUCTIONS:u \
        -e INSTR_RETIRED_ANY:FIXC0 --hwc insts -- "$WORKLOADS/tally_steps" spin 100
    cat counts
    local values value
    mapfile -t values < <(awk -F ';' '$1 + 0 > 0 { print $1 }' counts)
    [ "${#values[@]}" -eq 4 ]
    for value in "${values[@]}"; do
        near "$value" "${values[0]}" 1
    done
}
