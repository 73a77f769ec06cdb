"""Trains a small network on all ranks, as under torchrun, and prints its speed as a line of JSON."""

import argparse
import json
import os
import statistics
import time

import torch  # type: ignore
import torch.distributed as distributed  # type: ignore

BATCH = 256
WARM_UP_STEPS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    options = parser.parse_args()

    on_gpu = os.environ.get("FABRICBENCH_DEVICE", "").startswith("gpu")
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if on_gpu else "gloo")
    torch.manual_seed(int(os.environ.get("FABRICBENCH_SEED", 0)) + distributed.get_rank())
    layers = [torch.nn.Linear(options.width, options.width) for _ in range(4)]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    samples = torch.randn(BATCH, options.width, device=device)

    times_s = []
    for _ in range(WARM_UP_STEPS + options.steps):
        start_s = time.perf_counter()
        optimizer.zero_grad()
        model(samples).square().mean().backward()
        optimizer.step()
        if on_gpu:
            torch.cuda.synchronize()
        times_s.append(time.perf_counter() - start_s)

    # All ranks took the same steps, so their weights must be the same.
    own = layers[0].weight.detach()
    first = own.clone()
    distributed.broadcast(first, src=0)
    step_s = statistics.median(times_s[WARM_UP_STEPS:])
    print(json.dumps({
        "samples_per_s": BATCH * distributed.get_world_size() / step_s,
        "step_us": step_s * 1e6,
        "wrong": int((own != first).sum()),
    }))  # fmt: skip
    distributed.destroy_process_group()


main()
