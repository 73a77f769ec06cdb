apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fabricbench-quarantine}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fabricbench-quarantine}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fabricbench-quarantine}
subjects:
  - {kind: ServiceAccount, name: fabricbench-controller, namespace: fabricbench}
