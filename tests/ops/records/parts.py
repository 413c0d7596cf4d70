"""Copies with a part replaced, and histograms."""

import numpy as np

from ..compare import ACCUMULATED
from ..dtypes import FLOATS, INT64, always
from ..record import Op
from ..samples import Holding, T, call

EDGES = Holding([-2, -1, 0, 2])


def replacing(view):
    def reference(x, src, *args, **kwargs):
        places = view(np.arange(x.size).reshape(x.shape), *args, **kwargs)
        result = x.flatten()
        result[places] = src
        return result.reshape(x.shape)

    return reference


def sliced(x, dim=0, start=None, end=None, step=1):
    return x.take(np.arange(x.shape[dim])[start:end:step], dim)


def as_strided(x, size, stride, storage_offset=0):
    return storage_offset + np.tensordot(stride, np.indices(size), 1)


def histogram(x, bins, range=None, density=False):
    return np.histogram(x[~np.isnan(x)], bins, range, density)


def nonzero_static(x, size, fill_value=-1):
    return np.concatenate([np.argwhere(x), np.full((size, x.ndim), fill_value)])[:size]


OPS = [
    Op(
        "select_scatter",
        replacing(lambda x, dim, index: x.take(index, dim)),
        [call(T(3, 4), T(3), 1, -1), call(T(3), T(), 0, 1)],
        bad=[(RuntimeError, call(T(3, 4), T(), 0, 1)), (IndexError, call(T(3, 4), T(4), 0, 3))],
    ),
    Op(
        "slice_scatter",
        replacing(sliced),
        [call(T(2, 7), T(2, 2), -1, 1, -1, 3), call(T(3), T(3)), call(T(3), T(0), start=5)],
        bad=[(RuntimeError, call(T(3), T(3), step=0)), (IndexError, call(T(3), T(3), 1))],
    ),
    Op(
        "diagonal_scatter",
        replacing(np.diagonal),
        [call(T(3, 4), T(3)), call(T(3, 2, 4), T(2, 3), -1, 2, 0)],
        bad=[(RuntimeError, call(T(3, 4), T(4)))],
    ),
    Op(
        "as_strided_scatter",
        replacing(as_strided),
        [call(T(3, 4), T(2, 2), (2, 2), (1, 5)), call(T(7), T(3), (3,), (2,))],
        strided=False,
        bad=[(RuntimeError, call(T(3), T(2), (2,), (3,)))],
    ),
    Op("fill", np.full_like, [call(T(2, 3), 1)], variant="function", forms="function"),
    Op(
        "narrow_copy",
        lambda x, dim, start, length: sliced(x, dim, start, start + length),
        [call(T(3, 4), 1, 1, 2)],
        forms="function method out",
    ),
    Op(
        "nonzero_static",
        nonzero_static,
        [call(Holding([[0, 1, 1], [1, 0, 0]]), size=n) for n in (0, 2, 5)] + [call(T(0), size=1)],
        forms="function method out",
        result=always(INT64),
        gradient=False,
    ),
    Op(
        "histogram",
        histogram,
        [
            call(T(5, 8), 3),
            call(T(40), EDGES, density=True),
            call(Holding([2, -2, 0, np.nan, 3]), EDGES),
            call(T(40), 4, range=(-1, 1)),
            call(T(), 3),
            call(T(0), 2),
        ],
        forms="function method out",
        dtypes=FLOATS,
        tolerance=ACCUMULATED,
        gradient=False,
        bad=[
            (RuntimeError, call(T(3), 0)),
            (RuntimeError, call(T(3), T(1))),
            (RuntimeError, call(Holding([1, np.nan]), 2)),
            (RuntimeError, call(T(3), 2, range=(1, 0))),
        ],
    ),
]
