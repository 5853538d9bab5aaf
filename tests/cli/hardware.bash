# shellcheck shell=bash
# For tests of the CPU's own records, on machines that have none.

# pretend MACHINE: ktally and perf now see that machine's PMUs, from memory_pmus.txt.
pretend() {
    local machines pmus pmu file content
    export SYSFS_PATH=$PWD/sys-$1
    mkdir -p "$SYSFS_PATH/devices" "$SYSFS_PATH/bus/event_source/devices"
    ln -sfn /sys/devices/system "$SYSFS_PATH/devices/system"
    while read -r machines pmus file content; do
        [[ ,$machines, == *,$1,* ]] || continue
        for pmu in ${pmus//,/ }; do
            mkdir -p "$SYSFS_PATH/devices/$pmu/"{format,events}
            echo "$content" >"$SYSFS_PATH/devices/$pmu/$file"
            ln -sfn "$SYSFS_PATH/devices/$pmu" "$SYSFS_PATH/bus/event_source/devices/$pmu"
        done
    done <"$ROOT/tests/inputs/events/memory_pmus.txt"
}

# requests COMMAND...: what it asks the kernel for, once each.
requests() {
    rm -f requests.log
    FAKE_PMU_LOG=requests.log LD_PRELOAD=$WORKLOADS/fake_pmu "$@" -- true >&2
    sort -u requests.log
}

# asks_as_perf 'PERF OPTIONS' 'KTALLY OPTIONS'
asks_as_perf() {
    # shellcheck disable=SC2086 # several words
    requests perf $1 -F 500 -o perf.data >perf.requests
    # perf means 30, but joins that to the 3 that sysfs gives by a bitwise or.
    sed -i 's/config1=31 /config1=30 /' perf.requests
    # shellcheck disable=SC2086
    requests ktally record $2 -F 500 -q -o out.folded >ktally.requests
    cat ktally.requests
    [ -s ktally.requests ]
    diff perf.requests ktally.requests
}

# scripted 'SCENE' OPTION...: records pmu_script, with the records that it makes up.
scripted() {
    # shellcheck disable=SC2086 # a scene may have an argument
    LD_PRELOAD=$WORKLOADS/fake_pmu "$WORKLOADS/ktally_stand_in" record -c 1 -o out.pb.gz "${@:2}" -- \
        "$WORKLOADS/pmu_script" $1 2>summary || fail "$(cat summary)"
    cat summary
}

# rows 'JQ CONDITION' 'JQ FIELDS' OPTION...: the rows of a report that pass, on one line.
rows() {
    ktally report --format json "${@:3}" | jq -r "select($1) | [$2] | map(if type == \"number\" then . + 0 else . end | tostring) | join(\" \")" |
        paste -sd '|'
}

is() {
    [ "$1" = "$2" ] || fail "'$1' is not '$2'"
}

accesses_are_weighed() {
    pretend zen4
    scripted accesses --mem-latency
    is "$(rows '.function == "main"' '.data, .total, .latency' out.pb.gz --by data)" \
        'far_table 30000 300|near_table 1400 7'
    is "$(rows '.function == "main"' '.source, .total, .latency' out.pb.gz --by source)" \
        'remote RAM 24000 400|L3 snoop modified 6000 150|L2 800 16|L1 600 4'
    is "$(rows '.function == "far_loads"' '.total, .latency' out.pb.gz)" '30000 300'
    # A store has a source, and no latency.
    is "$(rows '.function == "stores" and .data == "written_table"' '.source, .total, .latency' \
        out.pb.gz --by data,source --value ibs_op//)" 'store L1 40 null'
}

branches_are_counted() {
    scripted branches --branches
    grep -q 'not counted as branches.*wrong_path 100\b' summary
    ktally report out.pb.gz --branches
    local fields='.from_function, .from_line, .to_function, .to_line, .taken, .mispredicted, .mispredicted_pct'
    is "$(rows '.taken > 100' "$fields" out.pb.gz --branches)" \
        'chooser 1001 target 1002 400 100 25|target 1002 inner 1004 200 200 100'
    # No prediction is no rate of 0.
    is "$(rows '.from_function == "inner"' '(.to_function | test("getppid")), .taken, .mispredicted_pct' \
        out.pb.gz --branches)" 'true 100 null'
    is "$(rows '.to_function == "chooser"' '(.from_function | endswith("_[k]")), .taken' out.pb.gz --branches)" \
        'true 100'
    is "$(rows '.from_function == "helper"' '.to_function, .taken' out.pb.gz --branches)" '[unknown] 100'
}
