"""Turning class indices into vectors."""

from __future__ import annotations

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, KEEPS_HALVES, Tensor, composed
from varlib._composed.operands import check_floating
from varlib.autograd import no_grad


def _limit_norms(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    with no_grad():
        used = indices.unique()
        rows = ops.embedding(weight, used)
        norms = rows.norm(norm_type, 1, keepdim=True)
        too_long = norms > max_norm
        if too_long.any():  # otherwise the weight keeps its version, and graphs that saved it work
            weight[used] = ops.where(too_long, rows * (max_norm / (norms + 1e-7)), rows)


def _padding_row(weight: Tensor, padding_idx: int) -> int:
    if not -len(weight) <= padding_idx < len(weight):
        raise AssertionError(f"embedding: padding_idx {padding_idx} is not in {len(weight)} rows")
    return padding_idx % len(weight)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The row of `weight` for each index in `input`.

    The row `padding_idx` gets no gradient. `scale_grad_by_freq` divides each row's gradient by the
    number of its uses. `max_norm` first scales down, in place, each used row whose norm is larger.
    """
    padding_idx = -1 if padding_idx is None else _padding_row(weight, padding_idx)
    if max_norm is not None and not sparse:  # a sparse call raises, and must change nothing
        _limit_norms(weight, input, max_norm, norm_type)
    return ops.embedding(weight, input, padding_idx, scale_grad_by_freq, sparse)


def _bags_of(input: Tensor, offsets: Tensor | None, has_last: bool) -> tuple[Tensor, int]:
    """The bag of each index, and the number of bags, which also stands for no bag."""
    if input.ndim not in (1, 2) or (input.ndim == 1) != (offsets is not None and offsets.ndim == 1):
        shape = list(input.shape)
        raise ValueError(f"needs rows, or a vector and offsets, but got {shape}")
    if offsets is None:
        bags = ops.arange(len(input), device=input.device)[:, None].expand_as(input)
        return bags.flatten(), len(input)
    if has_last and not len(offsets):
        raise RuntimeError("include_last_offset needs an offset")
    return ops._bags_from_offsets(offsets, input), len(offsets) - has_last


def _bag_sizes(input: Tensor, bags: Tensor, is_padding: Tensor | None, count: int) -> Tensor:
    """As a column, or as one for all."""
    if is_padding is None and input.ndim == 2:
        return bags.new_full((), input.shape[1])
    used = bags.new_ones(1).expand_as(bags) if is_padding is None else (~is_padding).long()
    return bags.new_zeros(count + 1).index_add(0, bags, used)[:count, None]


@composed(FUNCTION | KEEPS_HALVES, namespace="nn.functional")  # max_norm writes to the weight
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The 'sum', 'mean' or 'max' of the embeddings in each bag, leaving out `padding_idx`.

    The bags are the rows of `input`, or the stretches of a vector that begin at `offsets`.
    """
    if mode not in ("sum", "mean", "max") or (mode == "max" and scale_grad_by_freq):
        raise ValueError(f"there is no mode {mode!r} with {scale_grad_by_freq=}")
    if per_sample_weights is not None and per_sample_weights.shape != input.shape:
        raise ValueError(f"per_sample_weights must have shape {list(input.shape)}")
    if per_sample_weights is not None and mode != "sum":
        raise NotImplementedError(f"mode {mode!r} takes no per_sample_weights")
    check_floating(weight)
    bags, count = _bags_of(input, offsets, include_last_offset)
    rows, is_padding = input.flatten(), None
    if padding_idx is not None:
        is_padding = rows == _padding_row(weight, padding_idx)
    if scale_grad_by_freq or sparse or weight.element_size() < 4 or not weight.is_contiguous():
        # The kernel would ignore these options, or need a copy of the whole weight.
        weight = embedding(rows, weight, None, max_norm, norm_type, scale_grad_by_freq, sparse)
        rows = ops.arange(len(rows), device=rows.device)
    elif max_norm is not None:
        _limit_norms(weight, rows, max_norm, norm_type)
    if mode == "max" and len(weight):
        winners = ops._find_in_bags(weight.detach(), rows, bags, is_padding, count)
        is_empty = _bag_sizes(input, bags, is_padding, count) == 0
        return weight.gather(0, winners).masked_fill(is_empty, 0)
    scales = weight.new_ones(len(rows)) if per_sample_weights is None else per_sample_weights
    sums = ops._add_bags(weight, rows, bags, is_padding, count, scales.flatten())
    return sums if mode == "sum" else sums / _bag_sizes(input, bags, is_padding, count).clamp_min(1)
