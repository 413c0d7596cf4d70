"""Ops that NumPy users reach for, composed in Python from simpler ones."""

import itertools
from functools import partial

import numpy as np

from ..compare import ACCUMULATED
from ..dtypes import ALL_DTYPES, BOOL, FLOATS, INT64, NUMBERS, UINT8, always, floating, same, summed
from ..record import Op
from ..samples import FEW_INTEGERS, Holding, Special, T, call
from .complex_numbers import conjugate
from .shapes import view

SIGNED = tuple(dtype for dtype in ALL_DTYPES if dtype not in (BOOL, UINT8))

of_floats = partial(Op, forms="function", dtypes=FLOATS, tolerance=ACCUMULATED)


def running(choose):
    def reference(x, dim):
        lanes = np.atleast_1d(x).swapaxes(dim, -1)
        values, indices = choose.accumulate(lanes, -1), np.zeros(lanes.shape, np.int64)
        for *lane, i in np.ndindex(lanes.shape):
            seen, best = lanes[(*lane, slice(i + 1))], values[(*lane, i)]
            indices[(*lane, i)] = np.flatnonzero((seen == best) | (seen != seen))[-1]
        values = np.take_along_axis(lanes, indices, -1)
        return tuple(y.swapaxes(dim, -1).reshape(x.shape) for y in (values, indices))

    return reference


def fill_diagonal(x, value, wrap=False):
    x = x.copy()
    np.fill_diagonal(x, value, wrap)
    return x


def sum_to_size(x, size):
    x = x.sum(tuple(range(x.ndim - len(size))))
    return x.sum(tuple(dim for dim, n in enumerate(size) if n == 1), keepdims=True)


def renorm(x, p, dim, maxnorm):
    others = tuple(other for other in range(x.ndim) if other != dim % x.ndim)
    norms = (abs(x) ** p).sum(others, keepdims=True) ** (1 / p)
    return x * np.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)


def gradient(x, spacing=1, dim=None, edge_order=1):
    steps = spacing if isinstance(spacing, list) else [spacing]
    result = np.gradient(x, *steps, axis=dim, edge_order=edge_order)
    return (result,) if isinstance(result, np.ndarray) else tuple(result)


def combinations(x, r=2, with_replacement=False):
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return np.array(list(choose(x, r))).reshape(-1, r)


def pdist(x, p=2):
    return np.array([np.linalg.norm(a - b, p) for a, b in itertools.combinations(x, 2)])


def bilinear(a, b, weight, bias=0):
    return np.einsum("...i,kij,...j->...k", a, weight, b) + bias


OPS = [
    *[
        Op(
            name,
            running(choose),
            [
                *(call(T(3, 11), -1), call(T(5, 2, 2), 0), call(T(), 0), call(T(0, 2), 0)),
                *(call(Special(), 0), call(Holding([1, 1, 0, 0, 1, 2, 0]), 0)),
            ],
            forms="function method out",
            result=(same, always(INT64)),
            bad=[(IndexError, call(T(3), 1))],
        )
        for name, choose in [("cummax", np.maximum), ("cummin", np.minimum)]
    ],
    Op(
        "aminmax",
        lambda x, dim=None, keepdim=False: tuple(f(dim, keepdims=keepdim) for f in (x.min, x.max)),
        [call(T(3, 4)), call(T(3, 4), dim=0), call(T(3, 4), keepdim=True), call(T())],
        forms="function method out",
        bad=[(RuntimeError, call(T(0))), (IndexError, call(T(3), dim=1))],
    ),
    Op(
        "fill_diagonal",
        fill_diagonal,
        [call(T(3, 4), 1), call(T(7, 2), 0), call(T(7, 2), 1, True), call(T(3, 3, 3), 1)],
        forms="inplace",
        complex_samples=[call(T(2, 3), 1j)],
        bad=[(RuntimeError, call(T(3), 1)), (RuntimeError, call(T(2, 2, 3), 1))],
    ),
    Op(
        "sum_to_size",
        sum_to_size,
        [call(T(2, 3, 4), (3, 1)), call(T(2, 3), ()), call(T(), ()), call(T(0, 3), (1, 3))],
        forms="method",
        result=summed,
        tolerance=ACCUMULATED,
        bad=[(RuntimeError, call(T(2, 3), (2,))), (RuntimeError, call(T(3), (1, 3)))],
    ),
    Op("diagflat", np.diagflat, [call(T(2, 2)), call(T(3), -1), call(T())]),
    Op(
        "rot90",
        np.rot90,
        [call(T(2, 3)), *(call(T(2, 3, 4), k, (-1, 1)) for k in (-1, 0, 1, 2))],
        bad=[(RuntimeError, call(T(3))), (RuntimeError, call(T(2, 2), 1, (1, -1)))],
    ),
    *[
        view(
            split.__name__,
            split,
            [call(T(4, 6, 2), 2), call(T(4, 6, 5), [1, 3])],
            bad=[(RuntimeError, call(x, n)) for x, n in [(T(5, 5), 2), (T(4, 4), 0), (T(), 1)]],
        )
        for split in (np.hsplit, np.vsplit, np.dsplit)
    ],
    view("adjoint", lambda x: conjugate(x).swapaxes(-1, -2), [call(T(2, 3, 4))]),
    view(
        "H",
        lambda x: conjugate(x).T,
        [call(T(2, 3))],
        forms="property",
        bad=[(RuntimeError, call(T(2, 2, 2)))],
    ),
    of_floats(
        "renorm",
        renorm,
        [call(T(6, 3), 2, 0, 3), call(T(2, 3, 4), 1, -1, 9)],
        forms="function method inplace out",
        bad=[(RuntimeError, call(T(3), 2, 0, 1)), (RuntimeError, call(T(3, 3), 2, 0, -1))],
    ),
    of_floats(
        "pdist",
        pdist,
        [call(T(4, 3)), call(T(3, 2), 1), call(T(1, 2))],
        bad=[(RuntimeError, call(T(3))), (RuntimeError, call(T(3, 2), -1))],
    ),
    Op(
        "gradient",
        gradient,
        [call(T(3, 4)), call(T(2), spacing=0.5), call(T(4, 5), spacing=[2, 0.5], edge_order=2)],
        forms="function",
        dtypes=SIGNED,
        result=floating,
        domain=FEW_INTEGERS,
        tolerance=ACCUMULATED,
        bad=[(RuntimeError, call(T(2), edge_order=2)), (RuntimeError, call(T(3), spacing=[1, 1]))],
    ),
    Op(
        "combinations",
        combinations,
        [call(T(4)), call(T(3), 3, True), call(T(2), 3)],
        forms="function",
        bad=[(RuntimeError, call(T(2, 2))), (RuntimeError, call(T(2), -1))],
    ),
    Op(
        "vander",
        np.vander,
        [call(T(4)), call(T(3), 5, True), call(T(2), 0)],
        forms="function",
        result=summed,
        tolerance=ACCUMULATED,
        bad=[(RuntimeError, call(T(2, 2))), (RuntimeError, call(T(2), -1))],
    ),
    Op(
        "nn.functional.bilinear",
        bilinear,
        [call(T(5, 2), T(5, 3), T(4, 2, 3), T(4)), call(T(2), T(3), T(1, 2, 3))],
        forms="function",
        dtypes=NUMBERS,
        tolerance=ACCUMULATED,
        bad=[(RuntimeError, call(T(5, 3), T(5, 2), T(4, 2, 3)))],
    ),
]
