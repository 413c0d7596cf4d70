"""Building and loading the simulated driver, and its controls."""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = ROOT / "build" / "cuda-sim" / "libcuda.so.1"

OUT_OF_MEMORY, DEINITIALIZED, INVALID_IMAGE, INVALID_SOURCE, UNKNOWN = 2, 4, 200, 300, 999


class Counts(NamedTuple):
    """What the driver has been asked to do. Fills are not copies, and polls are not waits."""

    launches: int
    allocations: int  # of device or pinned memory
    module_loads: int
    instructions: int  # run so far, which is only as far as something has waited
    waits: int
    host_to_device: int
    device_to_host: int
    device_to_device: int

    def __sub__(self, earlier: "Counts") -> "Counts":
        return Counts(*(now - then for now, then in zip(self, earlier, strict=True)))


class Settings(ctypes.Structure):
    """Each starts from the variable CUDA_SIM_ and its name in capitals, if that is set."""

    _fields_ = [
        (name, ctypes.c_int64)
        for name in ("execute", "reverse", "capability", "driver_version", "max_jumps")
    ]


class Simulator:
    """Make one before the first driver call: cuda-python then takes the copy that is loaded."""

    def __init__(self) -> None:
        subprocess.run(["make", "--silent", "cuda-sim"], cwd=ROOT, check=True)
        self._library = ctypes.CDLL(str(LIBRARY))
        self._library.cudasim_calls.restype = ctypes.c_int64
        self._library.cudasim_fail.argtypes = [ctypes.c_char_p, ctypes.c_int, *[ctypes.c_int64] * 2]
        self._library.cudasim_last_report.restype = ctypes.c_char_p
        self._settings = Settings.in_dll(self._library, "cudasim_settings")
        self._counts = (ctypes.c_int64 * 6).in_dll(self._library, "cudasim_counts")
        # For child processes. This one's loader has read the variable already.
        others = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(
            filter(None, [str(LIBRARY.parent), *others])
        )

    def calls(self, name: str | None = None) -> int:
        """Calls so far to one entry point, or to all."""
        return self._library.cudasim_calls(name and name.encode())

    def counts(self) -> Counts:
        """Totals so far. Subtract earlier ones to see what a piece of code did."""
        allocations = sum(map(self.calls, ("cuMemAlloc", "cuMemAllocAsync", "cuMemHostAlloc")))
        return Counts(self.calls("cuLaunchKernel"), allocations, *self._counts)

    def last_report(self) -> str:
        """Why the latest module was refused or kernel failed. It went to stderr too."""
        return self._library.cudasim_last_report().decode(errors="replace")

    def recover(self) -> None:
        """Clear sticky errors, and drop the kernels that were queued behind them."""
        self._library.cudasim_recover()

    @contextlib.contextmanager
    def configured(self, **settings: int) -> Iterator[None]:
        """Change Settings for a while. A launch keeps the order that it was queued with."""
        before = {name: getattr(self._settings, name) for name in settings}
        try:
            for name, value in settings.items():
                setattr(self._settings, name, value)
            yield
        finally:
            for name, value in before.items():
                setattr(self._settings, name, value)

    @contextlib.contextmanager
    def failing(self, name: str, error: int, *, after: int = 0, count: int = 1) -> Iterator[None]:
        """Let `after` calls through, and make the next `count` return the error."""
        self._library.cudasim_fail(name.encode(), error, after, count)
        try:
            yield
        finally:
            self._library.cudasim_fail(name.encode(), 0, 0, 0)
