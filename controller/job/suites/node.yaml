# Every unit inside each node. All nodes, and all GPUs of a node, run at once.
name: node
benchmarks:
  - name: gemm
    backend: cuda
    optional: true
    params: {dtype: [bf16, fp8], sustain: 4s, budget: 500ms}
  - name: gemm
    backend: cuda
    optional: true
    params: {dtype: [fp64, fp32, tf32, fp16, int8], sustain: 0s, budget: 300ms}
  - name: memory_bandwidth
    backend: cuda
    optional: true
  - name: memory_test
  - name: host_transfer
    optional: true
    params: {memory: pinned, budget: 200ms}
  - name: gpu_copy
    optional: true
    params: {budget: 30ms}
  - name: launch_latency
    optional: true
    params: {budget: 200ms}
  - name: all_reduce
    placement: each_node
    optional: true
    cpu: {size: 64M}
    cuda: {size: 1G}
  - name: gemm
    backend: cpu
    params: {dtype: [fp64, fp32], budget: 500ms}
  - name: memory_bandwidth
    backend: cpu
    params: {operation: [read, triad], budget: 300ms}
  - name: storage
    optional: true
    params: {size: 256M, budget: 500ms}
