# shellcheck shell=bash
# guests: arm64-6.1
# The emulated PMU takes exactly two cycles an instruction.

test_ipc_stands_beside_cost_and_instructions_have_a_price() {
    ktally cost --event-price instructions=1/1e6 --format json -o bill.json -- \
        "$WORKLOADS/tally_steps" loop 50000000
    read -r ipc cost < <(jq -r '[.ipc, .cost] | @tsv' bill.json)
    near "$ipc" 0.5 1
    near "$cost" 100 5
}
