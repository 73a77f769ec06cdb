"""PyTorch's GEMM rate under fabricbench's conditions. Usage: torch_gemm.py bf16|fp8 N.

Prints burst and sustained TFLOPS.
"""

import importlib
import statistics
import sys
import time
from typing import Callable

torch = importlib.import_module("torch")


def seconds_per_call(multiply: Callable[[], object], calls: int) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(200_000)  # Hides the first launch, as fabricbench's lead-in does.
    start.record()
    for _ in range(calls):
        multiply()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) / 1e3 / calls


def main() -> None:
    fp8, side = sys.argv[1] == "fp8", int(sys.argv[2])
    dtype = torch.float8_e4m3fn if fp8 else torch.bfloat16
    a, b = (torch.randn(side, side, device="cuda").to(dtype) for _ in range(2))
    one = torch.ones((), device="cuda")

    def multiply() -> object:
        if fp8:
            return torch._scaled_mm(
                a, b.t(), scale_a=one, scale_b=one, out_dtype=torch.bfloat16, use_fast_accum=True
            )
        return a @ b.t()

    seconds_per_call(multiply, 3)
    calls = 1 + int(0.002 / seconds_per_call(multiply, 1))
    bursts = []
    for _ in range(30):
        bursts.append(seconds_per_call(multiply, calls))
        time.sleep(4 * calls * bursts[-1])

    loaded = []
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < 4:
        sample = seconds_per_call(multiply, 25 * calls)
        if elapsed >= 2:
            loaded.append(sample)
    operations = 2 * side**3 / 1e12
    print(operations / statistics.median(bursts), operations / statistics.mean(loaded))


if __name__ == "__main__":
    main()
