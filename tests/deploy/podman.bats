#!/usr/bin/env bats
# The image under Podman, started as docs/fleet.md says, beside containers with roots of their own.

load guest

setup_file() {
    local image
    boot node "$DEPLOY/images"
    for image in $(jq -r '.manifests[].annotations[]' "$DEPLOY/images/index.json" | grep -v pause); do
        guest podman tag "$(guest podman pull --quiet "oci:/srv/images:$image")" "$image"
    done
}

teardown() {
    [ -n "${BATS_TEST_COMPLETED:-}" ] || guest podman logs ktally
}

# start_container NAME OPTION... IMAGE COMMAND...
start_container() {
    guest podman run --detach --network none --cpus 0.25 --user 1234 --name "$@"
}

cgroup_of() {
    guest podman inspect --format '{{.State.CgroupPath}}' "$1"
}

@test "the manual's command starts the agent, on Debian's defaults" {
    # shellcheck disable=SC2016 # the backquotes end the block
    guest sh -ec "$(sed -n '/^mkdir .*ktally$/,/^```/ { /^```/!p }' "$ROOT/docs/fleet.md") --interval 5s --max-overhead 100"
    [ "$(guest sysctl -n kernel.perf_event_paranoid)" = 3 ]
    patiently guest curl -fsS http://127.0.0.1:9469/healthz
}

@test "containers have their names, and whole stacks from files that only they hold" {
    start_container shop localhost/debian-app:1 /app/top_spin
    start_container search --read-only localhost/musl-app:1 /app/top_spin second
    patiently has_stack container_name=shop "^top_spin;$GLIBC_START;first_function"
    patiently has_stack container_name=search "$MUSL_STACK"
    guest podman pause shop search
    start_container jit localhost/debian-app:1 sh -c 'while /app/jit; do :; done'
    patiently has_stack container_name=jit "^jit;$GLIBC_START;outerCaller;middleCaller;int hotLeaf"
    guest podman pause jit
    patiently has_stack host=node-1 ';[a-z_]+_\[k\]'
}

@test "each container's bill is its cgroup's CPU time" {
    local name
    for name in shop search jit; do
        patiently bill_matches "container_name=$name" "$(cgroup_of $name)"
    done
}

@test "a container that was removed at its end keeps its name" {
    guest podman run --rm --network none --name brief localhost/debian-app:1 /app/tally_steps spin 500
    patiently is_billed container_name=brief 0.5
    guest podman exec ktally ktally cost --store /var/lib/ktally --by container_name | grep -w brief
}

@test "a program of the host's is named even if it has ended before the agent looks" {
    guest podman pause ktally
    guest /srv/bin/tally_steps name on-the-host spin 2000
    guest podman unpause ktally
    patiently has_stack comm=on-the-host ';main;'
}

@test "where the kernel does not want CAP_SYS_ADMIN, the agent works without it" {
    guest sysctl kernel.perf_event_paranoid=2
    guest podman restart ktally
    start_container later localhost/debian-app:1 /app/top_spin
    patiently has_stack container_name=later "^top_spin;$GLIBC_START;first_function"
    [ "$(permitted_in "$(cgroup_of ktally)/container")" = "$FIVE_CAPABILITIES" ]
}
