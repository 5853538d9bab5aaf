# shellcheck shell=bash
# guests: arm64-6.12
# timeout: 420
# files: tests/cli/stacks.bash
# What samples stand for. This guest's PMU multiplexes, and its clock skips a job's long sleeps.

# shellcheck source=tests/cli/stacks.bash
source "$ROOT/tests/cli/stacks.bash"

# equal_steps FOLDED SAMPLES: each of the three steps has about this many.
equal_steps() {
    local step
    for step in one two three; do
        note "step_$step: $(weight "$1" "step_$step") of $2"
        near "$(weight "$1" "step_$step")" "$2" 30
    done
}

test_a_job_that_wakes_each_second_is_sampled_evenly() {
    ktally record --no-inline -o out.folded -- "$WORKLOADS/beat" 1000000 2000 75
    equal_steps out.folded 14.85
}

test_the_agent_samples_such_a_job_evenly_too() {
    make_cgroup
    background ktally agent -G "$CGROUP" --max-overhead 100 --store store
    eventually compgen -G 'store/*.pb.gz'
    (in_cgroup "$CGROUP_DIR" "$WORKLOADS/beat" 1000000 8000 80)
    kill "$PID"
    wait "$PID"
    ktally report store -o out.folded
    equal_steps out.folded 12.16
}

test_multiplexed_events_are_scaled_and_marked() {
    local rounds=150000000 events=() event # a round is two instructions, and four cycles
    for event in {1..9}; do
        events+=(-e "instructions/period=100000$event/u")
    done
    ktally record --no-inline "${events[@]}" -e '{cycles/period=2000003/u,instructions:u}:S' -o out.pb.gz \
        -- "$WORKLOADS/tally_steps" loop $rounds 2>summary
    cat summary
    total() { ktally report out.pb.gz --value "$1" -o - 2>/dev/null | weight /dev/stdin; }
    for event in instructions/period=100000{1,5,9}/u instructions:u; do
        note "$event: $(total "$event") of $((2 * rounds))"
        near "$(total "$event")" $((2 * rounds)) 5
    done
    near "$(total cycles/period=2000003/u)" $((4 * rounds)) 5
    [ "$(grep -c 'was multiplexed' summary)" -eq 11 ]

    ktally report out.pb.gz --ratio instructions/period=1000005/u/cycles/period=2000003/u --format json |
        jq -es 'map(select(.function == "main"))[0] | debug |
            .ratio_scaled == 1 and (.ratio - 0.5 | . * .) < 0.0009 and .ratio_low < 0.5 and 0.5 < .ratio_high'
}
