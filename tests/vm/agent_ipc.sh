# shellcheck shell=bash
# guests: arm64-6.1
# timeout: 600
# The agent at its defaults, on the emulated PMU. That takes two cycles for each instruction, so
# every IPC is 0.5, and only the numbers of instructions tell two cgroups apart.

ROUNDS=200000000 # of two instructions

# series CGROUP EVENT
series() {
    grep "^ktally_cgroup_events_total{cgroup=\"$CGROUP/$1\".*event=\"$2\"" metrics | awk '{ print $2 }'
}

# stored CGROUP EVENT: the sum of the intervals' scaled counts.
stored() {
    zcat store/*.usage.json.gz | jq -s --arg cgroup "$CGROUP/$1" --arg event "$2" \
        '[.[].rows[] | select(.cgroup == $cgroup) | .counts[$event] | select(.[2] > 0) | .[0] * .[1] / .[2]] | add'
}

scrape() {
    wget -q -O metrics http://127.0.0.1:9469/metrics
}

intervals() {
    scrape && awk '/^ktally_intervals_total / { print $2 }' metrics
}

has_passed() {
    sleep 1
    [ "$(intervals)" -gt "$1" ]
}

test_each_cgroups_ipc_reaches_every_output() {
    local agent first name times
    make_cgroup
    mkdir "$CGROUP_DIR"/{a,b}
    background ktally agent -a --store store
    agent=$PID
    patiently scrape
    background "$WORKLOADS/tally_steps" join "$CGROUP_DIR/a" loop $ROUNDS
    first=$PID
    "$WORKLOADS/tally_steps" join "$CGROUP_DIR/b" loop $((3 * ROUNDS))
    wait "$first"
    patiently has_passed "$(intervals)"
    kill "$agent"
    wait "$agent"
    grep -E "$CGROUP/|_share" metrics

    for name in a:1 b:3; do
        times=${name#*:} name=${name%:*}
        note "$name, for $((2 * times * ROUNDS)) instructions: $(series "$name" instructions)" \
            "in $(series "$name" cycles) cycles"
        # The kernel's own instructions count too.
        near "$(series "$name" instructions)" $((2 * times * ROUNDS)) 5
        near "$(series "$name" instructions) / $(series "$name" cycles)" 0.5 0.2
        near "$(stored "$name" instructions)" "$(series "$name" instructions)" 0.001
        near "$(stored "$name" cycles)" "$(series "$name" cycles)" 0.001
    done

    ktally cost --store store --format json -o bill.json
    ktally report store --by cgroup -o graph.svg
    cat bill.json graph.svg
    for name in a b; do
        read -r ipc counted < <(jq -r --arg cgroup "$CGROUP/$name" \
            'select(.cgroup == $cgroup) | [.ipc, .counted_pct] | @tsv' bill.json)
        note "$name: IPC $ipc in the bill, counted for $counted% of its CPU time"
        near "$ipc" 0.5 0.2
        near "$(sed -nE "s|.*<title>$CGROUP/$name \\(.*, ipc ([0-9.]+).*|\\1|p" graph.svg)" 0.5 0.5
    done
}
