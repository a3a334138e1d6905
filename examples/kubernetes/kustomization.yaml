# Berth, and a stock kube-scheduler that asks it, as a second scheduler named "berth".
# docs/kubernetes.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: berth
resources:
  - berth.yaml
  - berth-rbac.yaml
  - scheduler.yaml
  - scheduler-rbac.yaml
images:
  # Both are placeholders. Where you pushed the Dockerfile's image:
  - name: berth
    newName: berth
    newTag: latest
  # The stock image, in the Kubernetes project's registry or your mirror, at your cluster's version:
  - name: kube-scheduler
    newName: kube-scheduler
    newTag: v1.34.3
configMapGenerator:
  - name: berth
    files: [berth.toml]
    options:
      disableNameSuffixHash: true # Berth reloads it, so no pod need restart
  - name: berth-scheduler-config
    files: [scheduler-config.yaml]
