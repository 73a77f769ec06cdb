# Three years of serving Llama 3 70B within a latency objective. The prices are made up.
currency: USD
years: 3
utilisation: 60%
electricity_per_kwh: 0.12
pue: 1.3
model: llama3-70b
inference:
  prompt_tokens: 1024
  output_tokens: 256
  requests_per_s: 200
  max_time_to_first_token: 500ms
  max_time_per_output_token: 40ms
requirements:
  max_power_kw: 250
weights: {cost: 3, power: 1}
systems:
  - name: h100
    hardware: {accelerator: H100, gpus_per_node: 8}
    node_price: 250000
    node_power_w: 10200
    upkeep_per_year: 5%
    rent_per_gpu_hour: 3.5
  - name: mi300x
    hardware: {accelerator: MI300X, gpus_per_node: 8}
    node_price: 200000
    upkeep_per_year: 5%
  - name: gaudi2
    hardware: {accelerator: Gaudi 2, gpus_per_node: 8}
    node_price: 120000
    upkeep_per_year: 5%
  - name: l4
    hardware: {accelerator: L4, gpus_per_node: 8}
    rent_per_gpu_hour: 0.7
