"""Activations that build on the kernels of src/ops/elementwise/activations.c."""

from __future__ import annotations

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Flag, Operand, Tensor, composed, dtype
from varlib._composed.operands import check_floating
from varlib._support.mistakes import warn
from varlib._varext import float64

__all__ = [
    "celu",
    "celu_",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_softmax",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "rrelu_",
    "selu",
    "selu_",
    "sigmoid",
    "silu",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
    "threshold_",
]

celu = ops.nn_functional_celu
elu = ops.nn_functional_elu
gelu = ops.nn_functional_gelu
glu = ops.nn_functional_glu
hardshrink = ops.nn_functional_hardshrink
hardsigmoid = ops.nn_functional_hardsigmoid
hardswish = ops.nn_functional_hardswish
hardtanh = ops.nn_functional_hardtanh
leaky_relu = ops.nn_functional_leaky_relu
log_softmax = ops.nn_functional_log_softmax
logsigmoid = ops.nn_functional_logsigmoid
mish = ops.nn_functional_mish
prelu = ops.nn_functional_prelu
relu = ops.nn_functional_relu
relu6 = ops.nn_functional_relu6
selu = ops.nn_functional_selu
silu = ops.nn_functional_silu
softmax = ops.nn_functional_softmax
softplus = ops.nn_functional_softplus
softshrink = ops.nn_functional_softshrink
softsign = ops.nn_functional_softsign
threshold = ops.nn_functional_threshold
sigmoid = ops.sigmoid
tanh = ops.tanh

_activation = composed(FUNCTION, namespace="nn.functional")


def relu_(input: Tensor) -> Tensor:
    """relu, in place."""
    return relu(input, True)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """leaky_relu, in place."""
    return leaky_relu(input, negative_slope, True)


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """elu, in place."""
    return elu(input, alpha, True)


def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """celu, in place."""
    return celu(input, alpha, True)


def selu_(input: Tensor) -> Tensor:
    """selu, in place."""
    return selu(input, True)


def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """hardtanh, in place."""
    return hardtanh(input, min_val, max_val, True)


def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """threshold, in place."""
    return ops.nn_functional_threshold(input, threshold, value, True)


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtype | None = None
) -> Tensor:
    """softmax of -input."""
    return softmax(ops.neg(input), dim, _stacklevel + 1, dtype)


@_activation
def tanhshrink(input: Tensor) -> Tensor:
    """x - tanh(x) for each element x."""
    return input - input.tanh()


@_activation
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: Flag = False,
) -> Tensor:
    """leaky_relu with a slope that training draws for each element. Otherwise it is their mean."""
    if not lower <= upper:
        raise RuntimeError(f"lower {lower} must be at most upper {upper}")
    if not training or input.is_meta:
        return leaky_relu(input, (lower + upper) / 2, inplace)
    check_floating(input)
    leaks = input <= 0  # only these take a number from the generator
    draws = input.new_empty(int(leaks.sum()), dtype=float64).uniform_(lower, upper)
    slopes = ops.ones_like(input).masked_scatter(leaks, draws.to(input.dtype))
    if inplace:
        return input.mul_(slopes)
    # Unlike a product, prelu has a second derivative by the input.
    return ops.nn_functional_prelu(input.reshape(1, input.numel()), slopes.flatten()).view_as(input)


def rrelu_(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Tensor:
    """rrelu, in place."""
    return rrelu(input, lower, upper, training, True)


# A plain function, since `tau` may be a Variable that is learned and an Operand has no default.
def gumbel_softmax(
    logits: Tensor, tau: Operand = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A differentiable draw of a category at temperature `tau` (Jang, Gu and Poole, 2017).

    With `hard` the result is one-hot, and has the gradient of the soft draw.
    """
    if not logits.is_floating_point():
        raise NotImplementedError(f"gumbel_softmax: not implemented for dtype {logits.dtype}")
    if eps != 1e-10:
        warn("gumbel_softmax: eps has no effect, as in PyTorch")
    soft = ((logits - logits.new_empty(logits.shape).exponential_().log()) / tau).softmax(dim)
    if not hard:
        return soft
    one_hot = ops.zeros_like(soft).scatter_(dim, soft.argmax(dim, keepdim=True), 1)
    return one_hot + (soft - soft.detach())
