# shellcheck shell=bash
# guests: x86-6.12
# timeout: 600
# A tenant's program lies on a FUSE mount that stops answering.

intervals() {
    find store -name '*.pb.gz' 2>/dev/null | wc -l
}

# await_intervals N: so many more. It fails if the agent has ended.
await_intervals() {
    local goal=$(($(intervals) + $1))
    until [ "$(intervals)" -ge "$goal" ]; do
        kill -0 "$AGENT" && sleep 2 || return
    done
}

test_a_hung_mount_costs_a_neighbour_nothing() {
    mkdir mounted
    background "$WORKLOADS/tenant" fuse "$WORKLOADS/tenant" mounted
    eventually test -e mounted/program
    cat mounted/program >/dev/null
    make_cgroup
    mkdir "$CGROUP_DIR"/{good,odd}
    background in_cgroup "$CGROUP_DIR/odd" mounted/program spin 1000000
    local odd=$PID
    # Until it has run a while, it may yet need a page from the mount, and would then hang too.
    eventually grep -q '^[0-9]\{10,\} ' "/proc/$odd/schedstat"
    kill -STOP "$odd"
    touch hang
    note 'the mount hangs'

    background ktally agent -G "$CGROUP" --max-overhead 100 --store store --interval 4s --listen none
    AGENT=$PID
    await_intervals 1
    note 'the agent runs'
    kill -CONT "$odd"
    (in_cgroup "$CGROUP_DIR/good" "$WORKLOADS/tenant" spin 1500)
    kill -STOP "$odd"
    await_intervals 8
    note 'intervals go on'
    kill "$AGENT"
    wait "$AGENT"
    rm hang

    ktally report store --by cgroup -o out.folded
    note "$(grep -v '_\[k\]' out.folded)"
    grep -q '/good;.*;main;hot' out.folded
    [ "$(grep -cE '/good;.*(\[lost\]|tenant\+0x)' out.folded)" = 0 ]
    grep -q '/odd;.*program+0x' out.folded
}
