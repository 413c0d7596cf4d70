"""Sizes of kernels and paddings, given as one number or as one for each dimension."""

import functools
from collections.abc import Iterable
from typing import Any

_ANNOTATIONS = {
    f"{name}_{count or 'any'}{suffix}": kind | tuple[(kind,) * count or (kind, ...)]  # type: ignore[operator, misc]
    for name, suffix, kind in [
        ("_size", "_t", int),
        ("_size", "_opt_t", int | None),
        ("_ratio", "_t", float),
    ]
    for count in range(7)
}
__all__ = list(_ANNOTATIONS)
globals().update(_ANNOTATIONS)


def _sizes(count: int, given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) else (given,) * count


def _ntuple(n: int, name: str = "parse") -> functools.partial[tuple[Any, ...]]:
    return functools.partial(_sizes, n)


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))
