# Four nodes, of which one may be cordoned.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../k8s/overlays/cpu]
components: [../../../k8s/quarantine]
patches:
  - target: {kind: StatefulSet, name: fabricbench-controller}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/args/7, value: --quarantine-limit=25%}
