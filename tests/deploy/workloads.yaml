# Two teams' workloads. The limits leave the emulator some time for the kubelet.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Namespace
metadata: {name: search}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec:
      securityContext: {runAsUser: 1234}
      containers:
        - name: server
          image: localhost/debian-app:1
          command: [/app/top_spin]
          resources: {requests: {cpu: 50m, memory: 32Mi}, limits: {cpu: 100m}}
        - name: idle
          image: localhost/debian-app:1
          command: [sleep, infinity]
          resources: {requests: {cpu: 730m, memory: 200Mi}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: indexer, namespace: search}
spec:
  selector: {matchLabels: {app: indexer}}
  template:
    metadata: {labels: {app: indexer}}
    spec:
      containers:
        - name: worker
          image: localhost/musl-app:1
          command: [/app/top_spin, second]
          resources: {limits: {cpu: 100m, memory: 64Mi}}
