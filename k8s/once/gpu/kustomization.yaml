apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - target: {kind: Job, name: fabricbench-once}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --backend=cuda}
      - {op: add, path: /spec/template/spec/runtimeClassName, value: nvidia}
      - {op: add, path: /spec/template/spec/nodeSelector, value: {nvidia.com/gpu.present: "true"}}
      - {op: add, path: /spec/template/spec/tolerations, value: [{key: nvidia.com/gpu, operator: Exists}]}
      # All of a node's GPUs, so that it gets only idle nodes.
      - {op: add, path: /spec/template/spec/containers/0/resources/limits, value: {nvidia.com/gpu: 8, rdma/rdma_shared_device_a: 1}}
