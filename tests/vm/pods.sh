# shellcheck shell=bash
# guests: x86-6.12 x86-6.1+v1
# Requests, estimated from the files that a kubelet writes.

# set_up_pod PATH SHARES BYTES: with the kubelet's own formula for the weight.
set_up_pod() {
    if [ "$CGROUPS" = v1 ]; then
        mkdir -p /sys/fs/cgroup/{"cpu,cpuacct",memory}/"$1"
        echo "$2" >"/sys/fs/cgroup/cpu,cpuacct/$1/cpu.shares"
        echo "$3" >"/sys/fs/cgroup/memory/$1/memory.limit_in_bytes"
    else
        mkdir -p "/sys/fs/cgroup/$1"
        for parent in "" kubepods "${1%/*}"; do
            echo +cpu +memory >"/sys/fs/cgroup/$parent/cgroup.subtree_control"
        done
        echo $((1 + ($2 - 2) * 9999 / 262142)) >"/sys/fs/cgroup/$1/cpu.weight"
        echo "$3" >"/sys/fs/cgroup/$1/memory.max"
    fi
}

# shellcheck disable=SC2016 # the dollars are jq's
test_idle_pods_pay_for_what_their_cgroups_reserve() {
    local id=0b8e2f1c-5d3a-4c7e-9f10-00000000000
    set_up_pod "kubepods/pod${id}1" 256 $((64 << 20))
    set_up_pod "kubepods/burstable/pod${id}2" 102 $((64 << 20))
    set_up_pod "kubepods/besteffort/pod${id}3" 2 $((64 << 20))
    ktally cost -G kubepods --charge reserved --cpu-hour 1 --format json -d 200ms -o bill.json
    cat bill.json
    [ "$(jq -rs 'map(select(.unused_cost > 0) | [.pod[-1:], .requests,
        (.unused_cpu_seconds / .elapsed_seconds * 1000 | round),
        (.unused_gib_hours * 3600 / .elapsed_seconds * 1024 | round)] | join(" ")) | join(", ")' bill.json)" = \
        "1 estimated 250 64, 2 estimated 100 0" ]
}
