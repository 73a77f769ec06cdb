"""PyTorch's time for the products of train_step's default model. Usage: torch_step.py cpu|cuda.

Prints the microseconds of one forward and backward pass. As in train_step, there is nothing between
the products, and every block has the same input.
"""

import importlib
import statistics
import sys
import time
from typing import Any

torch = importlib.import_module("torch")

# Layers, hidden, heads, ffn, sequence and batch.
SHAPES = {"cpu": (4, 256, 4, 1024, 128, 2), "cuda": (24, 2048, 16, 8192, 2048, 4)}


def main() -> None:
    device = sys.argv[1]
    layers, hidden, heads, ffn, sequence, batch = SHAPES[device]
    torch.set_num_threads(1)

    def normal(rows: int, columns: int, scale: float = 1) -> Any:
        dtype = torch.bfloat16 if device == "cuda" else torch.float32
        return (scale * torch.randn(rows, columns, device=device)).to(dtype).requires_grad_()

    # The small weights make up for the scaling that attention lacks here.
    sides = [(3 * hidden, hidden), (hidden, hidden), (ffn, hidden), (hidden, ffn)]
    blocks = [[normal(*side, 0.3 / side[1] ** 0.5) for side in sides] for _ in range(layers)]
    tokens, incoming = (normal(sequence * batch, hidden) for _ in range(2))

    def step_s() -> float:
        start = time.monotonic()
        for weights in blocks:
            qkv, out, up, down = weights
            # Sequence first, so that no head has to be copied.
            parts = (tokens @ qkv.t()).view(sequence, batch * heads, 3, -1).transpose(0, 1)
            query, key, value = parts.unbind(2)
            attended = (query @ key.transpose(1, 2) @ value).transpose(0, 1).reshape(-1, hidden)
            output = attended @ out.t() @ up.t() @ down.t()
            torch.autograd.grad(output, [tokens, *weights], incoming)
        if device == "cuda":
            torch.cuda.synchronize()
        return time.monotonic() - start

    times_s = [step_s() for _ in range(40)]
    print(1e6 * statistics.median(times_s[10:]))


if __name__ == "__main__":
    main()
