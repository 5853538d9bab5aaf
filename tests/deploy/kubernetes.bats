#!/usr/bin/env bats
# From nothing to a bill by namespace, as docs/fleet.md has it. Each test goes on from where the one
# before it left the cluster.

load cluster

MANIFESTS=$ROOT/packaging/kubernetes

setup_file() {
    tar -c -C "$DEPLOY/images" -f "$STATE/images.tar" .
    start_control_plane
    boot node "$STATE/images.tar" "$SERVERS/kubelet"
    start_clickhouse
    start_node
}

teardown() {
    [ -z "${BATS_TEST_COMPLETED:-}" ] || return 0
    kubectl get pods,events --all-namespaces
    guest sh -c 'tail -n 30 /var/log/containers/ktally-agent-*'
}

# deploy_agent [SED_SCRIPT]: edits a copy of the manifests as a user would, and applies it.
deploy_agent() {
    cp -r "$MANIFESTS" manifests
    sed -i -e 's/# host-hour/host-hour/' -e "${1:-}" \
        -e "s|# clickhouse = .*|clickhouse = $CLICKHOUSE_FOR_PODS\n    batch = 1\n    $NO_BUDGET|" manifests/*.yaml
    kubectl apply --warnings-as-errors -k manifests
    patiently kubectl -n ktally rollout status --timeout 30s daemonset/ktally-agent
}

# pod_field NAMESPACE JSONPATH: of its first pod.
pod_field() {
    kubectl -n "$1" get pods -o "jsonpath={.items[0]$2}"
}

pod_cgroup() {
    guest find /sys/fs/cgroup -name "*-pod$(pod_field "$1" .metadata.uid | tr - _).slice" -printf '%P\n'
}

# chargeback OPTION...: writes the fleet's bill.
chargeback() {
    ktally cost --clickhouse "$(<"$STATE/clickhouse")" --since 30d --format json "$@" >bill
}

namespace_pays_for_its_pod() {
    guest cat "/sys/fs/cgroup/$(pod_cgroup "$1")/cpu.stat" >cpu.stat && chargeback --by namespace &&
        near "$(jq --arg name "$1" 'select(.namespace == $name and .cost > 0).cpu_seconds' bill)" \
            "$(cpu_stat_seconds .)" 0.5
}

# bill_last_interval LABEL=VALUE SOURCE: bills its reservation, which must have come from that source,
# and sets CPUS and MIB to what it had reserved.
bill_last_interval() {
    local last seconds
    fetch_store && last=$(find store -name '*.usage.json.gz' | sort | tail -n 1) &&
        seconds=$(zcat "$last" | jq '.duration_ns / 1e9') && rm -rf last && install -D -t last "$last" &&
        ktally cost --store last --charge reserved --where "$1" --by "${1%=*}" --format json >bill &&
        cat bill && [ "$(jq -r .requests bill)" = "$2" ] || return
    CPUS=$(jq "(.cpu_seconds + .unused_cpu_seconds) / $seconds" bill)
    MIB=$(jq "(.gib_hours + .unused_gib_hours) * 1024 * 3600 / $seconds" bill)
}

@test "the oldest Kubernetes that the manual names takes the manifests without a warning" {
    start_api_server 1.30
    kubectl --kubeconfig "$STATE/1.30/admin.conf" apply --warnings-as-errors --validate=strict -k "$MANIFESTS"
    stop_serving api-server-1.30 etcd-1.30
}

@test "the agent's pod becomes ready on a node with Debian's defaults" {
    deploy_agent
    [ "$(guest sysctl -n kernel.perf_event_paranoid)" = 3 ]
    guest cat "/proc/$(guest pgrep -ox ktally)/status" | grep -P '^Seccomp:\t2'
}

# No plug-in here enforces the policy.
@test "the network policy selects that pod, and opens only the port of its metrics" {
    kubectl -n ktally get networkpolicy ktally-agent -o json | jq .spec >policy
    kubectl -n ktally get pods -o json \
        -l "$(jq -r '.podSelector.matchLabels | to_entries[] | .key + "=" + .value' policy)" >selected
    [ "$(jq '.items[].spec.containers[].ports[].containerPort' selected)" = "$(jq '.ingress[].ports[].port' policy)" ]
    jq -e '.policyTypes == ["Ingress"] and all(.ingress[]; .from | length > 0)' policy
}

@test "workloads have their names, and whole stacks" {
    kubectl apply -f "$BATS_TEST_DIRNAME/workloads.yaml"
    patiently has_stack workload=checkout "^top_spin;$GLIBC_START;first_function"
    patiently has_stack workload=indexer "$MUSL_STACK"
    guest systemctl freeze "$(basename "$(pod_cgroup shop)")" "$(basename "$(pod_cgroup search)")"
    has_stack "pod_name=$(pod_field shop .metadata.name)" first_function
    has_stack container_name=worker second_function
    has_stack namespace=ktally ';[a-z_]+_\[k\]'
    guest curl -fsS "http://$(pod_field ktally .status.podIP):9469/metrics" |
        grep '^ktally_cgroup_cpu_seconds_total.*namespace="shop"' | grep 'container_name="server"'
}

@test "ClickHouse bills each namespace for its pod's CPU time" {
    patiently namespace_pays_for_its_pod shop
    patiently namespace_pays_for_its_pod search
    chargeback --by namespace,workload,container_name
    jq -es 'any(.namespace == "shop" and .workload == "checkout" and .container_name == "server")' bill
}

# The kubelet names a container only after starting it, so the first interval may lack container_name.
@test "a job that is deleted at its end keeps its pod's names" {
    kubectl -n search create job reindex --image localhost/debian-app:1 -- /app/tally_steps spin 500
    patiently kubectl -n search wait --for condition=Complete job/reindex
    kubectl -n search delete job reindex
    patiently is_billed workload=reindex 0.5
}

@test "a static pod has its names" {
    write_file /etc/kubernetes/manifests/proxy.yaml <<'END'
apiVersion: v1
kind: Pod
metadata: {name: proxy, namespace: kube-system}
spec:
  hostNetwork: true
  containers:
    - name: relay
      image: localhost/debian-app:1
      command: [/app/tally_steps, spin, "500", sleep, "60000", spin, "500", sleep, "3000000"]
END
    patiently is_billed container_name=relay 0.5
    is_billed pod_name=proxy-node-1 0.5
    is_billed namespace=kube-system 0.5
}

@test "without access to the kubelet, a pod's request for CPU is estimated" {
    patiently bill_last_interval workload=checkout estimated
    # One step of cpu.weight is 26 millicores.
    near "$CPUS" 0.78 4
}

@test "with the role of exact-requests, requests are exact" {
    deploy_agent 's/^# components:/components:/'
    patiently bill_last_interval container_name=idle exact
    near "$CPUS" 0.73 0.5
    near "$MIB" 200 0.5
}
