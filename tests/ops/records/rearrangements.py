"""Joins, splits, repeats, diagonals and the views that are built from simpler ones."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..compare import ACCUMULATED
from ..dtypes import NUMBERS, summed
from ..record import Op
from ..samples import T, call
from .complex_numbers import conjugate
from .shapes import joining, view

ROWS = [call([T(3), T(3)]), call([T(2, 3), T(2, 3), T(2, 3)]), call([T(), T()])]
BAD_JOINS = [(RuntimeError, call([])), (RuntimeError, call([T(2, 3), T(3, 4)]))]
TRIANGLES = [call(T(3, 4)), call(T(2, 4, 3), 1), call(T(3, 3), -1), call(T(2, 2), 9), call(T(0, 2))]
MOVES = [call(T(2, 3, 4), 0, -1), call(T(2, 3, 4), (0, 1), (2, 0)), call(T(2, 3), (), ())]
SWAPS = [call(T(2, 3, 4), 0, -1)]
REPEATS = [call(T(2, 3), (2, 3)), call(T(3), (2, 1, 2)), call(T(2, 1), (1, 1)), call(T(), (0, 2))]
PIECES = [call(T(5, 2), [1, 0, 4]), call(T(2, 3), (2, 1), -1)]
BAD_PIECES = [
    (RuntimeError, call(T(5), [1, 3])),
    (RuntimeError, call(T(5), [-1, 6])),
    (RuntimeError, call(T(), [1])),
    (TypeError, call(T(5), [2.5, 2.5])),
]

method_view = partial(view, forms="method")


def split(x, sizes, dim=0):
    cuts = range(sizes, x.shape[dim], sizes) if isinstance(sizes, int) else np.cumsum(sizes)[:-1]
    return np.split(x, list(cuts), dim)


def diag_embed(x, offset=0, dim1=-2, dim2=-1):
    side = x.shape[-1] + abs(offset)
    result = np.zeros((*x.shape[:-1], side, side), x.dtype)
    at = np.arange(x.shape[-1])
    result[..., at + max(-offset, 0), at + max(offset, 0)] = x
    return np.moveaxis(result, (-2, -1), (dim1, dim2))


def unfold(x, dim, size, step):
    return sliding_window_view(x, size, dim)[(slice(None),) * dim + (slice(None, None, step),)]


def unflatten(x, dim, sizes):
    return x.reshape(*x.shape[:dim], *sizes, *x.shape[dim + 1 :])


OPS = [
    joining("hstack", np.hstack, [*ROWS, call([T(2), T(), T(5)])], bad=BAD_JOINS),
    joining("vstack", np.vstack, [*ROWS, call([T(3), T(2, 3)])], bad=BAD_JOINS),
    joining("row_stack", np.vstack, ROWS),
    joining("dstack", np.dstack, ROWS, bad=BAD_JOINS),
    joining("column_stack", np.column_stack, [*ROWS, call([T(2), T(2, 3)])], bad=BAD_JOINS),
    joining("concat", np.concatenate, ROWS[:2]),
    joining("concatenate", np.concatenate, ROWS[:2]),
    view(
        "split",
        split,
        [call(T(5, 2), 2), call(T(2, 6), 3, 1), call(T(3), 7), call(T(0), 2), *PIECES],
        bad=[(RuntimeError, call(T(5), 0)), (TypeError, call(T(5), 2.0)), *BAD_PIECES],
    ),
    view("split_with_sizes", split, PIECES, bad=BAD_PIECES),
    view(
        "chunk",
        lambda x, chunks, dim=0: split(x, -(-x.shape[dim] // chunks), dim),
        [call(T(5, 2), 2), call(T(2, 6), 4, -1), call(T(3), 7)],
        bad=[(RuntimeError, call(T(5), 0)), (IndexError, call(T(5), 2, 1))],
    ),
    view(
        "tensor_split",
        lambda x, cuts, dim=0: np.array_split(x, cuts, dim),
        [call(T(7, 2), 3), call(T(2, 6), (1, 4, 9), -1)],
        bad=[(RuntimeError, call(T(5), 0))],
    ),
    view(
        "diagonal",
        np.diagonal,
        [call(T(3, 4)), call(T(2, 4, 3), 1, 2, 1), call(T(4, 3, 2), -2), call(T(2, 2), 5)],
        bad=[(RuntimeError, call(T(2, 2), 0, 1, -1)), (IndexError, call(T(3)))],
    ),
    Op(
        "diag_embed",
        diag_embed,
        [call(T(3)), call(T(2, 3), 1), call(T(2, 3), -2, 2, 0), call(T(0), 1)],
        bad=[(RuntimeError, call(T(3), 0, 1, 1)), (RuntimeError, call(T(3), 2**63 - 1))],
    ),
    Op(
        "diag",
        np.diag,
        [call(T(3)), call(T(2), -1), call(T(3, 4)), call(T(3, 4), 2)],
        forms="function method out",
        bad=[(RuntimeError, call(T(2, 2, 2))), (RuntimeError, call(T()))],
    ),
    Op(
        "trace",
        np.trace,
        [call(T(3, 3)), call(T(2, 5)), call(T(0, 2))],
        dtypes=NUMBERS,
        result=summed,
        tolerance=ACCUMULATED,
        bad=[(RuntimeError, call(T(3)))],
    ),
    *[
        Op(
            f.__name__,
            f,
            TRIANGLES,
            forms="function method inplace out",
            bad=[(RuntimeError, call(T(3)))],
        )
        for f in (np.tril, np.triu)
    ],
    method_view(
        "unfold",
        unfold,
        [
            call(T(7), 0, 3, 1),
            call(T(2, 7, 3), 1, 2, 2),
            call(T(5, 6), 1, 4, 2),
            call(T(4), 0, 4, 9),
        ],
        bad=[(RuntimeError, call(T(3), 0, 4, 1)), (RuntimeError, call(T(3), 0, 2, 0))],
    ),
    Op(
        "repeat",
        np.tile,
        REPEATS,
        forms="method",
        bad=[
            (RuntimeError, call(T(2, 3), 2)),
            (RuntimeError, call(T(2), -1)),
            (RuntimeError, call(T(4), 2**62)),
        ],
    ),
    Op("tile", np.tile, [*REPEATS, call(T(2, 3), (2,))]),
    view("movedim", np.moveaxis, MOVES, bad=[(RuntimeError, call(T(2, 3), (0, 0), (0, 1)))]),
    view("moveaxis", np.moveaxis, MOVES),
    view("swapaxes", np.swapaxes, SWAPS),
    view("swapdims", np.swapaxes, SWAPS),
    *[
        view(
            name,
            lambda x, first=first: first(x).swapaxes(-1, -2),
            [call(T(2, 3, 4)), call(T(2, 3))],
            forms="property",
            bad=[(RuntimeError, call(T(3)))],
        )
        for name, first in [("mT", np.asarray), ("mH", conjugate)]
    ],
    view("ravel", np.ravel, [call(T(2, 3)), call(T())]),
    view(
        "unflatten",
        unflatten,
        [call(T(6, 2), 0, (2, 3)), call(T(2, 6), 1, (-1, 2))],
        bad=[(RuntimeError, call(T(6), 0, (4, -1))), (IndexError, call(T(6), 1, (6,)))],
    ),
    view("broadcast_to", np.broadcast_to, [call(T(3, 1), (2, 3, 4))]),
]
