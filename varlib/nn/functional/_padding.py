"""Padding the last dimensions."""

from __future__ import annotations

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, KEEPS_HALVES, Ints, Number, Tensor, composed

__all__ = ["pad"]

#: What to add before and after each of the last dimensions, outermost first. Below 0 it crops.
Margins = list[tuple[int, int]]


def _cropped(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    if before >= 0 and after >= 0:
        return x
    start = max(-before, 0)
    length = x.shape[dim] - start - max(-after, 0)
    if length < 0:
        raise RuntimeError(f"padding ({before}, {after}) crops more than size {x.shape[dim]}")
    return x.narrow(dim, start, length)


def pad_constant(x: Tensor, margins: Margins, value: float) -> Tensor:
    return ops._constant_pad(x, [amount for pair in margins[::-1] for amount in pair], value)


# Each of the other modes extends one dimension, by selecting the input's elements again.


def _positions(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    """Where each element of the result lies, counting from the input's first."""
    size = x.shape[dim]
    if size == 0 or before + size + after < 1:
        raise RuntimeError(f"size {size} with padding ({before}, {after}) leaves no elements")
    return ops.arange(-before, size + after, device=x.device)


def _reflect(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    last = x.shape[dim] - 1
    if max(before, after) > last:
        raise RuntimeError(f"padding ({before}, {after}) must be less than size {last + 1}")
    return x.index_select(dim, last - abs(last - abs(_positions(x, dim, before, after))))


def _replicate(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    return x.index_select(dim, _positions(x, dim, before, after).clamp(0, x.shape[dim] - 1))


def _circular(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    x = _cropped(x, dim, before, after)
    size, before, after = x.shape[dim], max(before, 0), max(after, 0)
    if max(before, after) > size:
        raise RuntimeError(f"padding ({before}, {after}) wraps around size {size} more than once")
    return ops.cat([x.narrow(dim, size - before, before), x, x.narrow(dim, 0, after)], dim)


_EXTENDERS = {"reflect": _reflect, "replicate": _replicate, "circular": _circular}


@composed(FUNCTION | KEEPS_HALVES, namespace="nn.functional")
def pad(input: Tensor, pad: Ints, mode: str = "constant", value: Number | None = None) -> Tensor:
    """Pads by pairs (before, after), from the last dimension on; a negative amount crops.

    The mode is 'constant', 'reflect', 'replicate' or 'circular'.
    """
    if mode == "constant":
        return ops._constant_pad(input, pad, 0 if value is None else value)
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise RuntimeError(f"{pad} is not a pair each for some dimensions of {list(input.shape)}")
    margins = list(zip(pad[-2::-2], pad[::-2], strict=True))
    if mode not in _EXTENDERS:
        raise NotImplementedError(f"there is no mode {mode!r}")
    if value:
        raise RuntimeError(f"mode {mode!r} takes no value")
    first = input.ndim - len(margins)
    if first not in (1, 2) or len(margins) not in (1, 2, 3):
        raise NotImplementedError(
            f"mode {mode!r} pads the 1 to 3 dimensions after those of the channels and the batch, "
            f"but got padding {pad} for shape {list(input.shape)}"
        )
    for dim, (before, after) in enumerate(margins, first):
        input = _EXTENDERS[mode](input, dim, before, after)
    return input
