"""Rearranging and joining, in terms of the views and joins that C provides."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import (
    FUNCTION,
    KEEPS_HALVES,
    METHOD,
    OUT,
    PLAIN,
    AnyNumber,
    Ints,
    Tensor,
    Tensors,
    composed,
    wrap_dim,
)
from varlib._functions import _check_piece_count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _at_least(x: Tensor, ndim: int) -> Tensor:
    """With leading dimensions of size 1 added as needed."""
    return x if x.ndim >= ndim else x[(None,) * (ndim - x.ndim)]


def _check_some(tensors: Tensors) -> None:
    if not tensors:
        raise RuntimeError("expected at least one Variable")


def _as_layers(x: Tensor) -> Tensor:
    return x if x.ndim >= 3 else _at_least(x, 2)[..., None]


@composed(FUNCTION | OUT | KEEPS_HALVES)
def dstack(tensors: Tensors) -> Tensor:
    """Joins along dim 2, with vectors taken as rows."""
    _check_some(tensors)
    return ops.cat([_as_layers(x) for x in tensors], 2)


@composed(FUNCTION | OUT | KEEPS_HALVES)
def column_stack(tensors: Tensors) -> Tensor:
    """Joins along dim 1, with vectors taken as columns."""
    _check_some(tensors)
    return ops.cat([x.reshape(x.numel(), 1) if x.ndim < 2 else x for x in tensors], 1)


@composed(PLAIN | KEEPS_HALVES)
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector, which is a view if they are contiguous already."""
    return input.contiguous().view(input.numel())


@composed(PLAIN | KEEPS_HALVES)
def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of so many nearly equal pieces along `dim`, or of those between the given indices."""
    if input.ndim == 0:
        raise RuntimeError("the Variable has no dimensions")
    dim, cuts = wrap_dim(dim, input.ndim), indices_or_sections
    if isinstance(cuts, Tensor):
        cuts = cuts.tolist()
    if not isinstance(cuts, list | tuple):
        if cuts <= 0:
            raise RuntimeError(f"the number of sections must be positive, but is {cuts}")
        _check_piece_count(cuts)
        length, longer = divmod(input.shape[dim], cuts)
        cuts = [i * length + min(i, longer) for i in range(1, cuts)]
    before = (slice(None),) * dim
    bounds = zip([None, *cuts], [*cuts, None], strict=True)
    return tuple(input[(*before, slice(start, stop))] for start, stop in bounds)


def _split_evenly(x: Tensor, cuts: Any, dim: int) -> tuple[Tensor, ...]:
    if x.ndim <= dim:
        raise RuntimeError(f"shape {list(x.shape)} has too few dimensions")
    if not isinstance(cuts, list | tuple) and cuts > 0 and x.shape[dim] % cuts:
        raise RuntimeError(f"cannot split a length of {x.shape[dim]} into {cuts} equal sections")
    return tensor_split(x, cuts, dim)


@composed(PLAIN | KEEPS_HALVES)
def hsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """As tensor_split along dim 1, or along a vector. The sections must be equal."""
    return _split_evenly(input, indices_or_sections, 1 if input.ndim > 1 else 0)


@composed(PLAIN | KEEPS_HALVES)
def vsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """As tensor_split along dim 0 of at least two. The sections must be equal."""
    if input.ndim < 2:
        raise RuntimeError(f"shape {list(input.shape)} has too few dimensions")
    return _split_evenly(input, indices_or_sections, 0)


@composed(PLAIN | KEEPS_HALVES)
def dsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """As tensor_split along dim 2. The sections must be equal."""
    return _split_evenly(input, indices_or_sections, 2)


@composed(PLAIN | KEEPS_HALVES)
def narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A contiguous copy of what narrow shows."""
    return input.narrow(dim, start, length).clone(memory_format=ops.contiguous_format)


@composed(PLAIN | KEEPS_HALVES)
def rot90(input: Tensor, k: int = 1, dims: Ints | None = None) -> Tensor:
    """A copy after k quarter turns from the first of `dims` to the second: by default, 0 and 1."""
    dims, ndim = (0, 1) if dims is None else dims, input.ndim
    is_pair = len(dims) == 2 and all(-ndim <= dim < ndim for dim in dims)
    if not is_pair or (dims[0] - dims[1]) % ndim == 0:
        raise RuntimeError(f"dims {list(dims)} are not a plane of shape {list(input.shape)}")
    first, second = dims
    if k % 2 == 0:
        return input.flip(dims) if k % 4 else input.clone()
    return input.flip(second if k % 4 == 1 else first).transpose(first, second)


@composed(PLAIN | KEEPS_HALVES)
def adjoint(input: Tensor) -> Tensor:
    """The conjugate of each matrix's transpose, as mH gives it."""
    return input.mH


@composed(PLAIN | KEEPS_HALVES)
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A square matrix with all the elements on one diagonal."""
    return input.flatten().diag(offset)


@composed(METHOD | KEEPS_HALVES)
def fill_diagonal_(input: Tensor, fill_value: AnyNumber, wrap: bool = False) -> Tensor:
    """Fills the places whose indices are all equal. With `wrap`, a tall matrix starts over."""
    if input.ndim < 2 or (input.ndim > 2 and len(set(input.shape)) > 1):
        raise RuntimeError(f"expected a matrix or equal sizes, not shape {list(input.shape)}")
    chosen = ops.zeros(input.shape, dtype=ops.bool, device=input.device)
    if wrap and input.ndim == 2:
        chosen.view(-1)[:: input.shape[1] + 1].fill_(True)
    else:
        diagonal = chosen
        while diagonal.ndim > 1:
            diagonal = diagonal.diagonal()
        diagonal.fill_(True)
    return input.masked_fill_(chosen, fill_value)
