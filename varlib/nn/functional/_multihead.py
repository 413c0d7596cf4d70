"""Multi-head attention. A `layer` is a MultiheadAttention, or anything with its attributes."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from varlib import _varext as ops
from varlib._support.mistakes import warn
from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.functional._attention import attend, attend_without_weights

__all__ = ["multi_head_attention_forward"]


def additive(mask: Variable | None, like: Variable) -> Variable | None:
    """The mask as a term of the scores. Here a bool mask is True where a key is hidden."""
    if mask is None or mask.dtype is like.dtype:
        return mask
    if mask.dtype is ops.bool:
        return like.new_zeros(mask.shape).masked_fill_(mask, -math.inf)
    if not mask.is_floating_point():
        raise AssertionError(f"MultiheadAttention: a mask cannot be {mask.dtype}")
    return mask.to(like.dtype)


def additive_masks(
    mask: Variable | None, padding: Variable | None, like: Variable
) -> tuple[Variable | None, Variable | None]:
    if mask is not None and padding is not None and mask.dtype is not padding.dtype:
        warn(
            f"MultiheadAttention: the mask is {mask.dtype} and the padding mask {padding.dtype}. "
            "A bool mask hides keys, but a floating point one is added to their scores"
        )
    return additive(mask, like), additive(padding, like)


def shaped(mask: Variable, name: str, shapes: list[tuple[int, ...]]) -> Variable:
    if mask.shape not in shapes:
        raise RuntimeError(f"MultiheadAttention: {name} is {mask.shape}, not one of {shapes}")
    return mask


def _project(layer: Any, query: Variable, key: Variable, value: Variable) -> list[Variable]:
    packed, bias = layer.in_proj_weight, layer.in_proj_bias
    if packed is not None and query is key is value:
        return list(functional.linear(query, packed, bias).chunk(3, -1))
    separate = layer.q_proj_weight, layer.k_proj_weight, layer.v_proj_weight
    weights = separate if packed is None else packed.chunk(3)
    biases = (None,) * 3 if bias is None else bias.chunk(3)
    return list(map(functional.linear, (query, key, value), weights, biases))


def _with_extra_keys(layer: Any, x: Variable, learned: Variable | None) -> Variable:
    extras = [] if learned is None else [learned.expand(len(x), 1, -1)]
    extras += [x.new_zeros(len(x), 1, layer.embed_dim)] if layer.add_zero_attn else []
    return ops.cat([x, *extras], 1)


def _split_heads(layer: Any, x: Variable) -> Variable:
    heads = x.view(*x.shape[:2], layer.num_heads, layer.embed_dim // layer.num_heads)
    return heads.transpose(1, 2)


def _joint_mask(
    layer: Any, q: Variable, keys: int, attn_mask: Variable | None, padding: Variable | None
) -> Any:
    """Both masks as one term, which broadcasts to [batch, heads, queries, keys]."""
    batch, queries, _ = q.shape
    attn_mask, padding = additive_masks(attn_mask, padding, q)
    mask = None
    if attn_mask is not None:
        shapes = [(queries, keys), (batch * layer.num_heads, queries, keys)]
        mask = shaped(attn_mask, "attn_mask", shapes)
        mask = mask.unflatten(0, (batch, layer.num_heads)) if mask.ndim == 3 else mask
    if padding is not None:
        term = shaped(padding, "key_padding_mask", [(batch, keys)])[:, None, None]
        mask = term if mask is None else mask + term
    return mask


def _batch_first(layer: Any, x: Variable) -> Variable:
    return x[None] if x.ndim == 2 else x if layer.batch_first else x.transpose(0, 1)


def attend_by_heads(
    layer: Any,
    inputs: tuple[Variable, Variable, Variable],
    key_padding_mask: Variable | None,
    need_weights: bool,
    attn_mask: Variable | None,
    average_attn_weights: bool,
    is_causal: bool,
    static: Sequence[Variable | None] | None = None,
) -> tuple[Variable, Variable | None]:
    """`static` may have keys and values that are already projected, with the batch first."""
    query, key, value = inputs
    shapes = query.shape, key.shape, value.shape
    if query.ndim not in (2, 3) or key.ndim != query.ndim or shapes[1][:-1] != shapes[2][:-1]:
        raise AssertionError(f"MultiheadAttention: the shapes {shapes} do not go together")
    if is_causal and attn_mask is None:
        raise RuntimeError("MultiheadAttention: is_causal describes attn_mask, which is missing")
    is_batched = query.ndim == 3
    if key_padding_mask is not None and not is_batched:
        key_padding_mask = key_padding_mask[None]
    q, k, v = (_batch_first(layer, x) for x in _project(layer, query, key, value))
    if static is not None:
        k, v = (x if given is None else given for x, given in zip((k, v), static, strict=True))
    if len(q) != len(k):
        raise RuntimeError(f"MultiheadAttention: the batches of shapes {shapes} differ")
    mask, extra_keys = None, (layer.bias_k is not None) + bool(layer.add_zero_attn)
    needs_no_mask = is_causal and key_padding_mask is None and not need_weights
    if not needs_no_mask and (attn_mask is not None or key_padding_mask is not None):
        mask = _joint_mask(layer, q, k.shape[1], attn_mask, key_padding_mask)
        mask = functional.pad(mask, (0, extra_keys)) if extra_keys else mask
    if extra_keys:
        k, v = _with_extra_keys(layer, k, layer.bias_k), _with_extra_keys(layer, v, layer.bias_v)

    q, k, v = (_split_heads(layer, x) for x in (q, k, v))
    dropout_p = layer.dropout if layer.training else 0
    q = q / math.sqrt(q.shape[-1])
    if need_weights:
        merged, weights = attend(q, k, v, mask, dropout_p)
    else:
        merged = attend_without_weights(q, k, v, mask, dropout_p, needs_no_mask)
    # The length is outermost in memory, as in PyTorch, since dropout draws in that order.
    merged = merged.permute(2, 0, 1, 3).flatten(2)
    output = functional.linear(merged, layer.out_proj.weight, layer.out_proj.bias)
    if not is_batched:
        output = output[:, 0]
    elif layer.batch_first:
        output = output.transpose(0, 1)
    if not need_weights:
        return output, None
    weights = weights.mean(1) if average_attn_weights else weights
    return output, weights if is_batched else weights[0]


def _joined_heads(x: Variable | None, heads: int) -> Variable | None:
    return None if x is None else x.unflatten(0, (-1, heads)).transpose(1, 2).flatten(2)


def multi_head_attention_forward(
    query: Variable,
    key: Variable,
    value: Variable,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Variable | None,
    in_proj_bias: Variable | None,
    bias_k: Variable | None,
    bias_v: Variable | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Variable,
    out_proj_bias: Variable | None,
    training: bool = True,
    key_padding_mask: Variable | None = None,
    need_weights: bool = True,
    attn_mask: Variable | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Variable | None = None,
    k_proj_weight: Variable | None = None,
    v_proj_weight: Variable | None = None,
    static_k: Variable | None = None,
    static_v: Variable | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Variable, Variable | None]:
    """What MultiheadAttention computes, over [length, batch, features].

    `static_k` and `static_v`, of [batch * heads, length, features of a head], replace the projected
    keys and values.
    """
    if query.size(-1) != embed_dim_to_check or num_heads < 1 or embed_dim_to_check % num_heads:
        raise AssertionError(
            f"multi_head_attention_forward: a query of {list(query.shape)} does not have "
            f"{embed_dim_to_check} features for {num_heads} heads"
        )
    if bias_k is not None and (static_k is not None or static_v is not None):
        raise AssertionError("multi_head_attention_forward: static keys take no bias_k")
    layer = SimpleNamespace(
        embed_dim=embed_dim_to_check,
        num_heads=num_heads,
        in_proj_weight=None if use_separate_proj_weight else in_proj_weight,
        in_proj_bias=in_proj_bias,
        q_proj_weight=q_proj_weight,
        k_proj_weight=k_proj_weight,
        v_proj_weight=v_proj_weight,
        bias_k=bias_k,
        bias_v=bias_v,
        add_zero_attn=add_zero_attn,
        dropout=dropout_p,
        out_proj=SimpleNamespace(weight=out_proj_weight, bias=out_proj_bias),
        training=training,
        batch_first=False,
    )
    options = key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
    static = [_joined_heads(x, num_heads) for x in (static_k, static_v)]
    return attend_by_heads(layer, (query, key, value), *options, static)
