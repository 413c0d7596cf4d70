"""How far apart pairs of vectors are."""

from __future__ import annotations

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Tensor, composed
from varlib._composed.operands import wrap_dim
from varlib._varext import _broadcast_all

__all__ = ["cosine_similarity", "pairwise_distance", "pdist"]

pdist = ops.pdist

# From this many elements on, it pays to divide the sums and not the vectors.
_LARGE_INPUT = 4096
# That needs lengths from the inverse of this up to this.
_MODERATE = 2.0**24


def _unit_vectors(x: Tensor, dim: int, eps: float) -> Tensor:
    return x / ops.linalg_vector_norm(x, 2, dim, True).clamp_min(eps)


def _cosines_of_all_pairs(x1: Tensor, x2: Tensor, whole: Tensor, dim: int, eps: float) -> Tensor:
    """By a matrix product, for operands that are both broadcast to the shape of `whole`."""
    units = []
    for x in (x1, x2):
        x = x[(None,) * (whole.ndim - x.ndim)].movedim(dim, -1)
        units.append(_unit_vectors(x.expand(*x.shape[:-1], whole.shape[dim]), -1, eps))
    return ops.einsum("...i,...i->...", units).contiguous()


@composed(FUNCTION, namespace="nn.functional")
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`, with no length taken as below `eps`."""
    if eps < 0:
        raise RuntimeError(f"eps must not be negative, but is {eps}")
    dtype = x1.dtype
    if x2.dtype is not dtype:
        dtype = max(dtype, x2.dtype, key=lambda each: (each.is_floating_point, each.itemsize))
    if not dtype.is_floating_point:
        raise RuntimeError(f"expected a floating point dtype, not {dtype}")
    x1, x2 = x1.to(dtype), x2.to(dtype)
    if x1.shape != x2.shape:
        whole = _broadcast_all(x1, x2)[0]
        if whole.numel() > x1.numel() + x2.numel():
            return _cosines_of_all_pairs(x1, x2, whole, wrap_dim(dim, whole.ndim), eps)
        x1, x2 = _broadcast_all(x1, x2)
    if x1.numel() >= _LARGE_INPUT and x1.is_cpu:
        lengths = [ops.linalg_vector_norm(x, 2, dim) for x in (x1, x2)]
        if all(ops._known_within(n, max(eps, 1 / _MODERATE), _MODERATE) for n in lengths):
            return (x1 * x2).sum(dim) / (lengths[0] * lengths[1])
    return (_unit_vectors(x1, dim, eps) * _unit_vectors(x2, dim, eps)).sum(dim)


@composed(FUNCTION, namespace="nn.functional")
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of x1 - x2 + eps along the last dimension."""
    return ops.linalg_vector_norm(x1 - x2 + eps, p, -1, keepdim)
