"""The transformer (Vaswani and others, 2017)."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from varlib import _varext as ops
from varlib._support.absent import explain_absences
from varlib._varext import Variable
from varlib.nn import functional, init
from varlib.nn.functional._attention import causal_mask
from varlib.nn.functional._multihead import additive, additive_masks, shaped
from varlib.nn.modules._parameters import DeviceOption, DTypeOption
from varlib.nn.modules.activation import GELU, MultiheadAttention, ReLU
from varlib.nn.modules.container import ModuleList
from varlib.nn.modules.dropout import Dropout
from varlib.nn.modules.linear import Linear
from varlib.nn.modules.module import Module
from varlib.nn.modules.normalization import LayerNorm

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]


class _TransformerLayer(Module):
    """A block for each attention and then one for the network, with numbered norms and dropouts."""

    _attentions: tuple[str, ...]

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
            raise RuntimeError(f"{self._get_name()}: no activation is named {activation!r}")
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._attentions:
            setattr(
                self,
                name,
                MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **common),
            )
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        self.norm_first = norm_first
        blocks = range(1, len(self._attentions) + 2)
        for block in blocks:
            setattr(self, f"norm{block}", LayerNorm(d_model, layer_norm_eps, **common))
        for block in blocks:
            setattr(self, f"dropout{block}", Dropout(dropout))
        self.activation = (
            getattr(functional, activation) if isinstance(activation, str) else activation
        )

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
        drop = self.dropout2 if len(self._attentions) == 1 else self.dropout3
        result: Variable = drop(self.linear2(hidden))
        return result


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention and then a two-layer network, each with a residual connection and a norm."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Variable,
        src_mask: Variable | None = None,
        src_key_padding_mask: Variable | None = None,
        is_causal: bool = False,
    ) -> Variable:
        masks = additive_masks(src_mask, src_key_padding_mask, src)
        if self.norm_first:
            src = src + self._sa_block(self.norm1(src), *masks, is_causal=is_causal)
            return src + self._ff_block(self.norm2(src))
        src = self.norm1(src + self._sa_block(src, *masks, is_causal=is_causal))
        result: Variable = self.norm2(src + self._ff_block(src))
        return result


class TransformerDecoderLayer(_TransformerLayer):
    """As TransformerEncoderLayer, with attention to the encoder's ``memory`` in between."""

    _attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Variable,
        memory: Variable,
        tgt_mask: Variable | None = None,
        memory_mask: Variable | None = None,
        tgt_key_padding_mask: Variable | None = None,
        memory_key_padding_mask: Variable | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Variable:
        own = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        across = memory, memory_mask, memory_key_padding_mask, memory_is_causal
        if self.norm_first:
            tgt = tgt + self._sa_block(self.norm1(tgt), *own)
            tgt = tgt + self._mha_block(self.norm2(tgt), *across)
            return tgt + self._ff_block(self.norm3(tgt))
        tgt = self.norm1(tgt + self._sa_block(tgt, *own))
        tgt = self.norm2(tgt + self._mha_block(tgt, *across))
        result: Variable = self.norm3(tgt + self._ff_block(tgt))
        return result

    def _mha_block(
        self,
        x: Variable,
        mem: Variable,
        attn_mask: Variable | None,
        key_padding_mask: Variable | None,
        is_causal: bool = False,
    ) -> Variable:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask}
        attended, *_ = self.multihead_attn(
            x, mem, mem, need_weights=False, is_causal=is_causal, **masks
        )
        result: Variable = self.dropout2(attended)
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
    if mask is None or mask.ndim != 2 or mask.is_meta or ops._level_of(mask):
        return False
    return mask.is_floating_point() and mask.equal(causal_mask(len(mask), len(mask), mask))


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
        has_gap = self.mask_check and ops._all_samples(padded[..., :-1] & ~padded[..., 1:]).any()
        return None if has_gap else padded

    def forward(
        self,
        src: Variable,
        mask: Variable | None = None,
        src_key_padding_mask: Variable | None = None,
        is_causal: bool | None = None,
    ) -> Variable:
        mask, padding = additive_masks(mask, src_key_padding_mask, src)
        is_causal = _is_causal(mask) if is_causal is None else is_causal
        dropped = None
        if mask is None and padding is not None:
            dropped = self._dropped_positions(src, padding)
        if dropped is not None:
            padding = additive(dropped, src)
            src = src.masked_fill(
                shaped(dropped, "the padding mask", [src.shape[:2]])[..., None], 0
            )
        for layer in self.layers:
            src = layer(src, src_mask=mask, src_key_padding_mask=padding, is_causal=is_causal)
        if dropped is not None:
            src = src.masked_fill(dropped[..., None], 0)
        return src if self.norm is None else self.norm(src)


class TransformerDecoder(Module):
    """Copies of a decoder layer, one after another."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(decoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        tgt: Variable,
        memory: Variable,
        tgt_mask: Variable | None = None,
        memory_mask: Variable | None = None,
        tgt_key_padding_mask: Variable | None = None,
        memory_key_padding_mask: Variable | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Variable:
        tgt_is_causal = _is_causal(tgt_mask) if tgt_is_causal is None else tgt_is_causal
        for layer in self.layers:
            tgt = layer(
                tgt,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=tgt_is_causal,
                memory_is_causal=memory_is_causal,
            )
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Module):
    """An encoder and a decoder, each with a last LayerNorm."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Variable], Variable] = "relu",
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        sizes = d_model, nhead, dim_feedforward
        options = dropout, activation, layer_norm_eps, batch_first, norm_first, bias, device, dtype

        def stack(kind: Any, layer: Any, count: int) -> Any:
            norm = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
            return kind(layer(*sizes, *options), count, norm)

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Variable,
        tgt: Variable,
        src_mask: Variable | None = None,
        tgt_mask: Variable | None = None,
        memory_mask: Variable | None = None,
        src_key_padding_mask: Variable | None = None,
        tgt_key_padding_mask: Variable | None = None,
        memory_key_padding_mask: Variable | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Variable:
        if not src.shape[-1] == tgt.shape[-1] == self.d_model:
            raise RuntimeError(
                f"Transformer: {src.shape} and {tgt.shape} must end in {self.d_model}"
            )
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        result: Variable = self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )
        return result

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: DeviceOption = None, dtype: DTypeOption = None
    ) -> Variable:
        """The causal mask: -inf above the diagonal, and 0 elsewhere."""
        return causal_mask(sz, sz, ops.empty(0, device=device, dtype=dtype))


if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
