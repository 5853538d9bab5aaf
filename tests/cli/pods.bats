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
