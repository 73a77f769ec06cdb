apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
patches:
  - target: {kind: DaemonSet, name: fabricbench-agent}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --backend=cpu}
