# Floors for 8 x H100 SXM nodes. The 460 GB/s for one node's all-reduce and the 48 GB/s for PCIe
# are those of github.com/Azure/azurehpc-health-checks.
name: h100-floors
gpus_per_node: 8
benchmarks:
  - name: all_reduce
    placement: each_node
    params: {size: 8G}
    thresholds:
      - {metric: busbw_gb_per_s, min: 460}
  - name: host_transfer
    params: {memory: pinned, gpus: alone, direction: [to_device, to_host]}
    thresholds:
      - {metric: bandwidth_gb_per_s, min: 48}
