# shellcheck shell=bash
# guests: arm64-6.1
# Groups that do not fit a PMU with seven counters.

test_a_weak_group_is_taken_apart_and_scaled_back() {
    ktally stat -x, -o counts --by comm -e "{instructions$(printf ',instructions%.0s' {1..9})}:W" -- \
        "$WORKLOADS/tally_steps" name loop loop 100000000 name end
    grep ^loop, counts >rows
    [ "$(wc -l <rows)" -eq 10 ]
    while IFS=, read -r _ value _ _ _ share _; do
        near "$value" 200000000 1
        holds "$share > 50 && $share < 80"
    done <rows
}
