# shellcheck shell=bash
# guests: arm64-6.1
# timeout: 600
# doctor's self-test on the emulated PMU, which has cycles and instructions and nothing else.

# with_status STATUS: the checks that have it.
with_status() {
    jq -r --arg status "$1" 'select(.status == $status) | .check' results | xargs
}

test_all_that_the_pmu_has_agrees() {
    ktally doctor --self-test --format json >results || fail "$(cat results)"
    cat results
    note "$(jq -r 'select(.measured) | "\(.check) \(.measured) for \(.expected)"' results)"
    [ "$(with_status lacking)" = \
        "branches branch-misses branch-hits cache-misses cache-hits precise-cycles precise-branches" ]
    jq -es 'all(.status == "agrees" or .status == "lacking")' results
}

test_a_pmu_that_counts_cycles_as_instructions_disagrees() {
    local status=0
    LD_PRELOAD=$WORKLOADS/swap_event SWAP_EVENT='0 1 0 0' \
        ktally doctor --self-test --format json >results || status=$?
    cat results
    [ $status = 1 ]
    [ "$(with_status disagrees)" = "instructions multiplexing" ]
    near "$(jq 'select(.check == "instructions") | .measured / .expected' results)" 2 1
}
