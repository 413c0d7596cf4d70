"""Run programs that use other libraries on PyTorch and under the alias, and compare the results.

Each file in programs/ has a `run()` that returns numbers, and a relative tolerance `RTOL`.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
LAUNCHERS = {"torch": [], "varlib": ["-m", "varlib", "run"]}
QUIET_AND_SERIAL = {"PYTHONWARNINGS": "ignore", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
TIMED_CALLS = 3


def outcomes_on(library: str, paths: list[Path], calls: int) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        worker = [HERE / "worker.py", library, str(calls), report, *paths]
        command = [sys.executable, *LAUNCHERS[library], *worker]
        subprocess.run(command, env=os.environ | QUIET_AND_SERIAL, check=True, timeout=1800)
        return list(json.loads(report.read_text()).values())


def fault(theirs: dict, ours: dict) -> str | None:
    if error := theirs.get("error") or ours.get("error"):
        return error
    if not ours["results"] or len(ours["results"]) != len(theirs["results"]):
        return f"It gives {len(ours['results'])} results, and on PyTorch {len(theirs['results'])}."
    for index, (wanted, found) in enumerate(zip(theirs["results"], ours["results"], strict=True)):
        if not math.isclose(wanted, found, rel_tol=theirs["tolerance"]):
            return f"Result {index} is {found!r}, and on PyTorch {wanted!r}."
    return None


def print_times(rows: dict[str, tuple[float, float]]) -> None:
    print("| Program | PyTorch, ms | varlib, ms | Times faster |\n|---|--:|--:|--:|")
    for name, (theirs, ours) in rows.items():
        print(f"| `{name}` | {1e3 * theirs:.0f} | {1e3 * ours:.1f} | {theirs / ours:.1f} |")
    mean = statistics.geometric_mean(theirs / ours for theirs, ours in rows.values())
    print(f"| Geometric mean | | | {mean:.1f} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the programs whose names hold one of these")
    parser.add_argument("--time", action="store_true", help="print a table of processor times")
    options = parser.parse_args()
    paths = sorted(HERE.glob("programs/*.py"))
    paths = [path for path in paths if any(name in path.stem for name in options.names or [""])]
    if not paths:
        parser.error(f"no program's name holds one of {options.names}")

    calls = TIMED_CALLS if options.time else 1
    with ThreadPoolExecutor(1 if options.time else 2) as threads:
        sides = threads.map(lambda library: outcomes_on(library, paths, calls), LAUNCHERS)
    times = {}
    for path, theirs, ours in zip(paths, *sides, strict=True):
        if problem := fault(theirs, ours):
            print(f"FAILED {path.stem}. {problem}")
        else:
            times[path.stem] = theirs["seconds"], ours["seconds"]
    if options.time and times:
        print_times(times)
    print(f"{len(times)} of {len(paths)} programs give PyTorch's results.")
    return int(len(times) < len(paths))


if __name__ == "__main__":
    sys.exit(main())
