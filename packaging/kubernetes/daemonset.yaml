# One agent on each node, for Kubernetes 1.30 and later. Apply it through kustomization.yaml, which
# takes the name of your image.
apiVersion: v1
kind: Namespace
metadata:
  name: ktally
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ktally-agent
  namespace: ktally
data:
  agent.ini: |
    all-cpus = yes
    store = /var/lib/ktally
    # Prometheus and the kubelet reach the agent on the pod's own address.
    listen = 0.0.0.0:9469
    # What one node costs an hour, to be split among its pods.
    # host-hour = 1.53
    # clickhouse = http://clickhouse.clickhouse:8123
    # pyroscope = http://pyroscope.pyroscope:4040
---
# /metrics names every workload on the node, and has no password. Only the namespace of your
# Prometheus may read it. A node may always reach its own pods, so the probes need no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ktally-agent
  namespace: ktally
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: ktally-agent
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 9469
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ktally-agent
  namespace: ktally
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ktally-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ktally-agent
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9469"
    spec:
      # Programs are named by opening their files through /proc.
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      terminationGracePeriodSeconds: 20
      containers:
        - name: agent
          image: localhost/ktally:0.2.0
          args: [agent, --least-privilege, --config, /etc/ktally/agent.ini, --host, $(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          # May hold KTALLY_CLICKHOUSE_AUTH and KTALLY_PYROSCOPE_AUTH.
          envFrom:
            - secretRef:
                name: ktally-agent
                optional: true
          ports:
            - name: metrics
              containerPort: 9469
          readinessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
          # Loading the BPF programs can take long on a node that is short of CPU.
          startupProbe:
            httpGet:
              path: /livez
              port: metrics
            timeoutSeconds: 5
            failureThreshold: 60
          # Unlike /healthz, this passes while the disk is full, which no restart cures.
          livenessProbe:
            httpGet:
              path: /livez
              port: metrics
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 4
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 512Mi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              # The agent gives up SYS_ADMIN unless kernel.perf_event_paranoid is above 2, as it is
              # on Debian and Ubuntu.
              add: [BPF, PERFMON, SYSLOG, SYS_PTRACE, DAC_READ_SEARCH, SYS_ADMIN]
            seccompProfile:
              type: RuntimeDefault
            # The default profile forbids reading other containers' files.
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - {name: config, mountPath: /etc/ktally, readOnly: true}
            - {name: store, mountPath: /var/lib/ktally}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            # Only the names of the files in these two are read.
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: ktally-agent
        - name: store
          hostPath: {path: /var/lib/ktally, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: Directory}
        - name: container-logs
          hostPath: {path: /var/log/containers, type: Directory}
