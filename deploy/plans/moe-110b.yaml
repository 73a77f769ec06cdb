# A mixture of experts with 110 billion parameters on 64 H100s. The layout is left to the search.
model:
  layers: 48
  hidden: 4096
  heads: 32
  kv_heads: 8
  ffn: 2816
  gated: true
  experts: 64
  experts_per_token: 6
  sequence: 4096
  vocabulary: 128256
hardware:
  accelerator: H100
  gpus_per_node: 8
  nics_per_node: 8
  nic_gbit_per_s: 400
  fabric: rail_optimised
training:
  gpus: 64
  batch: 1024
  dtype: bf16
  tokens: 1e12
faults:
  - {kind: nic, loss: 75%}
  - {kind: gpu, loss: 20%}
