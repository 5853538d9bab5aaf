#!/usr/bin/env bats
# Flame graphs are tested in a real browser, by tests/browser: Chromium, or as KT_BROWSER says.

load common

in_browser() {
    PYTHONPATH=$ROOT/tests/browser python_tests "$@"
}

@test "flame graphs of files that the tests write work in a browser" {
    in_browser test_flame test_flame_values
}

@test "flame graphs of a recording show each event, ratio and cgroup" {
    needs_bpf
    make_cgroup
    mkdir -p "$CGROUP_DIR/a" "$CGROUP_DIR/b/inner"
    ktally record -F 999 -e cpu-clock -e page-faults/period=50/ --by cgroup,comm -o two.pb.gz -- \
        "$WORKLOADS/tally_steps" join "$CGROUP_DIR/a" name busy spin 400 \
        join "$CGROUP_DIR/b/inner" name faulting touch 100000
    PROFILE=$PWD/two.pb.gz CGROUP=$CGROUP in_browser test_flame_recorded
}
