# shellcheck shell=bash
# guests: x86-6.1 arm64-6.1 arm64-6.12
# files: tests/cli/stacks.bash tests/vm/memory.bash
# packages: libjemalloc2 libtcmalloc-minimal4
# timeout: 420
# --heap on arm64 and on older kernels, and what it leaves in tracefs.

# shellcheck source=tests/vm/memory.bash
source "$ROOT/tests/vm/memory.bash"

HOARD=$WORKLOADS/hoard

test_new_is_counted_at_its_exits() {
    local library
    for library in /usr/lib/*/libjemalloc.so.2 /usr/lib/*/libtcmalloc_minimal.so.4; do
        ktally record --heap -o out.folded -- env "LD_PRELOAD=$library" "$HOARD" new 8 2>summary
        cat summary out.folded
        near "$(mib ';main;by_new$')" 8 0.1
        holds "$(grep -c missed_allocations summary) == 0"
    done
}

test_other_samples_have_whole_stacks_inside_malloc() {
    ktally record --heap -e page-faults -c 1 --value page-faults -o out.folded -- "$HOARD" leak 4
    cat out.folded
    holds "$(weight out.folded ';main;leak;.*malloc') > 900"
}

test_children_are_followed() {
    ktally record --heap -o out.folded -- "$HOARD" brood 16 2>summary
    near "$(mib ';brood;by_realloc$')" 16 0.1
    holds "$(grep -c heap_unfollowed summary) == 0"
}

test_grandchildren_are_followed_or_counted() {
    # shellcheck disable=SC2016 # the inner shell expands it
    ktally record --heap --drain 100s -o out.folded -- sh -c '"$0" brood 16; true' "$HOARD" 2>summary
    note "$(mib ';brood;by_realloc$') MiB of 16"
    if [[ $GUEST == *-6.1 ]]; then
        grep 'heap_unfollowed 16' summary
    else
        near "$(mib ';brood;by_realloc$')" 16 0.1
    fi
}

test_a_killed_run_leaves_definitions_only_until_the_next() {
    mkdir tracing
    mount -t tracefs none tracing
    background ktally record --heap -o /dev/null -- sh -c 'echo $$ >begun; exec sleep 999'
    patiently test -s begun
    ktally record --heap -o /dev/null -- true
    grep -q ktally tracing/uprobe_events
    kill -KILL "$PID" "$(cat begun)"
    wait "$PID" || true
    grep -q ktally tracing/uprobe_events
    ktally record --heap -o /dev/null -- true
    [ -z "$(cat tracing/uprobe_events)" ]
    umount tracing
}
