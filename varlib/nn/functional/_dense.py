"""The functions of fully connected layers."""

from __future__ import annotations

from varlib import _functions
from varlib._composed.blocks import block_length, in_blocks
from varlib._composed.compose import FUNCTION, ONE_DTYPE, Tensor, composed
from varlib.nn.functional._checks import check_parameter

__all__ = ["bilinear", "linear"]

linear = _functions.nn_functional_linear

# A block with fewer rows would spend its time on reading the weight.
_FEWEST_ROWS = 32


def _bilinear(x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """By way of the products of the two inputs, or of the weight and x2, whichever are fewer."""
    outputs, first, second = weight.shape
    if second <= outputs:
        return linear((x1.unsqueeze(-1) * x2.unsqueeze(-2)).flatten(-2), weight.flatten(1), bias)
    halfway = linear(x2, weight.flatten(0, 1)).unflatten(-1, (outputs, first))
    result = (halfway @ x1.unsqueeze(-1)).squeeze(-1)
    return result.clone() if bias is None else result + bias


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
    outputs, first, second = weight.shape
    rows = block_length(first * min(second, outputs), weight, _FEWEST_ROWS)
    count = input1.shape[:-1].numel()
    if count <= rows:
        return _bilinear(input1, input2, weight, bias)
    pairs = zip(*(x.flatten(0, -2).split(rows) for x in (input1, input2)), strict=True)
    result = in_blocks(_bilinear, ((*pair, weight, bias) for pair in pairs), 0)
    return result.unflatten(0, input1.shape[:-1])
