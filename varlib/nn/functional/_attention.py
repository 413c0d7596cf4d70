"""Scaled dot-product attention (Vaswani and others, 2017)."""

import math
from collections.abc import Sequence
from typing import Any

from varlib import _varext as ops
from varlib._composed.blocks import block_length, in_blocks
from varlib._functions import _known_finite, _known_within, _short_attention, _weigh
from varlib._varext import Variable
from varlib.functional import broadcast_shapes
from varlib.nn import functional

__all__ = ["scaled_dot_product_attention"]

# No score of queries and keys up to this overflows.
_MODERATE = 2.0**48
# With fewer queries, a block would spend its time on reading the keys and values.
_FEWEST_QUERIES = 64


def causal_mask(queries: int, keys: int, like: Variable, first: int = 0) -> Variable:
    """Added to the scores, this hides from each query the keys that come after it. The queries
    start at position `first`."""
    return like.new_full((queries, keys), -math.inf).triu(first + 1)


def _softmax_of_visible(scores: Variable) -> Variable:
    """As softmax, but a query that sees no key gets weights of 0 rather than NaN."""
    if scores.shape[-1] == 0:
        return scores
    peaks = scores.detach().amax(-1, keepdim=True)
    if _known_finite(peaks):
        return scores.softmax(-1)
    is_blind = peaks == -math.inf
    return scores.masked_fill(is_blind, 0).softmax(-1).masked_fill(is_blind, 0)


def _without_flaws(x: Variable) -> Variable:
    return x.where(x.isfinite(), 0)


def _flaw_in_rows(x: Variable) -> Variable:
    """NaN for each row that is not finite, and 0 for the others."""
    return (x.detach() * 0).sum(-1, keepdim=True)


def _flaws_seen(query: Variable, key: Variable, value: Variable, visible: Variable) -> Variable:
    """For each result, the NaN or the infinity that reaches it past the mask, or else 0."""
    value = value.detach() + _flaw_in_rows(key)
    seen = visible.expand(*visible.shape[:-1] or (1,), key.shape[-2]).to(value.dtype)
    rises = seen @ (~(value < math.inf)).to(value.dtype)
    falls = seen @ (~(value > -math.inf)).to(value.dtype)
    flaws = rises.masked_fill(rises > 0, math.inf) - falls.masked_fill(falls > 0, math.inf)
    return flaws + _weigh(_flaw_in_rows(query), seen.sum(-1, keepdim=True))


def _attend_past_flaws(
    query: Variable, key: Variable, value: Variable, mask: Variable, dropout_p: float
) -> tuple[Variable, Variable]:
    """A matrix product would carry NaN across the mask, in the gradient too. So it gets zeros in
    place of all that is not finite, and those are put back into the results that see them."""
    visible = mask if mask.dtype is ops.bool else mask != -math.inf
    scores = _without_flaws(query) @ _without_flaws(key).mT
    scores = scores if mask.dtype is ops.bool else scores + mask
    weights = _softmax_of_visible(ops.where(visible, scores, -math.inf))
    weights = functional.dropout(weights, dropout_p) if dropout_p else weights
    result = weights @ _without_flaws(value)
    flaws = _flaws_seen(query, key, value, visible)
    # A factor of 1, through which a flaw reaches the gradient if the loss uses its result.
    return result + _weigh(flaws, result - result.detach() + 1), weights


def attend(
    query: Variable,
    key: Variable,
    value: Variable,
    mask: Variable | None,
    dropout_p: float,
    is_causal: bool = False,
) -> tuple[Variable, Variable]:
    """The result and the weights, for a query that is already scaled.

    The mask is True where a key may be seen, or is added to the scores. If it is causal, it must be
    of the second kind, and every query sees some key.
    """
    if (
        query.itemsize == 2
        and query.is_floating_point()
        and query.dtype is key.dtype is value.dtype
    ):
        # The scores would overflow float16 long before the result does.
        result, weights = attend(
            query.float(), key.float(), value.float(), mask, dropout_p, is_causal
        )
        return result.to(query.dtype), weights.to(query.dtype)
    if mask is None:
        weights = (query @ key.mT).softmax(-1)
    elif not (
        _known_within(query, 0, _MODERATE)
        and _known_within(key, 0, _MODERATE)
        and _known_finite(value)
    ):
        return _attend_past_flaws(query, key, value, mask, dropout_p)
    elif is_causal:
        weights = (query @ key.mT + mask).softmax(-1)
    elif mask.dtype is ops.bool:
        weights = _softmax_of_visible(ops.where(mask, query @ key.mT, -math.inf))
    else:
        weights = _softmax_of_visible(query @ key.mT + mask)
    weights = functional.dropout(weights, dropout_p) if dropout_p else weights
    return weights @ value, weights


def _attend_from(
    query: Variable, key: Variable, value: Variable, mask: Variable | None, first: int | None
) -> Variable:
    """`first` is the position of the first query, if the attention is causal."""
    if first is not None:
        seen = first + query.shape[-2]
        key, value = key[..., :seen, :], value[..., :seen, :]
        mask = causal_mask(query.shape[-2], key.shape[-2], query, first)
    return attend(query, key, value, mask, 0, first is not None)[0]


def _pieces(x: Variable | None, dim: int, length: int, count: int) -> Sequence[Variable | None]:
    """What is broadcast along `dim` goes whole to every block."""
    return [x] * count if x is None or x.ndim < -dim or x.shape[dim] == 1 else x.split(length, dim)


def _attend_in_blocks(operands: Sequence[Any], scores: Sequence[int], is_causal: bool) -> Variable:
    """Cuts the outermost dimension of the scores, and the later ones too if that is not enough."""
    query, key, value, mask = operands
    dim, size, inner = -len(scores), scores[0], math.prod(scores[1:])
    length = block_length(inner, query, _FEWEST_QUERIES if dim == -2 else 0)
    count, first = -(-size // (length or 1)), 0 if is_causal else None
    if dim == -2:
        rows = zip(query.split(length, dim), _pieces(mask, dim, length, count), strict=True)
        blocks = (
            (q, key, value, m, i * length if is_causal else None) for i, (q, m) in enumerate(rows)
        )
        return in_blocks(_attend_from, blocks, dim)
    parts = zip(*(_pieces(x, dim, length or 1, count) for x in operands), strict=True)
    if length:
        return in_blocks(_attend_from, ((*part, first) for part in parts), dim)
    results = [_attend_in_blocks(part, scores[1:], is_causal) for part in parts]
    return results[0] if size == 1 else ops.cat(results, dim)


def attend_without_weights(
    query: Variable,
    key: Variable,
    value: Variable,
    mask: Variable | None,
    dropout_p: float,
    is_causal: bool,
) -> Variable:
    """The result of `attend`, where a causal one is given no mask.

    Weights that would far outweigh the operands exist only a block at a time. Dropout needs them
    all at once, to draw PyTorch's numbers.
    """
    queries, keys = query.size(-2), key.size(-2)
    if queries * keys > 2 * (queries + keys) * query.size(-1) and not dropout_p:
        batch = broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
        scores = (*batch, queries, keys)
        if mask is not None:
            scores = broadcast_shapes(scores, mask.shape)
        is_sound = value.shape[-2] == keys and scores[-2:] == (queries, keys)
        if is_sound and math.prod(scores) > 2 * block_length(1, query):
            return _attend_in_blocks((query, key, value, mask), scores, is_causal)
    if is_causal:
        mask = causal_mask(queries, keys, query)
    elif mask is None and not dropout_p and query.itemsize > 2:
        return (query @ key.mT).softmax(-1) @ value
    return attend(query, key, value, mask, dropout_p, is_causal)[0]


def _share_heads(x: Variable, heads: int) -> Variable:
    if x.shape[-3] == 0 or heads % x.shape[-3]:
        raise RuntimeError(
            f"scaled_dot_product_attention: {x.shape[-3]} heads cannot serve {heads}"
        )
    return x.repeat_interleave(heads // x.shape[-3], -3)


def scaled_dot_product_attention(
    query: Variable,
    key: Variable,
    value: Variable,
    attn_mask: Variable | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Variable:
    """``softmax(query @ key.mT * scale + mask) @ value``, where scale is 1 / sqrt(features).

    A bool mask is True where a key may be seen. With ``enable_gqa``, groups of query heads share
    a head of the keys and values. What the mask hides has no effect, even if it is NaN.
    """
    if not (
        isinstance(query, Variable) and isinstance(key, Variable) and isinstance(value, Variable)
    ):
        found = ", ".join(type(x).__name__ for x in (query, key, value))
        raise TypeError(f"scaled_dot_product_attention: expected three Tensors, but got {found}")
    if attn_mask is None and scale is None and not dropout_p and not enable_gqa:
        result: Variable | None = _short_attention(query, key, value, bool(is_causal))
        if result is not None:
            return result
    fewest = 3 if enable_gqa else 2
    if query.ndim < fewest or key.ndim < fewest or value.ndim < fewest:
        shapes = [list(x.shape) for x in (query, key, value)]
        raise RuntimeError(f"scaled_dot_product_attention: too few dimensions in shapes {shapes}")
    if is_causal and attn_mask is not None:
        raise RuntimeError("scaled_dot_product_attention: give attn_mask or is_causal, not both")
    if enable_gqa:
        key, value = _share_heads(key, query.shape[-3]), _share_heads(value, query.shape[-3])
    query = query * (1 / math.sqrt(query.size(-1) or 1) if scale is None else scale)
    if attn_mask is not None and attn_mask.dtype is not ops.bool:
        if not attn_mask.is_floating_point():
            raise RuntimeError(f"scaled_dot_product_attention: a mask cannot be {attn_mask.dtype}")
        attn_mask = attn_mask.to(query.dtype)
    return attend_without_weights(query, key, value, attn_mask, dropout_p, is_causal)
