"""Scaling to unit length, or to zero mean and unit variance."""

from __future__ import annotations

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, OUT, Ints, Tensor, composed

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
group_norm = ops.nn_functional_group_norm
instance_norm = ops.nn_functional_instance_norm
layer_norm = ops.nn_functional_layer_norm
rms_norm = ops.nn_functional_rms_norm


@composed(FUNCTION | OUT, namespace="nn.functional")
def normalize(input: Tensor, p: float = 2.0, dim: Ints | None = (1,), eps: float = 1e-12) -> Tensor:
    """Divides by the p-norm over `dim`, or by `eps` if that is larger."""
    return input / ops.linalg_vector_norm(input, p, dim, True).clamp_min(eps)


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
