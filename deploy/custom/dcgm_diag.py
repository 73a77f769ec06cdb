"""Runs `dcgmi diag` at the given level, and prints how its tests ended as a line of JSON.

Only a failure of the hardware counts as `wrong`, which fails the node. The numbers below are those of
DCGM's dcgm_errors.h.
"""

import json
import subprocess
import sys
from collections import Counter
from typing import Any, Iterator

SET_UP_WRONGLY = "set up wrongly"

# Missed performance targets, Xids, and the thermal, memory, NVLink, NVSwitch, PCIe, power and other hardware errors.
HARDWARE_CATEGORIES = {1, 2, 5, *range(9, 16)}
# NVIDIA's end-user diagnostic has one category for everything. A test of it that failed has this severity.
EUD_CATEGORY, ISOLATE_SEVERITY = 7, 2
# DCGM files these under hardware, but they are settings: ECC off, unsupported or pending, and a low power limit.
SETTING_ERRORS = {55, 60, 61, 72}
# Retired pages, a corrupt InfoROM and row remapping, for the releases that give no category.
MEMORY_ERRORS = {6, 7, 8, 9, 80, 83, 84, 85}


def is_hardware_error(error: Any, section: str) -> bool:
    details = error if isinstance(error, dict) else {}
    category = details.get("error_category")
    if details.get("error_id") in SETTING_ERRORS:
        return False
    if category == EUD_CATEGORY:
        return details.get("error_severity") == ISOLATE_SEVERITY
    if category:
        return category in HARDWARE_CATEGORIES
    # The Deployment section checks the software's set-up, but also the state of the memory.
    return section != "Deployment" or details.get("error_id") in MEMORY_ERRORS


def status_of(result: dict[str, Any], section: str) -> str:
    status = str(result.get("status", "")).lower()
    errors = result.get("warnings") or [None]
    if not isinstance(errors, list):
        errors = [errors]
    if status == "fail" and not any(is_hardware_error(error, section) for error in errors):
        return SET_UP_WRONGLY
    return status


def statuses_of_test(test: dict[str, Any], section: str) -> list[str]:
    statuses = [status_of(result, section) for result in test.get("results", [])]
    # An error that belongs to no one GPU appears only in the test's summary.
    summary = test.get("test_summary", {})
    overall = status_of(summary, section)
    is_explained = "fail" in statuses or (SET_UP_WRONGLY in statuses and not summary.get("warnings"))
    if overall in ("fail", SET_UP_WRONGLY) and not is_explained:
        statuses.append(overall)
    return statuses


def statuses_in(value: Any, section: str = "") -> Iterator[str]:
    """DCGM 3 and 4 nest their reports differently, but each test has a list of `results`."""
    if isinstance(value, dict):
        section = value.get("category", section)
        yield from statuses_of_test(value, section)
        value = list(value.values())
    for inner in value if isinstance(value, list) else []:
        yield from statuses_in(inner, section)


def main() -> None:
    done = subprocess.run(["dcgmi", "diag", "--run", sys.argv[1], "--json"], stdout=subprocess.PIPE, text=True)
    print(done.stdout, file=sys.stderr)
    try:
        report, _ = json.JSONDecoder().raw_decode(done.stdout[done.stdout.index("{") :])
    except ValueError:
        sys.exit(f"dcgmi exited with {done.returncode}, and printed no report")
    counts = Counter(statuses_in(report))
    if counts["fail"] == 0 and (counts["pass"] == 0 or counts[SET_UP_WRONGLY] > 0 or done.returncode != 0):
        sys.exit(f"dcgmi exited with {done.returncode}; its results: {dict(counts)}")
    print(json.dumps({
        "passed_count": counts["pass"],
        "warned_count": counts["warn"],
        "skipped_count": sum(counts.values()) - counts["pass"] - counts["warn"] - counts["fail"],
        "wrong": counts["fail"],
    }))  # fmt: skip


main()
