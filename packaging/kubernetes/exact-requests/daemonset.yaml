apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ktally-agent
  namespace: ktally
spec:
  template:
    spec:
      serviceAccountName: ktally-agent
      automountServiceAccountToken: true
      containers:
        - name: agent
          args:
            - agent
            - --least-privilege
            - --config=/etc/ktally/agent.ini
            - --host=$(NODE_NAME)
            - --kubelet=https://$(NODE_ADDRESS):10250
            - --kubelet-name=$(NODE_NAME)
            - --kubelet-token-file=/var/run/secrets/kubernetes.io/serviceaccount/token
            # By default a kubelet signs its own certificate. Where the cluster signs it instead, name
            # ca.crt beside the token here, and remove the volume.
            - --kubelet-ca-file=/etc/kubelet.crt
          env:
            - name: NODE_ADDRESS
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
          volumeMounts:
            - {name: kubelet-certificate, mountPath: /etc/kubelet.crt, readOnly: true}
      volumes:
        - name: kubelet-certificate
          hostPath: {path: /var/lib/kubelet/pki/kubelet.crt, type: File}
