# shellcheck shell=bash
# guests: x86-6.12+memory=2048
# timeout: 900
# files: tests/cli/counting.bash
# programs: prlimit
# Every kind of tenant that strains the agent, all at once, beside one that does not.

# shellcheck source=tests/cli/counting.bash
source "$ROOT/tests/cli/counting.bash"

# start NAME COMMAND...: in a cgroup of its own, which is delegated. The process is moved while it is
# stopped, since the kernel and ktally place a running one's move a little apart.
start() {
    mkdir "$CGROUP_DIR/$1"
    chown -R 65534 "$CGROUP_DIR/$1"
    # shellcheck disable=SC2016 # for the inner shell
    background bash -c 'kill -STOP $$; exec "$@"' sh "${@:2}"
    patiently grep -q '^State:.T' "/proc/$PID/status"
    echo "$PID" >"$CGROUP_DIR/$1/cgroup.procs"
    kill -CONT "$PID"
}

peak_mib() {
    local pid
    for pid in "$1" $(cat /proc/"$1"/task/*/children); do
        cat "/proc/$pid/status"
    done | awk '/^VmHWM/ { sum += $2 } END { print int(sum / 1024) }'
}

test_a_neighbour_keeps_its_bill_samples_and_names() {
    local agent finite=() url began mib
    mkdir mounted
    background "$WORKLOADS/tenant" fuse "$WORKLOADS/tenant" mounted
    eventually test -e mounted/program
    cat mounted/program >/dev/null
    make_cgroup
    start fuse mounted/program spin 1000000
    eventually grep -q libc "/proc/$PID/maps"
    echo 1 >"$CGROUP_DIR/fuse/cgroup.freeze"
    touch hang

    background prlimit --nofile=1024:1024 ktally agent -G "$CGROUP" --max-overhead 100 --store store --off-cpu -F 99 \
        --listen 127.0.0.1:0 2>log
    agent=$PID
    patiently grep -q serving log
    url=$(sed -n 's|.*serving \(.*\)/metrics.*|\1|p' log)
    echo 0 >"$CGROUP_DIR/fuse/cgroup.freeze"
    start pool "$WORKLOADS/tenant" pool
    start name "$WORKLOADS/tenant-endless_name" spin 1000
    start section "$WORKLOADS/tenant-huge_section" spin 1000
    start jit "$WORKLOADS/tenant" reuse 1000
    start deep "$WORKLOADS/tally_tenant" "$CGROUP_DIR/deep" nest 300
    finite+=("$PID")
    start many "$WORKLOADS/tally_tenant" "$CGROUP_DIR/many" churn 4000
    finite+=("$PID")
    # shellcheck disable=SC2016 # the inner shell expands it
    start programs sh -c 'for i in $(seq 150); do cp "$0" copy$i; ./copy$i spin 10; done' "$WORKLOADS/tenant"
    finite+=("$PID")
    cp "$WORKLOADS/tenant" neighbour
    start good ./neighbour spin 5000
    wait "$PID" "${finite[@]}"

    wget -q -O - "$url/healthz"
    mib=$(($(peak_mib "$agent") + $(wget -q -O - "$url/metrics" | awk '/^ktally_agent_map_bytes/ { print int($2 / 2 ^ 20) }')))
    began=$SECONDS
    kill "$agent"
    wait "$agent"
    note "$mib MiB; stopped in $((SECONDS - began)) s"
    echo 1 >"$CGROUP_DIR/cgroup.kill"
    rm hang
    holds "$mib < 256"

    ktally cost --store store --depth 2 --format json >bill
    note "billed $(billed bill cpu_seconds "$CGROUP/good") of $(cpu_stat_seconds "$CGROUP_DIR/good") s"
    near "$(billed bill cpu_seconds "$CGROUP/good")" "$(cpu_stat_seconds "$CGROUP_DIR/good")" 0.1
    ktally report store --where "cgroup=$CGROUP/good" -o good.folded
    awk '{ all += $NF } !/\[lost\]|\[truncated\]|neighbour\+0x/ { whole += $NF }
        END { print all + 0, whole + 0 }' good.folded >counts
    grep -q ';main;hot' good.folded
    read -r all whole <counts
    note "$whole of $all samples are whole and named"
    holds "$all >= 200 && $whole >= 0.99 * $all" || fail "$(grep -v ';main;hot' good.folded)"
}
