# shellcheck shell=bash
# guests: x86-6.1
# files: packaging/systemd/ktally-agent.service packaging/systemd/agent.ini

KERNEL_NAME=';[a-z_]+_\[k\]'

# as_nobody CAPABILITIES COMMAND...
as_nobody() {
    setpriv --reuid=65534 --regid=65534 --clear-groups --no-new-privs --bounding-set="-all,$1" \
        --inh-caps="$1" --ambient-caps="$1" "${@:2}"
}

# At this level of perf_event_paranoid the agent gives up CAP_SYS_ADMIN.
unit_capabilities() {
    sed -n 's/^AmbientCapabilities=//p' "$ROOT/packaging/systemd/ktally-agent.service" |
        sed 's/ CAP_SYS_ADMIN//; s/CAP_/+/g; s/ /,/g' | tr '[:upper:]' '[:lower:]'
}

# profile_with CAPABILITIES [DURATION]: runs the sample config beside a program of root's, private
# and in a container. Prints its stacks.
profile_with() {
    rm -rf own/store
    as_nobody "$1" ktally agent --config agent.ini --store own/store -F 49 -d "${2:-1s}" --max-overhead 100 >&2 &&
        ktally report own/store --where comm=secret -o -
}

test_the_unit_has_the_capabilities_that_it_needs_and_no_more() {
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    cp "$ROOT/packaging/systemd/agent.ini" .
    mkdir private
    chmod 755 .
    mkdir -m 777 own
    # shellcheck disable=SC2016 # for the inner shell
    background busybox unshare -m sh -c 'mount -t tmpfs none private && cp "$0" private/secret &&
        chmod 700 private/secret && exec private/secret $(yes touch 200 spin 100 | head -n 3000)' \
        "$WORKLOADS/tally_steps"
    eventually grep -qx secret "/proc/$PID/comm"
    local all one
    all=$(unit_capabilities)
    # An agent that ends waits only a moment for its readers, which a starved guest makes slow.
    profile_with "$all" 8s >stacks
    grep -q ';main;' stacks
    grep -qE "$KERNEL_NAME" stacks
    for one in ${all//,/ }; do
        if profile_with "$(echo "$all" | tr , '\n' | grep -vx -- "$one" | xargs | tr ' ' ,)" >stacks &&
            grep -q ';main;' stacks && grep -qE "$KERNEL_NAME" stacks; then
            fail "$one is not needed"
        fi
    done
}

intervals_over() {
    [ "$(find store -name '*.pb.gz' | wc -l)" -gt "$1" ]
}

test_a_clock_step_removes_and_overwrites_nothing() {
    mkdir store
    background ktally agent -a --store store --interval 300ms --max-age 1h --host-hour 3600
    until intervals_over 0; do
        kill -0 "$PID"
        sleep 0.2
    done
    wget -q -O - http://127.0.0.1:9469/metrics | grep -F 'ktally_cgroup_cost_total{cgroup="[idle]"}'
    local year
    for year in 2035 2001; do
        date -s "$year-01-01 00:00:00"
        eventually intervals_over $(($(find store -name '*.pb.gz' | wc -l) + 1))
    done
    kill "$PID"
    wait "$PID"
    find store -name '*.pb.gz' | sort | awk -F'[/-]' '$2 != NR { exit 1 }'
    zcat store/*.usage.json.gz | jq -es 'all(.duration_ns < 6e10) and
        ((map(.rows[].cost) | add) / (map(.duration_ns) | add) * 1e9 - 1 | fabs) < 1e-6'
    ktally report store -o all.folded
}

# The sum of the field $2 over the stored rows that are named $1.
stored() {
    zcat store/*.usage.json.gz | jq -s --arg name "$1" "[.[].rows[] | select(.cgroup == \$name).$2] | add"
}

test_restarts_of_a_whole_machine_bill_a_busy_cgroup_once() {
    local busy=/sys/fs/cgroup/busy worker signal
    mkdir -p store "$busy"
    for signal in TERM KILL TERM; do
        background ktally agent -a --store store --interval 300ms --host-hour 3600 --listen none
        local agent=$PID
        eventually intervals_over $(($(find store -name '*.pb.gz' | wc -l) + 1))
        if [ -z "${worker-}" ]; then
            background sh -c "echo \$\$ > $busy/cgroup.procs; while :; do :; done"
            worker=$PID
        elif [ "$signal" = TERM ]; then
            kill -KILL "$worker"
            wait "$worker" || :
            eventually intervals_over $(($(find store -name '*.pb.gz' | wc -l) + 2))
        fi
        kill "-$signal" "$agent"
        wait "$agent" || [ "$signal" = KILL ]
    done
    ktally agent -a --store store --listen none --host-hour 3600 -- true
    awk -v billed="$(stored busy cpu_ns)" '$1 == "usage_usec" {
        print billed, $2; exit (billed / 1000 - $2) ^ 2 > 100 ^ 2 }' "$busy/cpu.stat"
}
