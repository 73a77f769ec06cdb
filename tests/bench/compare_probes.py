#!/usr/bin/env python3
"""Compares the tcp probe with iperf3, and the verbs probe with ib_write_bw, on one link each.

Run it under tests/support/routed_fabric.sh. --guest names the folder that tests/verbs.sh prepares.
"""

import argparse
import contextlib
import json
import pathlib
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

SUPPORT = pathlib.Path(__file__).resolve().parents[1] / "support"
CONTROLLER = ["--controller", "10.62.0.254:7470", "--insecure"]
TURNS = 5


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout


@contextlib.contextmanager
def running(*command: object) -> Iterator["subprocess.Popen[str]"]:
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def set_rate(rate: str) -> None:
    for host in ("h1", "h2"):
        subprocess.run([SUPPORT / "routed_fabric.sh", "rate", host, rate], check=True)


def probe_mbit_per_s(program: str, *settings: str) -> float:
    arguments = [part for setting in settings for part in ("--set", setting)]
    while output_of(program, "nodes", *CONTROLLER).count(" ready ") < 2:
        time.sleep(1)
    run = json.loads(output_of(program, "run", "fabric", "--format", "json", *arguments, *CONTROLLER))
    rates = [point["metrics"].get("bandwidth_gb_per_s") for point in run["tasks"][0]["points"]]
    return float(8e3 * statistics.mean(rate for rate in rates if rate is not None))


def iperf_mbit_per_s() -> float:
    result = json.loads(
        output_of("ip", "netns", "exec", "h1", "iperf3", "--client", "10.60.1.2", "--time", "2",
                  "--omit", "1", "--json")
    )
    return float(result["end"]["sum_received"]["bits_per_second"] / 1e6)


def report(title: str, ours: list[float], peer: list[float]) -> None:
    our_rate, peer_rate = statistics.median(ours), statistics.median(peer)
    print(f"| {title} | {our_rate:.1f} | {peer_rate:.1f} | {our_rate / peer_rate:.2f} |", flush=True)


def compare_in_turns(title: str, ours: Callable[[], float], peer: Callable[[], float]) -> None:
    turns = [(ours(), peer()) for _ in range(TURNS)]
    report(title, [turn[0] for turn in turns], [turn[1] for turn in turns])


def compare_tcp(program: str) -> None:
    with contextlib.ExitStack() as stack:
        for host in ("h1", "h2"):
            stack.enter_context(running("ip", "netns", "exec", host, program, "agent", "--name",
                                        host, "--interface", "eth0", *CONTROLLER))
        stack.enter_context(running("ip", "netns", "exec", "h2", "iperf3", "--server",
                                    "--logfile", "/dev/null"))
        for rate in ("100mbit", "1gbit", "off"):
            set_rate(rate)
            compare_in_turns(
                f"tcp against iperf3, {'unshaped' if rate == 'off' else rate}",
                lambda: probe_mbit_per_s(program, "transport=tcp", "budget=2s"),
                iperf_mbit_per_s,
            )


def compare_verbs(program: str, guest: str) -> None:
    """Each guest runs ib_write_bw first, and then an agent."""
    set_rate("20mbit")
    peer = "ib_write_bw --gid-index 1 --duration 6 --report_gbits --output bandwidth"
    agent = " ".join([program, "agent", "--interface", "rxe0", *CONTROLLER])
    turns = f"for turn in $(seq {TURNS}); do"
    server = f"{turns} {peer}; done; {agent}"
    client = f"{turns} until {peer} 10.60.1.2; do sleep 1; done; done; echo finished; {agent}"
    with (
        running(SUPPORT / "roce_guest.sh", guest, 2, "sh", "-c", server),
        running(SUPPORT / "roce_guest.sh", guest, 1, "sh", "-c", client) as sender,
    ):
        assert sender.stdout is not None
        peer_rates = []
        for line in sender.stdout:
            if line.startswith("finished"):
                break
            if re.fullmatch(r"[0-9.]+", line.strip()):
                peer_rates.append(1e3 * float(line))
        ours = [
            probe_mbit_per_s(program, "transport=verbs", "budget=3s", "start_timeout=60s")
            for _ in range(TURNS)
        ]
    report("verbs against ib_write_bw, 20mbit", ours, peer_rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/fabricbench")
    parser.add_argument("--guest")
    options = parser.parse_args()
    program = str(pathlib.Path(options.program).resolve())
    print("| Link | Ours, Mbit/s | Peer | Ratio |\n|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        running(program, "controller", "--listen", CONTROLLER[1], "--insecure", "--db",
                pathlib.Path(folder, "store")),
    ):
        time.sleep(1)
        compare_tcp(program)
        if options.guest:
            compare_verbs(program, str(pathlib.Path(options.guest).resolve()))


if __name__ == "__main__":
    main()
