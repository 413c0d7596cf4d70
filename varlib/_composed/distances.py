"""Distances between points."""

from __future__ import annotations

from itertools import zip_longest
from math import inf, nan, prod

from varlib import _varext as ops
from varlib._composed.blocks import block_length, in_blocks
from varlib._composed.compose import PLAIN, Tensor, composed
from varlib._composed.operands import is_differentiated
from varlib._functions import _known_finite, _known_within, _replace_nans

# Up to this many differences, cdist forms them all, which is more accurate than a matrix product.
_FEW_DIFFERENCES = 2**16
# For each dtype, the squares that the product can be trusted with: the smallest, the largest, and
# the smallest share of a point's own squared length.
_TRUSTED_SQUARES = {
    ops.float32: (2.0**-100, 2.0**100, 2.0**-10),
    ops.float64: (2.0**-900, 2.0**900, 2.0**-20),
}


@composed(PLAIN)
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of input - other."""
    return (input - other).norm(p)


def _largest_sizes(differences: Tensor) -> Tensor:
    """As in PyTorch, each coordinate that ties gets the whole gradient, which a norm shares out."""
    sizes = differences.abs()
    largest = sizes.detach().amax(-1, True)
    changes = sizes - sizes.detach().nan_to_num(0, 0)
    return largest.squeeze(-1) + changes.where(sizes == largest, 0).sum(-1)


def _lengths(differences: Tensor, p: float) -> Tensor:
    """Along the last dimension. Unlike a norm, a distance does not count NaN as nonzero."""
    if p == inf and differences.shape[-1] and is_differentiated(differences):
        return _largest_sizes(differences)
    lengths = differences.norm(p, -1)
    return lengths if p else lengths.masked_fill(differences.isnan().any(-1), nan)


def _with_squared_lengths(x: Tensor, largest: float) -> tuple[Tensor, Tensor]:
    """A point that is too far out becomes 0 with a length of NaN, so its distances are doubtful."""
    squares = (x * x).sum(-1, True)
    if _known_within(squares, 0, largest):
        return x, squares
    is_near = squares < largest
    x = x.where(is_near, 0)
    return x, (x * x).sum(-1, True).where(is_near, nan)


def _squares_by_product(x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    """|a|^2 - 2 a.b + |b|^2, measured from the middle of the points, and where that is doubtful."""
    smallest, largest, share = _TRUSTED_SQUARES[x1.dtype]
    sample = x2.detach()[..., :: 1 + x2.shape[-2] // 16, :]
    middle = _replace_nans(sample.mean(-2, True), 0, largest)
    x1, squares1 = _with_squared_lengths(x1 - middle, largest)
    x2, squares2 = _with_squared_lengths(x2 - middle, largest)
    left = ops.cat([x1 * -2, squares1, ops.ones_like(squares1)], -1)
    right = ops.cat([x2, ops.ones_like(squares2), squares2], -1)
    squares = left @ right.mT
    floor = squares1.detach() * share + smallest
    has_no_nan = _known_finite(squares1) and _known_finite(squares2)
    return squares, squares <= floor if has_no_nan else ~(squares > floor)


def _distances_of_pairs(x1: Tensor, x2: Tensor, pairs: Tensor, batch: tuple[int, ...]) -> Tensor:
    """Each row of `pairs` is a position in the batch, a row of x1 and a row of x2."""
    *members, rows, columns = pairs.unbind(1)
    x1, x2 = x1.expand(*batch, -1, -1), x2.expand(*batch, -1, -1)
    return _lengths(x1[*members, rows] - x2[*members, columns], 2)


def _distances_by_product(x1: Tensor, x2: Tensor) -> Tensor:
    squares, is_doubtful = _squares_by_product(x1, x2)
    if squares.is_meta or not ops._all_samples(is_doubtful).any():
        return squares.sqrt_()
    if ops._level_of(is_doubtful):  # each sample has doubtful pairs of its own
        return all_distances(x1, x2, 2, False)
    pairs = is_doubtful.argwhere()
    pieces = pairs.split(block_length(x1.shape[-1], x1))
    exact = ops.cat([_distances_of_pairs(x1, x2, piece, squares.shape[:-2]) for piece in pieces])
    places = pairs.unbind(1)
    squares[places] = 1  # whose root has a finite gradient
    if squares.requires_grad or ops._has_tangent(squares):
        return squares.sqrt().index_put(places, exact)
    return squares.sqrt_().index_put_(places, exact)


def _by_differences(x1: Tensor, x2: Tensor, p: float) -> Tensor:
    return _lengths(x1.unsqueeze(-2) - x2.unsqueeze(-3), p if x1.shape[-1] else 2)


def _batch_size(x1: Tensor, x2: Tensor) -> int:
    """If the batches do not broadcast, subtracting them raises later."""
    sizes = zip_longest(x1.shape[-3::-1], x2.shape[-3::-1], fillvalue=1)
    return prod(max(pair) for pair in sizes)


def all_distances(x1: Tensor, x2: Tensor, p: float, by_product: bool | None) -> Tensor:
    """cdist where src/ops/linalg/distances.c has no kernel. None leaves the way to the sizes."""
    rows, columns = x1.shape[-2], x2.shape[-2]
    batch = _batch_size(x1, x2)
    each = batch * columns * x1.shape[-1]
    if by_product is None:
        by_product = max(rows, columns) > 25 and rows * each > _FEW_DIFFERENCES
    if p == 2 and by_product:
        return _distances_by_product(x1, x2)
    if rows <= block_length(each, x1):
        return _by_differences(x1, x2, p)
    blocks = x1.split(block_length(each, x1), -2)
    return in_blocks(_by_differences, ((block, x2, p) for block in blocks), -2)


def _to_later_rows(x: Tensor, rows: int, p: float) -> Tensor:
    first, second = ops.triu_indices(rows, len(x), 1, device=x.device)
    return _lengths(x[first] - x[second], p)


def inner_distances(x: Tensor, p: float) -> Tensor:
    """pdist where src/ops/linalg/distances.c has no kernel."""
    rows = block_length(len(x) * (x.shape[1] + 4), x)  # two int64 indices count as four elements
    if len(x) <= rows:
        return _to_later_rows(x, len(x), p)
    return in_blocks(_to_later_rows, ((x[i:], rows, p) for i in range(0, len(x), rows)), 0)
