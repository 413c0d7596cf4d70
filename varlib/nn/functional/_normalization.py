"""Scaling to unit length, or to zero mean and unit variance."""

from __future__ import annotations

from math import prod

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, LIKE_INPUT, OUT, Ints, Tensor, composed
from varlib.nn.functional._checks import check_floating, check_parameter

__all__ = [
    "batch_norm",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "normalize",
    "rms_norm",
]

batch_norm = ops.nn_functional_batch_norm
instance_norm = ops.nn_functional_instance_norm
layer_norm = ops.nn_functional_layer_norm
rms_norm = ops.nn_functional_rms_norm


@composed(FUNCTION | OUT, namespace="nn.functional")
def normalize(input: Tensor, p: float = 2.0, dim: Ints | None = (1,), eps: float = 1e-12) -> Tensor:
    """Divides by the p-norm over `dim`, or by `eps` if that is larger."""
    return input / ops.linalg_vector_norm(input, p, dim, True).clamp_min(eps)


@composed(FUNCTION | LIKE_INPUT, namespace="nn.functional")
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardizes each group of channels, in each member of the batch by itself."""
    check_floating(input)
    if input.ndim < 2:
        raise RuntimeError(f"expected shape [batch, channels, ...], not {list(input.shape)}")
    check_parameter("weight", weight, input.shape[1:2], input)
    check_parameter("bias", bias, input.shape[1:2], input)
    if num_groups < 1 or input.shape[1] % num_groups:
        raise RuntimeError(f"{input.shape[1]} channels do not make {num_groups} equal groups")
    if input.numel() == num_groups and input.shape[0] == 1:
        raise ValueError(f"shape {list(input.shape)} has only 1 value for each of the groups")
    groups = input.reshape(input.shape[0], num_groups, prod(input.shape[1:]) // num_groups)
    result = layer_norm(groups, groups.shape[2:], eps=eps).view(input.shape)
    per_channel = (input.shape[1], *[1] * (input.ndim - 2))
    result = result if weight is None else result * weight.view(per_channel)
    return result if bias is None else result + bias.view(per_channel)


@composed(FUNCTION, namespace="nn.functional")
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divides by (k + alpha * m) ** beta, where m is the mean square of `size` nearby channels."""
    if input.ndim < 3:
        raise ValueError(f"expected shape [batch, channels, ...], not {list(input.shape)}")
    if input.numel() == 0:
        return input.clone()
    squares = (input * input).flatten(2)[:, None]
    squares = ops._constant_pad(squares, [0, 0, max(size, 0) // 2, max(size - 1, 0) // 2], 0)
    means = ops.nn_functional_avg_pool2d(squares, (size, 1), 1).view(input.shape)
    return input / (means * alpha + k) ** beta
