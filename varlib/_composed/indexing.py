"""Selecting and repeating elements, in terms of gather and of indexing with arrays."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import FUNCTION, KEEPS_HALVES, PLAIN, WITH_OUT, Tensor, composed
from varlib._functions import _repeat_slices


def _with_mask(x: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
    """The two, broadcast together."""
    if mask.dtype != ops.bool:
        raise RuntimeError(f"the mask must have dtype bool, not {mask.dtype}")
    if x.shape == mask.shape:
        return x, mask
    shape = (x == mask).shape
    return x.expand(shape), mask.expand(shape)


@composed(WITH_OUT | KEEPS_HALVES)
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where the mask holds, as a vector. The two are broadcast together."""
    input, mask = _with_mask(input, mask)
    return input[mask]


def _scatter_by_rank(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """masked_scatter with shapes that do not depend on the mask, which vmap needs."""
    if ops._all_samples(mask.sum() > source.numel()).any():
        raise RuntimeError(f"the mask selects more than the {source.numel()} elements of source")
    if source.dtype != input.dtype:
        raise RuntimeError(f"source has dtype {source.dtype}, but input has {input.dtype}")
    if not source.numel():
        return input.clone()
    ranks = (mask.reshape(-1).cumsum(0) - 1).clamp_min(0)
    return ops.where(mask, source.take(ranks).view(mask.shape), input)


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """What the C op leaves: a mask that is broadcast, batched or without dimensions."""
    input, mask = _with_mask(input, mask)
    if ops._level_of(mask):
        return _scatter_by_rank(input, mask, source)
    if input.ndim:
        return ops.masked_scatter(input, mask, source)
    return ops.masked_scatter(input[None], mask[None], source)[0].clone()


def _check_total(total: int, output_size: int | None) -> None:
    if output_size is not None and output_size != total:
        raise RuntimeError(f"output_size is {output_size}, but the repeats add up to {total}")


def _repeated_positions(repeats: Tensor, output_size: int | None) -> Tensor:
    """Each of 0, 1, 2, ... as many times as a vector says."""
    if repeats.dtype not in (ops.int64, ops.int32):
        raise NotImplementedError(f"repeats must have dtype int64 or int32, not {repeats.dtype}")
    if repeats.ndim != 1:
        raise RuntimeError(f"repeats must be a vector, but has shape {list(repeats.shape)}")
    ends = repeats.cumsum(0)
    # One read serves both the check and the size, since a device is waited for at each.
    is_bad = ((repeats < 0) | (ends < 0)).any()
    total = int(ops.where(is_bad, -1, ends[-1])) if len(ends) else 0
    if total < 0:
        raise RuntimeError("repeats cannot be negative, or add up to more than 64 bits hold")
    _check_total(total, output_size)
    return ops.searchsorted(ends, ops.arange(total, device=ends.device), right=True)


@composed(PLAIN | KEEPS_HALVES, names="repeat_interleave")
def _repeat_unevenly(
    input: Tensor, repeats: Tensor, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Repeats each slice along `dim`, or each element, in place: all alike or by a count for each.

    Given the counts alone, it repeats 0, 1, 2 and so on.
    """
    if dim is None:
        input, dim = input.reshape(-1), 0
    length = input.size(dim)
    if repeats.shape in ((), (1,)):
        repeats = repeats.expand(length)
    elif repeats.shape != (length,):
        raise RuntimeError(f"repeats has shape {list(repeats.shape)}, for {length} slices")
    return input.index_select(dim, _repeated_positions(repeats, output_size))


@composed(PLAIN | KEEPS_HALVES, names="repeat_interleave")
def _repeat_evenly(
    input: Tensor, repeats: int, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    if dim is None:
        input, dim = input.reshape(-1), 0
    if output_size is not None:
        _check_total(input.size(dim) * repeats, output_size)
    return _repeat_slices(input, repeats, dim)


@composed(FUNCTION, names="repeat_interleave")
def _repeat_positions(repeats: Tensor, *, output_size: int | None = None) -> Tensor:
    return _repeated_positions(repeats, output_size).to(repeats.dtype)


@composed(WITH_OUT | KEEPS_HALVES)
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """As nonzero, cut or padded to `size` rows. So vmap takes it, and it waits for no device."""
    if size < 0:
        raise RuntimeError(f"size cannot be negative, but is {size}")
    counts = (input != 0).reshape(-1).cumsum(0)
    places = ops.searchsorted(counts, ops.arange(size, device=input.device), right=True)[:, None]
    if not input.ndim or not input.numel():
        return places.new_full((size, input.ndim), fill_value)
    steps = [input.shape[dim + 1 :].numel() for dim in range(input.ndim)]
    indices = places // places.new_tensor(steps) % places.new_tensor(input.shape)
    return ops.where(places < len(counts), indices, fill_value)
