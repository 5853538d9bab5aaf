#!/usr/bin/env bats
# Code that a JIT names in a perf map.

load common
load symbols

setup() {
    needs_bpf
    cd "$BATS_TEST_TMPDIR" || return
}

teardown() {
    clean_up
    [ -z "${MAP:-}" ] || rm -f "$MAP"
}

@test "Node: a hot function under its callers, from a container's own /tmp" {
    needs node
    cp "$ROOT/tests/jit/hot.js" .
    mkdir private
    # V8 would inline all three into one. The command keeps its folder when /tmp is covered.
    profile -- unshare --pid --fork --mount --mount-proc sh -c "mount --bind private /tmp &&
        exec node --perf-basic-prof --interpreted-frames-native-stack --no-turbo-inlining \
            --no-logfile-per-isolate --logfile=/dev/null - <&4" 4<hot.js
    [ -s private/perf-1.map ]
    share_of 'hotLeaf' '^(node|MainThread);' 0.4
    share_of ';node::Start;.*outerCaller[^;]*;[^;]*middleCaller[^;]*;[^;]*hotLeaf' hotLeaf 0.9
}

@test "Java: a hot method under its callers, from jcmd's map" {
    needs java javac jcmd
    javac -J-XX:TieredStopAtLevel=1 -d . "$ROOT/tests/jit/Hot.java"
    # Compiling early and in the foreground leaves nothing to change after the map is written.
    background java -XX:+PreserveFramePointer -XX:-Inline -XX:TieredStopAtLevel=1 -Xbatch -cp . Hot
    MAP=/tmp/perf-$PID.map
    eventually test -e warm
    jcmd "$PID" Compiler.perfmap
    profile -p "$PID" -d 500ms
    share_of 'Hot.hotLeaf' '^java;' 0.5
    share_of ';JavaMain;.*Hot.outerCaller[^;]*;[^;]*Hot.middleCaller[^;]*;[^;]*Hot.hotLeaf' Hot.hotLeaf 0.95
}
