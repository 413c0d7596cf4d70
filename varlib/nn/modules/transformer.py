"""Multi-head attention, and the encoder of a transformer (Vaswani and others, 2017)."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

from varlib import _varext as ops
from varlib._support.mistakes import warn
from varlib._varext import Variable
from varlib.nn import functional, init
from varlib.nn.functional._attention import attend, causal_mask
from varlib.nn.modules._parameters import DeviceOption, DTypeOption, add_parameter
from varlib.nn.modules.activation import GELU, ReLU
from varlib.nn.modules.container import ModuleList
from varlib.nn.modules.dropout import Dropout
from varlib.nn.modules.linear import Linear
from varlib.nn.modules.module import Module
from varlib.nn.modules.normalization import LayerNorm

__all__ = ["MultiheadAttention", "TransformerEncoder", "TransformerEncoderLayer"]


def _additive(mask: Variable | None, like: Variable) -> Variable | None:
    """The mask as a term of the scores. Here a bool mask is True where a key is hidden."""
    if mask is None or mask.dtype is like.dtype:
        return mask
    if mask.dtype is ops.bool:
        return like.new_zeros(mask.shape).masked_fill_(mask, -math.inf)
    if not mask.is_floating_point():
        raise AssertionError(f"MultiheadAttention: a mask cannot be {mask.dtype}")
    return mask.to(like.dtype)


def _additive_masks(
    mask: Variable | None, padding: Variable | None, like: Variable
) -> tuple[Variable | None, Variable | None]:
    if mask is not None and padding is not None and mask.dtype is not padding.dtype:
        warn(
            f"MultiheadAttention: the mask is {mask.dtype} and the padding mask {padding.dtype}. "
            "A bool mask hides keys, but a floating point one is added to their scores"
        )
    return _additive(mask, like), _additive(padding, like)


def _shaped(mask: Variable, name: str, shapes: list[tuple[int, ...]]) -> Variable:
    if mask.shape not in shapes:
        raise RuntimeError(f"MultiheadAttention: {name} is {mask.shape}, not one of {shapes}")
    return mask


class MultiheadAttention(Module):
    """Attention by several heads, over [length, batch, features] or with the batch first."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0 or embed_dim % num_heads:
            error = ValueError if min(embed_dim, num_heads) <= 0 else AssertionError
            raise error(f"MultiheadAttention: {num_heads} heads cannot share {embed_dim} features")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        is_packed = self.kdim == self.vdim == embed_dim
        for name, shape, wanted in (
            ("q_proj_weight", (embed_dim, embed_dim), not is_packed),
            ("k_proj_weight", (embed_dim, self.kdim), not is_packed),
            ("v_proj_weight", (embed_dim, self.vdim), not is_packed),
            ("in_proj_weight", (3 * embed_dim, embed_dim), is_packed),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ):
            add_parameter(self, name, shape if wanted else None, device, dtype)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for weight in (
            self.in_proj_weight,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
        ):
            if weight is not None:
                init.xavier_uniform_(weight)
        if self.in_proj_bias is not None:
            init.zeros_(self.in_proj_bias)
            init.zeros_(self.out_proj.bias)
        for extra_key in self.bias_k, self.bias_v:
            if extra_key is not None:
                init.xavier_normal_(extra_key)

    def _project(self, query: Variable, key: Variable, value: Variable) -> list[Variable]:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is not None and query is key is value:
            return list(functional.linear(query, packed, bias).chunk(3, -1))
        separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights = separate if packed is None else packed.chunk(3)
        biases = (None,) * 3 if bias is None else bias.chunk(3)
        return list(map(functional.linear, (query, key, value), weights, biases))

    def _with_extra_keys(self, x: Variable, learned: Variable | None) -> Variable:
        extras = [] if learned is None else [learned.expand(len(x), 1, -1)]
        extras += [x.new_zeros(len(x), 1, self.embed_dim)] if self.add_zero_attn else []
        return ops.cat([x, *extras], 1)

    def _split_heads(self, x: Variable) -> Variable:
        return x.view(*x.shape[:2], self.num_heads, self.embed_dim // self.num_heads).transpose(
            1, 2
        )

    def _joint_mask(
        self, q: Variable, keys: int, attn_mask: Variable | None, padding: Variable | None
    ) -> Any:
        """Both masks as one term, which broadcasts to [batch, heads, queries, keys]."""
        batch, queries, _ = q.shape
        attn_mask, padding = _additive_masks(attn_mask, padding, q)
        mask = None
        if attn_mask is not None:
            shapes = [(queries, keys), (batch * self.num_heads, queries, keys)]
            mask = _shaped(attn_mask, "attn_mask", shapes)
            mask = mask.unflatten(0, (batch, self.num_heads)) if mask.ndim == 3 else mask
        if padding is not None:
            term = _shaped(padding, "key_padding_mask", [(batch, keys)])[:, None, None]
            mask = term if mask is None else mask + term
        return mask

    def _batch_first(self, x: Variable) -> Variable:
        return x[None] if x.ndim == 2 else x if self.batch_first else x.transpose(0, 1)

    def forward(
        self,
        query: Variable,
        key: Variable,
        value: Variable,
        key_padding_mask: Variable | None = None,
        need_weights: bool = True,
        attn_mask: Variable | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Variable, Variable | None]:
        """The output, and the attention weights.

        ``is_causal`` promises that ``attn_mask`` is the causal one, which may then go unread.
        """
        shapes = query.shape, key.shape, value.shape
        if query.ndim not in (2, 3) or key.ndim != query.ndim or shapes[1][:-1] != shapes[2][:-1]:
            raise AssertionError(f"MultiheadAttention: the shapes {shapes} do not go together")
        if is_causal and attn_mask is None:
            raise RuntimeError(
                "MultiheadAttention: is_causal describes attn_mask, which is missing"
            )
        is_batched = query.ndim == 3
        if key_padding_mask is not None and not is_batched:
            key_padding_mask = key_padding_mask[None]
        q, k, v = map(self._batch_first, self._project(query, key, value))
        if len(q) != len(k):
            raise RuntimeError(f"MultiheadAttention: the batches of shapes {shapes} differ")
        mask, extra_keys = None, (self.bias_k is not None) + bool(self.add_zero_attn)
        if is_causal and key_padding_mask is None and not need_weights:
            mask = causal_mask(q.shape[1], k.shape[1] + extra_keys, q)
        elif attn_mask is not None or key_padding_mask is not None:
            mask = self._joint_mask(q, k.shape[1], attn_mask, key_padding_mask)
            mask = functional.pad(mask, (0, extra_keys)) if extra_keys else mask
        if extra_keys:
            k, v = self._with_extra_keys(k, self.bias_k), self._with_extra_keys(v, self.bias_v)

        q, k, v = map(self._split_heads, (q, k, v))
        dropout_p = self.dropout if self.training else 0
        merged, weights = attend(q / math.sqrt(q.shape[-1]), k, v, mask, dropout_p)
        # The length is outermost in memory, as in PyTorch, since dropout draws in that order.
        merged = merged.permute(2, 0, 1, 3).flatten(2)
        output = functional.linear(merged, self.out_proj.weight, self.out_proj.bias)
        if not is_batched:
            output = output[:, 0]
        elif self.batch_first:
            output = output.transpose(0, 1)
        if not need_weights:
            return output, None
        weights = weights.mean(1) if average_attn_weights else weights
        return output, weights if is_batched else weights[0]


class TransformerEncoderLayer(Module):
    """Self-attention and then a two-layer network, each with a residual connection and a norm."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Variable], Variable] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise RuntimeError(f"TransformerEncoderLayer: no activation is named {activation!r}")
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, batch_first=batch_first, **common
        )
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        self.norm_first = norm_first
        self.norm1 = LayerNorm(d_model, layer_norm_eps, **common)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, **common)
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        self.activation = (
            getattr(functional, activation) if isinstance(activation, str) else activation
        )

    def forward(
        self,
        src: Variable,
        src_mask: Variable | None = None,
        src_key_padding_mask: Variable | None = None,
        is_causal: bool = False,
    ) -> Variable:
        masks = _additive_masks(src_mask, src_key_padding_mask, src)
        if self.norm_first:
            src = src + self._sa_block(self.norm1(src), *masks, is_causal=is_causal)
            return src + self._ff_block(self.norm2(src))
        src = self.norm1(src + self._sa_block(src, *masks, is_causal=is_causal))
        result: Variable = self.norm2(src + self._ff_block(src))
        return result

    def _sa_block(
        self,
        x: Variable,
        attn_mask: Variable | None,
        key_padding_mask: Variable | None,
        is_causal: bool = False,
    ) -> Variable:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask}
        attended, *_ = self.self_attn(x, x, x, need_weights=False, is_causal=is_causal, **masks)
        result: Variable = self.dropout1(attended)
        return result

    def _ff_block(self, x: Variable) -> Variable:
        hidden = self.dropout(self.activation(self.linear1(x)))
        result: Variable = self.dropout2(self.linear2(hidden))
        return result


def _can_drop_padding(layer: Module) -> bool:
    """Whether PyTorch's encoder would run this layer on sequences without their padding."""
    if not isinstance(layer, TransformerEncoderLayer):
        return False
    attention, activation = layer.self_attn, layer.activation
    return (
        not layer.norm_first
        and (
            activation in (functional.relu, functional.gelu) or isinstance(activation, (ReLU, GELU))
        )
        and layer.norm1.eps == layer.norm2.eps
        and attention.batch_first
        and attention.in_proj_weight is not None
        and attention.in_proj_bias is not None
        and attention.num_heads % 2 == 0
    )


def _is_causal(mask: Variable | None) -> bool:
    if mask is None or mask.ndim != 2 or mask.is_meta:
        return False
    return mask.equal(causal_mask(len(mask), len(mask), mask))


class TransformerEncoder(Module):
    """Copies of an encoder layer, one after another.

    With ``enable_nested_tensor``, inference gives zeros at the padded ends of sequences, before the
    last ``norm``, wherever PyTorch does. ``mask_check`` first checks that only ends are padded.
    """

    use_nested_tensor, mask_check = False, True  # version 1 pickles lack them

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check
        self.use_nested_tensor = enable_nested_tensor and _can_drop_padding(encoder_layer)

    def _dropped_positions(self, src: Variable, padding: Variable) -> Variable | None:
        if (
            not self.use_nested_tensor
            or src.ndim != 3
            or not self.layers
            or self.layers[0].training
        ):
            return None
        inputs = src, *self.layers[0].parameters()
        if ops.is_grad_enabled() and any(x.requires_grad for x in inputs):
            return None
        padded = padding != 0
        has_gap = self.mask_check and (padded[..., :-1] & ~padded[..., 1:]).any()
        return None if has_gap else padded

    def forward(
        self,
        src: Variable,
        mask: Variable | None = None,
        src_key_padding_mask: Variable | None = None,
        is_causal: bool | None = None,
    ) -> Variable:
        mask, padding = _additive_masks(mask, src_key_padding_mask, src)
        is_causal = _is_causal(mask) if is_causal is None else is_causal
        dropped = None
        if mask is None and padding is not None:
            dropped = self._dropped_positions(src, padding)
        if dropped is not None:
            padding = _additive(dropped, src)
            src = src.masked_fill(
                _shaped(dropped, "the padding mask", [src.shape[:2]])[..., None], 0
            )
        for layer in self.layers:
            src = layer(src, src_mask=mask, src_key_padding_mask=padding, is_causal=is_causal)
        if dropped is not None:
            src = src.masked_fill(dropped[..., None], 0)
        return src if self.norm is None else self.norm(src)
