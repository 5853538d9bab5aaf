# kubectl apply -k packaging/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [daemonset.yaml]

# Build the image from the Containerfile, push it to your registry, and give its name here.
images:
  - name: localhost/ktally
    newName: localhost/ktally

# Lets the agents ask their kubelets for pods' exact requests. It needs Kubernetes 1.33.
# components: [exact-requests]
