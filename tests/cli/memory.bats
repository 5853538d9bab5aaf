#!/usr/bin/env bats
# --memory, --heap and uprobes. tests/vm/memory.sh has what needs a machine of its own.

load common
load stacks

HOARD=$WORKLOADS/hoard
MIB=1048576

setup() {
    needs_bpf
    cd "$BATS_TEST_TMPDIR" || return
}

# mib PATTERN [VALUE]: what the stacks of out.pb.gz that match have, with the key "memory" first.
mib() {
    local keys=(--by memory)
    [[ ${2:-resident} == resident || $2 == touched ]] || keys=()
    ktally report out.pb.gz "${keys[@]}" --value "${2:-resident}" -o out.folded 2>/dev/null
    awk "BEGIN { print $(weight out.folded "$1") / $MIB }"
}

# From Linux 7.0 the kernel can skip the program, which is counted. Each miss may be a huge page.
is_about() {
    local missed
    missed=$(sed -nE 's/.*missed_allocations ([0-9]+).*/\1/p' summary)
    holds "$1 <= $2 * (1 + $3 / 100) && $1 >= $2 * (1 - $3 / 100) - ${missed:-0} / 256"
}

@test "--memory blames a leak, and not ten times as much that is given back" {
    ktally record --memory -o out.pb.gz -- "$HOARD" mixed 200 2>summary
    cat summary
    # Each block has 16 bytes of malloc's own.
    is_about "$(mib '^anon;.*;main;mixed;leak;')" 203 10
    holds "$(mib .) - $(mib ';leak;') < 10"
    is_about "$(mib ';churn;' touched)" 2000 10
    # The program's own code is at the top, and not the kernel's allocator.
    holds "$(mib ';leak;.*_\[k\]') == 0"
}

@test "--memory follows madvise, copy-on-write and split huge pages, and tells kinds apart" {
    ktally record --memory -o out.pb.gz -- "$HOARD" map 160 fork 160 huge 160 split drop 79 2>summary
    cat summary
    is_about "$(mib '^anon;.*;main;map;')" 160 10
    is_about "$(mib '^anon;.*;copy_on_write;')" 160 10
    is_about "$(mib ';main;huge;' touched)" 160 10
    is_about "$(mib ';main;huge;')" 81 10
    grep -q '\[never\]' /sys/kernel/mm/transparent_hugepage/enabled || holds "$(mib '^huge;' touched) > 0"

    ktally record --memory -o out.pb.gz -- "$HOARD" map 320 trim 160 cache 160 2>summary
    is_about "$(mib '^anon;.*;main;map;')" 160 20
    is_about "$(mib '^cache;.*;main;cache;')" 160 10

    # Half of each huge page goes back. Which half a sample lies in is left to chance.
    ktally record --memory -o out.pb.gz -- "$HOARD" huge 640 split trim 320 2>summary
    is_about "$(mib ';main;huge;')" 320 15

    # Pages that are evicted are no longer held. A folder in memory has none that can be.
    ktally record --memory -o out.pb.gz -- sh -c "rm cached; $HOARD cache 80; sync cached; dd if=cached iflag=nocache count=0"
    [ "$(stat -f -c %T .)" = tmpfs ] || holds "$(mib ';main;cache;') < 5 && $(mib ';main;cache;' touched) > 40"
}

@test "--memory gives an interpreter's frames" {
    cat >leak.py <<'END'
import os
def grow():
    return [b"x" * (100_000 + i % 2) for i in range(1000)]
kept = grow()
os._exit(0)
END
    ktally record --memory -o out.pb.gz -- /usr/bin/python3 leak.py 2>summary
    is_about "$(mib ';grow \(')" 95 18
}

# heap_is_right WORD...: for a command that runs hoard's steps.
heap_is_right() {
    ktally record --heap -o out.pb.gz -- "$@" leak 40 churn 200 kin 40
    near "$(mib ';main;leak$' heap)" 40 10
    near "$(mib ';churn$' allocated)" 200 0.1
    near "$(mib ';by_calloc$' heap)" 40 10
    near "$(mib ';by_memalign$' heap)" 40 10
    near "$(mib ';by_realloc$' heap)" 40 0.1
    holds "$(mib ';churn' heap) == 0"
}

@test "--heap follows glibc, jemalloc, tcmalloc and a static musl" {
    heap_is_right "$HOARD"
    heap_is_right env "LD_PRELOAD=$(cc -print-file-name=libjemalloc.so.2)" "$HOARD"
    heap_is_right env "LD_PRELOAD=$(cc -print-file-name=libtcmalloc_minimal.so.4)" "$HOARD"
    musl-gcc -O2 -g -static -D_GNU_SOURCE -fno-optimize-sibling-calls -o musl "$ROOT/tests/inputs/workloads/hoard.c"
    heap_is_right ./musl
}

# Each of these steps of failing_new keeps 8 MiB.
new_is_counted() {
    local step
    for step in before plain aligned nothrow in_handler after_throw after_jump; do
        near "$(mib ";keep_$step(;operator new[^;]*)*\$" heap)" 8 0.1
    done
    near "$(mib ';keep_small(;operator new[^;]*)*$' heap)" 8 15
    near "$(mib ';give_back' allocated)" 8 0.1
    holds "$(mib ';give_back' heap) == 0 && $(mib . allocated) < 75"
}

@test "--heap lets new throw and jump, and counts it before, inside and after" {
    local allocator
    c++ -std=c++17 -O2 -g -fno-optimize-sibling-calls -o shared "$ROOT/tests/inputs/failing_new.cc"
    c++ -std=c++17 -O2 -g -fno-optimize-sibling-calls -static -o static "$ROOT/tests/inputs/failing_new.cc"
    for allocator in libjemalloc.so.2 libtcmalloc_minimal.so.4 libc.so.6 static; do
        local command=(env "LD_PRELOAD=$(cc -print-file-name=$allocator)" ./shared)
        [ $allocator != static ] || command=(./static)
        ktally record --heap -o out.pb.gz -- "${command[@]}" >said 2>summary
        cat summary
        [ "$(cat said)" = "caught 24, jumped 8, null 8" ]
        run ! grep missed_allocations summary
        new_is_counted
    done
}

@test "--heap leaves the stacks of other samples whole, inside malloc and inside its probes" {
    ktally record --heap -e page-faults/period=1/,cpu-clock -F 4999 -o out.pb.gz -- "$HOARD" leak 30
    ktally report out.pb.gz --value page-faults -o out.folded
    holds "$(weight out.folded "^hoard;$ENTRY;leak;.*malloc") > 0.98 * 30 * 256"
    # For a moment at each call, the kernel has changed the thread and not yet noted how.
    ktally report out.pb.gz --value cpu-clock -o out.folded
    holds "$(weight out.folded truncated) < 0.2 * $(weight out.folded)"
}

@test "--heap keeps a large block that realloc fails to grow, with a narrow error" {
    ktally record --heap -o out.pb.gz -- "$HOARD" overreach 8
    near "$(mib ';main;overreach$' heap)" 8 0.1
    # One block is not one uncertain sample, which would give it an error of twice its size.
    ktally report out.pb.gz --format json | jq -se 'map(select(.function == "overreach"))[0] | .self_error < .self / 4'
}

@test "--heap follows children, whichever allocator they bring" {
    cc -O2 -g -D_GNU_SOURCE -fno-optimize-sibling-calls -o linked "$ROOT/tests/inputs/workloads/hoard.c" -l:libjemalloc.so.2
    musl-gcc -O2 -g -static -D_GNU_SOURCE -fno-optimize-sibling-calls -o musl "$ROOT/tests/inputs/workloads/hoard.c"
    printf '#!/bin/sh\n./musl churn 16\ntrue\n' >wrapper
    chmod +x wrapper
    # shellcheck disable=SC2016 # the inner shell expands it
    ktally record --heap -o out.pb.gz -- sh -c '"$0" churn 4; ./linked churn 8; ./wrapper; "$0" brood 32' "$HOARD" 2>summary
    cat summary
    near "$(mib '^hoard;.*;main;churn$' allocated)" 4 0.1
    near "$(mib '^linked;.*;main;churn$' allocated)" 8 0.1
    # Before Linux 6.12 grandchildren may be missed, which is counted. tests/vm/heap.sh has that.
    [[ $(printf '6.12\n%s\n' "$(uname -r)" | sort -V | head -1) == 6.12 ]] || return 0
    near "$(mib '^musl;.*;main;churn$' allocated)" 16 0.1
    near "$(mib ';brood;by_realloc$' heap)" 32 0.1
    run ! grep heap_unfollowed summary
}

@test "--heap without tracefs follows one process, and counts its children" {
    "$WORKLOADS/tenant" no_fsopen ktally record --heap -o out.pb.gz -- "$HOARD" churn 8 brood 4 2>summary
    cat summary
    near "$(mib ';main;churn$' allocated)" 8 0.1
    grep -q 'heap_unfollowed 4$' summary
}

@test "--heap counts an allocator that it finds late and follows from then on, or never finds" {
    musl-gcc -O2 -g -static -D_GNU_SOURCE -fno-optimize-sibling-calls -o unnamed "$ROOT/tests/inputs/workloads/hoard.c"
    mkfifo steps
    exec 9<>steps
    # shellcheck disable=SC2016 # the inner shell expands them
    ktally record --heap --drain 100ms -o out.pb.gz -- sh -c './unn?med pause churn 8 <steps &
        for _ in $(seq 600); do grep -q "another allocator" summary && break; sleep 0.1; done
        echo >steps; wait' 2>summary
    cat summary
    near "$(mib ';main;churn$' allocated)" 8 0.1
    grep -q heap_unfollowed summary
    run ! grep programs_without_malloc summary

    ktally record --heap --drain 100s -o out.pb.gz -- sh -c './unn?med churn 4; ./unn?med churn 4; true' 2>summary
    grep 'programs_without_malloc 2$' summary
}

# has_breakpoint PID: whether the first byte of its malloc differs from that in the file.
has_breakpoint() {
    local range path offset
    read -r range _ _ _ _ path < <(grep -m1 '/libc\.so' "/proc/$1/maps")
    offset=$((0x$(nm -D "$path" | awk '$3 ~ /^malloc@/ { print $1 }')))
    ! cmp -s <(dd if="$path" bs=1 skip=$offset count=4 status=none) \
        <(dd if="/proc/$1/mem" bs=1 skip=$((0x${range%-*} + offset)) count=4 status=none)
}

@test "--heap follows a running server's new workers, and leaves all other processes alone" {
    local server recorder
    mkfifo steps
    exec 9<>steps
    background sh -c 'exec "$@" <steps >said' - "$HOARD" map 1 fork 1 pause brood 16 pause
    server=$PID
    eventually grep -qs paused said
    background ktally record --heap -p "$server" -o out.pb.gz -- sh -c 'echo $$ >begun; exec sleep 999'
    recorder=$PID
    eventually test -s begun
    echo >&9
    eventually awk 'END { exit NR != 2 }' said
    has_breakpoint "$server"
    run ! has_breakpoint "$(pgrep -P "$server")"
    run ! has_breakpoint "$(cat begun)"
    run ! has_breakpoint $$
    kill -INT "$recorder"
    wait "$recorder" || [ $? -eq 130 ]
    run ! has_breakpoint "$server"
    near "$(mib ';brood;by_realloc$' heap)" 16 0.1
}

@test "--heap joins a running process, and sees only what it gains from then on" {
    mkfifo steps
    exec 9<>steps
    background sh -c 'exec "$@" <steps >said' - "$HOARD" leak 30 pause leak 40 pause
    eventually grep -qs paused said
    # shellcheck disable=SC2016 # the inner shell expands it
    ktally record --heap -p "$PID" -o out.pb.gz -- sh -c 'echo >steps; until [ $(wc -l <said) = 2 ]; do sleep 0.1; done'
    near "$(mib ';main;leak$' heap)" 40 10
    run -2 ktally record --heap -G / -d 1
}

@test "report weighs a recording of memory by what is held" {
    local mode
    for mode in --memory:resident --heap:heap; do
        ktally record "${mode%:*}" -o out.pb.gz -- "$HOARD" leak 20 churn 40
        ktally report out.pb.gz -o usual.folded 2>said
        ktally report out.pb.gz --value "${mode#*:}" -o held.folded
        cmp usual.folded held.folded
        holds "$(weight usual.folded ';leak') > 10 * $MIB"
        run ! grep 'several rates' said
        diff <(ktally report out.pb.gz) <(ktally report out.pb.gz --value "${mode#*:}")
        ktally report out.pb.gz --value cpu -o cpu.folded
    done
}

@test "a uprobe counts and samples a function's calls" {
    cp "$HOARD" hoard
    ktally record -e uprobe:./hoard:called -o out.folded -- ./hoard call 3000
    [ "$(weight out.folded "^hoard;$ENTRY;call;called\$")" -eq 3000 ]
    ktally record -e "uprobe:$PWD/hoard:called/period=1/,cpu-clock" -o out.folded -- ./hoard call 50
    [ "$(weight out.folded)" -eq 50 ]
    ktally stat -x, -e uprobe:./hoard:called -- ./hoard call 3000 | grep '^3000,'
    run -2 ktally stat -e uprobe:./hoard:absent -- true
    [[ $output == *"defines no function 'absent'"* ]]
    run -2 ktally stat -e uprobe:./absent:main -- true
    run -2 ktally stat -e uprobe:./hoard -- true
}

@test "an event that perf probe has made is sampled" {
    cp "$HOARD" hoard
    # shellcheck disable=SC2016 # the inner shell expands them
    HOME=$PWD unshare -m sh -ec '[ -d $0/events ] || mount -t tracefs tracefs $0
        perf probe -q -x ./hoard "$1=called"
        trap "perf probe -q -d $1" EXIT
        ktally record -e "$1" -o out.folded -- ./hoard call 3000' /sys/kernel/tracing "ktally_test_$$:called"
    [ "$(weight out.folded "^hoard;$ENTRY;call;called\$")" -eq 3000 ]
}
