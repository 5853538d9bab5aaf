# A Kubernetes cluster of one node. The control plane runs here, on loopback, where it is quick. The
# kubelet and containerd run in the guest, which reaches the API server through SSH.

# shellcheck source=tests/deploy/guest.bash
source "${BASH_SOURCE[0]%/*}/guest.bash"

CLICKHOUSE_FOR_PODS=http://10.0.2.15:8123
SERVERS=$KT_CONDA/kubernetes-server-1.34/bin
PATH=$KT_CONDA/kubernetes-client-1.34/bin:$KT_CONDA/etcd-3.4/bin:$PATH
export KUBECONFIG=$STATE/current/admin.conf KUBECACHEDIR=$STATE/kubectl-cache

# start_api_server VERSION: its files go in the folder $STATE/VERSION.
start_api_server() {
    local folder=$STATE/$1 etcd port user
    etcd=http://127.0.0.1:$(free_port) port=$(free_port)
    mkdir "$folder"
    echo "$port" >"$folder/port"
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=cluster -days 2 \
        -addext subjectAltName=IP:127.0.0.1 -keyout "$folder/key" -out "$folder/certificate" 2>/dev/null
    printf '%s\n' "$(openssl rand -hex 16),admin,admin,system:masters" \
        "$(openssl rand -hex 16),system:node:node-1,kubelet,system:nodes" >"$folder/tokens"
    for user in admin kubelet; do
        cat >"$folder/$user.conf" <<END
apiVersion: v1
kind: Config
clusters:
  - name: test
    cluster: {server: "https://127.0.0.1:$port", certificate-authority-data: $(base64 -w 0 "$folder/certificate")}
users: [{name: test, user: {token: "$(awk -F, -v user=$user '$3 == user { print $1 }' "$folder/tokens")"}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
END
    done
    serve "etcd-$1" etcd --data-dir "$folder/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
        --listen-peer-urls "http://127.0.0.1:$(free_port)"
    serve "api-server-$1" "$KT_CONDA/kubernetes-server-$1/bin/kube-apiserver" --etcd-servers "$etcd" \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" \
        --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24 \
        --tls-cert-file "$folder/certificate" --tls-private-key-file "$folder/key" \
        --token-auth-file "$folder/tokens" --authorization-mode Node,RBAC \
        --service-account-issuer https://kubernetes.default.svc \
        --service-account-key-file "$folder/key" --service-account-signing-key-file "$folder/key" \
        --disable-admission-plugins TaintNodesByCondition
    patiently kubectl --kubeconfig "$folder/admin.conf" get --raw /readyz
}

# No controller watches the node's health, so a slow guest loses no pods.
start_control_plane() {
    start_api_server 1.34
    ln -s 1.34 "$STATE/current"
    local common=(--kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false)
    serve controllers "$SERVERS/kube-controller-manager" "${common[@]}" --root-ca-file "$STATE/current/certificate" \
        --controllers daemonset,deployment,replicaset,job,garbagecollector,serviceaccount,root-ca-cert-publisher
    serve scheduler "$SERVERS/kube-scheduler" "${common[@]}"
}

# Apart from the timers, these are the settings that kubeadm and its guide give a node.
start_node() {
    local port
    port=$(<"$STATE/current/port")
    ssh -F "$STATE/ssh" -O forward -R "127.0.0.1:$port:127.0.0.1:$port" node-1
    write_file /etc/kubernetes/kubelet.conf <"$STATE/current/kubelet.conf"
    write_file /etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
cni = {bin_dir = "/usr/lib/cni"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true}
END
    write_file /etc/cni/net.d/10-pods.conflist <<'END'
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    write_file /etc/kubernetes/kubelet.yaml <<'END'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/kubernetes/manifests
makeIPTablesUtilChains: false
runtimeRequestTimeout: 10m
nodeStatusUpdateFrequency: 30s
END
    guest modprobe -a overlay bridge veth
    guest systemctl start containerd
    guest ctr --namespace k8s.io images import /srv/images.tar
    guest systemd-run --unit kubelet -p Restart=always /srv/kubelet --config /etc/kubernetes/kubelet.yaml \
        --kubeconfig /etc/kubernetes/kubelet.conf --housekeeping-interval 1m
    patiently kubectl wait --for condition=Ready node/node-1
}

# Sets up a ClickHouse here, at the URL in $STATE/clickhouse. Pods reach it at $CLICKHOUSE_FOR_PODS.
start_clickhouse() {
    (cd "$ROOT/tests/fleet" && /usr/bin/python3 -B -c \
        'import servers, sys; print(servers.ClickHouse(sys.argv[1]).url)' "$STATE/database") >"$STATE/clickhouse"
    serve clickhouse /usr/sbin/clickhouse-server --config-file="$STATE/database/config.xml"
    echo 'GatewayPorts clientspecified' | write_file /etc/ssh/sshd_config.d/pods.conf
    guest systemctl reload ssh
    patiently ssh -F "$STATE/ssh" -S none node-1 true
    serve tunnel ssh -F "$STATE/ssh" -S none -N -R "${CLICKHOUSE_FOR_PODS#*//}:$(cut -d/ -f3 "$STATE/clickhouse")" node-1
}
