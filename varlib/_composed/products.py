"""Products that are built from matmul."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import (
    ALL_FORMS,
    FUNCTION,
    ONE_DTYPE,
    OUT,
    WITH_OUT,
    AnyNumber,
    Tensor,
    composed,
)
from varlib._composed.operands import check_one_dtype, wrap_dim

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


def _shapes(*tensors: Tensor) -> str:
    return " and ".join(str(list(x.shape)) for x in tensors)


@composed(ALL_FORMS | ONE_DTYPE)
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: AnyNumber = 1, alpha: AnyNumber = 1
) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2).sum(0)."""
    if (batch1.ndim, batch2.ndim) != (3, 3) or batch1.shape[::2] != batch2.shape[:2]:
        raise RuntimeError(f"shapes {_shapes(batch1, batch2)} are not batches that multiply")
    side_by_side = batch1.transpose(0, 1).flatten(1)
    return ops.addmm(input, side_by_side, batch2.flatten(0, 1), beta=beta, alpha=alpha)


def _contract(a: Tensor, b: Tensor, a_dims: Sequence[int], b_dims: Sequence[int]) -> Tensor:
    check_one_dtype(a, b)
    a_dims = [wrap_dim(d, a.ndim) for d in a_dims]
    b_dims = [wrap_dim(d, b.ndim) for d in b_dims]
    a_free = [d for d in range(a.ndim) if d not in a_dims]
    b_free = [d for d in range(b.ndim) if d not in b_dims]
    if not len(a_dims) == len(b_dims) == a.ndim - len(a_free) == b.ndim - len(b_free):
        raise RuntimeError(f"dims {a_dims} and {b_dims} of shapes {_shapes(a, b)} do not pair up")
    for i, j in zip(a_dims, b_dims, strict=True):
        if a.shape[i] == b.shape[j]:
            continue
        if 1 not in (a.shape[i], b.shape[j]):
            raise RuntimeError(f"dims {i} and {j} of shapes {_shapes(a, b)} differ in size")
        a, b = a.sum(i, True, dtype=a.dtype), b.sum(j, True, dtype=b.dtype)  # one is broadcast
    a, b = a.permute([*a_free, *a_dims]), b.permute([*b_dims, *b_free])
    return _contract_neighbours(a, b, len(a_free), len(b_dims))


def _contract_neighbours(a: Tensor, b: Tensor, free: int, count: int) -> Tensor:
    """Sums over the dimensions of a after the `free` first, and the `count` first of b."""
    if free == count == 1 and b.ndim == 2:
        return a @ b
    rows, depth, columns = a.shape[:free], a.shape[free:], b.shape[count:]
    product = a.reshape(rows.numel(), depth.numel()) @ b.reshape(depth.numel(), columns.numel())
    return product.reshape([*rows, *columns])


@composed(FUNCTION | OUT | ONE_DTYPE, names="tensordot")
def _tensordot_by_count(a: Tensor, b: Tensor, dims: int = 2) -> Tensor:
    """Sums products over the last `dims` dimensions of a and the first of b, or over two lists of
    dimensions."""
    if not 0 <= dims <= min(a.ndim, b.ndim):
        raise RuntimeError(f"cannot sum over {dims} dimensions of shapes {_shapes(a, b)}")
    free = a.ndim - dims
    if dims and a.dtype is b.dtype and a.shape[free:] == b.shape[:dims]:  # no dimension has to move
        return _contract_neighbours(a, b, free, dims)
    return _contract(a, b, range(free, a.ndim), range(dims))


@composed(FUNCTION | OUT | ONE_DTYPE)
def tensordot(a: Tensor, b: Tensor, dims: Any) -> Tensor:
    if isinstance(dims, Tensor):
        if dims.numel() == 1:
            return _tensordot_by_count(a, b, dims.item())
        dims = dims.tolist()
    if not isinstance(dims, list | tuple) or len(dims) != 2:
        raise RuntimeError(f"dims must be an int or two lists of dimensions, not {dims!r}")
    a_dims, b_dims = ([d] if isinstance(d, int) else d for d in dims)
    return _contract(a, b, a_dims, b_dims)


@composed(WITH_OUT | ONE_DTYPE)
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sums products over the last dimension of each. With no dimensions, it is mul."""
    if input.ndim == 0 or other.ndim == 0:
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise RuntimeError(f"the last sizes of shapes {_shapes(input, other)} differ")
    if other.ndim <= 2:
        return input @ other.t()
    return _contract(input, other, [-1], [-1])
