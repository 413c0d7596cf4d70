"""Running sums and products, further reductions, differences and integrals."""

from functools import partial

import numpy as np

from ..compare import ACCUMULATED, CANCELLING
from ..dtypes import FLOATS, INT64, NUMBERS, always, floating, summed
from ..record import Op
from ..samples import FEW_INTEGERS, Domain, Holding, T, call

ALONG = [
    call(T(3, 5), 1),
    *[call(T(2, 3, 4), dim) for dim in (0, 1, -1)],
    call(T(3, 300), 0),
    call(T(1), 0),
    call(T(0, 3), 0),
]
SOME_DIMS = [call(T(3, 5), 1), call(T(2, 3, 4), (0, 2), True), call(T(67, 3), 0), call(T(300), 0)]
WITH_NANS = call(Holding([[1, np.nan, 3], [np.nan, 5, 7]]), 1).on(FLOATS)
INFINITE = call(Holding([[-np.inf, -np.inf], [-np.inf, 2], [np.inf, 1], [1e4, 1e4]]), 1).on(FLOATS)
BAD_DIM = [(IndexError, call(T(2, 3), 2))]
NEAR_ONE = Domain(floats=(0.5, 1.5), integers=(-2, 2))
STRIPS = [
    call(T(5)),
    call(T(2, 5), dx=0.5),
    call(T(4, 3), T(4), dim=0).on(FLOATS),
    call(T(2, 4), T(2, 4)).on(FLOATS),
]

accumulation = partial(Op, tolerance=ACCUMULATED, bad=BAD_DIM, forms="function method out")
running = partial(accumulation, result=summed, forms="function method inplace out")
pair = partial(accumulation, dtypes=FLOATS, forms="function")
integral = partial(
    Op,
    tolerance=ACCUMULATED,
    dtypes=NUMBERS,
    result=floating,
    forms="function",
    domain=Domain(integers=(0, 5)),
)


def over_dims(function):
    return lambda x, dim=None, keepdim=False: function(x, axis=dim, keepdims=keepdim)


def logcumsumexp(x, dim):
    """A complex sum stays on the branch of its larger term."""
    if x.dtype.kind != "c":
        return np.logaddexp.accumulate(x, dim)

    def add(*terms):
        smaller, larger = sorted(terms, key=np.real)
        return larger + np.log(1 + np.exp(smaller - larger))

    return np.frompyfunc(add, 2, 1).accumulate(x, dim).astype(x.dtype)


def logsumexp(x, axis, keepdims):
    if x.dtype.kind == "c":
        return np.log(np.exp(x).sum(axis, keepdims=keepdims))
    return np.logaddexp.reduce(x.astype(float), axis, keepdims=keepdims)


def with_mean(function):
    return lambda x, dim, unbiased=True: (function(x, dim, ddof=int(unbiased)), x.mean(dim))


def diff(x, n=1, dim=-1, prepend=None):
    return np.diff(x if prepend is None else np.concatenate([prepend, x], dim), n, dim)


def cumulative_trapezoid(y, x=None, dx=1, dim=-1):
    y = np.moveaxis(y, dim, -1)
    widths = dx if x is None else np.diff(x)
    return np.moveaxis(np.cumsum((y[..., 1:] + y[..., :-1]) * widths / 2, -1), -1, dim)


def trapezoid(y, x=None, dx=1, dim=-1):
    return cumulative_trapezoid(y, x, dx, dim).take(-1, dim)


OPS = [
    running("cumsum", np.cumsum, [*ALONG, call(T(300), 0)]),
    running("cumprod", np.cumprod, ALONG, domain=NEAR_ONE),
    accumulation(
        "prod",
        over_dims(np.prod),
        [*ALONG, call(T(2, 3)), call(T()), call(T(2, 3), 1, True)],
        result=summed,
        domain=NEAR_ONE,
    ),
    accumulation("logcumsumexp", logcumsumexp, [*ALONG, INFINITE], dtypes=FLOATS),
    accumulation(
        "logsumexp", over_dims(logsumexp), [*SOME_DIMS, INFINITE, call(T(0, 2), 0)], result=floating
    ),
    Op(
        "count_nonzero",
        np.count_nonzero,
        [call(T(3, 5)), call(T(2, 3, 4), (0, 2))],
        domain=FEW_INTEGERS,
        result=always(INT64),
        gradient=False,
    ),
    accumulation("nansum", over_dims(np.nansum), [*SOME_DIMS, WITH_NANS], result=summed),
    accumulation("nanmean", over_dims(np.nanmean), [*SOME_DIMS, WITH_NANS], dtypes=FLOATS),
    pair("var_mean", with_mean(np.var), [call(T(3, 5), 1), call(T(4, 2), 0, False)]),
    pair("std_mean", with_mean(np.std), [call(T(3, 5), 1), call(T(4, 2), 0, False)]),
    Op(
        "diff",
        diff,
        [call(T(5)), call(T(4, 3), 2, 0), call(T(2, 3), 1, 1, T(2, 2)), call(T(2), 5)],
        forms="function method out",
        tolerance=CANCELLING,
        bad=[(RuntimeError, call(T())), (RuntimeError, call(T(3), -1))],
    ),
    integral("trapezoid", trapezoid, STRIPS, bad=[(RuntimeError, call(T(4), T(5)))]),
    integral("trapz", trapezoid, STRIPS),
    integral("cumulative_trapezoid", cumulative_trapezoid, STRIPS),
]
