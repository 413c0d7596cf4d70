"""The caching allocator by itself, over host memory, against a model of what it promises."""

import itertools
import random
import subprocess
import sysconfig
from collections import namedtuple

import cffi
import pytest
from hypothesis import given, settings, strategies as st

from .simulator import ROOT

MIB = 1 << 20
IDLE, IN_USE, WAITING = range(3)
SMALL, LARGE = range(2)
STREAMS = range(3)
Row = namedtuple("Row", "address size state stream segment segment_size pool")
Live = namedtuple("Live", "extent address nbytes stream uses")

ffi = cffi.FFI()
ffi.cdef("""
    extern size_t held, reserves, live_events;
    void reset(size_t capacity, bool uncached);
    void *allocate(size_t nbytes, int stream);
    void release(void *extent);
    bool record_stream(void *extent, int stream);
    void flush(void);
    void finish_stream(int stream);
    size_t address_of(void *extent);
    int list_extents(size_t rows[][7]);
    int64_t statistic(int which, int pool);
""")


@pytest.fixture(scope="module")
def lib(tmp_path_factory):
    library = tmp_path_factory.mktemp("host_cache") / "host_cache.so"
    sources = [f"src/allocators/{name}.c" for name in ("segment_cache", "extent", "stats")]
    compiler = [*sysconfig.get_config_var("CC").split(), "-std=gnu11", "-g", "-shared", "-fPIC"]
    command = [*compiler, "-Isrc", "tests/gpu/host_cache.c", *sources, "-o", library]
    subprocess.run(command, cwd=ROOT, check=True)
    return ffi.dlopen(str(library))


class Model:
    def __init__(self, lib, capacity=1 << 30, uncached=False):
        lib.reset(capacity, uncached)
        self.lib, self.uncached = lib, uncached
        self.live = []
        self.held_up = []  # released, with streams in `uses` that have not passed
        self.table = ffi.new("size_t[4096][7]")

    def rows(self):
        return [Row(*self.table[i]) for i in range(self.lib.list_extents(self.table))]

    def best_fit(self, nbytes, stream):
        size = -(-nbytes // 512) * 512
        wanted = (IDLE, stream, SMALL if size <= MIB else LARGE)
        fits = [r for r in self.rows() if (r.state, r.stream, r.pool) == wanted and r.size >= size]
        return min(fits, key=lambda row: (row.size, row.address), default=None)

    def allocate(self, nbytes, stream=0):
        # What has finished waiting is collected by the allocation itself, and may fit better.
        is_settled = sum(row.state == WAITING for row in self.rows()) == len(self.held_up)
        best, reserves = self.best_fit(nbytes, stream), self.lib.reserves
        extent = self.lib.allocate(nbytes, stream)
        if best:
            assert self.lib.reserves == reserves
            assert not is_settled or self.lib.address_of(extent) == best.address
        assert sum(row.state == WAITING for row in self.rows()) == len(self.held_up)
        if not extent:
            return None
        self.live.append(Live(extent, self.lib.address_of(extent), nbytes, stream, set()))
        return self.live[-1].address

    def release(self, position):
        if self.live:
            block = self.live.pop(position % len(self.live))
            self.lib.release(block.extent)
            self.held_up += [block] if block.uses else []

    def record(self, position, stream):
        if self.live:
            block = self.live[position % len(self.live)]
            assert self.lib.record_stream(block.extent, stream)
            block.uses.update({stream} - {block.stream})

    def finish(self, stream):
        self.lib.finish_stream(stream)
        for block in self.held_up:
            block.uses.discard(stream)
        self.held_up = [block for block in self.held_up if block.uses]

    def flush(self):
        self.lib.flush()
        self.held_up = []
        assert not any(r.state == IDLE and r.size == r.segment_size for r in self.rows())

    def check(self):
        rows = self.rows()
        busy = sorted((block.address, block.nbytes) for block in self.live + self.held_up)
        assert all(a + size <= b for (a, size), (b, _) in itertools.pairwise(busy))
        by_address = {row.address: row for row in rows}
        for blocks, state in [(self.live, IN_USE), (self.held_up, WAITING)]:
            for block in blocks:
                row = by_address[block.address]
                assert (row.state, row.stream) == (state, block.stream)
                assert 0 <= row.size - block.nbytes < (MIB + 512 if row.pool == LARGE else 512)
        assert sum(row.state == IN_USE for row in rows) == len(self.live)
        for _, group in itertools.groupby(rows, key=lambda row: row.segment):
            pieces = list(group)
            assert sum(piece.size for piece in pieces) == pieces[0].segment_size
            for a, b in itertools.pairwise(pieces):
                assert a.address + a.size == b.address
                assert (a.state, b.state) != (IDLE, IDLE)
        assert sum(row.size for row in rows) == self.lib.held
        for pool in (SMALL, LARGE):
            self.check_statistics(pool, [row for row in rows if row.pool == pool])

    def check_statistics(self, pool, rows):
        groups = [
            [row.size for row in rows if row.state == IN_USE],
            [row.size for row in rows if row.state != IDLE],
            [row.size for row in rows if row.state == IDLE and row.size < row.segment_size],
            [row.segment_size for row in rows if row.address == row.segment],
        ]
        expected = [figure for sizes in groups for figure in (len(sizes), sum(sizes))]
        assert [self.lib.statistic(which, pool) for which in range(8)] == expected

    def free_everything(self):
        while self.live:
            self.release(0)
        self.flush()
        assert (self.rows(), self.lib.held, self.lib.live_events) == ([], 0, 0)
        assert {self.lib.statistic(i, pool) for i in range(9) for pool in (SMALL, LARGE)} == {0}


edges = st.sampled_from([512, MIB, 2 * MIB, 10 * MIB, 19 * MIB, 20 * MIB])
sizes = st.one_of(
    st.integers(1, 4096),
    st.integers(1, MIB),
    st.integers(MIB, 30 * MIB),
    st.builds(int.__add__, edges, st.integers(-1, 1)),
)
streams, positions = st.sampled_from(STREAMS), st.integers(0, 1000)
steps = st.one_of(
    *[st.tuples(st.just("allocate"), sizes, streams) for _ in range(3)],
    *[st.tuples(st.just("release"), positions) for _ in range(2)],
    st.tuples(st.just("record"), positions, streams),
    st.tuples(st.just("finish"), streams),
    st.tuples(st.just("flush")),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(
    st.lists(steps, min_size=20, max_size=60), st.sampled_from([48 * MIB, 1 << 30]), st.booleans()
)
def test_random_programs_keep_every_promise(lib, program, capacity, uncached):
    model = Model(lib, capacity, uncached)
    for name, *arguments in program:
        getattr(model, name)(*arguments)
        model.check()
    model.free_everything()


def test_a_long_run_with_many_idle_extents(lib):
    model, rng = Model(lib), random.Random(0)
    for step in range(1200):
        if rng.random() < (0.8 if step < 300 else 0.5):
            model.allocate(rng.randint(1, 1 << rng.randint(9, 17)), rng.choice(STREAMS))
        else:
            model.record(rng.randrange(1000), rng.choice(STREAMS))
            model.release(rng.randrange(1000))
        if step % 40 == 0:
            model.finish(rng.choice(STREAMS))
            model.check()
    model.free_everything()


@pytest.mark.parametrize(
    ("nbytes", "block", "segment"),
    [
        (1, 512, 2 * MIB),
        (513, 1024, 2 * MIB),
        (MIB, MIB, 2 * MIB),
        (MIB + 1, MIB + 512, 20 * MIB),
        (10 * MIB - 512, 10 * MIB - 512, 20 * MIB),
        (10 * MIB, 10 * MIB, 10 * MIB),
        (10 * MIB + 1, 10 * MIB + 512, 12 * MIB),
        (11 * MIB, 12 * MIB, 12 * MIB),  # what is left could serve no large request
    ],
)
def test_the_sizes_of_blocks_and_segments(lib, nbytes, block, segment):
    model = Model(lib)
    model.allocate(nbytes)
    assert (model.rows()[0].size, lib.held) == (block, segment)
    model.free_everything()


def test_the_last_of_the_memory_is_not_lost_to_rounding(lib):
    model = Model(lib, capacity=3 * MIB)
    assert model.allocate(3 * MIB)
    assert not model.allocate(1)
    model.free_everything()


@pytest.mark.parametrize("nbytes", [(1 << 63) - 1, (1 << 64) - 1])
def test_sizes_that_would_wrap_around_are_refused(lib, nbytes):
    model = Model(lib)
    assert not model.allocate(nbytes)
    assert lib.reserves == 0
