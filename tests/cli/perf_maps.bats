#!/usr/bin/env bats
# Code that a JIT names in a perf map.

load common
load symbols

setup() {
    needs_bpf
    cd "$BATS_TEST_TMPDIR" || return
    mkdir private
}

# in_container COMMAND: with a /tmp of its own. The command keeps its folder when that is covered.
in_container() {
    profile -- unshare --pid --fork --mount --mount-proc sh -c "mount --bind private /tmp && exec $1"
    [ -s private/perf-1.map ]
}

@test "a hot function under its callers, from a container's own /tmp" {
    gcc -O2 -o jit "$ROOT/tests/inputs/jit/jit.c"
    in_container ./jit
    share_of hotLeaf '^jit;' 0.8
    share_of '^jit;_start;.*;main;outerCaller;middleCaller;int hotLeaf.int.' hotLeaf 0.95
}

@test "WebAssembly in Node, under the JavaScript that calls it" {
    needs node
    in_container 'node --perf-basic-prof --no-logfile-per-isolate --logfile=/dev/null - <&4' \
        4<"$ROOT/tests/inputs/jit/wasm.js"
    share_of ';callsWasm [(].stdin.:[0-9]+[)];([^;]*;)?(JS|Function):[^;]*hotLeaf' ';callsWasm .*hotLeaf' 0.9
}
