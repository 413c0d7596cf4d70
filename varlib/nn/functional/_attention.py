"""Scaled dot-product attention (Vaswani and others, 2017)."""

import math

from varlib import _varext as ops
from varlib._functions import _known_finite, _known_within, _weigh
from varlib._varext import Variable
from varlib.nn import functional

__all__ = ["scaled_dot_product_attention"]

# No score of queries and keys up to this overflows.
_MODERATE = 2.0**48


def causal_mask(queries: int, keys: int, like: Variable) -> Variable:
    """Added to the scores, this hides from each query the keys that come after it."""
    return like.new_full((queries, keys), -math.inf).triu(1)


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
    if min(query.ndim, key.ndim, value.ndim) < 2 + enable_gqa:
        shapes = [list(x.shape) for x in (query, key, value)]
        raise RuntimeError(f"scaled_dot_product_attention: too few dimensions in shapes {shapes}")
    if is_causal and attn_mask is not None:
        raise RuntimeError("scaled_dot_product_attention: give attn_mask or is_causal, not both")
    if enable_gqa:
        key, value = _share_heads(key, query.shape[-3]), _share_heads(value, query.shape[-3])
    query = query * (1 / math.sqrt(query.shape[-1] or 1) if scale is None else scale)
    if is_causal:
        attn_mask = causal_mask(query.shape[-2], key.shape[-2], query)
    elif attn_mask is not None and attn_mask.dtype is not ops.bool:
        if not attn_mask.is_floating_point():
            raise RuntimeError(f"scaled_dot_product_attention: a mask cannot be {attn_mask.dtype}")
        attn_mask = attn_mask.to(query.dtype)
    return attend(query, key, value, attn_mask, dropout_p, is_causal)[0]
