# One agent on each node. Build the image from the Containerfile beside this file, push it to your
# registry, and put its name below.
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
    # clickhouse = http://clickhouse.clickhouse:8123
    # pyroscope = http://pyroscope.pyroscope:4040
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
          image: localhost/ktally:0.1.0
          args: [agent, --config, /etc/ktally/agent.ini, --host, $(NODE_NAME)]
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
          # Unlike /healthz, this passes while the disk is full, which no restart cures.
          livenessProbe:
            httpGet:
              path: /livez
              port: metrics
            initialDelaySeconds: 30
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
              add: [BPF, PERFMON, SYSLOG, SYS_PTRACE, DAC_READ_SEARCH]
            # The default profiles forbid perf_event_open, and reading other containers' files.
            seccompProfile:
              type: Unconfined
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - {name: config, mountPath: /etc/ktally, readOnly: true}
            - {name: store, mountPath: /var/lib/ktally}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: ktally-agent
        - name: store
          hostPath: {path: /var/lib/ktally, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
