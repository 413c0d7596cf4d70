"""Products that are built from matmul, einsum and elementwise multiplication."""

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
    Tensors,
    check_floating_dtype,
    composed,
    wrap_dim,
)

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


def _shapes(*tensors: Tensor) -> str:
    return " and ".join(str(list(x.shape)) for x in tensors)


def _check_one_dtype(a: Tensor, b: Tensor) -> None:
    if a.dtype != b.dtype:
        raise RuntimeError(f"expected one dtype, but got {a.dtype} and {b.dtype}")


def _add_scaled(input: Tensor, product: Tensor, beta: AnyNumber, alpha: AnyNumber) -> Tensor:
    """beta * input + alpha * product, where a beta of 0 keeps the input's NaNs out."""
    if not any(x.is_floating_point() or x.is_complex() for x in (input, product)):
        if beta.imag or alpha.imag or beta.real % 1 or alpha.real % 1:
            raise RuntimeError(f"integers need a whole beta and alpha, not {beta} and {alpha}")
        whole = bool if input.dtype == product.dtype == ops.bool else int
        beta, alpha = whole(beta.real), whole(alpha.real)
    elif (beta.imag or alpha.imag) and not (input.is_complex() or product.is_complex()):
        raise RuntimeError(f"real operands need a real beta and alpha, not {beta} and {alpha}")
    input = input.expand(product.shape)
    kept = input * beta if beta else input.masked_fill(ops.tensor(True), 0)
    return kept + product * alpha


@composed(ALL_FORMS)
def addr(
    input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: AnyNumber = 1, alpha: AnyNumber = 1
) -> Tensor:
    """beta * input + alpha * outer(vec1, vec2)."""
    return _add_scaled(input, ops.outer(vec1, vec2), beta, alpha)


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
    _check_one_dtype(a, b)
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
    return _contract(input, other, [-1], [-1])


@composed(FUNCTION | OUT | ONE_DTYPE, namespace="linalg")
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The inner products of the vectors along `dim`, after broadcasting. x is conjugated."""
    _check_one_dtype(x, y)
    if x.is_complex():
        x = x.conj()
    else:
        check_floating_dtype(x)
    return (x * y).sum(dim)


def _cheapest_splits(sizes: list[int]) -> dict[tuple[int, int], int]:
    """Where to split each run start:stop of a chain, whose matrix i is sizes[i] by sizes[i + 1]."""
    count = len(sizes) - 1
    costs = {(start, start + 1): 0 for start in range(count)}
    splits = {}
    for length in range(2, count + 1):
        for start in range(count - length + 1):
            stop = start + length
            costs[start, stop], splits[start, stop] = min(
                (costs[start, k] + costs[k, stop] + sizes[start] * sizes[k] * sizes[stop], k)
                for k in range(start + 1, stop)
            )
    return splits


@composed(FUNCTION | OUT | ONE_DTYPE, namespace="linalg")
def multi_dot(tensors: Tensors) -> Tensor:
    """The product of a chain of matrices, in the cheapest order. The two ends may be vectors."""
    if len(tensors) < 2:
        raise RuntimeError(f"expected at least 2 Variables, but got {len(tensors)}")
    first, *middle, last = tensors
    if {first.ndim, last.ndim} - {1, 2} or any(x.ndim != 2 for x in middle):
        raise RuntimeError(f"shapes {_shapes(*tensors)} are not a chain of matrices")
    rows, columns = first.shape[:-1].numel(), last.shape[1:].numel()
    splits = _cheapest_splits([rows, *(x.shape[0] for x in tensors[1:]), columns])

    def product(start: int, stop: int) -> Tensor:
        if stop - start == 1:
            return tensors[start]
        return product(start, splits[start, stop]) @ product(splits[start, stop], stop)

    return product(0, len(tensors))
