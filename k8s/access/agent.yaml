apiVersion: v1
kind: ServiceAccount
metadata: {name: fabricbench-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fabricbench-agent}
rules:
  # Its node's labels are the topology.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  # The nightly suite gives way to the pods on its node.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fabricbench-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fabricbench-agent}
subjects:
  - {kind: ServiceAccount, name: fabricbench-agent}
