"""Under `make sanitize`, no cache hides a bad access, and no report goes unseen."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import SANITIZED

pytestmark = pytest.mark.skipif(not SANITIZED, reason="needs `make sanitize`")

TOOL = Path(__file__).resolve().parents[2] / "tools" / "sanitize.py"
OPTIONS = ("ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS")
CACHES_ON = {"VARLIB_ALLOCATOR": "caching", "VARLIB_OBJECT_POOL": "1"}
# Asking the sanitizer what it would say to an access lets one process try many.
PRELUDE = """
import ctypes, varlib
def poisoned(address):
    return bool(ctypes.CDLL(None).__asan_address_is_poisoned(ctypes.c_void_p(address)))
def block(nbytes):
    return varlib.zeros(nbytes, dtype=varlib.uint8)
def field(variable, index):
    return ctypes.c_size_t.from_address(id(variable) + object.__basicsize__ + 8 * index).value
"""


def run(code):
    """Its reports go to stderr, and so do not count against the whole run."""
    options = {name: f"{os.environ[name]}:log_path=stderr" for name in OPTIONS}
    command = [sys.executable, "-c", PRELUDE + code]
    environment = os.environ | CACHES_ON | options
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def run_tool(code):
    inherited = (*OPTIONS, "LD_PRELOAD", "PYTHONMALLOC")
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    command = [sys.executable, TOOL, "-c", code]
    return subprocess.run(command, env=environment | CACHES_ON, capture_output=True, text=True)


def check(code):
    done = run(code)
    assert done.returncode == 0, done.stderr


def test_exactly_the_requested_bytes_of_a_block_can_be_touched():
    check("""
for nbytes in [*range(1, 70), 128, 255, 256, 257, 320, 5000, 1 << 20]:
    for reuse in range(2):
        crowd = [block(nbytes) for _ in range(3)]
        starts = [x.const_data_ptr() for x in crowd]
        for start in starts:
            assert not poisoned(start) and not poisoned(start + nbytes - 1), nbytes
            assert poisoned(start - 1) and poisoned(start + nbytes), nbytes
        del crowd
        assert all(poisoned(start) and poisoned(start + nbytes - 1) for start in starts), nbytes
""")


def test_idle_objects_and_their_cells_are_poisoned():
    check("""
x = varlib.ones(2, 3, 4, requires_grad=True) * 2
node, header, dims = x.grad_fn, field(x, 0), field(x, 4)
places = [header, header + 47, dims, dims + 47]
for live in x, node:
    places += [id(live), id(live) + type(live).__basicsize__ - 1]
assert ctypes.c_int64.from_address(dims + 16).value == 4
assert not any(map(poisoned, places))
del x, node, live
assert all(map(poisoned, places))
""")


def test_bytes_that_their_header_outlives_are_poisoned():
    check("""
x = block(8)
start = x.const_data_ptr()
x.resize_(1000)
assert poisoned(start)
""")


def test_idle_pinned_memory_is_poisoned(any_gpu):
    check("""
x = block(100).pin_memory()
start = x.const_data_ptr()
assert not poisoned(start + 99) and poisoned(start + 100)
del x
varlib.cuda.synchronize()
block(10_000_000).pin_memory()
assert poisoned(start)
""")


@pytest.mark.parametrize(
    "misdeed",
    [
        "ctypes.string_at(x.const_data_ptr(), 17)",
        "at = x.data_ptr(); del x; ctypes.memset(at, 0, 1)",
        # By the extension's own code, which is told of an element that the storage lacks.
        "ctypes.c_int64.from_address(id(x) + object.__basicsize__ + 16).value = 1; x.tolist()",
    ],
)
def test_a_bad_access_is_fatal(misdeed):
    done = run(f"x = varlib.ones(4)\n{misdeed}\nprint('survived')")
    assert done.returncode != 0 and not done.stdout
    assert "AddressSanitizer: use-after-poison" in done.stderr


@pytest.mark.parametrize(
    ("misdeed", "report"),
    [
        ("ctypes.memset(x.data_ptr() + 16, 0, 1)", "AddressSanitizer: use-after-poison"),
        ("ctypes.c_size_t.from_address(id(x) + 16).value += 1; x.tolist()", "misaligned address"),
    ],
)
def test_a_report_fails_the_run_even_if_the_child_that_made_it_is_ignored(misdeed, report):
    child = f"{PRELUDE}x = varlib.ones(4); {misdeed}"
    parent = f"from subprocess import *; run({[sys.executable, '-c', child]}, capture_output=True)"
    done = run_tool(parent)
    assert done.returncode == 1
    assert report in done.stderr


def test_lost_memory_fails_the_run_and_live_or_idle_memory_does_not():
    code = """
kept = [block(nbytes) for nbytes in (4, 100, 5000)] + [block(5000)._lazy_clone()]
[block(nbytes) for nbytes in (4, 100, 5000) * 3]
import numpy
first, *others = [varlib.ones([1] * 17) for _ in range(10)]  # too many sizes for a cell
for x in others:  # each forgets the array of its own sizes, and is never freed
    ctypes.c_size_t.from_address(id(x) + object.__basicsize__ + 32).value = field(first, 4)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(x))
"""
    done = run_tool(PRELUDE + code)
    assert done.returncode == 1
    assert done.stderr.count("Direct leak") == 1 and "array_take" in done.stderr
