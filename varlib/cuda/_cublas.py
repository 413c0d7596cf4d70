"""Finding cuBLAS. The C core asks at the first large product, and makes all the calls itself."""

import functools
import importlib
import os
import warnings
from typing import Any

_kept_loaded: list[Any] = []  # cffi unloads a library when its object dies


def _is_wanted() -> bool:
    setting = os.environ.get("VARLIB_CUBLAS") or "1"
    if setting not in ("0", "1"):
        raise ValueError(f"VARLIB_CUBLAS is {setting!r}; expected 0 or 1")
    return setting == "1"


def _look_up(ffi: Any, path: str, names: tuple[str, ...]) -> tuple[int, ...]:
    ffi.cdef("".join(f"void {name}(void);" for name in names))  # only C needs their signatures
    library = ffi.dlopen(path)
    _kept_loaded.append(library)
    return tuple(int(ffi.cast("uintptr_t", getattr(library, name))) for name in names)


@functools.cache
def addresses(*names: str) -> tuple[int, ...] | None:
    """Those of cuBLAS's functions, or None if it is switched off, missing or unusable."""
    if not _is_wanted():
        return None
    try:
        pathfinder = importlib.import_module("cuda.pathfinder")
        ffi = importlib.import_module("cffi").FFI()
    except ImportError:
        return None
    try:
        return _look_up(ffi, pathfinder.load_nvidia_dynamic_lib("cublas").abs_path, names)
    except pathfinder.DynamicLibNotFoundError:
        return None
    except (AttributeError, OSError, RuntimeError) as error:
        message = f"cuBLAS could not be loaded, so varlib uses its own kernels: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return None
