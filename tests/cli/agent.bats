#!/usr/bin/env bats
# The agent's options and packaging. What needs servers is in tests/fleet.

load common

fleet() {
    needs_bpf
    cd "$ROOT/tests/fleet" || return
    python_tests "$@"
}

refused() {
    run -2 ktally agent "${@:2}"
    [[ $output == *"$1"* ]] || fail "'$output' lacks '$1'"
}

usage_of() {
    zcat "$1"/0000000001-*.usage.json.gz | jq -c "$2"
}

@test "the store survives signals, limits and a full disk" {
    fleet test_store
}

@test "CPU time is exact without a program at switches" {
    fleet test_census
}

@test "past its budget the agent saves, and the bill stays exact" {
    fleet test_overhead
}

@test "/metrics says why cgroups wait, and behind whom" {
    fleet test_waits
}

@test "bills survive restarts, a stuck sampler and a tenant's names" {
    fleet test_billing
}

@test "a live bill and the explorer tell of priced events that had no counter" {
    PYTHONPATH=$ROOT/tests/browser fleet test_uncounted
}

@test "three agents feed two shards exactly, through an outage, a lost reply and kill -9" {
    [ -x /usr/sbin/clickhouse-server ] || skip 'needs ClickHouse'
    fleet test_clickhouse.Shards
}

@test "one ClickHouse server answers as the store does" {
    [ -x /usr/sbin/clickhouse-server ] || skip 'needs ClickHouse'
    fleet test_clickhouse.Single
}

@test "Prometheus scrapes the agent, and its rules give stat's ratios" {
    fleet test_prometheus
}

@test "pushes keep to Pyroscope's rules" {
    fleet test_pyroscope
}

@test "the rules give the ratios of hardware events" {
    promtool test rules "$ROOT/tests/fleet/ratios.yml"
}

@test "wrong options are named" {
    refused "-a" --store store
    refused "between 10ms and 1h" --interval 2h -- true
    refused "not a percentage" --max-overhead 0 -- true
    refused "not a percentage" --max-overhead 0,25 -- true
    refused "not KEY=VALUE" --label zone -- true
    refused "cannot be a key" --label a-b=c -- true
    refused "sets the label 'pid' itself" --label pid=1 -- true
    refused "sets the label 'ktally_version' itself" --label ktally_version=x -- true
    refused "control characters" --host $'a\nb' -- true
    refused "control characters" --pyroscope-tenant $'a\r\nX: b' -- true
    refused "cannot be counted for each cgroup" --count duration_time -- true
    [ ! -e store ]
}

@test "wrong addresses are named without their secrets" {
    needs_bpf
    refused "ADDR:PORT" --listen 9469 -- true
    refused "--clickhouse takes a URL" --clickhouse ftp://me:hunter2@127.0.0.1 -- true
    [[ $output != *hunter2* ]]
    refused "max-memory is too small" --listen none --max-memory 10M -- true
    refused "counted twice" -e faults --count faults -- true
}

@test "a config file's faults are named by line" {
    printf '# a\nintervall = 5s\n' >a.ini
    refused "a.ini:2: unknown key 'intervall'; did you mean 'interval'?" --config a.ini
    printf 'host = a\n\nmax-size = big\n' >a.ini
    refused "a.ini:3: max-size" --config a.ini
    printf 'host = a\ncpu-hour = -1\n' >a.ini
    refused "a.ini:2: cpu-hour: '-1' is negative" --config a.ini
    printf 'pid = me\n' >a.ini
    refused "a.ini:1: pid: 'me' is not a process id" --config a.ini
    printf 'all-cpus = maybe\n' >a.ini
    refused "a.ini:1: all-cpus takes yes or no" --config a.ini
    printf 'host = a\nstore\n' >a.ini
    refused "a.ini:2: expected KEY = VALUE" --config a.ini
}

@test "a config file reads as users save it, and the command line wins" {
    needs_bpf
    printf '\xef\xbb\xbf[Agent]\r\ncgroup = absent\r\n  Store = "my store" ; here\r\nHOST: file\r\n' >a.ini
    printf 'listen=none\r\ncount =\xc2\xa0faults\r\ncpu_hour = 2\r\n[labels]\r\na = 1\r\n  b = 2 # two' >>a.ini
    make_cgroup
    ktally agent --host line --label a=3 --config a.ini -G "$CGROUP" -d 10ms
    [ "$(usage_of "my store" '[.host, .labels, .events]')" = '["line",{"a":"3","b":"2"},["faults"]]' ]
}

@test "every line of the sample config works, and a command's status is the agent's" {
    needs_bpf
    make_cgroup
    sed -E '/prices|clickhouse|pyroscope|otlp/d; s/^# ([a-z-]+ = )/\1/' "$ROOT/packaging/systemd/agent.ini" >a.ini
    run -3 ktally agent --config a.ini -G "$CGROUP" --store store --listen none -- sh -c 'exit 3'
    [ "$(usage_of store '[.host, .labels.region]')" = '["web-17","eu-west"]' ]
    [ "$(usage_of store '(.rows | map(.cost) | add) / .duration_ns * 3600e9 * 100 | round')" = 153 ]
}

@test "the sampler's limits can be set" {
    needs_bpf
    ktally agent --store store --listen none -F 999 --max-stacks 1 --table-budget 8M -- \
        sh -c 'seq 300000 | sort -r >/dev/null'
    run -0 ktally report store
    [[ $output == *maps_full* ]]
    refused "budget" --listen none --table-budget 1 -- true
}

@test "systemd accepts the unit, and the DaemonSet asks for the same capabilities" {
    sed "s|/usr/bin/ktally|$KT_BUILD/ktally|" "$ROOT/packaging/systemd/ktally-agent.service" >a.service
    run -0 systemd-analyze verify --man=no "$PWD/a.service"
    [[ $output != *a.service* ]]
    run -0 /usr/bin/python3 -c '
import sys, yaml
pod = list(yaml.safe_load_all(open(sys.argv[1])))[-1]["spec"]["template"]["spec"]
print(*("CAP_" + name for name in pod["containers"][0]["securityContext"]["capabilities"]["add"]))
' "$ROOT/packaging/kubernetes/daemonset.yaml"
    grep -qx "AmbientCapabilities=$output" a.service
    grep -qx "CapabilityBoundingSet=$output" a.service
}
