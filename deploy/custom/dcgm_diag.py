"""Runs `dcgmi diag` at the given level, and prints how its tests ended as a line of JSON."""

import json
import subprocess
import sys
from collections import Counter
from typing import Any, Iterator


def statuses_in(value: Any, category: str = "") -> Iterator[str]:
    """DCGM 3 and 4 nest their reports differently, but each test has a list of `results`."""
    if isinstance(value, dict):
        category = value.get("category", category)
        for result in value.get("results", []):
            status = str(result.get("status", "")).lower()
            # That category is about the software's set-up, and must not blame the hardware.
            yield "set up wrongly" if status == "fail" and category == "Deployment" else status
        value = list(value.values())
    for inner in value if isinstance(value, list) else []:
        yield from statuses_in(inner, category)


def main() -> None:
    done = subprocess.run(["dcgmi", "diag", "--run", sys.argv[1], "--json"], stdout=subprocess.PIPE, text=True)
    print(done.stdout, file=sys.stderr)
    try:
        report, _ = json.JSONDecoder().raw_decode(done.stdout[done.stdout.index("{") :])
    except ValueError:
        sys.exit(f"dcgmi exited with {done.returncode}, and printed no report")
    counts = Counter(statuses_in(report))
    if counts["fail"] == 0 and (counts["pass"] == 0 or counts["set up wrongly"] > 0 or done.returncode != 0):
        sys.exit(f"dcgmi exited with {done.returncode}; its results: {dict(counts)}")
    print(json.dumps({
        "passed_count": counts["pass"],
        "warned_count": counts["warn"],
        "skipped_count": sum(counts.values()) - counts["pass"] - counts["warn"] - counts["fail"],
        "wrong": counts["fail"],
    }))  # fmt: skip


main()
