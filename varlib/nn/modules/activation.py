"""Activation functions as layers, and multi-head attention, which PyTorch counts among them."""

from typing import TYPE_CHECKING

from varlib._support.exports import defined_names
from varlib._varext import Variable
from varlib.nn import functional, init
from varlib.nn.functional._multihead import attend_by_heads
from varlib.nn.modules._parameters import DeviceOption, DTypeOption, add_parameter, new_parameter
from varlib.nn.modules.linear import NonDynamicallyQuantizableLinear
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


class RReLU(_Activation):
    """LeakyReLU with slopes that training draws between two bounds, and otherwise their mean."""

    _shown = ("lower", "upper")

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        super().__init__()
        self.lower, self.upper, self.inplace = lower, upper, inplace

    def forward(self, input: Variable) -> Variable:
        return functional.rrelu(input, self.lower, self.upper, self.training, self.inplace)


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


class Softmax2d(Module):
    """The softmax over the channels of each pixel."""

    def forward(self, input: Variable) -> Variable:
        if input.ndim not in (3, 4):
            raise ValueError(f"Softmax2d: expected 3 or 4 dimensions, not {input.shape}")
        return functional.softmax(input, -3)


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
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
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
        return attend_by_heads(
            self,
            (query, key, value),
            key_padding_mask,
            need_weights,
            attn_mask,
            average_attn_weights,
            is_causal,
        )


if not TYPE_CHECKING:
    __all__ = defined_names(globals())
