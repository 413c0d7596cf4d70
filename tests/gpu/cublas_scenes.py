"""Uses of the stand-in for cuBLAS. Each needs its own process, since varlib looks only once."""

import ctypes
import os
import subprocess
import sys
import warnings

import varlib
from varlib.nn import functional as F

from .simulator import LIBRARY, ROOT, Simulator

ALLOC_FAILED, EXECUTION_FAILED = 3, 13
M, K, N = 250, 260, 270  # just large enough


class StandIn:
    """Loaded before varlib looks, so that it is found in preference to any real one."""

    def __init__(self):
        self.sim = Simulator()
        subprocess.run(["make", "--silent", "cublas-sim"], cwd=ROOT, check=True)
        ctypes.CDLL(str(LIBRARY.parent / "cublas" / "libcublasLt.so.13"))
        self._library = ctypes.CDLL(str(LIBRARY.parent / "cublas" / "libcublas.so.13"))

    def variable(self, name):
        return ctypes.c_int.in_dll(self._library, f"cublassim_{name}")

    def activity(self, function, *tensors):
        """How many products cuBLAS queues and refuses, and how many kernels varlib launches."""

        def totals():
            counters = [self.variable(name).value for name in ("queued", "refused")]
            return [*counters, self.sim.counts().launches]

        before = totals()
        self.result = function(*tensors)
        return tuple(now - then for now, then in zip(totals(), before, strict=True))

    def route(self, a, b):
        """The activity of a product that is not run, since our own kernel is slow to simulate."""
        with self.sim.configured(execute=0):
            return self.activity(varlib.matmul, a, b)

    def check(self, function, *shapes, dtype=varlib.float32, device="cuda"):
        tensors = [varlib.randint(-4, 5, shape).to(dtype) for shape in shapes]
        activity = self.activity(function, *(x.to(device) for x in tensors))
        assert varlib.equal(self.result.cpu(), function(*tensors))
        return activity


def unset(*shape, dtype=varlib.float32):
    return varlib.empty(shape, dtype=dtype, device="cuda")


def layouts_and_batches():
    cublas = StandIn()
    varlib.cuda.set_allocator("uncached")
    assert cublas.check(varlib.mm, (M, K), (K, N)) == (1, 0, 0)
    assert cublas.check(lambda a, b: a.T[1:] @ b[:, 3:], (K, M + 1), (K, N + 3)) == (1, 0, 0)
    assert cublas.check(F.linear, (M, K), (N, K), (N,)) == (1, 0, 1)
    assert cublas.check(F.linear, (M, K), (N, K), (N,), dtype=varlib.float64) == (1, 0, 1)
    assert cublas.check(varlib.matmul, (5, 1, M, K), (2, K, 54)) == (2, 0, 0)
    both_turned = lambda a, b: a.mT @ b.mT  # noqa: E731
    assert cublas.check(both_turned, (3, K, M), (3, 90, K), dtype=varlib.float64) == (1, 0, 0)

    for a, b in [
        (unset(M, 100), unset(100, N)),
        (unset(M, 2 * K)[:, ::2], unset(K, N)),
        (unset(M, K), unset(1, N).expand(K, N)),
        (unset(M + K).as_strided((M, K), (1, 1)), unset(K, N)),
        (unset(M, K, dtype=varlib.int32), unset(K, N, dtype=varlib.int32)),
    ]:
        assert cublas.route(a, b)[:2] == (0, 0)

    cublas.variable("gemm_failure").value = EXECUTION_FAILED
    queued, refused, launches = cublas.route(unset(M, K), unset(K, N))
    assert (queued, refused) == (0, 1) and launches > 0


def streams_and_devices():
    cublas = StandIn()
    for device in ["cuda:1", "cuda:0"]:
        assert cublas.check(varlib.mm, (M, K), (K, N), device=device) == (1, 0, 0)
    for stream in [varlib.cuda.Stream(), varlib.cuda.default_stream()]:
        with varlib.cuda.stream(stream):
            assert cublas.check(lambda a, b: (a + a) @ b, (M, K), (K, N)) == (1, 0, 1)
    assert cublas.variable("stream_changes").value == 0

    a, b, calls = unset(M, K), unset(K, N), []
    a @ b
    waits = cublas.sim.counts().waits
    sys.setprofile(lambda frame, event, _: calls.append(frame) if event == "call" else None)
    a @ b
    sys.setprofile(None)
    assert not calls and cublas.sim.counts().waits == waits


def fall_back(cublas):
    """Prints the warnings of two products, which must go to our own kernel."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            queued, refused, launches = cublas.route(unset(M, K), unset(K, N))
            assert (queued, refused) == (0, 0) and launches > 0
    for warning in caught:
        print(warning.message)


def switched_off():
    cublas = StandIn()
    os.environ["VARLIB_CUBLAS"] = "off"
    try:
        cublas.route(unset(M, K), unset(K, N))
    except ValueError as error:
        print(error)
    os.environ["VARLIB_CUBLAS"] = "0"
    fall_back(cublas)


def without_cffi():
    sys.modules["cffi"] = None
    fall_back(StandIn())


def unable_to_start():
    cublas = StandIn()
    cublas.variable("create_failure").value = ALLOC_FAILED
    fall_back(cublas)
    cublas.variable("create_failure").value = 0
    cublas.route(unset(M, K), unset(K, N))
    assert cublas.route(unset(M, K), unset(K, N)) == (1, 0, 0)


def with_the_device_full_of_cache():
    cublas = StandIn()
    warnings.simplefilter("error")
    for need, refusals in [("room_to_create", 0), ("room_to_multiply", 1)]:
        a, b = unset(M, K), unset(K, N)
        unset(varlib.cuda.mem_get_info()[0] - (4 << 20), dtype=varlib.uint8)
        cublas.variable(need).value = 32 << 20
        assert cublas.route(a, b) == (1, refusals, 0)
