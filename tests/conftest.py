"""Gives the whole run a CUDA driver: the simulated one, unless VARLIB_TEST_DRIVER is "real"."""

import contextlib
import gc
import importlib.util
import os
import random
import subprocess
import sys

import pytest
from gpu import assembly
from gpu.extent import rare
from gpu.simulator import Simulator

import varlib
from varlib.cuda import _compiler, _kernels

WANTS_REAL_DRIVER = os.environ.get("VARLIB_TEST_DRIVER") == "real"
SIMULATOR = pytest.StashKey[Simulator]()
OBSTACLE = pytest.StashKey[str]()
UNTESTED = set()


def pytest_addoption(parser):
    parser.addoption(
        "--assemble-kernels",
        action="store_true",
        help="check that the tests use every CUDA kernel, and build each for real GPUs",
    )
    parser.addoption(
        "--sample",
        type=int,
        metavar="N",
        help="run at most N cases of each parametrized test, the same ones each time",
    )


def pytest_collection_modifyitems(config, items):
    most = config.getoption("--sample")
    if most is None:
        return
    cases = {}
    for item in items:
        cases.setdefault(item.nodeid.partition("[")[0], []).append(item)
    dropped = set()
    for test, its_cases in cases.items():
        dropped.update(random.Random(test).sample(its_cases, max(len(its_cases) - most, 0)))
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def pytest_configure(config):
    os.environ.setdefault("VARLIB_CUDA_CACHE", str(config.rootpath / "build" / "cuda-kernels"))
    if WANTS_REAL_DRIVER:
        return
    os.environ["VARLIB_CUBLAS"] = "0"  # the real library cannot start on the simulated driver
    if sys.platform != "linux" or not importlib.util.find_spec("cuda"):
        config.stash[OBSTACLE] = "the CUDA tests need Linux and cuda-python"
        return
    try:
        config.stash[SIMULATOR] = Simulator()
    except (OSError, subprocess.CalledProcessError) as error:
        config.stash[OBSTACLE] = f"the simulated CUDA driver could not be built: {error}"


def cannot_test(reason):
    """Where the CUDA tests were asked for, they must not pass by being skipped."""
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    UNTESTED.add(reason)
    (pytest.fail if in_ci or WANTS_REAL_DRIVER else pytest.skip)(reason)


def pytest_terminal_summary(terminalreporter):
    """Hundreds of skips look much like a pass."""
    for reason in sorted(UNTESTED):
        terminalreporter.line(f"CUDA WAS NOT TESTED: {reason}", yellow=True)


@pytest.fixture
def any_gpu(pytestconfig):
    """A usable device, in whatever state the last test left it."""
    if obstacle := pytestconfig.stash.get(OBSTACLE, None):
        cannot_test(obstacle)
    try:
        varlib.cuda.init()
    except RuntimeError as error:
        cannot_test(str(error))


@pytest.fixture
def gpu(any_gpu):
    """A usable device, with nothing allocated or cached."""
    if varlib.cuda.memory_allocated():
        gc.collect()
    varlib.cuda.empty_cache()


@pytest.fixture
def nvrtc(any_gpu):
    """A device that can compute."""
    if not _compiler.is_installed():
        cannot_test(
            "no kernel can run without NVRTC 12.8 or later. If its wheel lies outside this "
            "environment's site-packages, put the wheel's nvidia/cu13/lib on LD_LIBRARY_PATH"
        )


@pytest.fixture(params=[rare("caching"), "uncached"])
def either_allocator(request, nvrtc):
    """Without the cache the simulator sees every overrun. Its threads then run last to first."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(varlib.cuda.use_allocator(request.param))
        if request.param == "uncached" and not WANTS_REAL_DRIVER:
            stack.enter_context(request.getfixturevalue("any_sim").configured(reverse=1))
        yield


@pytest.fixture
def two_gpus(gpu):
    if varlib.cuda.device_count() < 2:
        (pytest.skip if WANTS_REAL_DRIVER else cannot_test)("needs two devices")


@pytest.fixture
def sim(gpu, any_sim):
    """The simulated driver, for tests that count calls, inject failures or rely on its laziness."""
    return any_sim


@pytest.fixture
def any_sim(any_gpu, pytestconfig):
    if WANTS_REAL_DRIVER:
        pytest.skip("needs the simulated driver")
    return pytestconfig.stash[SIMULATOR]


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """Many tests collect garbage, and need not walk all that pytest has gathered each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def assembled_kernels(pytestconfig):
    if not pytestconfig.getoption("--assemble-kernels"):
        yield
        return
    sources, load_module = set(), _kernels._load_module
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_kernels, "_load_module", lambda i, s: sources.add(s) or load_module(i, s))
        yield
    assembly.assemble(sources)
    unused = assembly.never_used(sources)
    assert not unused, "no test runs these on the device:\n" + "\n".join(unused)
    pytestconfig.get_terminal_writer().line(f"\n{len(sources)} kernels built for real GPUs")
