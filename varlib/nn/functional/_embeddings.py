"""Turning class indices into vectors."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import FUNCTION, Tensor, composed
from varlib.autograd import no_grad


def _limit_norms(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    with no_grad():
        used = indices.unique()
        rows = ops.embedding(weight, used)
        norms = rows.norm(norm_type, 1, keepdim=True)
        too_long = norms > max_norm
        if too_long.any():  # otherwise the weight keeps its version, and graphs that saved it work
            weight[used] = ops.where(too_long, rows * (max_norm / (norms + 1e-7)), rows)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The row of `weight` for each index in `input`.

    The row `padding_idx` gets no gradient. `scale_grad_by_freq` divides each row's gradient by the
    number of its uses. `max_norm` first scales down, in place, each used row whose norm is larger.
    """
    if padding_idx is None:
        padding_idx = -1
    elif -len(weight) <= padding_idx < len(weight):
        padding_idx %= len(weight)
    else:
        raise AssertionError(f"embedding: padding_idx {padding_idx} is not in {len(weight)} rows")
    if max_norm is not None and not sparse:  # a sparse call raises, and must change nothing
        _limit_norms(weight, input, max_norm, norm_type)
    return ops.embedding(weight, input, padding_idx, scale_grad_by_freq, sparse)


@composed(FUNCTION, namespace="nn.functional")
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Adds a last dimension that is 1 at each class index and 0 elsewhere.

    By default there are just enough classes for the largest index.
    """
    if tensor.dtype != ops.int64:
        raise RuntimeError(f"class indices must have dtype int64, not {tensor.dtype}")
    if num_classes == -1 and tensor.numel() == 0:
        raise RuntimeError("num_classes is needed when there are no indices")
    if num_classes == -1:
        num_classes = max(int(tensor.max()), 0) + 1
    result = ops.zeros((*tensor.shape, num_classes), dtype=ops.int64, device=tensor.device)
    return result.scatter_(-1, tensor.unsqueeze(-1), 1)
