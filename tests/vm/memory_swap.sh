# shellcheck shell=bash
# guests: x86-6.12+disk=256 arm64-6.1+disk=256
# files: tests/cli/stacks.bash tests/vm/memory.bash
# --memory while the kernel reclaims pages, keeps them in the swap cache, and reads them in again.

# shellcheck source=tests/vm/memory.bash
source "$ROOT/tests/vm/memory.bash"

HOARD=$WORKLOADS/hoard

start_swap() {
    grep -q nvme /proc/swaps && return
    eventually test -b /dev/nvme0n1
    mkswap /dev/nvme0n1
    swapon /dev/nvme0n1
}

# Pages that have been written stay in memory until the kernel wants the room.
test_pages_in_the_swap_cache_are_still_held() {
    start_swap
    start_hoard pause map 60 evict 40 pause
    start_record
    go_on 2
    stop
    near "$(cgroup_mib anon)" 20 5
    holds "$(cgroup_mib swapcached) > 20"
    near "$(mib ';main;map;')" "(20 + $(cgroup_mib swapcached))" 12
}

is_swapped_out() {
    echo 100M >"$CGROUP_DIR/memory.reclaim" || true
    holds "$(cgroup_mib anon) + $(cgroup_mib swapcached) + $(cgroup_mib shmem) < 0.5"
}

test_pages_that_come_back_from_swap_go_to_the_stack_that_faulted() {
    start_swap
    start_hoard pause map 60 cache 20 pause reread 40 pause
    start_record
    go_on 2
    near "$(cgroup_mib shmem)" 20 1
    patiently is_swapped_out
    go_on 3
    stop
    holds "$(mib ';main;(map|cache);') < 1.5"
    near "$(mib ';main;reread$')" 40 15
    near "$(weight out.folded)" "$(cat "$CGROUP_DIR/memory.current")" 15
}
