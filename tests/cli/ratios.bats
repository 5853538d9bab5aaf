#!/usr/bin/env bats
# IPC and miss rates in past bills and their flame graphs. tests/vm/agent_ipc.sh has a real agent's.

load common

ratio_tests() {
    PYTHONPATH=$ROOT/tests/browser:$ROOT/tests/fleet python_tests "$@"
}

@test "ClickHouse gives the ratios that agents counted" {
    needs_bpf
    [ -x /usr/sbin/clickhouse-server ] || skip "needs clickhouse-server"
    ratio_tests test_ratios.Fleet
}

@test "so do a store and its roll-ups" {
    needs_bpf
    ratio_tests test_ratios.Store test_ratios.RollUps
}

@test "a flame graph's page shows them for cgroups" {
    ratio_tests test_flame_counted
}
