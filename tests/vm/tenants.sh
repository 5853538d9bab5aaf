# shellcheck shell=bash
# guests: x86-6.12
# timeout: 600
# A tenant's program lies on a FUSE mount that stops answering.

serve_and_hang() {
    mkdir mounted
    background "$WORKLOADS/tenant" fuse "$WORKLOADS/tenant" mounted
    eventually test -e mounted/program
    cat mounted/program >/dev/null
    make_cgroup
    mkdir "$CGROUP_DIR"/{good,odd}
    background in_cgroup "$CGROUP_DIR/odd" mounted/program spin 1000000
    eventually grep -q mounted/program "/proc/$PID/maps"
    sleep 1
    touch hang
}

test_a_hung_mount_costs_a_neighbour_nothing() {
    serve_and_hang
    background ktally agent -G "$CGROUP" --store store --interval 1s --listen none
    local agent=$PID
    has_intervals() { [ "$(find store -name '*.pb.gz' 2>/dev/null | wc -l)" -ge "$1" ]; }
    until has_intervals 3; do kill -0 "$agent" && sleep 1 || return; done
    (in_cgroup "$CGROUP_DIR/good" "$WORKLOADS/tenant" spin 1500)
    named() { ktally report store --where "cgroup=$CGROUP/good" -o good.folded && grep -q ';main;hot' good.folded; }
    until named; do kill -0 "$agent" && sleep 1 || return; done
    until has_intervals 20; do kill -0 "$agent" && sleep 1 || return; done
    kill "$agent"
    wait "$agent"
    rm hang
    named
    cat good.folded
    [ "$(grep -cE '\[lost\]|tenant\+0x' good.folded)" = 0 ]
    ktally report store --where "cgroup=$CGROUP/odd" -o - | grep -q 'program+0x'
}

test_record_finishes_beside_a_hung_mount() {
    serve_and_hang
    ktally record -G "$CGROUP" --no-inline -o out.folded -- sh -c \
        "echo \$\$ >$CGROUP_DIR/good/cgroup.procs; exec $WORKLOADS/tenant spin 1500" 2>summary
    rm hang
    cat summary
    grep -q ';main;hot' out.folded
    grep -q 'program+0x' out.folded
    grep -q "program' have no names" summary
}
