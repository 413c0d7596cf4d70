"""Run programs on whatever `torch` is, and write their results and times to a file of JSON.

    worker.py LIBRARY CALLS REPORT PROGRAM ...

Each program gets a forked process, so that PyTorch is imported once and no setting carries over.
"""

import json
import multiprocessing
import runpy
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch


def measure(library: str, path: str, calls: int) -> dict:
    torch.set_num_threads(1)
    program = runpy.run_path(path)
    results, seconds = [], []
    for _ in range(calls):
        start = time.process_time()
        values = program["run"]()
        seconds.append(time.process_time() - start)
        results += map(float, values)
    assert torch.Tensor is sys.modules[library].Tensor
    assert ("libtorch" in Path("/proc/self/maps").read_text()) == (library == "torch")
    return {"results": results, "seconds": min(seconds), "tolerance": program["RTOL"]}


def main(library: str, calls: str, report: str, *paths: str) -> None:
    if library == "torch":
        __import__("torch._dynamo")  # or each program's first optimizer would take seconds over it
    outcomes = {}
    for path in paths:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            try:
                outcomes[path] = process.submit(measure, library, path, int(calls)).result()
            except Exception:
                outcomes[path] = {"error": f"On {library}:\n{traceback.format_exc()}"}
    Path(report).write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
