# The agents may read any kubelet's list of pods, with the pods' whole specifications. Never grant
# nodes/proxy in place of this: it also lets its holder run commands in every pod.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ktally-agent
  namespace: ktally
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ktally-agent
rules:
  - apiGroups: [""]
    resources: [nodes/pods]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ktally-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ktally-agent}
subjects:
  - {kind: ServiceAccount, name: ktally-agent, namespace: ktally}
