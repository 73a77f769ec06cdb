#!/usr/bin/env python3
"""Measures fabricbench beside installed peer tools, and prints the ratios as a Markdown table.

Ours and the peer's take turns, and each figure is the median of its turns. A row whose peer or
hardware is missing says so. Run it on an idle machine, after building with the test preset. It exits
1 if a measurement failed, and 77 if --gpu-only was given and there is no GPU or no PyTorch.
"""

import argparse
import importlib.util
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Optional

HERE = Path(__file__).resolve().parent
GEMM_KINDS = ("burst", "sustained")
# No turn is begun with less time than this left.
LONGEST_TURN_S = 20
Measure = Callable[[], float]
# Several figures from one run of a program.
Measures = Callable[[], list[float]]


class MeasurementFailed(Exception):
    pass


def output_of(*command: object, **variables: str) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | variables)
    if done.returncode != 0:
        said = f"{done.stdout[:2000]}{done.stderr[-2000:]}"
        raise MeasurementFailed(f"{' '.join(words)} exited with {done.returncode}:\n{said}")
    return done.stdout


def number_after(pattern: str, text: str) -> float:
    match = re.search(pattern, text, re.MULTILINE)
    if match is None:
        raise MeasurementFailed(f"the peer's output has nothing like {pattern}:\n{text}")
    return float(match.group(1))


class Comparison:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.failed = False
        self.ends_at = time.monotonic() + options.within_s
        shortest_run = self.fabricbench("run", "memory_test", "--set=size=1M")
        self.inventory = shortest_run["manifest"]["nodes"][0]["inventory"]
        self.gpu: Optional[dict[str, Any]] = next(iter(self.inventory["gpus"]), None)
        if self.gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpu["uuid"]

    def fabricbench(self, *arguments: object) -> Any:
        program = self.options.build / "bin/fabricbench"
        store = self.scratch / "results.db"
        options = [*self.options.node_options.split(), "--db", store, "--format", "json"]
        return json.loads(output_of(program, *arguments, *options))

    def torch(self, script: str, *arguments: object) -> str:
        # The toolkit's cuBLAS, which our worker needs, must not take the place of PyTorch's own.
        path = os.environ.get("TORCH_LIBRARY_PATH", os.environ.get("LD_LIBRARY_PATH", ""))
        return output_of(self.options.torch_python, HERE / script, *arguments, LD_LIBRARY_PATH=path)

    def our_points(self, benchmark: str, *flags: object, **settings: object) -> list[dict[str, float]]:
        pairs = [f"--set={key}={value}" for key, value in settings.items()]
        result = self.fabricbench("run", benchmark, *flags, *pairs)
        return [point["metrics"] for point in result["tasks"][0]["points"]]

    def ours(self, benchmark: str, metric: str, *flags: object, **settings: object) -> Measure:
        return lambda: self.our_points(benchmark, *flags, **settings)[0][metric]

    def rows(self, targets: dict[str, str], missing: str, ours: Measures, peer: Measures) -> None:
        """`targets` has each row's name and target, in the order of the figures."""
        turns: list[tuple[list[float], list[float]]] = []
        try:
            while not missing and len(turns) < self.options.turns and self.has_time():
                turns.append((ours(), peer()))
        except (MeasurementFailed, OSError) as error:
            print(error, file=sys.stderr)
            self.failed = True
            missing = "it failed"
        for index, (name, target) in enumerate(targets.items()):
            if missing or not turns:
                print(f"| {name} | | | not measured: {missing or 'no time left'} | {target} |")
                continue
            own, other = (statistics.median(turn[side][index] for turn in turns) for side in (0, 1))
            print(f"| {name} | {own:.4g} | {other:.4g} | {own / other:.3f} | {target} |")
        sys.stdout.flush()

    def row(self, name: str, target: str, missing: str, ours: Measure, peer: Measure) -> None:
        self.rows({name: target}, missing, lambda: [ours()], lambda: [peer()])

    def has_time(self) -> bool:
        return bool(time.monotonic() + LONGEST_TURN_S < self.ends_at)

    def lacks(self, option: str = "", gpu: bool = False) -> str:
        if gpu and not self.gpu:
            return "no GPU"
        given = not option or getattr(self.options, option.replace("-", "_"))
        return "" if given else f"no --{option}"

    def cpu_gemm(self, dtype: str) -> None:
        program = self.options.build / "tests/direct_openblas"
        self.row(
            f"CPU GEMM {dtype} 2048, TFLOPS, against direct OpenBLAS",
            "0.97",
            "" if len(self.inventory["cpu"]["numa_nodes"]) == 1 else "run it under numactl -N0",
            self.ours("gemm", "tflops", "--backend=cpu", dtype=dtype),
            lambda: float(
                output_of(
                    program,
                    dtype,
                    2048,
                    OMP_NUM_THREADS=str(self.inventory["cpu"]["cores"]),
                    OPENBLAS_CORETYPE=self.inventory["settings"]["blas_kernel"],
                )
            ),
        )

    def cpu_memory(self, operation: str, kernel: str, arrays: int) -> None:
        vectors = "avx512" if "avx512f" in Path("/proc/cpuinfo").read_text() else "avx"
        cores = self.inventory["cpu"]["numa_nodes"][0]["cores"]
        work = f"M0:{arrays * 536_870_912 // 1000}kB:{cores}"

        def likwid() -> float:
            text = output_of(self.options.likwid_bench, "-t", f"{kernel}_{vectors}", "-W", work)
            return number_after(r"^MByte/s:\s+([\d.]+)", text) / 1e3

        self.row(
            f"CPU memory {operation}, GB/s, against likwid-bench {kernel}",
            "0.95",
            self.lacks("likwid-bench"),
            self.ours("memory_bandwidth", "bandwidth_gb_per_s", "--backend=cpu", operation=operation),
            likwid,
        )

    def storage(self, access: str, mode: str, block: str) -> None:
        def fio() -> float:
            with tempfile.TemporaryDirectory(dir=self.options.storage_dir) as folder:
                text = output_of(
                    self.options.fio, "--name=peer", f"--filename={folder}/data", f"--rw={mode}",
                    f"--bs={block}", "--size=64M", "--offset_increment=64M", "--numjobs=8",
                    "--overwrite=1", "--direct=1", "--ioengine=psync", "--end_fsync=1",
                    "--time_based", "--runtime=2", "--group_reporting", "--output-format=json",
                    # Huge pages, as ours are. With small ones the kernel splits each 1M request.
                    "--iomem_align=2097152", GLIBC_TUNABLES="glibc.malloc.hugetlb=1",
                )  # fmt: skip
            side = "write" if "write" in mode else "read"
            return float(json.loads(text)["jobs"][0][side]["iops"])

        where = f"--storage-dir={self.options.storage_dir}"
        self.row(
            f"Storage {access} {block}, operations/s, against fio",
            "0.9",
            self.lacks("fio") or self.lacks("storage-dir"),
            self.ours("storage", "operations_per_s", where, access=access, budget="2s", precision=0),
            fio,
        )

    def gpu_gemm(self, dtype: str) -> None:
        def ours() -> list[float]:
            metrics = self.our_points("gemm", dtype=dtype)[0]
            return [metrics["tflops"], metrics["sustained_tflops"]]

        def pytorch() -> list[float]:
            text = self.torch("torch_gemm.py", dtype, 8192)
            return [float(figure) for figure in text.split()]

        self.rows(
            {f"GEMM {dtype} 8192, {kind} TFLOPS, against PyTorch": "1.00" for kind in GEMM_KINDS},
            self.lacks("torch-python", gpu=True),
            ours,
            pytorch,
        )

    def rates(self, benchmark: str, **settings: object) -> Measures:
        return lambda: [one["bandwidth_gb_per_s"] for one in self.our_points(benchmark, **settings)]

    def gpu_memory(self) -> None:
        self.rows(
            {
                f"HBM {operation}, GB/s, against the pin rate": "0.90; 0.95 on an H200"
                for operation in ("read", "write")
            },
            self.lacks(gpu=True),
            self.rates("memory_bandwidth", operation="read,write"),
            lambda: 2 * [float((self.gpu or {})["memory_pin_rate_gb_per_s"])],
        )

    def gpu_copies(self) -> None:
        copy = self.rates("memory_bandwidth", operation="copy")
        transfers = self.rates(
            "host_transfer", direction="to_device,to_host", memory="pinned", gpus="alone"
        )

        def nvbandwidth() -> list[float]:
            tests = ["device_local_copy", "host_to_device_memcpy_ce", "device_to_host_memcpy_ce"]
            text = output_of(self.options.nvbandwidth, "-t", *tests)
            local, *others = (number_after(rf"^SUM {test} ([\d.]+)", text) for test in tests)
            # nvbandwidth counts a copied byte once, and we count its read and its write.
            return [2 * local, *others]

        self.rows(
            {
                "HBM copy, GB/s, against nvbandwidth": "1.02",
                "Host to device, GB/s, against nvbandwidth": "0.98 to 1.02",
                "Device to host, GB/s, against nvbandwidth": "0.98 to 1.02",
            },
            self.lacks("nvbandwidth", gpu=True),
            lambda: copy() + transfers(),
            nvbandwidth,
        )

    def all_reduce(self) -> None:
        def nccl_tests() -> float:
            test = [self.options.nccl_tests / "all_reduce_perf", "-b", "64M", "-e", "64M"]
            first, second = (["-np", 1, "env", f"NCCL_HOSTID={host}", *test] for host in "ab")
            text = output_of(
                "mpirun", "--allow-run-as-root", "--bind-to", "none", *first, ":", *second,
                NCCL_SOCKET_IFNAME="lo", NCCL_TESTS_DEVICE="0",
            )  # fmt: skip
            return number_after(r"^\s*67108864(?:\s+\S+){6}\s+([\d.]+)", text)

        self.row(
            "Two-rank all-reduce on one GPU, 64M, busbw, against nccl-tests",
            "0.95 to 1.05",
            self.lacks("nccl-tests", gpu=True),
            self.ours("all_reduce", "busbw_gb_per_s", "--local-agents=2", "--share-gpu", size="64M"),
            nccl_tests,
        )

    def train_step(self) -> None:
        backend = self.inventory["backend"]
        self.row(
            f"train_step on {backend}, microseconds, against the same products in PyTorch",
            "0.95 to 1.05 on a GPU",
            self.lacks("torch-python"),
            self.ours("train_step", "compute_time_us"),
            lambda: float(self.torch("torch_step.py", backend)),
        )

    def load_test(self) -> None:
        url = self.options.url
        flag = f"--allow-target={url}"
        self.row(
            "load_test from one agent, requests/s, against wrk on one thread",
            "10,000 of our own",
            self.lacks("wrk") or self.lacks("url"),
            self.ours("load_test", "achieved_per_s", flag, concurrency=32, duration="5s"),
            lambda: number_after(
                r"^Requests/sec:\s+([\d.]+)", output_of(self.options.wrk, "-t1", "-c32", "-d5s", url)
            ),
        )

    def steadiness(self, benchmark: str, metric: str, **settings: object) -> None:
        measure = self.ours(benchmark, metric, **settings)
        silent = self.ours(benchmark, metric, "--no-telemetry", **settings)
        missing = self.lacks(gpu=True)
        runs: list[float] = []

        def kept() -> float:
            runs.append(measure())
            return runs[-1]

        self.row(f"{benchmark}, with telemetry against without", "0.995", missing, kept, silent)
        self.row(
            f"{benchmark}, the slowest of those runs with telemetry against the fastest",
            "0.99",
            missing or ("" if len(runs) > 1 else "too few runs"),
            lambda: min(runs),
            lambda: max(runs),
        )

    def node_suite(self) -> None:
        def seconds() -> float:
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
            start = time.monotonic()
            self.fabricbench("run", "node")
            return time.monotonic() - start

        name = f"The node suite on {self.inventory['backend']}, seconds, against 60"
        self.row(name, "under 1", "", seconds, lambda: 60)


def compare_on_the_host(compare: Comparison) -> None:
    for dtype in ("fp32", "fp64"):
        compare.cpu_gemm(dtype)
    compare.cpu_memory("read", "load", 1)
    compare.cpu_memory("write", "store_mem", 1)
    compare.cpu_memory("copy", "copy_mem", 2)
    compare.cpu_memory("triad", "stream_mem", 3)
    compare.storage("sequential_write", "write", "1M")
    compare.storage("sequential_read", "read", "1M")
    compare.storage("random_write", "randwrite", "4K")
    compare.storage("random_read", "randread", "4K")
    compare.load_test()
    compare.node_suite()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--gpu-only", action="store_true")
    parser.add_argument("--within-s", type=float, default=float("inf"), help="leave out the rest")
    parser.add_argument("--node-options", default="", help="for fabricbench, such as --gpus 3")
    parser.add_argument(
        "--torch-python",
        default=sys.executable if importlib.util.find_spec("torch") else None,
        help="a Python that has PyTorch; by default this one, if it has",
    )
    parser.add_argument("--nccl-tests", type=Path, help="the programs of nccl-tests, built with MPI")
    parser.add_argument("--nvbandwidth", default=shutil.which("nvbandwidth"))
    parser.add_argument("--likwid-bench")
    parser.add_argument("--fio")
    parser.add_argument("--storage-dir", type=Path)
    parser.add_argument("--wrk")
    parser.add_argument("--url", help="a small page of a fast web server of your own, for --wrk")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        compare = Comparison(options, Path(scratch))
        cpu = compare.inventory["cpu"]
        gpu = compare.gpu["model"] if compare.gpu else "no GPU"
        print(f"{cpu['model']}, {cpu['cores']} cores; {gpu}\n")
        print("| Measurement | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|")
        # What matters most comes first, in case time runs out.
        compare.gpu_gemm("bf16")
        compare.gpu_memory()
        compare.gpu_copies()
        compare.gpu_gemm("fp8")
        compare.all_reduce()
        compare.steadiness("gemm", "tflops", sustain="0s")
        compare.steadiness("memory_bandwidth", "bandwidth_gb_per_s", operation="read")
        compare.train_step()
        if not options.gpu_only:
            compare_on_the_host(compare)
        if compare.failed:
            sys.exit(1)
        if options.gpu_only and compare.lacks("torch-python", gpu=True):
            sys.exit(77)


if __name__ == "__main__":
    main()
