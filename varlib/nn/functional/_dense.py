"""The functions of fully connected layers."""

from __future__ import annotations

from varlib import _functions
from varlib._composed.compose import FUNCTION, ONE_DTYPE, Tensor, composed
from varlib.nn.functional._checks import check_parameter

__all__ = ["bilinear", "linear"]

linear = _functions.nn_functional_linear


@composed(FUNCTION | ONE_DTYPE, namespace="nn.functional")
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k] for each output k, over the last dimension."""
    widths = (*input1.shape[-1:], *input2.shape[-1:])
    if weight.ndim != 3 or weight.shape[1:] != widths or input1.shape[:-1] != input2.shape[:-1]:
        raise RuntimeError(
            f"inputs of shapes {list(input1.shape)} and {list(input2.shape)} do not suit a weight "
            f"of {list(weight.shape)}"
        )
    check_parameter("bias", bias, weight.shape[:1], input1)
    products = input1[..., :, None] * input2[..., None, :]
    return linear(products.flatten(-2), weight.flatten(1), bias)
