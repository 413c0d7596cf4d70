"""Runs one group of scenarios, prints each fault, and ends with the counts of failures.

With VARLIB_TEST_FAILURES=all it takes every op, and otherwise a seeded sample. Each allocation is a
request of its own only under VARLIB_OBJECT_POOL=0 and VARLIB_ALLOCATOR=aligned.
"""

import faulthandler
import gc
import json
import os
import re
import sys
import warnings
import zlib

from gpu.simulator import Simulator

import varlib

from . import calls, compiled, device, planted
from .injection import Driver, Host
from .sweep import Fault, injected, sweep, sweep_first_use

TAKES_ALL = os.environ.get("VARLIB_TEST_FAILURES") == "all"

# What a plain run takes of each group: one scenario in so many, and those that match the pattern.
# The latter undo work, or need care about the order of their steps.
SAMPLES = {
    "calls": (
        30,
        r"out=|x, vector, var|Pair|stale.grad_fn|1 of SGD with 3|backward\(\)|_lazy_cl"
        r"|Subclass\(result|lagging|_into_own|lu\(half|overrider.unbind|FunctionMode|cholesky",
    ),
    "compiled": (0, r"recording|^a replay|native|pass 1.*False"),
    "first-use": (0, r"1234.5|np.int64|@ varlib.ones\(300\)"),
    "cuda": (0, r"lazy\[0\].(copy|fill)_|out=vector|1 of SGD|_Lent"),
}


def is_sampled(group, name):
    if TAKES_ALL or group not in SAMPLES:
        return True
    one_in, pattern = SAMPLES[group]
    return re.search(pattern, name) or (one_in and zlib.crc32(name.encode()) % one_in == 0)


def trials(group):
    """Pairs of a scenario and what makes it fail."""
    host = Host()
    if group.startswith("cuda"):
        os.environ["VARLIB_CUBLAS"] = "0"
        simulator = Simulator()
        if group == "cuda-first-use":
            device.load_all_but_the_driver()
            return [(device.FIRST_USE, host)]
        varlib.cuda.set_allocator("uncached")
        if group == "cuda":
            return device.trials(simulator, host)
        injectors = Driver(simulator, "cuMemAlloc"), host
        scenarios = calls.scenarios("cuda") if group == "cuda-calls" else records(1, 1, "cuda")
        return ((scenario, injector) for scenario in scenarios for injector in injectors)
    scenarios = {
        "calls": calls.scenarios,
        "records": records if TAKES_ALL else lambda: records(150, 1),
        "first-use": calls.first_uses,
        "compiled": compiled.scenarios,
        "planted": planted.scenarios,
    }
    return ((scenario, host) for scenario in scenarios[group]())


def records(*args):
    from .records import scenarios  # slow to import, and it makes the first use of much

    return scenarios(*args)


def main(group, pattern=None):
    faulthandler.enable()
    warnings.simplefilter("ignore")
    varlib.set_num_threads(3 if group == "first-use" else 1)
    faults = 0
    for scenario, injector in trials(group):
        if not (re.search(pattern, scenario.name) if pattern else is_sampled(group, scenario.name)):
            continue
        print(scenario.name, file=sys.stderr)  # for when it crashes
        gc.collect()
        gc.freeze()
        try:
            if group.endswith("first-use"):
                sweep_first_use(scenario, injector)
            else:
                with scenario.context():
                    sweep(scenario, injector, ["cpu", "cuda"] if "cuda" in group else ["cpu"])
        except Fault as fault:
            faults += 1
            print(f"{scenario.name}: {fault}", flush=True)
    print(json.dumps(injected))
    return min(faults, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
