"""Folding a batch norm in evaluation mode into the layer before it."""

import copy
from typing import Any

from varlib._varext import Variable
from varlib.nn.modules.module import Module
from varlib.nn.parameter import Parameter
from varlib.nn.utils._members import AnyModule

__all__ = [
    "fuse_conv_bn_eval",
    "fuse_conv_bn_weights",
    "fuse_linear_bn_eval",
    "fuse_linear_bn_weights",
]


def fuse_conv_bn_weights(
    conv_w: Variable,
    conv_b: Variable | None,
    bn_rm: Variable,
    bn_rv: Variable,
    bn_eps: float,
    bn_w: Variable | None,
    bn_b: Variable | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and the bias of a convolution that includes the batch norm after it."""
    scale = (bn_rv + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
    shape = [-1 if dim == transpose else 1 for dim in range(conv_w.ndim)]
    weight = conv_w * scale.view(shape)
    bias = (-bn_rm if conv_b is None else conv_b - bn_rm) * scale + (0 if bn_b is None else bn_b)
    return (
        Parameter(weight.to(conv_w.dtype), conv_w.requires_grad),
        Parameter(
            bias.to((conv_w if conv_b is None else conv_b).dtype),
            conv_b is not None and conv_b.requires_grad,
        ),
    )


def fuse_linear_bn_weights(
    linear_w: Variable,
    linear_b: Variable | None,
    bn_rm: Variable,
    bn_rv: Variable,
    bn_eps: float,
    bn_w: Variable | None,
    bn_b: Variable | None,
) -> tuple[Parameter, Parameter]:
    """The weight and the bias of a linear layer that includes the batch norm after it."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_conv_bn_eval(conv: AnyModule, bn: Module, transpose: bool = False) -> AnyModule:
    """A copy of `conv` that computes ``bn(conv(x))``. Both must be in evaluation mode."""
    if conv.training or bn.training or bn.running_mean is None:
        raise AssertionError("fusing needs evaluation mode, and a batch norm that keeps statistics")
    fused: Any = copy.deepcopy(conv)
    norm = bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias
    fused.weight, fused.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *norm, transpose)
    return fused  # type: ignore[no-any-return]


def fuse_linear_bn_eval(linear: AnyModule, bn: Module) -> AnyModule:
    """A copy of `linear` that computes ``bn(linear(x))``. Both must be in evaluation mode."""
    return fuse_conv_bn_eval(linear, bn)
