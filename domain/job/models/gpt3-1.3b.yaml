# GPT-3 XL, with the 16 heads that divide its width.
layers: 24
hidden: 2048
heads: 16
ffn: 8192
sequence: 2048
vocabulary: 51200
