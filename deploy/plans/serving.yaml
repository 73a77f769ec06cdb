# How many GPUs serve Llama 3 70B within a latency objective.
model: llama3-70b
hardware: {accelerator: H100, gpus_per_node: 8}
inference:
  prompt_tokens: 1024
  output_tokens: 256
  requests_per_s: 200
  max_time_to_first_token: 500ms
  max_time_per_output_token: 40ms
