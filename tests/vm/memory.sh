# shellcheck shell=bash
# guests: x86-6.12 arm64-6.1
# files: tests/cli/stacks.bash tests/vm/memory.bash
# timeout: 420
# --memory beside the memory controller, while the kernel moves pages, and when it kills.

# shellcheck source=tests/vm/memory.bash
source "$ROOT/tests/vm/memory.bash"

HOARD=$WORKLOADS/hoard

test_the_graph_is_as_wide_as_the_cgroup() {
    start_hoard map 80 pause leak 160 pause
    start_record
    go_on 2
    stop
    near "$(mib ';main;leak;')" 162.5 10
    near "$(mib '^\[before the run\]$')" 80 20
    near "$(weight out.folded)" "$(cat "$CGROUP_DIR/memory.current")" 1
}

test_moved_pages_keep_their_stack_until_they_are_given_back() {
    local before
    start_hoard pause map 240 trim 120 pause trim 240 pause
    start_record
    go_on 2
    before=$(vmstat pgmigrate_success)
    echo 1 >/proc/sys/vm/compact_memory
    note "$(($(vmstat pgmigrate_success) - before)) pages were moved"
    stop
    near "$(mib ';main;map;')" 120 22
    holds "$(vmstat pgmigrate_success) > $before"

    kill -KILL "$HOARDER"
    rm steps begun
    start_hoard pause map 240 trim 120 pause trim 240 pause
    start_record
    go_on 2
    echo 1 >/proc/sys/vm/compact_memory
    go_on 3
    stop
    holds "$(mib ';main;map;') < 2"
}

is_gathered() {
    holds "$(awk '$1 == "AnonHugePages:" { print $2 / 1024 }' "/proc/$HOARDER/smaps_rollup") >= $1" 2>/dev/null
}

# Losing the gathered pages would give 0, and missing either way of freeing them 60 or more.
test_pages_that_khugepaged_gathers_keep_their_stack_until_they_are_given_back() {
    local settings=/sys/kernel/mm/transparent_hugepage/khugepaged
    start_hoard pause map 100 gather pause drop 30 split drop 60 pause
    start_record
    go_on 2
    echo 10 >$settings/scan_sleep_millisecs
    patiently is_gathered 100
    echo 10000 >$settings/scan_sleep_millisecs
    go_on 3
    stop
    near "$(mib ';main;map;')" 40 15
}

has_last_profile() {
    ktally report store --value oom -o out.folded 2>/dev/null && holds "$(mib ';main;leak;') > 0" 2>/dev/null
}

has_level() {
    ktally report store --since 3s --value resident -o out.folded 2>/dev/null &&
        near "$(mib ';main;map;')" 80 15 2>/dev/null
}

test_the_agent_keeps_a_level_and_the_last_profile_of_a_killed_process() {
    start_hoard pause map 80 pause leak 300
    echo 180M >"$CGROUP_DIR/memory.max"
    background ktally agent -G "$CGROUP" --memory --max-overhead 100 --interval 1s --store store --listen none
    until compgen -G 'store/*.pb.gz' >/dev/null; do
        kill -0 "$PID"
        sleep 0.2
    done
    go_on 2
    eventually has_level
    echo >&9
    wait "$HOARDER" || true
    grep -q 'oom_kill 1' "$CGROUP_DIR/memory.events"
    eventually has_last_profile
    kill "$PID"
    wait "$PID"
    has_last_profile
    near "$(mib ';main;map;')" 80 15
    near "$(mib ';main;leak;')" 99 15
}
