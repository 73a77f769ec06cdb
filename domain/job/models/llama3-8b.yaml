# Llama 3 8B.
layers: 32
hidden: 4096
heads: 32
kv_heads: 8
ffn: 14336
gated: true
sequence: 8192
vocabulary: 128256
