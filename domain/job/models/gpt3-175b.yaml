# GPT-3 175B.
layers: 96
hidden: 12288
heads: 96
ffn: 49152
sequence: 2048
vocabulary: 51200
