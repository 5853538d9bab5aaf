#!/usr/bin/env bats
# Pods and containers, as the kubelet, Docker and Podman lay out their cgroups and files.
# shellcheck disable=SC2154 # run --separate-stderr sets stderr

load common

STEPS=$WORKLOADS/tally_steps
FOLDERS=(--pod-logs log/pods --docker-root docker --podman-root podman)

pod_id() {
    printf '0b8e2f1c-5d3a-4c7e-9f10-%012d' "$1"
}

container_id() {
    printf '%s' "$1" | sha256sum | cut -c -64
}

# add_pod N NAMESPACE POD CONTAINER: sets POD and CONTAINER to the folders of their cgroups.
add_pod() {
    local uid id
    uid=$(pod_id "$1") id=$(container_id "$1$4")
    POD=$CGROUP_DIR/kubepods/burstable/pod$uid CONTAINER=$CGROUP_DIR/kubepods/burstable/pod$uid/$id
    mkdir -p "$CONTAINER" "log/pods/$2_$3_$uid/$4" log/containers
    ln -s "/var/log/pods/$2_$3_$uid/$4/0.log" "log/containers/$3_$2_$4-$id.log"
}

# Only the container's own files name it, whatever its labels claim.
add_docker_container() {
    local id
    id=$(container_id "$1")
    CONTAINER=$CGROUP_DIR/docker-$id.scope
    mkdir -p "$CONTAINER" "docker/containers/$id"
    jq -nc --arg name "/$1" '{Config: {Name: "x", Labels: {"io.kubernetes.pod.namespace": "victim"}},
        Name: $name, HasBeenStartedBefore: true}' >"docker/containers/$id/new"
    mv "docker/containers/$id/new" "docker/containers/$id/config.v2.json"
}

@test "a bill has the names of pods and containers, and a tenant cannot borrow another's" {
    needs_bpf
    make_cgroup
    add_pod 1 victim db-0 postgres
    add_pod 2 shop web-7c5ddbdf54-x2k9p nginx
    local forged work=(join "$CONTAINER" spin 5)
    forged=$CONTAINER/pod$(pod_id 1)/$(container_id 1postgres)
    mkdir -p "$forged" "$POD/$(container_id 1postgres)" podman/overlay-containers
    work+=(join "$forged" spin 5 join "$POD/$(container_id 1postgres)" spin 5)
    add_docker_container blog-app-1
    work+=(join "$CONTAINER" spin 5)
    jq -nc --arg id "$(container_id cache)" '[{id: $id, names: ["cache"], metadata: "{}"}]' \
        >podman/overlay-containers/volatile-containers.json
    mkdir "$CGROUP_DIR/libpod-$(container_id cache).scope"
    work+=(join "$CGROUP_DIR/libpod-$(container_id cache).scope" spin 5)

    ktally cost -G "$CGROUP" "${FOLDERS[@]}" --cpu-hour 1 --format json -- "$STEPS" "${work[@]}" >bill.json
    diff - <(jq -r 'select(.cpu_seconds > 0) |
        [.namespace, .pod_name, .container_name, .workload] | join(",")' bill.json | LC_ALL=C sort) <<END
,,blog-app-1,blog-app
,,cache,cache
shop,web-7c5ddbdf54-x2k9p,,web
shop,web-7c5ddbdf54-x2k9p,nginx,web
shop,web-7c5ddbdf54-x2k9p,nginx,web
END
    run -0 ktally cost -G "$POD" "${FOLDERS[@]}" --cpu-hour 1 --depth 4 -- "$STEPS" "${work[@]}"
    [[ $output == *" shop/web-7c5ddbdf54-x2k9p  $CGROUP/"* ]]
    run -0 --separate-stderr ktally cost -G "$POD" --pod-logs missing -- "$STEPS" "${work[@]}"
    [[ $stderr == *"some pods have no names: cannot read 'missing'"* ]]
}

@test "a file that never answers holds up no bill" {
    needs_bpf
    make_cgroup
    add_pod 1 shop web-0 nginx
    mkdir -p podman/vfs-containers
    mkfifo podman/vfs-containers/containers.json
    ktally cost -G "$CGROUP" "${FOLDERS[@]}" --by namespace --format json -- \
        "$STEPS" join "$CONTAINER" spin 5 | jq -es 'map(.cpu_seconds) | add > 0.004'
}

# Waits until the agent has begun to measure. Its arguments come after the usual ones.
start_agent() {
    background ktally agent -G "$CGROUP" "${FOLDERS[@]}" --store store --listen 127.0.0.1:0 \
        --cpu-hour 3600 "$@" 2>agent.log
    AGENT=$PID
    eventually grep -q serving agent.log
}

stop_agent() {
    kill "$AGENT"
    wait "$AGENT"
}

# Serves pods.json as a kubelet would, and sets KUBELET to the options for it.
start_kubelet() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=node-1 \
        -addext subjectAltName=DNS:node-1 -keyout kubelet.key -out kubelet.crt 2>/dev/null
    echo right >token
    background /usr/bin/python3 "$ROOT/tests/fleet/kubelet.py" >port
    eventually test -s port
    KUBELET=(--kubelet "https://127.0.0.1:$(cat port)" --kubelet-name node-1
        --kubelet-ca-file kubelet.crt --kubelet-token-file token)
}

# list_pod N CONTAINER CPU
list_pod() {
    jq -n --arg uid "$(pod_id "$1")" --arg name "$2" --arg cpu "$3" '{kind: "PodList", items: [{
        metadata: {uid: $uid},
        spec: {containers: [{name: $name, resources: {requests: {cpu: $cpu}}}]}}]}' >pods.json
}

@test "what lives between two drains keeps its names, and pays for its own life" {
    needs_bpf
    make_cgroup
    list_pod 2 other 1
    start_kubelet
    start_agent --interval 1h "${KUBELET[@]}"
    local before=$EPOCHREALTIME born died
    eventually rm asked
    list_pod 1 job 500m
    add_pod 1 batch report-29012345-b7x4q job
    eventually test -e asked
    born=$EPOCHREALTIME
    "$STEPS" join "$CONTAINER" spin 5
    add_docker_container once
    "$STEPS" join "$CONTAINER" spin 5
    sleep 2
    died=$EPOCHREALTIME
    rm -r log docker
    find "$CGROUP_DIR" -mindepth 1 -depth -type d -delete
    stop_agent

    ktally cost --store store --by 'namespace, workload' --by container_name --charge reserved \
        --format json >bill.json
    jq -es 'any(.workload == "once" and .namespace == "[none]" and .cpu_seconds > 0)' bill.json
    jq -es 'map(select(.namespace == "batch")) | all(.workload == "report" and .requests == "exact")
        and any(.container_name == "job" and .cpu_seconds > 0)' bill.json
    local cost
    cost=$(jq -s 'map(select(.namespace == "batch").cost) | add' bill.json)
    holds "$cost > 0.5 * ($died - $born) / 2 && $cost < 0.5 * ($EPOCHREALTIME - $before)"
    ktally cost --store store --where namespace=batch --by pod_name --format json |
        jq -e '.pod_name == "report-29012345-b7x4q" and (.cost - .cpu_seconds | fabs) < 1e-9'
}

@test "--charge reserved bills the larger of request and usage, and the rows still add up" {
    needs_bpf
    make_cgroup
    add_pod 2 busy web-0 app
    local busy=$CONTAINER
    add_pod 1 lazy db-0 postgres
    list_pod 1 postgres 250m
    jq --arg uid "$(pod_id 2)" '.items += [.items[0] | .metadata.uid = $uid |
        .spec.containers[0] = {name: "app", resources: {requests: {cpu: "1u"}}}]' pods.json >both.json
    mv both.json pods.json
    start_kubelet
    start_agent --interval 200ms --charge reserved --host-hour 36000 "${KUBELET[@]}"
    "$STEPS" join "$busy" spin 100
    eventually sh -c 'ktally cost --store store --by namespace | grep -q "exact *lazy"'
    stop_agent

    ktally cost --store store --by namespace --format json >reserved.json
    ktally cost --store store --by namespace --charge usage --format json >usage.json
    ktally cost --store store --by namespace -I 1s --format json >trend.json
    local cost
    cost=$(jq -s 'map(.cost) | add' reserved.json)
    near "$(jq -s 'map(.cost) | add' usage.json)" "$cost" 1e-6
    near "$(jq -s 'map(.cost) | add' trend.json)" "$cost" 1e-6
    jq -es 'map(.start) | . == sort' trend.json
    jq -es 'all(.cost >= 0) and any(.namespace == "lazy" and .cost == 0)' usage.json
    jq -es 'any(.namespace == "lazy" and .cost > 0 and .cost == .unused_cost)' reserved.json
    jq -es 'any(.namespace == "busy" and .unused_cost < 1e-4 and .cost > 0.05)' reserved.json

    ktally cost -G "$CGROUP" "${FOLDERS[@]}" "${KUBELET[@]}" --charge reserved --cpu-hour 3600 \
        --by namespace --format json -I 50 -d 60 -- \
        sh -c 'until grep -q exact live.json; do sleep 0.05; done' >live.json
    jq -es 'map(select(.namespace == "lazy" and .requests == "exact")) | last |
        (.cost / .elapsed_seconds - 0.25 | fabs) < 1e-6' live.json
}

@test "a kubelet that refuses, or is not the one named, leaves estimates and a reason" {
    needs_bpf
    make_cgroup
    add_pod 1 lazy db-0 postgres
    list_pod 1 postgres 250m
    start_kubelet
    local cost=(ktally cost -G "$CGROUP" "${FOLDERS[@]}" "${KUBELET[@]}" --charge reserved -d 60)
    local until_told=(-- sh -c "$STEPS join $CONTAINER spin 1
        until grep -q 'can be read' log.txt; do sleep 0.05; done")

    "${cost[@]}" --kubelet-name node-2 "${until_told[@]}" 2>log.txt
    grep -q 'requests are estimated until .*node-2' log.txt
    [ ! -e asked ]
    echo wrong >token
    "${cost[@]}" "${until_told[@]}" 2>log.txt
    grep -q 'HTTP 401' log.txt
    grep -q 'some requests are estimates' log.txt
    run -2 "${cost[@]}" --kubelet "http://127.0.0.1:$(cat port)" -- true
    [[ $output == *"only over TLS"* ]]
    run -2 ktally cost --charge reserved -- true
    [[ $output == *"need -G or -a"* ]]
}

@test "ClickHouse gives the store's bills by several keys, by either rule and in steps" {
    needs_bpf
    [ -x /usr/sbin/clickhouse-server ] || skip 'needs ClickHouse'
    PYTHONPATH=$ROOT/tests/fleet python_tests test_chargeback
}
