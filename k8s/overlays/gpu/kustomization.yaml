# For nodes that NVIDIA's GPU Operator and the RDMA shared device plugin have set up.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
patches:
  - target: {kind: DaemonSet, name: fabricbench-agent}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --backend=cuda}
      - {op: add, path: /spec/template/spec/runtimeClassName, value: nvidia}
      - {op: add, path: /spec/template/spec/nodeSelector, value: {nvidia.com/gpu.present: "true"}}
      - {op: add, path: /spec/template/spec/tolerations, value: [{key: nvidia.com/gpu, operator: Exists}]}
      # It sees the GPUs without claiming them, so tenants still get all of them.
      - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: NVIDIA_VISIBLE_DEVICES, value: all}}
      # Use the name that your RDMA plugin gives its resource.
      - {op: add, path: /spec/template/spec/containers/0/resources/limits, value: {rdma/rdma_shared_device_a: 1}}
