# Lets the controller cordon nodes. Add it to an overlay's components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [role.yaml]
patches:
  - target: {kind: StatefulSet, name: fabricbench-controller}
    patch: |
      - {op: add, path: /spec/template/spec/automountServiceAccountToken, value: true}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --quarantine=kubernetes}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --quarantine-limit=5%}
