"""gather, scatter and the index_* ops."""

from functools import partial

import numpy as np

from ..compare import Tolerance
from ..dtypes import FLOATS, INT16, INT32, INT64, NUMBERS
from ..record import Op
from ..samples import Given, Holding, T, call

DISTINCT = Given([[2, 0], [1, 3]])
REPEATED = Given([[2, 0, 2, 2], [1, 1, 0, 2]])
NOTHING = Given([], INT64)
SUMMED = Tolerance(relative=8, absolute=32)
COMBINE = {
    None: lambda old, new: new,
    "add": np.add,
    "sum": np.add,
    "mean": np.add,
    "multiply": np.multiply,
    "prod": np.multiply,
    "amax": np.maximum,
    "amin": np.minimum,
}


def pairs(index, dim):
    """Each position in the index, with the position that it names."""
    index = np.atleast_1d(index).astype(int)
    for at in np.ndindex(index.shape):
        named = list(at)
        named[dim] = index[at]
        yield at, tuple(named)


def gather(x, dim, index):
    return np.reshape([np.atleast_1d(x)[named] for _, named in pairs(index, dim)], index.shape)


def scatter(x, dim, index, source, reduce=None, include_self=True):
    result = np.atleast_1d(x).copy()
    counts = np.full(result.shape, int(include_self))
    for at, named in pairs(index, dim):
        new = source[at] if np.ndim(source) else np.asarray(source).astype(x.dtype)
        result[named] = COMBINE[reduce](result[named], new) if counts[named] else new
        counts[named] += 1
    if reduce == "mean":
        result = (np.divide if x.dtype.kind in "fc" else np.floor_divide)(result, counts.clip(1))
    return result.reshape(x.shape)


def index_select(x, dim, index):
    return np.take(x, np.atleast_1d(index).astype(int), dim) if x.ndim else x


def index_write(x, dim, index, source, reduce=None, include_self=True):
    """A scatter whose index is the same throughout each slice."""
    shape = list(x.shape) or [1]
    shape[dim] = index.size
    spread = np.broadcast_to(index, np.moveaxis(np.empty(shape), dim, -1).shape)
    return scatter(x, dim, np.moveaxis(spread, -1, dim), source, reduce, include_self)


def index_add(x, dim, index, source, alpha=1):
    return index_write(x, dim, index, source if alpha == 1 else alpha * source, "add")


def reductions(*args):
    return [
        call(*args, reduce, include_self=include_self).on(dtypes)
        for reduce, dtypes in [("sum", NUMBERS), ("prod", NUMBERS), ("mean", FLOATS)]
        for include_self in (True, False)
    ] + [call(*args, "amax", include_self=False), call(*args, "amin")]


SCATTERS = [
    call(T(2, 4), 1, DISTINCT, T(2, 2)),
    call(T(4, 3), -2, DISTINCT, T(3, 5)),
    call(T(), 0, Given(0), T()),
    call(T(3), 0, Given([1], INT32), T(1)),
    call(T(2, 3), 0, NOTHING, T(2, 3)),
]
BAD_SCATTERS = [
    (RuntimeError, call(T(2, 3), 1, DISTINCT, T(2, 2))),  # only the last index is out of range
    (RuntimeError, call(T(2, 4), 1, Given([[0, -1]]), T(2, 2))),
    (RuntimeError, call(T(2, 4), 1, DISTINCT, T(2, 1))),
    (RuntimeError, call(T(1, 4), 1, DISTINCT, T(2, 2))),
    (RuntimeError, call(T(2, 4), 1, DISTINCT, T(2, 2, dtype=INT64))),
    (IndexError, call(T(2, 4), 2, DISTINCT, T(2, 2))),
]
SLICE_WRITES = [
    call(T(4, 19), 0, Given([3, 0]), T(2, 19)),
    call(T(2, 3, 2), -2, Given([2, 1], INT32), T(2, 2, 2)),
    call(T(3), 0, Given(1), T(1)),
    call(T(), 0, Given([0]), T()),
    call(T(2, 3), 1, NOTHING, T(2, 0)),
]

write = partial(Op, forms="function method inplace out", follows=0, tolerance=SUMMED)
read = partial(Op, forms="function method out", follows=0)

OPS = [
    read(
        "gather",
        gather,
        [
            call(T(2, 3), 1, REPEATED),
            call(T(3, 5), -2, REPEATED),
            call(T(2, 3, 2), 1, Given([[[2], [0]]], INT32)),
            call(T(), 0, Given([0, 0])),
            call(T(3), 0, Given(2)),
            call(T(2, 3), 1, NOTHING),
        ],
        bad=[
            (RuntimeError, call(T(2, 3), 1, DISTINCT)),
            (RuntimeError, call(T(3), 0, Given([-1]))),
            (RuntimeError, call(T(0), 0, Given([0]))),
            (RuntimeError, call(T(1, 4), 1, DISTINCT)),
            (RuntimeError, call(T(4), 0, DISTINCT)),
            (RuntimeError, call(T(4), 0, Given([1], INT16))),
            (IndexError, call(T(2, 4), 2, DISTINCT)),
            (NotImplementedError, call(T(2, 4), 1, DISTINCT, sparse_grad=True)),
        ],
    ),
    write(
        "scatter",
        scatter,
        [
            *SCATTERS,
            call(T(2, 3), 1, REPEATED, Holding(np.arange(8).reshape(2, 4))),
            call(T(2, 3), 1, REPEATED, 3),
            call(T(2, 3), 1, REPEATED, 2, reduce="add"),
            call(T(2, 3), 1, REPEATED, T(2, 4), reduce="multiply"),
        ],
        bad=[*BAD_SCATTERS, (RuntimeError, call(T(2, 4), 1, DISTINCT, 1, reduce="sum"))],
    ),
    write(
        "scatter_add",
        partial(scatter, reduce="add"),
        [*SCATTERS, call(T(2, 3), 1, REPEATED, T(2, 4))],
        bad=BAD_SCATTERS,
    ),
    write(
        "scatter_reduce",
        scatter,
        [
            *reductions(T(2, 4), 1, REPEATED, T(2, 4)),
            call(Holding([1, 7]), 0, Given([0, 0]), Holding([-2, -3]), "mean").on([INT16]),
            call(T(2), 0, Given([0, 0]), Holding([np.nan, 1]), "amax").on(FLOATS),
        ],
        bad=[(RuntimeError, call(T(2, 4), 1, DISTINCT, T(2, 2), "add"))],
    ),
    read(
        "index_select",
        index_select,
        [
            call(T(3, 19), 0, Given([2, 0, 2, 2])),
            call(T(2, 3, 2), -2, Given([1, 1], INT32)),
            call(T(2, 3), 1, Given(2)),
            call(T(), 0, Given([0])),
            call(T(2, 0), 1, NOTHING),
        ],
        bad=[
            (IndexError, call(T(3), 0, Given([3]))),
            (IndexError, call(T(3), 0, Given([-1]))),
            (IndexError, call(T(4), 0, DISTINCT)),
            (RuntimeError, call(T(3), 0, T(1))),
            (RuntimeError, call(T(), 0, Given([0, 0]))),
        ],
    ),
    write(
        "index_add",
        index_add,
        [*SLICE_WRITES, call(T(3, 2), 0, Given([1, 1, 1]), T(3, 2), alpha=2).on(NUMBERS)],
        complex_samples=[call(T(3), 0, Given([1, 1]), T(2), alpha=1j)],
        bad=[
            (RuntimeError, call(T(3), 0, Given([0, 3]), T(2))),
            (RuntimeError, call(T(3, 2), 0, Given([0]), T(1, 1))),
        ],
    ),
    write(
        "index_copy",
        index_write,
        SLICE_WRITES,
        bad=[
            (IndexError, call(T(3), 0, Given([0, 3]), T(2))),
            (IndexError, call(T(3), 0, Given([0]), T(2))),
        ],
    ),
    write("index_reduce", index_write, reductions(T(3, 2), 0, Given([1, 0, 1]), T(3, 2))[3:7]),
    write(
        "index_fill",
        index_write,
        [
            call(T(3, 4), 1, Given([3, -4]), 2),
            call(T(3, 4), 0, Given([1, 1]), T()),
            call(T(), 0, Given(0), 1),
        ],
        forms="function method inplace",
        bad=[
            (IndexError, call(T(3), 0, Given([0, -4]), 1)),
            (RuntimeError, call(T(3), 0, Given([0]), T(1))),
        ],
    ),
]
