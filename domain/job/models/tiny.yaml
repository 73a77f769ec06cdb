# Small enough for one CPU core.
layers: 4
hidden: 256
heads: 4
ffn: 1024
sequence: 128
vocabulary: 8192
