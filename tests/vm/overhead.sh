# shellcheck shell=bash
# guests: arm64-6.1
# timeout: 420
# The agent's default events in turns, on the emulated PMU. It counts a cycle each nanosecond and an
# instruction every two, so CPU time says what the scaled counts must be. That holds for the sum of
# the two cgroups, since the scheduler does not end a task's time at the very switch.

# figures EVENT: the scaled count a nanosecond of CPU time, and the running share.
figures() {
    zcat store/*.usage.json.gz | jq -rs --arg parent "$CGROUP/" --arg event "$1" '
        [.[].rows[] | select(.cgroup // "" | startswith($parent))] | (map(.cpu_ns) | add) as $cpu |
        [group_by(.cgroup)[] | map(.counts[$event] // empty) | transpose | map(add)] |
        [(map(.[0] * .[1] / .[2]) | add) / $cpu, (map(.[2]) | add) / (map(.[1]) | add)] | @tsv'
}

ping_pong() {
    make_cgroup
    mkdir "$CGROUP_DIR"/{a,b}
    ktally agent -a --listen none --store store --interval 200ms --max-overhead 2 "$@" -- \
        "$WORKLOADS/tally_pingpong" "$CGROUP_DIR"/{a,b} 150
    read -r cycles cycles_share < <(figures cycles)
    read -r instructions instructions_share < <(figures instructions)
    note "$cycles cycles a nanosecond at a share of $cycles_share;" \
        "$instructions instructions at $instructions_share"
    holds "$cycles_share < 0.7"
    near "$cycles" 1 5
    near "$instructions" 0.5 5
    [ "$(figures context-switches | cut -f2)" = 1 ]
}

test_default_events_are_counted_in_turns_and_scaled() {
    ping_pong
    holds "$instructions_share < 0.7"
}

test_a_priced_event_stays_exact_beside_them() {
    ping_pong --event-price instructions=1
    [ "$instructions_share" = 1 ]
}
