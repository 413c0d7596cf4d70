"""A seeded sample of the trials, and proof that they notice each kind of fault."""

import os
import subprocess
import sys

import pytest
from support import SEED, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the supervisor needs Linux")

TRIALS = os.environ.get("VARLIB_MISUSE")
# For each call. The trials with threads have large operands, and take twenty times as long.
SAMPLES = {"arguments": 0.16, "sizes": 0.06, "meddling": 0.12, "threads": 0.004}


def test_no_misuse_crashes_hangs_or_half_changes_anything():
    scale = float(TRIALS) / SAMPLES["arguments"] if TRIALS else 1
    plan = [f"{kind}={share * scale}" for kind, share in SAMPLES.items()]
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    command = [sys.executable, "-m", "misuse", *plan, f"--seed={SEED}"]
    child = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, stdout=subprocess.PIPE)
    print(report := child.stdout.decode())
    assert child.returncode == 0
    for outcome in ("'accepted'", "'refused'", "'meddled with'"):
        assert outcome in report


PLANTED = """
    import os, varlib
    from misuse import arguments, meddling, mutations, supervisor

    def half_done(x):
        x += 1
        raise ValueError

    def lost_track(x):
        raise SystemError("planted")

    def endless(x):
        while True:
            pass

    def trusts_shape(x):
        shape = x.shape
        for _ in range(50):
            varlib.ones(100)
            if x.shape != shape:
                os._exit(3)

    def call(function):
        return arguments.Call(function.__name__, function, (arguments.parsed("float32[2]"),))

    def deaf(x):
        sum(range(10**18))

    supervisor.SECONDS_TO_INTERRUPT, supervisor.SECONDS_TO_KILL = 0.05, 0.2
    trials = [mutations.Mutant(call(f)) for f in (half_done, lost_track, endless, deaf)]
    trials += [meddling.Meddled(call(trusts_shape), meddling.allocations, i) for i in range(8)]
    supervisor.supervise(trials.__getitem__, len(trials), ("FAULT", "interrupted"))
"""


def test_planted_faults_are_found_and_named():
    report = " ".join(run_python(PLANTED).split())
    assert "changed an operand in trial 0, half_done(float32[2])" in report
    assert "SystemError: planted in trial 1, lost_track" in report
    assert "interrupted in trial 2, endless" in report
    assert "hung in trial 3, deaf" in report
    assert "exit status 3 in trial" in report
