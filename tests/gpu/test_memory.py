"""The allocators as users see them."""

import gc
import itertools
import sys
import threading

import pytest
from support import run_python

import varlib
from varlib import cuda
from varlib.cuda import _kernels

from .helpers import MIB, DeviceLedger, buffer, checked, context, current
from .simulator import DEINITIALIZED, OUT_OF_MEMORY, UNKNOWN

pytestmark = pytest.mark.usefixtures("gpu")


FRESH_PRIORITIES = itertools.count(1)  # each has a pool of streams that is yet to be made


def load_a_kernel():
    _kernels.load.__wrapped__(0, "map", "a", "float32", "float32", 1)


@pytest.fixture
def limit():
    """Sets a limit in bytes, through the fraction."""
    yield lambda nbytes: cuda.set_per_process_memory_fraction((nbytes + 1) / cuda.mem_get_info()[1])
    cuda.set_per_process_memory_fraction(1.0)


def test_a_freed_block_is_the_next_to_be_used():
    x = varlib.randn(1, 2, 3).to("cuda:0")
    address = x.clone().data_ptr()
    assert x.clone().data_ptr() == address
    kept = x.clone()
    assert (kept.data_ptr(), x.clone().data_ptr()) == (address, address + 512)


def test_a_hit_calls_neither_the_driver_nor_python(sim):
    sizes = [1, 1000, MIB, 3 * MIB, 30 * MIB]
    for nbytes in sizes:
        buffer(nbytes)
    before, called = sim.calls(), []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame))
    for nbytes in sizes:
        varlib.Storage(nbytes, "cuda")
    sys.setprofile(None)
    assert (sim.calls() - before, called) == (0, [])


def test_statistics_and_their_peaks():
    cuda.reset_peak_memory_stats()
    small, large = buffer(100), buffer(3 * MIB)
    stats = cuda.memory_stats()
    assert stats.keys() == varlib.memory.stats().keys()
    assert stats["requested_bytes.small_pool.current"] == 100
    assert stats["reserved_bytes.small_pool.current"] == 2 * MIB
    assert stats["inactive_split_bytes.large_pool.current"] == 17 * MIB
    assert (cuda.memory_allocated(), cuda.memory_reserved()) == (3 * MIB + 512, 22 * MIB)
    assert "22.0 MiB" in cuda.memory_summary()
    del large
    cuda.empty_cache()
    assert cuda.memory_stats()["num_sync_all_streams"] == stats["num_sync_all_streams"] + 1
    assert (cuda.memory_allocated(), cuda.memory_reserved()) == (512, 2 * MIB)
    assert (cuda.max_memory_allocated(), cuda.max_memory_reserved()) == (3 * MIB + 512, 22 * MIB)
    cuda.reset_peak_memory_stats()
    assert cuda.max_memory_reserved() == 2 * MIB
    del small


@pytest.mark.parametrize("empty_cache", [cuda.empty_cache, varlib.memory.empty_cache])
@pytest.mark.parametrize("allocator", ["caching", "uncached", "stream_ordered"])
def test_emptying_the_cache_returns_everything_to_the_driver(sim, allocator, empty_cache):
    free, total = cuda.mem_get_info()
    with cuda.use_allocator(allocator):
        x = buffer(12 * MIB).zero_()
    assert cuda.mem_get_info() == (free - 12 * MIB, total)
    del x  # with its fill still queued
    empty_cache()
    cuda.synchronize()
    assert cuda.mem_get_info() == (free, total)


def test_each_device_has_its_own_memory(two_gpus):
    with cuda.device(1):
        x = varlib.arange(3, device="cuda")
        assert (cuda.current_device(), cuda.memory_allocated()) == (1, 512)
    assert (cuda.current_device(), cuda.memory_allocated(), x.device.index) == (0, 0, 1)
    assert x.cuda().device.index == 0
    assert x.cuda().tolist() == x.clone().tolist() == [0, 1, 2]


# Running out.


@pytest.mark.parametrize("allocator", ["caching", "stream_ordered"])
def test_cached_memory_makes_way(sim, allocator):
    most = cuda.mem_get_info()[0] * 3 // 4
    retries = cuda.memory_stats()["num_alloc_retries"]
    with cuda.use_allocator(allocator):
        buffer(most)
        assert buffer(most + 4 * MIB).is_cuda
    assert cuda.memory_stats()["num_alloc_retries"] == retries + 1


def test_garbage_makes_way(limit):
    limit(50 * MIB)
    gc.disable()
    try:
        cycle = buffer(40 * MIB)
        cycle.itself = cycle
        del cycle
        assert buffer(30 * MIB).is_cuda
    finally:
        gc.enable()


def test_running_out_says_what_there_is_and_what_to_try(limit):
    limit(30 * MIB)
    kept, failures = buffer(4 * MIB).fill_(7), cuda.memory_stats()["num_ooms"]
    with pytest.raises(cuda.OutOfMemoryError) as caught:
        buffer(17 * MIB)
    assert caught.match(r"empty: CUDA out of memory: .* 17.00 MiB \(17825792 bytes\) on cuda:0")
    assert caught.match("4.00 MiB allocated and 16.00 MiB cached, under a limit of 30.00 MiB")
    assert caught.match("free of .* Try a smaller batch")
    assert cuda.memory_stats()["num_ooms"] == failures + 1
    assert (kept[-1].item(), buffer(9 * MIB).is_cuda) == (7, True)


def test_running_out_by_fragmentation_says_so(limit):
    limit(20 * MIB)
    blocks = [buffer(4 * MIB) for _ in range(5)]
    del blocks[::2]
    with pytest.raises(varlib.OutOfMemoryError, match=r"12\.00 MiB cached.* lies in pieces"):
        buffer(8 * MIB)


def test_a_limit_below_the_usual_segment_can_be_used_up(limit):
    limit(5 * MIB)
    assert buffer(5 * MIB).is_cuda


@pytest.mark.parametrize(
    ("fraction", "error"), [(1.5, ValueError), (float("nan"), ValueError), ("all", TypeError)]
)
def test_a_bad_fraction_is_refused(fraction, error):
    with pytest.raises(error, match="the fraction must be"):
        cuda.set_per_process_memory_fraction(fraction)


def test_only_a_lack_of_memory_is_retried(sim):
    with sim.failing("cuMemAlloc", OUT_OF_MEMORY, count=2):
        assert buffer(1).is_cuda
    before = sim.calls("cuMemAlloc")
    with sim.failing("cuMemAlloc", UNKNOWN), pytest.raises(RuntimeError, match="in cuMemAlloc"):
        buffer(3 * MIB)
    assert (sim.calls("cuMemAlloc") - before, cuda.memory_reserved()) == (1, 2 * MIB)


@pytest.mark.parametrize(
    ("call", "action"),
    [
        ("cuModuleLoadData", lambda x: load_a_kernel()),
        ("cuModuleGetFunction", lambda x: load_a_kernel()),
        ("cuStreamCreate", lambda x: cuda.Stream(priority=next(FRESH_PRIORITIES))),
        ("cuEventCreate", lambda x: cuda.Event().record()),
        ("cuEventCreate", lambda x: x.__dlpack__(stream=2)),
        ("cuLaunchKernel", lambda x: x.double()),
        ("cuMemcpyHtoDAsync", lambda x: x.copy_(varlib.ones(3))),
    ],
)
def test_the_cache_makes_way_for_the_drivers_own_needs(sim, nvrtc, call, action):
    x = varlib.ones(3, device="cuda")
    buffer(30 * MIB)
    with sim.failing(call, OUT_OF_MEMORY):
        action(x)
    assert cuda.memory_reserved() == 2 * MIB
    with sim.failing(call, OUT_OF_MEMORY, count=2), pytest.raises(varlib.OutOfMemoryError):
        action(x)
    assert x.tolist() == [1, 1, 1]


# The other allocators.


def test_the_drivers_pool_keeps_its_memory_until_it_is_asked_for(sim, limit):
    free = cuda.mem_get_info()[0]
    for give_back in [cuda.empty_cache, lambda: limit(MIB)]:
        with cuda.use_allocator("stream_ordered"):
            for _ in range(2):
                buffer(12 * MIB)
                cuda.synchronize()
                assert cuda.mem_get_info()[0] == free - 12 * MIB
        give_back()
        assert cuda.mem_get_info()[0] == free


@pytest.mark.parametrize(
    ("name", "call"), [("uncached", "cuMemAlloc"), ("stream_ordered", "cuMemAllocAsync")]
)
def test_the_allocators_that_keep_nothing(sim, name, call):
    before = sim.calls(call)
    with cuda.use_allocator(name):
        assert cuda.allocator_name() == name
        x = varlib.ones(3, device="cuda").clone().clone()
    assert (sim.calls(call) - before, cuda.memory_reserved(), x.tolist()) == (3, 12, [1, 1, 1])
    assert cuda.allocator_name() == "caching"


def test_a_block_returns_to_the_pluggable_allocator_that_made_it(two_gpus):
    ledger, side = DeviceLedger(), cuda.Stream(1)
    cuda.set_allocator(ledger.allocator)
    try:
        with cuda.stream(side):
            x = varlib.ones(5, device="cuda")
    finally:
        cuda.set_allocator("caching")
    assert ledger.live == {x.const_data_ptr(): (20, 1, side.cuda_stream)}
    del x
    assert ledger.live == {}


def test_a_misaligned_block_is_refused():
    ledger = DeviceLedger(shift=4)
    with cuda.use_allocator(ledger.allocator), pytest.raises(RuntimeError, match="not aligned"):
        buffer(8)
    assert ledger.live == {}


def test_a_pluggable_free_may_use_the_allocator():
    class Nosy(DeviceLedger):
        def free(self, address, nbytes, device, stream):
            if nbytes == 8:
                buffer(16)
                cuda.empty_cache()
            super().free(address, nbytes, device, stream)

    ledger = Nosy()
    with cuda.use_allocator(ledger.allocator):
        for x in [buffer(8), buffer(8)]:
            x.record_stream(cuda.Stream())
        del x
        cuda.empty_cache()
    assert (ledger.live, cuda.memory_reserved()) == ({}, 0)


@pytest.mark.parametrize(("choice", "error"), [("pluggable", ValueError), (3, TypeError)])
def test_an_unknown_allocator_is_refused(choice, error):
    with pytest.raises(error, match="set_allocator: expected 'caching', 'uncached'"):
        cuda.set_allocator(choice)


# Threads, forks and exit.


def test_threads_allocate_and_free_each_others_blocks():
    shelf, wrong = [], []

    def work(value):
        with cuda.stream(cuda.Stream()):
            for step in range(40):
                x = varlib.full((1 + 40_000 * (step % 9),), float(value), device="cuda")
                wrong.extend({x[0].item(), x[-1].item()} - {value})
                shelf.append(x)
                if step % 2:
                    del shelf[:2]
                if step % 13 == 0:
                    cuda.empty_cache()

    workers = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    shelf.clear()
    cuda.empty_cache()
    assert (wrong, cuda.memory_reserved()) == ([], 0)


def test_the_current_context_is_left_as_it_was(two_gpus):
    def work():
        with cuda.use_allocator("uncached"):
            assert varlib.ones(3, device="cuda:0").tolist() == [1, 1, 1]
        cuda.Stream(0).synchronize()
        return int(checked("cuCtxGetCurrent") or 0)

    assert work() == 0
    with context(1):
        assert int(checked("cuCtxGetCurrent")) == work()


def test_freeing_ignores_a_driver_that_is_shutting_down(sim):
    with cuda.use_allocator("uncached"):
        x = buffer(8)
    address = x.const_data_ptr()
    with sim.failing("cuMemFree", DEINITIALIZED):
        del x
    assert current("segment") == 0
    with context():
        checked("cuMemFree", address)


def test_a_forked_child_raises_clearly_and_exits_cleanly():
    output = run_python(
        """
        import os, sys, varlib
        from varlib import cuda
        x, event = varlib.ones(3, device="cuda"), cuda.current_stream().record_event()
        x.record_stream(cuda.Stream())
        sys.stdout.flush()
        if os.fork() == 0:
            print(cuda.is_available(), (varlib.ones(2) * 2).tolist())
            for use in (x.cpu, x.clone, cuda.synchronize, lambda: varlib.empty(1, device="cuda")):
                try:
                    use()
                except RuntimeError as error:
                    print("forked" in str(error) and "'spawn'" in str(error))
            del use, x, event
            cuda.empty_cache()
            sys.exit()
        print(os.wait()[1], x.tolist())
        """,
        PYTHONWARNINGS="ignore",
    )
    assert output.splitlines() == ["False [2.0, 2.0]", *["True"] * 4, "0 [1.0, 1.0, 1.0]"]


def test_exit_with_everything_alive():
    output = run_python(
        """
        import os, varlib
        from gpu.helpers import DeviceLedger
        from varlib import cuda
        os.dup2(1, 2)
        print(cuda.allocator_name())
        cuda.record_memory_history()
        side, kept = cuda.Stream(), []
        for allocator in ("caching", "uncached", "stream_ordered", DeviceLedger().allocator):
            cuda.set_allocator(allocator)
            kept.append(varlib.ones(3).pin_memory().cuda(non_blocking=True))
            kept[-1].record_stream(side)
        kept += [varlib.from_dlpack(kept[0]), kept[1].__dlpack__(), side.record_event(), kept]
        """,
        VARLIB_CUDA_ALLOCATOR="uncached",
    )
    assert output == "uncached\n"
