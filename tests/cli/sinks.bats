#!/usr/bin/env bats
# OTLP, ClickHouse's roll-ups and TTLs, and the rules for short jobs. The rest is in agent.bats.

load common

@test "OpenTelemetry's own classes read what --otlp sends" {
    needs_bpf
    needs_conda opentelemetry-proto 1.45
    cd "$ROOT/tests/fleet"
    KT_BUILD=$KT_BUILD "$CONDA/bin/python" -B -W ignore -m unittest test_otlp 3>&-
}

@test "ClickHouse's roll-ups change no answer" {
    needs_bpf
    [ -x /usr/sbin/clickhouse-server ] || skip 'needs ClickHouse'
    cd "$ROOT/tests/fleet"
    python_tests test_rollups
}

@test "the rules count a short job's usage once" {
    promtool test rules "$ROOT/tests/fleet/short_jobs.yml"
}

@test "a TTL is at least a day" {
    run -2 ktally agent --clickhouse-usage-ttl 30m -- true
    [[ $output == *"'30m' is not between 1d and 10000d, or 'none'"* ]]
}
