"""Runs each group of scenarios in a process of its own, whose allocators can be replaced."""

import json
import os
import subprocess
import sys

import pytest
from support import run_python

import varlib
from varlib.nn import functional as F

from .planted import MISTAKES

TAKES_ALL = os.environ.get("VARLIB_TEST_FAILURES") == "all"
only_with_all = pytest.mark.skipif(not TAKES_ALL, reason="needs VARLIB_TEST_FAILURES=all")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="redirects ELF imports")

# Without the caches each allocation is a request of its own. With them, a refill is.
UNCACHED = {"VARLIB_OBJECT_POOL": "0", "VARLIB_ALLOCATOR": "aligned"}
CACHED = {"VARLIB_OBJECT_POOL": "1", "VARLIB_ALLOCATOR": "caching"}


def run_group(group, environment):
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | environment | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "oom", group]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def check_group(group, environment, kinds):
    done = run_group(group, environment)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    injected = json.loads(done.stdout)
    print(f"failures injected: {injected}")
    assert all(injected.get(kind) for kind in kinds.split())


@pytest.mark.parametrize("caches", [False, pytest.param(True, marks=only_with_all)])
def test_calls(caches):
    check_group("calls", CACHED if caches else UNCACHED, "python block heap")


def test_the_records_of_the_ops():
    check_group("records", UNCACHED, "python block")


def test_compile():
    check_group("compiled", UNCACHED, "python block heap")


def test_what_is_allocated_at_first_use():
    check_group("first-use", CACHED, "python block heap thread")


@pytest.mark.usefixtures("nvrtc", "any_sim")
class TestOnCuda:
    def test_transfers_writes_and_steps(self):
        check_group("cuda", CACHED, "python cuMemAlloc cuEventCreate cuLaunchKernel")

    @only_with_all
    @pytest.mark.parametrize("group", ["cuda-calls", "cuda-records"])
    def test_what_is_tested_on_the_cpu(self, group):
        check_group(group, UNCACHED, "python block cuMemAlloc")

    @only_with_all
    def test_the_first_use_of_a_device(self):
        check_group("cuda-first-use", CACHED, "python heap")


def test_each_planted_mistake_is_caught():
    done = run_group("planted", UNCACHED)
    assert done.returncode == 1
    assert all(f"{mistake.__name__}: request" in done.stdout for mistake in MISTAKES)


def test_an_exception_from_a_callback_survives_every_refusal():
    """CPython up to 3.13 would lose it, but for the profiler that refusing.c installs."""
    code = """
        from oom.injection import Host
        import varlib

        def refuse(grad):
            raise ValueError

        host, granted = Host(), 0
        while granted == 0 or host.refused:
            x = varlib.ones((), requires_grad=True)
            x.register_hook(refuse)
            try:
                host.call(lambda x: (x * 2).backward(), (x,), granted)
            except Exception as error:
                print("memory" if isinstance(error, MemoryError) else type(error).__name__)
            granted += 1
    """
    assert set(run_python(code, **UNCACHED).split()) == {"memory", "ValueError"}


def test_a_weight_may_share_its_storage_with_the_running_statistics():
    """They are written last, which must not count as a change to the weight that was saved."""
    weight, mean, variance = varlib.ones(3, 2)
    x = varlib.tensor([[1.0, 2.0], [3.0, 6.0]], requires_grad=True)
    F.batch_norm(x, mean, variance, weight, training=True).sum().backward()
    assert (mean.tolist(), x.grad.abs().max() < 1e-5) == (pytest.approx([1.1, 1.3]), True)
