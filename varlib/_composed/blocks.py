"""Working a block at a time, for ops whose intermediate results far outweigh their operands."""

from __future__ import annotations

from varlib import _varext as ops

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

# About how many elements an intermediate result of one block has. A GPU needs more to keep it busy,
# and the meta device has none.
_ON_CPU, _ON_CUDA, _ON_META = 2**20, 2**26, 2**63 - 1


def block_length(each: int, like: ops.Variable, fewest: int = 1) -> int:
    """How many rows make a block on this device, if each needs this many elements."""
    elements = _ON_CPU if like.is_cpu else _ON_META if like.is_meta else _ON_CUDA
    return max(fewest, elements // (each or 1))


def in_blocks(
    function: Callable[..., ops.Variable], blocks: Iterable[tuple[Any, ...]], dim: int
) -> ops.Variable:
    """Joins the function's results for each tuple of arguments. It must draw no random numbers.

    The graph keeps only the arguments, and the backward pass computes each block again.
    """
    from varlib.utils.checkpoint import checkpoint

    return ops.cat(
        [
            checkpoint(function, *block, use_reentrant=False, preserve_rng_state=False)
            for block in blocks
        ],
        dim,
    )
