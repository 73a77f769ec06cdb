# A dense model with a trillion parameters on 10,240 GPUs. The layout is left to the search.
model: {layers: 128, hidden: 25600, heads: 160, ffn: 102400, sequence: 2048, vocabulary: 51200}
hardware: {accelerator: H100, gpus_per_node: 8, nics_per_node: 8, nic_gbit_per_s: 400,
           fabric: rail_optimised, oversubscription: "2:1"}
training: {gpus: 10240, batch: 10240, tokens: 10e12}
