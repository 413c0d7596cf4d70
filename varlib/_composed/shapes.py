"""Rearranging, in terms of the views that C provides."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import KEEPS_HALVES, PLAIN, WITH_OUT, Tensor, composed


@composed(PLAIN | KEEPS_HALVES)
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector, which is a view if they are contiguous already."""
    return input.contiguous().view(input.numel())


@composed(WITH_OUT | KEEPS_HALVES)
def narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A contiguous copy of what narrow shows."""
    return input.narrow(dim, start, length).clone(memory_format=ops.contiguous_format)


@composed(PLAIN | KEEPS_HALVES)
def adjoint(input: Tensor) -> Tensor:
    """The conjugate of each matrix's transpose, as mH gives it."""
    return input.mH


@composed(PLAIN | KEEPS_HALVES)
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A square matrix with all the elements on one diagonal."""
    return input.flatten().diag(offset)
