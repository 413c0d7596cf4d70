"""vmap's last resort, for the few ops that need their operands' values in Python: a loop."""

from collections.abc import Callable
from typing import Any

from varlib import _varext as ops
from varlib._varext import Variable


def innermost_batch(values: list[Any]) -> tuple[Variable | None, list[bool]]:
    """A value that has the innermost level of any of them, and which ones have that level."""
    levels = [ops._level_of(x) if isinstance(x, Variable) else None for x in values]
    if not any(levels):
        return None, []
    innermost = max(filter(None, levels))
    return values[levels.index(innermost)], [level == innermost for level in levels]


def for_each_sample(function: Callable[..., Variable], *args: Variable) -> Variable:
    """The function's results have one shape, and no gradient."""
    like, is_mapped = innermost_batch([*args])
    if like is None:
        return function(*args)
    whole = [
        ops._out_of_level(x.detach(), like) if flag else None
        for x, flag in zip(args, is_mapped, strict=True)
    ]
    size = next(len(xs) for xs in whole if xs is not None)

    def sample(x: Variable, xs: Variable | None, i: int) -> Variable:
        return x if xs is None else xs[i] if size else ops.zeros_like(x)

    results = [
        for_each_sample(function, *map(sample, args, whole, [i] * len(args)))
        for i in range(size or 1)
    ]
    return ops._into_level(ops.stack(results)[:size], like)


def spaced(
    start: Variable, end: Variable, steps: int, base: float | None, dtype: Any, device: Any
) -> Variable:
    """linspace, or with a base logspace."""

    def one(start: Variable, end: Variable) -> Variable:
        if base is None:
            return ops.linspace(start, end, steps, dtype=dtype, device=device)
        return ops.logspace(start, end, steps, base, dtype=dtype, device=device)

    return for_each_sample(one, start, end)


def argwhere(x: Variable) -> Variable:
    """As in PyTorch, the samples must have equally many elements that are not zero."""
    counts = set(ops._all_samples(ops.count_nonzero(x)).flatten().tolist())
    if len(counts) > 1:
        raise RuntimeError(
            "vmap cannot make a result whose shape depends on values, since the samples have "
            f"from {min(counts)} to {max(counts)} elements that are not zero"
        )
    return x.detach().nonzero_static(size=max(counts, default=0))
