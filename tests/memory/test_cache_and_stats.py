"""The cache, the statistics, the limit and running out of memory."""

import gc
import tracemalloc

import pytest

import varlib
from varlib import memory

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture(autouse=True)
def empty_caching_allocator():
    gc.collect()
    memory.empty_cache()
    with memory.use_allocator("caching"):
        yield
    memory.set_limit(None)
    memory.empty_cache()


def block(nbytes):
    return varlib.empty(nbytes, dtype=varlib.uint8)


def cached_bytes():
    return memory.reserved() - memory.allocated()


@pytest.mark.parametrize("length", [6, 300_000])
def test_a_temporary_block_serves_the_next_request(length):
    x = varlib.ones(length)
    address = x.clone().data_ptr()
    assert x.clone().data_ptr() == address != x.const_data_ptr()
    kept = x.clone()
    assert kept.data_ptr() == address
    assert x.clone().data_ptr() != address


def test_a_steady_loop_stops_asking_the_system():
    w = varlib.ones(50, 50, requires_grad=True)
    segments = []
    for _ in range(5):
        (w @ w).tanh().mean().backward()
        segments.append(memory.stats()["num_device_alloc"])
    assert segments[2] == segments[4]


def test_rounding_wastes_at_most_a_quarter_of_the_request():
    for nbytes in [*range(1, 2000, 7), *(2**k + d for k in range(11, 29) for d in (-1, 0, 1))]:
        before = memory.allocated()
        kept = block(nbytes)
        assert nbytes <= memory.allocated() - before <= max(nbytes + 63, nbytes * 1.25)
        del kept


def test_the_cache_is_bounded_and_evicts_the_stalest_size():
    before = cached_bytes()
    block(100 * MIB)
    recent = block(80 * MIB).const_data_ptr()
    block(128 * MIB)
    assert cached_bytes() - before == (80 + 128) * MIB
    assert block(80 * MIB).const_data_ptr() == recent
    block(300 * MIB)
    assert cached_bytes() - before == (80 + 128) * MIB
    memory.empty_cache()
    assert cached_bytes() == before


def test_statistics_follow_blocks_by_pool():
    before = memory.stats()
    kept = [block(100), block(2 * MIB)]
    block(100)
    change = {key: value - before[key] for key, value in memory.stats().items()}
    assert change["allocation.all.current"] == len(kept)
    assert (change["allocation.all.allocated"], change["allocation.all.freed"]) == (3, 1)
    assert change["requested_bytes.small_pool.current"] == 100
    assert change["allocated_bytes.small_pool.current"] == 128
    assert change["reserved_bytes.small_pool.current"] == 256
    assert change["allocated_bytes.large_pool.current"] == 2 * MIB
    assert memory.stats("meta").keys() == before.keys()


def test_peaks_and_their_reset():
    memory.reset_peak_stats()
    base = memory.allocated()
    block(4 * MIB)
    assert memory.max_allocated() == base + 4 * MIB
    memory.empty_cache()
    assert memory.max_reserved() == memory.reserved() + 4 * MIB
    memory.reset_peak_stats()
    assert (memory.max_allocated(), memory.max_reserved()) == (base, memory.reserved())


def test_the_limit_raises_with_the_sizes_and_changes_nothing():
    limit = memory.reserved() + 3 * MIB
    memory.set_limit(limit)
    x = varlib.ones(2 * MIB, dtype=varlib.uint8)
    y, failures = x.clone(), memory.stats()["num_ooms"]
    with pytest.raises(varlib.OutOfMemoryError, match=rf"add_: .*{2 * MIB} bytes.* {limit}$"):
        y.add_(1)
    assert (memory.get_limit(), memory.stats()["num_ooms"]) == (limit, failures + 1)
    assert (y.is_cow(), y._version, y.max().item()) == (True, 0, 1)
    memory.set_limit(None)
    assert y.add_(1).max().item() == 2


def test_out_of_memory_error_is_caught_as_either_kind():
    for kind in (RuntimeError, MemoryError):
        with pytest.raises(kind):
            varlib.zeros(1 << 58)


def test_running_out_flushes_the_cache_and_then_collects_garbage():
    memory.set_limit(memory.reserved() + 5 * MIB)
    block(4 * MIB)
    gc.disable()
    try:
        cycle = block(3 * MIB)
        cycle.itself = cycle
        del cycle
        assert block(4 * MIB).numel() == 4 * MIB
    finally:
        gc.enable()


def test_lowering_the_limit_drops_cached_blocks():
    block(4 * MIB)
    memory.set_limit(memory.allocated() + MIB)
    with pytest.raises(varlib.OutOfMemoryError):
        block(4 * MIB)


@pytest.mark.parametrize(
    ("limit", "error"), [(-1, ValueError), (1.5, TypeError), (True, TypeError)]
)
def test_a_bad_limit_is_refused(limit, error):
    with pytest.raises(error, match="set_limit"):
        memory.set_limit(limit)
    assert memory.get_limit() is None


def test_the_summary_shows_sizes_and_the_limit():
    memory.set_limit(1024 * MIB)
    kept = block(640 * MIB)
    lines = memory.summary().splitlines()
    del kept
    assert lines[0].split() == ["Memory", "on", "cpu", "current", "peak", "allocated", "freed"]
    assert lines[2].split()[0] == "Allocated"
    assert 640 <= float(lines[2].split()[1]) < 700
    assert lines[-2].startswith("Limit: 1.0 GiB")


def test_tracemalloc_sees_live_buffers_once_each():
    def traced():
        ours = [tracemalloc.DomainFilter(True, memory.TRACEMALLOC_DOMAIN)]
        return tracemalloc.take_snapshot().filter_traces(ours).traces

    tracemalloc.start()
    try:
        x = block(100 * KIB)
        y = x.clone()
        assert [(t.size, t.traceback[0].filename) for t in traced()] == [(100 * KIB, __file__)]
        y.zero_()
        assert [t.size for t in traced()] == [100 * KIB] * 2
        del x, y
        assert len(traced()) == 0
    finally:
        tracemalloc.stop()


def test_small_blocks_keep_their_values_while_their_neighbours_come_and_go():
    def fresh(i):
        return varlib.full((1, 1, 1 + i % 70), i)

    kept = {i: fresh(i) for i in range(20_000)}
    kept = {i: x for i, x in kept.items() if i % 7 == 0 and not 5_000 < i < 15_000}
    memory.empty_cache()
    kept |= {i: fresh(i) for i in range(20_000, 30_000)}
    assert all(x.equal(fresh(i)) and x.const_data_ptr() % 64 == 0 for i, x in kept.items())


def test_a_tiny_storage_and_its_counter_can_outlive_each_other():
    before = memory.allocated()
    x = varlib.tensor([1.0, 2.0])
    clone = x._lazy_clone()
    x.data = varlib.zeros(2)
    others = [varlib.full((2,), 9.0) for _ in range(4)]
    assert (clone.tolist(), x.add_(1)._version) == ([1, 2], 1)
    del clone
    others += [varlib.full((2,), 9.0) for _ in range(4)]
    assert (x.add_(1)._version, varlib.stack(others).min().item()) == (2, 9)
    del x, others
    assert memory.allocated() == before


def test_the_peak_of_both_pools_counts_small_blocks_below_their_own_peak():
    memory.reset_peak_stats()
    base = memory.allocated()
    block(KIB)
    kept = [block(2 * MIB), block(512)]
    assert memory.max_allocated() == base + sum(x.nbytes for x in kept)
