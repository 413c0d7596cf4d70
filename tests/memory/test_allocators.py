"""One conformance test over every allocator, and what is particular to each."""

import contextlib
import ctypes
import gc
import itertools
import os
import subprocess
import sys
import sysconfig
import threading

import cffi
import pytest
from gpu.helpers import DeviceLedger

import varlib
from varlib import memory

ffi = cffi.FFI()
ffi.cdef("void *aligned_alloc(size_t, size_t); void free(void *);")
libc = ffi.dlopen(None)


class Ledger:
    """A pluggable allocator, as cffi callbacks, that remembers its live blocks."""

    def __init__(self, shift=0):
        self.live, self.refuses, self.shift = {}, False, shift
        self.allocator = memory.PluggableAllocator(
            ffi.callback("void *(size_t)", self.allocate),
            ffi.callback("void (void *, size_t)", self.free),
        )

    def allocate(self, nbytes):
        data = ffi.NULL if self.refuses else libc.aligned_alloc(64, (nbytes + 127) // 64 * 64)
        if not data:
            return ffi.NULL
        address = int(ffi.cast("uintptr_t", data)) + self.shift
        self.live[address] = nbytes
        return ffi.cast("void *", address)

    def free(self, data, nbytes):
        address = int(ffi.cast("uintptr_t", data))
        assert self.live.pop(address) == nbytes
        libc.free(ffi.cast("void *", address - self.shift))


# Conformance. Each entry makes a context in which a device is served by one allocator.

ALLOCATORS = {
    "aligned": ("cpu", lambda: memory.use_allocator("aligned")),
    "caching": ("cpu", lambda: memory.use_allocator("caching")),
    "guarded": ("cpu", lambda: memory.use_allocator("guarded")),
    "pluggable": ("cpu", lambda: memory.use_allocator(Ledger().allocator)),
    "meta": ("meta", contextlib.nullcontext),
    "cuda pinned": ("cpu", lambda: memory.use_allocator("pinned")),
    "cuda caching": ("cuda", lambda: varlib.cuda.use_allocator("caching")),
    "cuda uncached": ("cuda", lambda: varlib.cuda.use_allocator("uncached")),
    "cuda stream-ordered": ("cuda", lambda: varlib.cuda.use_allocator("stream_ordered")),
    "cuda pluggable": ("cuda", lambda: varlib.cuda.use_allocator(DeviceLedger().allocator)),
}
SIZES = [1, 63, 64, 65, 257, 4097, 100_003, (1 << 20) + 1]


@pytest.fixture(params=ALLOCATORS)
def device(request):
    name, context = ALLOCATORS[request.param]
    if request.param.startswith("cuda"):
        request.getfixturevalue("gpu")
    with context():
        yield name


def test_blocks_are_aligned_and_apart(device):
    storages = [varlib.Storage(nbytes, device) for nbytes in SIZES * 2]
    assert [storage.nbytes() for storage in storages] == SIZES * 2
    spans = sorted((storage.const_data_ptr(), storage.nbytes()) for storage in storages)
    if device == "meta":
        assert {start for start, _ in spans} == {0}
        return
    assert all(start > 0 and start % 64 == 0 for start, _ in spans)
    assert all(a + size <= b for (a, size), (b, _) in itertools.pairwise(spans))


def test_zero_bytes_cost_nothing(device):
    before = memory.stats(device)["allocation.all.allocated"]
    storage = varlib.Storage(0, device)
    assert (storage.data_ptr(), storage.clone().nbytes()) == (0, 0)
    assert memory.stats(device)["allocation.all.allocated"] == before


def test_failure_raises_and_leaves_the_allocator_usable(device):
    if device == "meta":  # there are no bytes to run out of
        assert varlib.Storage(1 << 60, device).nbytes() == 1 << 60
        return
    gc.collect()
    before = memory.allocated(device)
    with pytest.raises(varlib.OutOfMemoryError, match=str(1 << 60)):
        varlib.Storage(1 << 60, device)
    assert memory.allocated(device) == before
    assert varlib.ones(3, device=device).tolist() == [1, 1, 1]


@pytest.mark.parametrize("lazy", [False, True])
def test_a_clone_has_equal_bytes_at_a_new_address(device, lazy):
    source = varlib.arange(1000, device=device)
    if not lazy:
        source.data_ptr()  # which makes every later clone eager
    clone = source._lazy_clone()
    assert clone.untyped_storage().nbytes() == 8000
    if device != "meta":
        assert clone.is_cow() == (lazy and not source.is_pinned())
        assert clone.data_ptr() != source.const_data_ptr()
        assert clone.tolist() == source.tolist() == list(range(1000))


def test_every_block_is_given_back(device):
    gc.collect()
    before = memory.stats(device)
    storages = [varlib.Storage(nbytes, device) for nbytes in SIZES]
    grown = memory.stats(device)["requested_bytes.all.current"]
    assert grown - before["requested_bytes.all.current"] == (0 if device == "meta" else sum(SIZES))
    del storages
    after = memory.stats(device)
    for key in ("allocation", "allocated_bytes", "requested_bytes"):
        assert after[f"{key}.all.current"] == before[f"{key}.all.current"]


# The choice of allocator.


def python(code, **environment):
    command = [sys.executable, "-c", f"import ctypes, varlib\n{code}"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_the_environment_chooses_the_allocator():
    show = "print(varlib.memory.allocator_name())"
    assert python(show, VARLIB_ALLOCATOR="").stdout == "caching\n"
    assert python(show, VARLIB_ALLOCATOR="guarded").stdout == "guarded\n"
    assert "VARLIB_ALLOCATOR is 'fast'" in python(show, VARLIB_ALLOCATOR="fast").stderr


def test_a_with_block_nests_and_belongs_to_its_thread():
    usual, seen = memory.allocator_name(), []
    ledger = Ledger()
    with memory.use_allocator(ledger.allocator):
        with memory.use_allocator("aligned"):
            assert memory.allocator_name() == "aligned"
        assert memory.allocator_name() == "pluggable"
        worker = threading.Thread(target=lambda: seen.append(varlib.ones(3)))
        worker.start()
        worker.join()
    assert len(seen) == 1
    assert ledger.live == {}
    assert memory.allocator_name() == usual


@pytest.mark.parametrize(("choice", "error"), [("fast", ValueError), (3, TypeError)])
def test_an_unknown_allocator_is_refused(choice, error):
    with pytest.raises(error, match="set_allocator: expected 'caching'"):
        memory.set_allocator(choice)
    with pytest.raises(error, match="use_allocator: "), memory.use_allocator(choice):
        pass


# Guarded.


@pytest.mark.parametrize(
    ("damage", "report"),
    [
        ("ctypes.memset(at + 40, 0, 1); del x", "overrun at offset 40"),
        ("ctypes.memset(at - 1, 0, 1); del x", "underrun at offset -1"),
        ("del x; ctypes.memset(at + 7, 0, 1)", "write after free at offset 7"),
    ],
)
def test_guarded_reports_damage_with_the_size_of_the_block(damage, report):
    code = f"x = varlib.ones(10); at = x.data_ptr(); {damage}; varlib.memory.empty_cache()"
    done = python(code, VARLIB_ALLOCATOR="guarded")
    assert done.returncode != 0
    assert f"{report} of a block of 40 bytes" in done.stderr


def test_guarded_poisons_fresh_and_freed_blocks():
    with memory.use_allocator("guarded"):
        assert varlib.empty(3, dtype=varlib.int32).tolist() == [-1] * 3
        address = varlib.zeros(2).const_data_ptr()
        assert ctypes.string_at(address, 8) == b"\xdd" * 8


# Pluggable.


def test_a_block_returns_to_the_allocator_that_made_it():
    first, second = Ledger(), Ledger()
    with memory.use_allocator(first.allocator):
        x = varlib.ones(5)
    assert first.live == {x.const_data_ptr(): 20}
    with memory.use_allocator(second.allocator):
        del x
    assert first.live == second.live == {}


def test_a_lazy_copy_is_made_by_the_allocator_of_its_storage():
    ledger = Ledger()
    with memory.use_allocator(ledger.allocator):
        x = varlib.ones(5)
    y = x._lazy_clone().zero_()
    assert ledger.live == {x.const_data_ptr(): 20, y.const_data_ptr(): 20}


def test_a_pluggable_allocator_for_the_process():
    usual, ledger = memory.allocator_name(), Ledger()
    memory.set_allocator(ledger.allocator)
    try:
        w = varlib.ones(3, requires_grad=True)
        (w * w).sum().backward()
    finally:
        memory.set_allocator(usual)
    assert set(ledger.live) == {w.const_data_ptr(), w.grad.const_data_ptr()}


def test_a_refusal_and_a_misaligned_block_raise():
    ledger = Ledger(shift=4)
    with memory.use_allocator(ledger.allocator):
        with pytest.raises(RuntimeError, match=r"ones: .* not aligned to 8"):
            varlib.ones(3)
        ledger.refuses = True
        with pytest.raises(varlib.OutOfMemoryError, match=r"pluggable allocator .* 12 bytes"):
            varlib.ones(3)
    assert ledger.live == {}


def test_callbacks_may_use_varlib_and_leave_exceptions_alone():
    class Nosy(Ledger):
        def allocate(self, nbytes):
            return super().allocate(nbytes * int(varlib.ones(())))

    ledger = Nosy()
    with memory.use_allocator(ledger.allocator), pytest.raises(RuntimeError, match="broadcast"):
        varlib.ones(2) + varlib.ones(3)
    assert ledger.live == {}


def test_functions_from_a_shared_library(tmp_path):
    (tmp_path / "arena.c").write_text("""
        #include <stddef.h>
        _Alignas(64) char arena[4096];
        size_t in_use;
        void *take(size_t n) { return in_use || n > sizeof arena ? NULL : (in_use = n, arena); }
        void give(void *data, size_t n) { in_use -= data == arena ? n : 0; }
    """)
    compiler = sysconfig.get_config_var("CC").split()
    subprocess.run(
        [*compiler, "-shared", "-fPIC", "arena.c", "-o", "a.so"], cwd=tmp_path, check=True
    )
    in_use = ctypes.c_size_t.in_dll(ctypes.CDLL(str(tmp_path / "a.so")), "in_use")
    allocator = memory.PluggableAllocator.from_library(tmp_path / "a.so", "take", "give")
    with memory.use_allocator(allocator):
        x = varlib.arange(4)
    assert (x.tolist(), in_use.value) == ([0, 1, 2, 3], 32)
    del x
    assert in_use.value == 0
    with pytest.raises(AttributeError, match="missing"):
        memory.PluggableAllocator.from_library(tmp_path / "a.so", "take", "missing")


@pytest.mark.parametrize(
    ("allocate", "error"),
    [
        (lambda nbytes: 0, TypeError),
        (12345, TypeError),
        (ffi.new("int *"), TypeError),
        (libc.aligned_alloc, TypeError),
        (ffi.cast("void *(*)(size_t)", 0), ValueError),
    ],
)
def test_what_is_no_allocate_function_is_refused(allocate, error):
    with pytest.raises(error, match="PluggableAllocator: allocate"):
        memory.PluggableAllocator(allocate, libc.free)


def test_exit_with_live_blocks_of_a_callback_allocator():
    done = python("""
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(lambda n: libc.malloc(n))
free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda data: libc.free(ctypes.c_void_p(data)))
varlib.memory.set_allocator(varlib.memory.PluggableAllocator(allocate, free))
kept = varlib.ones(3) * 2
print(kept.tolist())
""")
    assert (done.returncode, done.stdout, done.stderr) == (0, "[2.0, 2.0, 2.0]\n", "")
