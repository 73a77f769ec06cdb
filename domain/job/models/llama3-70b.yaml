# Llama 3 70B.
layers: 80
hidden: 8192
heads: 64
kv_heads: 8
ffn: 28672
gated: true
sequence: 8192
vocabulary: 128256
