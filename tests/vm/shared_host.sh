# shellcheck shell=bash
# guests: x86-7
# timeout: 900
# files: tests/cli/counting.bash
# Counting beside a tenant that loads the kernel, and under full preemption.

# shellcheck source=tests/cli/counting.bash
source "$ROOT/tests/cli/counting.bash"

# run_in NAME COMMAND...: the process is moved while it is stopped. The kernel and ktally place a
# running one's move a few instructions apart, which under emulation can be milliseconds.
run_in() {
    # shellcheck disable=SC2016 # for the inner shell
    bash -c 'kill -STOP $$; exec "$@"' sh "${@:2}" &
    eventually grep -q '^State:.T' "/proc/$!/status"
    echo $! >"$CGROUP_DIR/$1/cgroup.procs"
    kill -CONT $!
    wait $!
}

# as_tenant NAME STEP COUNT: runs tally_tenant as nobody, in a cgroup delegated to that user.
as_tenant() {
    mkdir "$CGROUP_DIR/$1"
    chown -R 65534 "$CGROUP_DIR/$1"
    run_in "$1" "$(command -v setpriv)" --reuid=65534 --regid=65534 --clear-groups \
        "$WORKLOADS/tally_tenant" "$CGROUP_DIR/$1" "${@:2}"
}

# The hour's interval holds all that the tenants do, as a short one would on a real machine.
check_neighbours() {
    local name
    make_cgroup
    mkdir "$CGROUP_DIR"/{early,late.service}
    background ktally agent -G "$CGROUP" --max-overhead 100 --store store --interval 1h "$@" 2>log
    patiently grep -q serving log
    run_in early "$WORKLOADS/tally_steps" spin 2000
    as_tenant deep nest 300
    as_tenant many churn "$CHURN"
    run_in late.service "$WORKLOADS/tally_steps" spin 2000
    sleep 1
    kill "$PID"
    wait "$PID"

    ktally cost --store store --depth 2 --format json >bill
    for name in early late.service deep many; do
        note "$name: billed $(billed bill cpu_seconds "$CGROUP/$name") of $(cpu_stat_seconds "$CGROUP_DIR/$name") s"
        near "$(billed bill cpu_seconds "$CGROUP/$name")" "$(cpu_stat_seconds "$CGROUP_DIR/$name")" 0.1
    done
    jq -es 'map(.unit // empty) == ["late.service"] and all(.cgroup[:1] != "[")' bill
    ktally cost --store store --format json | jq -es 'length < 4000 and all(.cgroup | length < 4096)'
    grep -q 'too many or too deep' log
    ktally report store --by cgroup -o - >stacks
    grep -q "^$CGROUP/late.service;" stacks
    ! grep -q '^\[unnamed' stacks || fail "samples have lost their cgroup"
}

test_a_tenants_cgroups_leave_the_census_exact() {
    CHURN=17000 check_neighbours --count context-switches
}

test_a_tenants_cgroups_leave_the_counters_exact() {
    CHURN=4000 check_neighbours --count page-faults
}

test_a_tenants_memory_stays_in_its_own_tree() {
    make_cgroup
    mkdir "$CGROUP_DIR"/{odd,good}
    echo +memory | tee "$CGROUP_DIR"/{,odd/}cgroup.subtree_control
    chown 65534 "$CGROUP_DIR/odd"
    mkdir "$CGROUP_DIR/odd/nginx.service"
    (in_cgroup "$CGROUP_DIR/odd/nginx.service" head -c 4000000 /dev/zero >held)
    ktally cost -G "$CGROUP" --gib-hour 1 -d 100ms --format json >bill
    jq -es 'map(select(.cgroup | endswith("nginx.service"))) | .[0] | .gib_hours > 0 and .unit == null' bill
}

test_preempted_programs_lose_no_switch_and_no_child() {
    ktally stat --by pid -x, -e task-clock -o counts -- "$WORKLOADS/tally_preempted" 300 2>log
    [ ! -s log ] || fail "$(cat log)"
    [ "$(grep -c '^child-' counts)" -eq 900 ]
}
