"""Checks and conversions of operands that several families share."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import Ints, Tensor


def wrap_dim(dim: int, ndim: int) -> int:
    """Count a negative dimension from the end. With no dimensions, 0 and -1 both mean 0."""
    count = max(ndim, 1)
    if not -count <= dim < count:
        raise IndexError(f"dim {dim} is out of range [{-count}, {count - 1}]")
    return dim % count


def strided_span(size: Ints, stride: Ints) -> int:
    """How many elements lie from the first of a layout to its last."""
    return 0 if 0 in size else 1 + sum((n - 1) * s for n, s in zip(size, stride, strict=True))


def check_floating(x: Tensor, error: type[Exception] = NotImplementedError) -> None:
    """`error` is the type that PyTorch raises for the op."""
    if not x.is_floating_point():
        raise error(f"expected a floating point dtype, not {x.dtype}")


def check_one_dtype(a: Tensor, b: Tensor) -> None:
    if a.dtype is not b.dtype:
        raise RuntimeError(f"expected one dtype, but got {a.dtype} and {b.dtype}")


def is_differentiated(x: Tensor) -> bool:
    return (x.requires_grad and ops.is_grad_enabled()) or ops._has_tangent(x)


def inexact(x: Tensor) -> Tensor:
    """Integers and bools in the default dtype."""
    return x if x.is_floating_point() or x.is_complex() else x / 1


def widened(x: Tensor) -> Tensor:
    """Integers as int64, for sums and differences that would wrap around in their own dtype."""
    return x if x.is_floating_point() or x.is_complex() else x.long()
