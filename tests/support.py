"""Helpers that several test files share."""

import contextlib
import os
import subprocess
import sys
import sysconfig
import textwrap
import threading

import numpy as np
import pytest

SANITIZED = "ASAN_OPTIONS" in os.environ and "VARLIB_INSTRUMENTED" in os.environ
# For a test that caps the address space, or that measures resident memory or the stack.
not_sanitized = pytest.mark.skipif(SANITIZED, reason="AddressSanitizer needs too much memory")

# Another gives the searches for faults other cases.
SEED = int(os.environ.get("VARLIB_TEST_SEED", "0"))

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
not_free_threaded = pytest.mark.skipif(
    FREE_THREADED, reason="this Python collects later, and defers counting some references"
)


def run_python(code: str, **env: str) -> str:
    """Run `code` in a fresh interpreter with this one's `sys.path`, and return what it prints.

    For code that would crash the interpreter if it regressed, or that needs the environment
    variables in `env`. The code may be indented, and must exit with status 0.
    """
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    if FREE_THREADED:
        env.setdefault("PYTHON_GIL", "1")  # or importing varlib warns
    result = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": path, **env},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, f"exit status {result.returncode}\n{result.stderr}"
    return result.stdout


@contextlib.contextmanager
def switch_interval(seconds):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(seconds)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


def run_interleaved(work, arguments):
    """Run `work` on each argument in a thread of its own, with the threads switching often."""
    threads = [threading.Thread(target=work, args=(argument,)) for argument in arguments]
    with switch_interval(1e-5):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


def assert_allclose(got, want, rtol, atol):
    """With one shape and dtype, which NumPy 1 cannot be asked for."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    np.testing.assert_allclose(got, want, rtol, atol)
