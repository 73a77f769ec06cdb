# GPT-3 6.7B.
layers: 32
hidden: 4096
heads: 32
ffn: 16384
sequence: 2048
vocabulary: 51200
