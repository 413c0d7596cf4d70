"""Settings that live outside the C core: printing, threads and defaults."""

from __future__ import annotations

import sys

from varlib import _varext
from varlib._varext import _set_thread_limit, device

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from typing import Any

_PRINT_PROFILES: dict[str, dict[str, Any]] = {
    "default": {},
    "short": {"precision": 2, "edgeitems": 2},
    "full": {"threshold": float("inf")},
}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Change how Variables print.

    A profile ('default', 'short' or 'full') sets everything, and the other arguments then apply.
    A number that is left out stays as it is, but `sci_mode` goes back to choosing by the values.
    """
    from dataclasses import replace

    from varlib._core import printing

    options = printing.options
    if profile is not None:
        if profile not in _PRINT_PROFILES:
            raise ValueError(f"set_printoptions: there is no profile {profile!r}")
        options = printing.PrintOptions(**_PRINT_PROFILES[profile])
    numbers = dict(
        precision=precision, threshold=threshold, edgeitems=edgeitems, linewidth=linewidth
    )
    changes: dict[str, Any] = {name: value for name, value in numbers.items() if value is not None}
    for name, value in changes.items():
        if not isinstance(value, int if name in ("precision", "edgeitems") else int | float):
            raise TypeError(f"set_printoptions: {name} must be an int, not {value!r}")
        if not value >= 0:
            raise ValueError(f"set_printoptions: {name} must be at least 0, not {value}")
    if linewidth is not None:
        changes["linewidth"] = int(min(linewidth, 2**31))
    printing.options = replace(options, sci_mode=sci_mode, **changes)


_blas_threads: int | None = None


def _limit_blas_threads() -> None:
    """Pass the count from `set_num_threads` on to NumPy's BLAS, if that is OpenBLAS or MKL."""
    if _blas_threads is None:
        return
    import ctypes

    from numpy.linalg import _umath_linalg

    library = ctypes.CDLL(_umath_linalg.__file__)  # a search here goes on to its dependencies
    names = [
        f"{prefix}openblas_set_num_threads{suffix}"
        for prefix in ("scipy_", "")
        for suffix in ("64_", "")
    ]
    for name in [*names, "MKL_Set_Num_Threads"]:
        if hasattr(library, name):
            getattr(library, name)(_blas_threads)
            return


def set_num_threads(count: int, /) -> None:
    """Limit the threads that an op uses: varlib's own, and those of NumPy's BLAS, for NumPy too."""
    global _blas_threads
    if not isinstance(count, int) or not 0 < count < 2**31:
        raise RuntimeError(f"set_num_threads: expected a positive int, not {count!r}")
    _set_thread_limit(count)
    _blas_threads = count
    if "numpy" in sys.modules:  # otherwise varlib._core.numpy does it, when it is first needed
        _limit_blas_threads()


def get_default_device() -> device:
    """Where this thread's factories make a Variable unless they are given a device."""
    chosen = _varext._default_device()
    return _varext.empty(0).device if chosen == device("cuda") else chosen


def set_default_device(device: device | str | int | None) -> None:
    """Has this thread's factories make Variables on a device. `with device:` does so for a block.

    None means the CPU.
    """
    _varext._set_default_device(_varext.device("cpu" if device is None else device))


def set_default_tensor_type(t: type | str, /) -> None:
    """Sets the default dtype and device from a type such as DoubleTensor, or from its name."""
    from varlib._tensor_types import TensorType, parse_type_name

    try:
        kind, dtype = (
            (t.device_type, t.dtype) if isinstance(t, TensorType) else parse_type_name(str(t))
        )
    except ValueError:
        raise TypeError(f"set_default_tensor_type: {t!r} is no type such as FloatTensor") from None
    _varext.empty(0, device=kind)  # raises if there is no such device
    _varext.set_default_dtype(dtype)
    set_default_device(kind)
