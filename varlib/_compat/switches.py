"""Settings of the whole process that choose speed, or that ask for what varlib does anyway."""

from __future__ import annotations

from types import SimpleNamespace

import varlib
from varlib._support.mistakes import warn

__all__ = [
    "are_deterministic_algorithms_enabled",
    "get_deterministic_debug_mode",
    "get_float32_matmul_precision",
    "get_num_interop_threads",
    "is_deterministic_algorithms_warn_only_enabled",
    "set_deterministic_debug_mode",
    "set_float32_matmul_precision",
    "set_flush_denormal",
    "set_num_interop_threads",
    "use_deterministic_algorithms",
]

_chosen = SimpleNamespace(deterministic=False, warn_only=False, precision="highest")
_DEBUG_MODES = ("default", "warn", "error")


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Results on the CPU always repeat. A few on CUDA do not, so with a GPU this raises."""
    if not isinstance(mode, bool) or not isinstance(warn_only, bool):
        raise TypeError(
            f"use_deterministic_algorithms: expected bools, not {mode!r} and {warn_only!r}"
        )
    if mode and varlib.cuda.is_available():
        message = (
            "use_deterministic_algorithms: on CUDA, adding through many indices may not repeat"
        )
        if not warn_only:
            raise NotImplementedError(f"{message}. Pass warn_only=True to accept that")
        warn(message, UserWarning)
    _chosen.deterministic, _chosen.warn_only = mode, warn_only


def are_deterministic_algorithms_enabled() -> bool:
    return bool(_chosen.deterministic)


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    return bool(_chosen.warn_only)


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    level = _DEBUG_MODES.index(debug_mode) if debug_mode in _DEBUG_MODES else debug_mode
    if level not in (0, 1, 2):
        raise RuntimeError(f"set_deterministic_debug_mode: there is no mode {debug_mode!r}")
    use_deterministic_algorithms(level != 0, warn_only=level == 1)


def get_deterministic_debug_mode() -> int:
    return (1 if _chosen.warn_only else 2) if _chosen.deterministic else 0


def set_float32_matmul_precision(precision: str) -> None:
    """This permits less exact products for the sake of speed. varlib's stay at "highest"."""
    if precision in ("highest", "high", "medium"):
        _chosen.precision = precision
    else:
        warn(f"set_float32_matmul_precision: there is no precision {precision!r}", UserWarning)


def get_float32_matmul_precision() -> str:
    return str(_chosen.precision)


def set_flush_denormal(mode: bool) -> bool:
    """False, which says that this is not supported."""
    return False


def set_num_interop_threads(count: int) -> None:
    """This chooses only speed. varlib runs one op after another."""
    if not isinstance(count, int) or count < 1:
        raise RuntimeError(f"set_num_interop_threads: expected a positive int, not {count!r}")


def get_num_interop_threads() -> int:
    return 1
