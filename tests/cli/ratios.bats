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
