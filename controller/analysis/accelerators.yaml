# Dense peaks (no sparsity) by the exact name that CUDA reports. The figures are NVIDIA's, but
# come from others' copies of its specifications. Those for the SXM cards, the H100 PCIe and the
# L40S were checked against the tables in github.com/stas00/ml-engineering (compute/accelerator),
# which have no fp64 or nvlink.
#
#   peaks    TFLOPS by input type (TOPS for int8; fp64 is the tensor-core rate); memory in GB/s;
#            nvlink in GB/s for each direction
#   floors   the share of a peak under which a result is a fault, set well under what healthy cards
#            reach: they are there to catch a whole cluster that is slow, and peers catch the rest
#   nvlinks  the links that each GPU has on a baseboard
- name: NVIDIA A100-SXM4-40GB
  source: &a100 NVIDIA's A100 specifications, at second hand
  peaks: {fp64: 19.5, fp32: 19.5, tf32: 156, fp16: 312, bf16: 312, int8: 624, memory: 1555, nvlink: 300}
  floors: &baseboard {gemm: 0.5, memory: 0.75, nvlink: 0.6}
  nvlinks: 12
- name: NVIDIA A100-SXM4-80GB
  source: *a100
  peaks: {fp64: 19.5, fp32: 19.5, tf32: 156, fp16: 312, bf16: 312, int8: 624, memory: 2039, nvlink: 300}
  floors: *baseboard
  nvlinks: 12
- name: NVIDIA A100-PCIE-40GB
  source: *a100
  peaks: {fp64: 19.5, fp32: 19.5, tf32: 156, fp16: 312, bf16: 312, int8: 624, memory: 1555}
  floors: &card {gemm: 0.35, memory: 0.7}
- name: NVIDIA A100 80GB PCIe
  source: *a100
  peaks: {fp64: 19.5, fp32: 19.5, tf32: 156, fp16: 312, bf16: 312, int8: 624, memory: 1935}
  floors: *card
- name: NVIDIA H100 80GB HBM3
  source: &h100 NVIDIA's H100 specifications, at second hand
  peaks: {fp64: 67, fp32: 67, tf32: 494.5, fp16: 989, bf16: 989, fp8: 1979, int8: 1979, memory: 3350, nvlink: 450}
  floors: *baseboard
  nvlinks: 18
- name: NVIDIA H100 PCIe
  source: *h100
  peaks: {fp64: 51, fp32: 51, tf32: 378, fp16: 756, bf16: 756, fp8: 1513, int8: 1513, memory: 2000}
  floors: *card
- name: NVIDIA H100 NVL
  source: *h100
  peaks: {fp64: 60, fp32: 60, tf32: 417.5, fp16: 835.5, bf16: 835.5, fp8: 1670.5, int8: 1670.5, memory: 3938}
  floors: *card
- name: NVIDIA H200
  source: NVIDIA's H200 specifications, at second hand
  peaks: {fp64: 67, fp32: 67, tf32: 494.5, fp16: 989, bf16: 989, fp8: 1979, int8: 1979, memory: 4800, nvlink: 450}
  floors: *baseboard
  nvlinks: 18
- name: NVIDIA B200
  source: >-
    NVIDIA's HGX B200 specifications, at second hand; other copies give 40 for fp64, 80 for fp32,
    1125 for tf32 and 8000 for memory
  peaks: {fp64: 37, fp32: 75, tf32: 1100, fp16: 2250, bf16: 2250, fp8: 4500, int8: 4500, memory: 7700, nvlink: 900}
  floors: {gemm: 0.45, memory: 0.7, nvlink: 0.6}
  nvlinks: 18
- name: NVIDIA L40S
  source: NVIDIA's L40S specifications, at second hand, with the figures for sparsity halved
  peaks: {fp32: 91.6, tf32: 183, fp16: 362, bf16: 362, fp8: 733, int8: 733, memory: 864}
  floors: &gddr {gemm: 0.25, memory: 0.6}
- name: NVIDIA L4
  source: NVIDIA's L4 specifications, at second hand, with the figures for sparsity halved
  peaks: {fp32: 30.3, tf32: 60, fp16: 121, bf16: 121, fp8: 242.5, int8: 242.5, memory: 300}
  floors: *gddr
