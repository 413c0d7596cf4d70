"""Zeroing at random during training, with the rest scaled up so that the mean is kept."""

from __future__ import annotations

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Flag, Ints, Tensor, composed
from varlib._composed.operands import check_floating
from varlib._support.mistakes import warn
from varlib.nn.functional._checks import check_rank

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

__all__ = [
    "alpha_dropout",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
]

dropout = ops.nn_functional_dropout


def _define_for_channels(rank: int) -> Callable[..., Tensor]:
    @composed(FUNCTION, namespace="nn.functional", names=f"dropout{rank}d")
    def channel_dropout(
        input: Tensor, p: float = 0.5, training: bool = True, inplace: Flag = False
    ) -> Tensor:
        """As dropout, for whole channels of an input [batch, channels, ...]."""
        # Like PyTorch, dropout2d never does without a batch.
        kept = 2 if rank == 2 or input.ndim == rank + 2 else 1
        if rank == 1 or input.ndim < kept:
            check_rank(input, rank)
        elif input.ndim != rank + kept:
            warn(
                f"dropout{rank}d: shape {list(input.shape)} lacks {rank} dimensions in each "
                f"channel, so dim {kept - 1} is taken as the channels"
            )
        mask_shape = (*input.shape[:kept], *[1] * (input.ndim - kept))
        return ops._dropout_by_mask(input, p, training, inplace, mask_shape)

    return channel_dropout


dropout1d, dropout2d, dropout3d = map(_define_for_channels, (1, 2, 3))

_SATURATION = 1.7580993408473766  # selu tends to minus this


def _saturate(x: Tensor, mask_shape: Ints, p: float, training: bool, inplace: bool) -> Tensor:
    if not training or not 0 < p < 1 or x.numel() == 0:
        return dropout(x, p, training, inplace)
    check_floating(x)
    mask = ops.empty_like(x) if mask_shape == x.shape else x.new_empty(mask_shape)
    mask.bernoulli_(1 - p)
    scale = ((_SATURATION**2 * p + 1) * (1 - p)) ** -0.5
    shift = (mask + (p - 1)) * (_SATURATION * scale)
    return x.mul_(mask * scale).add_(shift) if inplace else x * (mask * scale) + shift


@composed(FUNCTION, namespace="nn.functional")
def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: Flag = False
) -> Tensor:
    """The dropout for selu, which keeps a mean of 0 and a variance of 1 (Klambauer, 2017)."""
    return _saturate(input, input.shape, p, training, inplace)


@composed(FUNCTION, namespace="nn.functional")
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: Flag = False
) -> Tensor:
    """As alpha_dropout, for whole channels of an input [batch, channels, ...]."""
    if training and input.ndim < 2:
        raise RuntimeError(f"expected shape [batch, channels, ...], not {list(input.shape)}")
    return _saturate(input, (*input.shape[:2], *[1] * (input.ndim - 2)), p, training, inplace)
