"""Zeroing at random during training, with the rest scaled up so that the mean is kept."""

from __future__ import annotations

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Tensor, composed
from varlib._support.mistakes import warn
from varlib.nn.functional._windows import check_rank

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

__all__ = ["dropout", "dropout1d", "dropout2d", "dropout3d"]

dropout = ops.nn_functional_dropout


def _define_for_channels(rank: int) -> Callable[..., Tensor]:
    @composed(FUNCTION, namespace="nn.functional", names=f"dropout{rank}d")
    def channel_dropout(
        input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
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
