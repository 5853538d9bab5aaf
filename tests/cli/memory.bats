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
