"""Activation functions as layers, and multi-head attention, which PyTorch counts among them."""

import math
from typing import TYPE_CHECKING, Any

from varlib import _varext as ops
from varlib._support.exports import defined_names
from varlib._support.mistakes import warn
from varlib._varext import Variable
from varlib.nn import functional, init
from varlib.nn.functional._attention import attend, causal_mask
from varlib.nn.modules._parameters import DeviceOption, DTypeOption, add_parameter, new_parameter
from varlib.nn.modules.linear import Linear
from varlib.nn.modules.module import Module


class _Activation(Module):
    """A layer whose repr lists the settings that it names, and `inplace` if that is on."""

    _shown: tuple[str, ...] = ()
    inplace = False

    def extra_repr(self) -> str:
        names = [*self._shown, "inplace"] if self.inplace else self._shown
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


class _InPlace(Module):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace


class ReLU(_InPlace, _Activation):
    """max(x, 0)."""

    def forward(self, input: Variable) -> Variable:
        return functional.relu(input, self.inplace)


class LeakyReLU(_Activation):
    """x, times ``negative_slope`` where it is negative."""

    _shown = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: Variable) -> Variable:
        return functional.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(_Activation):
    """x, or alpha (exp(x) - 1) where it is negative."""

    _shown = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Variable) -> Variable:
        return functional.elu(input, self.alpha, self.inplace)


class CELU(_Activation):
    """x, or alpha (exp(x / alpha) - 1) where it is negative."""

    _shown = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Variable) -> Variable:
        return functional.celu(input, self.alpha, self.inplace)


class SELU(_InPlace, _Activation):
    """The ELU that is scaled to keep a mean of 0 and a variance of 1."""

    def forward(self, input: Variable) -> Variable:
        return functional.selu(input, self.inplace)


class GELU(_Activation):
    """x times the normal distribution function of x."""

    _shown = ("approximate",)

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Variable) -> Variable:
        return functional.gelu(input, approximate=self.approximate)


class SiLU(_InPlace, _Activation):
    """x sigmoid(x)."""

    def forward(self, input: Variable) -> Variable:
        return functional.silu(input, self.inplace)


class Mish(_InPlace, _Activation):
    """x tanh(softplus(x))."""

    def forward(self, input: Variable) -> Variable:
        return functional.mish(input, self.inplace)


class Hardtanh(_Activation):
    """x, held between two values."""

    _shown: tuple[str, ...] = ("min_val", "max_val")

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        if max_val <= min_val:
            raise AssertionError(f"Hardtanh: max_val {max_val} must be above min_val {min_val}")
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, input: Variable) -> Variable:
        return functional.hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(Hardtanh):
    """x, held between 0 and 6."""

    _shown = ()
    min_val, max_val = 0.0, 6.0  # version 1 pickles lack them

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


class Threshold(_Activation):
    """x where it is above the threshold, and ``value`` elsewhere."""

    _shown = ("threshold", "value")

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__()
        self.threshold, self.value, self.inplace = threshold, value, inplace

    def forward(self, input: Variable) -> Variable:
        return functional.threshold(input, self.threshold, self.value, self.inplace)


class Softplus(_Activation):
    """log(1 + exp(beta x)) / beta."""

    _shown = ("beta", "threshold")

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Variable) -> Variable:
        return functional.softplus(input, self.beta, self.threshold)


class Softsign(_Activation):
    """x / (1 + abs(x))."""

    def forward(self, input: Variable) -> Variable:
        return functional.softsign(input)


class LogSigmoid(_Activation):
    """log(sigmoid(x))."""

    def forward(self, input: Variable) -> Variable:
        return functional.logsigmoid(input)


class Sigmoid(_Activation):
    """1 / (1 + exp(-x))."""

    def forward(self, input: Variable) -> Variable:
        return input.sigmoid()


class Tanh(_Activation):
    """The hyperbolic tangent."""

    def forward(self, input: Variable) -> Variable:
        return input.tanh()


class _AlongDim(_Activation):
    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class Softmax(_AlongDim):
    """exp(x), scaled to add up to 1 along ``dim``."""

    def forward(self, input: Variable) -> Variable:
        return functional.softmax(input, self.dim)


class Softmin(_AlongDim):
    """The softmax of -x."""

    def forward(self, input: Variable) -> Variable:
        return functional.softmin(input, self.dim)


class LogSoftmax(_AlongDim):
    """The logarithm of the softmax."""

    def forward(self, input: Variable) -> Variable:
        return functional.log_softmax(input, self.dim)


class GLU(_Activation):
    """The first half along ``dim``, times the sigmoid of the second."""

    _shown = ("dim",)

    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Variable) -> Variable:
        return functional.glu(input, self.dim)


class Hardsigmoid(_InPlace):
    """x / 6 + 1 / 2, held between 0 and 1."""

    def forward(self, input: Variable) -> Variable:
        return functional.hardsigmoid(input, self.inplace)


class Hardswish(_InPlace):
    """x hardsigmoid(x)."""

    def forward(self, input: Variable) -> Variable:
        return functional.hardswish(input, self.inplace)


class _Shrink(Module):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def extra_repr(self) -> str:
        return str(self.lambd)


class Hardshrink(_Shrink):
    """x, or 0 where it is within ``lambd`` of 0."""

    def forward(self, input: Variable) -> Variable:
        return functional.hardshrink(input, self.lambd)


class Softshrink(_Shrink):
    """x, moved towards 0 by up to ``lambd``."""

    def forward(self, input: Variable) -> Variable:
        return functional.softshrink(input, self.lambd)


class Tanhshrink(_Activation):
    """x - tanh(x)."""

    def forward(self, input: Variable) -> Variable:
        return functional.tanhshrink(input)


class PReLU(_Activation):
    """x, times a learned slope where it is negative: one slope, or one for each channel."""

    _shown = ("num_parameters",)

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = new_parameter([num_parameters], device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set every slope to ``init``."""
        self.weight.detach().fill_(self.init)

    def forward(self, input: Variable) -> Variable:
        return functional.prelu(input, self.weight)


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
        separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        for weight in self.in_proj_weight, *separate:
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
        heads = x.view(*x.shape[:2], self.num_heads, self.embed_dim // self.num_heads)
        return heads.transpose(1, 2)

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


if not TYPE_CHECKING:
    __all__ = defined_names(globals())
