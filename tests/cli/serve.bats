#!/usr/bin/env bats
# The explorer's server is tested over HTTP, by tests/browser.

load common

explorer_tests() {
    PYTHONPATH=$ROOT/tests/browser:$ROOT/tests/fleet python_tests "$@"
}

@test "serve answers for a store, within its bounds, and only those who may ask" {
    explorer_tests test_explorer_server.Store
}

@test "serve sums a real agent's store as report does" {
    needs_bpf
    explorer_tests test_explorer_server.Recorded
}

@test "serve gives the same answers from ClickHouse" {
    needs_bpf
    [ -x /usr/sbin/clickhouse-server ] || skip "needs clickhouse-server"
    explorer_tests test_explorer_server.Fleet
}
