# shellcheck shell=bash
# guests: x86-6.12 x86-6.1+v1
# The whole machine's bill, and the price of memory.

# shellcheck disable=SC2016 # the dollars are jq's
test_all_cgroups_and_idle_add_up_to_the_machine() {
    make_cgroup
    background in_cgroup "$CGROUP_DIR" "$WORKLOADS/tally_steps" say ready await go spin 700 say spun
    eventually test -e ready
    ktally cost -a --host-hour 3600 --format json -o bill.json -- \
        "$WORKLOADS/tally_steps" say go await spun sleep 500
    read -r elapsed seconds cost idle idle_cost own own_cost < <(jq -rs --arg own "$CGROUP" '
        [.[0].elapsed_seconds, (map(.cpu_seconds) | add), (map(.cost) | add),
         (("[idle]", $own) as $name | .[] | select(.cgroup == $name) | .cpu_seconds, .cost)] | @tsv' bill.json)
    note "$seconds CPU seconds in $elapsed s on $(nproc) CPUs, $idle of them idle"
    near "$seconds" "$(nproc) * $elapsed" 1
    near "$cost" "$elapsed" 0.0001
    near "$idle_cost" "$idle / $(nproc)" 2
    near "$own_cost" "$own / $(nproc)" 1
    holds "$own >= 0.7"
}

test_memory_is_charged_by_the_gib_hour_to_the_cgroup_that_holds_it() {
    make_cgroup
    local memory=$CGROUP_DIR usage=memory.current
    if [ "$CGROUPS" = v1 ]; then
        memory=/sys/fs/cgroup/memory/$CGROUP usage=memory.usage_in_bytes
    else
        echo +memory >"$CGROUP_DIR/../cgroup.subtree_control"
        echo +memory >"$CGROUP_DIR/cgroup.subtree_control"
    fi
    mkdir "$CGROUP_DIR/holder"
    background in_cgroup "$CGROUP_DIR/holder" "$WORKLOADS/tally_steps" hold 16384 say held sleep 600000
    eventually test -e held
    ktally cost -G "$CGROUP" --gib-hour 3600 --format json -d 500ms -o bill.json
    read -r elapsed hours cost all < <(jq -rs '
        [(.[0] | .elapsed_seconds, .gib_hours, .cost), (map(.gib_hours) | add)] | @tsv' bill.json)
    head -n 1 bill.json | grep -q "$CGROUP/holder"
    holds "$cost >= $elapsed / 16"
    near "$hours" "$(cat "$memory/holder/$usage") / 2 ^ 30 * $elapsed / 3600" 2
    near "$cost" "$hours * 3600" 0.0001
    near "$all" "$hours" 2
}
