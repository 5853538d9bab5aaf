#!/usr/bin/env bats
# record and agent with all their threads at work, under ThreadSanitizer.

load ../cli/common

# The sanitizer of gcc 12 cannot start among the addresses that newer kernels pick at random.
CHECKED=(setarch -R "$KT_BUILD/tsan/ktally")
# Programs that are new to the sampler keep its other threads busy while it drains.
CHURN="$WORKLOADS/tally_steps spin 50 sleep 20; ls -lR /usr/include | sort | gzip >/dev/null
    /usr/bin/python3 -c 'sum(i * i for i in range(1000000))'"

setup() {
    needs_bpf
    cd "$BATS_TEST_TMPDIR" || return
    export TSAN_OPTIONS="log_path=$PWD/race second_deadlock_stack=1" no_proxy=127.0.0.1
}

teardown() {
    clean_up
    tail -n 20 said sink 2>/dev/null || true
    ! cat "$BATS_TEST_TMPDIR"/race.* 2>/dev/null
}

@test "record has no data race" {
    "${CHECKED[@]}" record -F 999 -e cpu-clock -e page-faults --off-cpu -o out.pb.gz -o out.folded \
        -- sh -c "$CHURN"
    grep -q ';main;take_steps;.*spin' out.folded
}

# pushed_while_scraped COUNT
pushed_while_scraped() {
    (in_cgroup "$CGROUP_DIR" sh -c "$CHURN") &
    while kill -0 $! 2>/dev/null; do
        curl -s "$URL/metrics" "$URL/healthz" >scraped
    done
    [ "$(grep -cx 200 sink)" -ge "$1" ]
}

@test "the agent has no data race while it stores, evicts, pushes and is scraped" {
    make_cgroup
    background /usr/bin/python3 "$BATS_TEST_DIRNAME/sink.py" >sink 2>/dev/null
    eventually test -s sink
    background "${CHECKED[@]}" agent -G "$CGROUP" -F 499 --count faults --interval 200ms \
        --store store --max-age 5s --listen 127.0.0.1:0 \
        --pyroscope "http://127.0.0.1:$(head -n 1 sink)" 2>said
    eventually grep -q 'http://127.0.0.1:[0-9]*/metrics' said
    URL=$(grep -o -m 1 'http://127.0.0.1:[0-9]*/metrics' said)
    URL=${URL%/metrics}
    eventually pushed_while_scraped 6
    grep -q ktally_cgroup_cpu_seconds_total scraped
    kill "$PID"
    wait "$PID"
    compgen -G 'store/*.gz'
}
