# GPT-3 175B as Korthikanti et al. 2022 trained it. Their step took 18.13 s.
model: {layers: 96, hidden: 12288, heads: 96, ffn: 49152, sequence: 2048, vocabulary: 51200}
hardware: {accelerator: A100-SXM4-80GB, gpus_per_node: 8, nics_per_node: 8, nic_gbit_per_s: 200}
training: {gpus: 64, tensor_parallel: 8, pipeline_parallel: 8, interleave: 3, batch: 64,
           micro_batch: 1, dtype: fp16, recompute: full, attention: standard}
