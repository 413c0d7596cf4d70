"""Ops that select, place, reorder or repeat elements."""

from functools import partial

import numpy as np

from ..dtypes import BOOL, FLOATS, INT32, INT64, always
from ..record import Op
from ..samples import Given, Holding, T, call
from .gathering import NOTHING, SUMMED

MASK = Given([[True, False, True], [False, False, True]])
SPARSE = [
    call(Holding([[0, 2, 0], [1, 0, 3]])),
    call(Holding(np.arange(24).reshape(2, 3, 4) % 5)),
    call(Holding([np.nan, -0.0, 0.5])).on(FLOATS),
    call(Holding(0)),
    call(Holding(1)),
    call(T(0, 2)),
]


def index_put(x, indices, values, accumulate=False):
    result, index = x.copy(), tuple(i.astype(int) for i in indices)
    if accumulate:
        np.add.at(result, index, values)
    else:
        result[index] = values
    return result


def put(x, index, source, accumulate=False):
    return index_put(x.ravel(), [index.ravel()], source.ravel(), accumulate).reshape(x.shape)


def masked_select(x, mask):
    x, mask = np.broadcast_arrays(x, mask != 0)
    return x[mask]


def masked_scatter(x, mask, source):
    result = x.copy()
    np.place(result, np.broadcast_to(mask, x.shape), source)
    return result


def take_along_dim(x, index, dim=None):
    return np.take_along_axis(x, (index.ravel() if dim is None else index).astype(int), dim)


def repeat_interleave(x, repeats, dim=None, output_size=None):
    return np.repeat(x, np.asarray(repeats).astype(int), dim)


of_first = partial(Op, follows=0)
write = partial(of_first, forms="function method inplace", tolerance=SUMMED)
read = partial(of_first, forms="function method out")
indices = partial(Op, result=always(INT64), gradient=False)

OPS = [
    write(
        "index_put",
        index_put,
        [
            call(T(3, 4), [Given([2, -3]), Given([[1], [3]], INT32)], T(2)),
            call(T(3, 4), [Given([2, 2, 0])], T(3, 1), accumulate=True),
            call(T(3, 4), [NOTHING], T()),
        ],
        bad=[
            (IndexError, call(T(3), [Given([0, 3])], T())),
            (IndexError, call(T(3), [Given([0]), Given([0])], T())),
            (IndexError, call(T(3), [T(1)], T())),
            (RuntimeError, call(T(3), [Given([0, 1])], T(3))),
            (RuntimeError, call(T(3), [Given([0, 1])], T(2, dtype=INT64))),
            (RuntimeError, call(T(3), [], T())),
        ],
    ),
    write(
        "put",
        put,
        [call(T(2, 3), Given([[4, -1]]), T(2)), call(T(2, 3), Given([1, 1]), T(2), True)],
        bad=[
            (IndexError, call(T(3), Given([0, 3]), T(2))),
            (IndexError, call(T(3), Given([0]), T(2))),
        ],
    ),
    write(
        "masked_scatter",
        masked_scatter,
        [call(T(2, 3), MASK, T(2, 3)), call(T(2, 2, 3), MASK, T(12))],
        bad=[(RuntimeError, call(T(2, 3), MASK, T(2)))],
    ),
    read(
        "take",
        lambda x, index: np.take(x, index.astype(int)),
        [call(T(2, 3, 2), Given([[11, -12], [5, 5]])), call(T(), Given(0)), call(T(0), NOTHING)],
        bad=[(IndexError, call(T(2, 3), Given([6])))],
    ),
    read(
        "take_along_dim",
        take_along_dim,
        [
            call(T(2, 3), Given([[2, -1, 0, 0]]), 1),
            call(T(3, 1), Given([[2, 1]]), 0),
            call(T(2, 3), Given([[5], [0]])),
        ],
        bad=[
            (RuntimeError, call(T(2, 3), Given([[3]]), 1)),
            (RuntimeError, call(T(2, 3), Given([0]), 1)),
        ],
    ),
    read(
        "masked_select",
        masked_select,
        [call(T(2, 3), MASK), call(T(2, 1, 3), MASK), call(T(), Given(True))],
        bad=[(RuntimeError, call(T(3), T(3))), (RuntimeError, call(T(2), T(3, dtype=BOOL)))],
    ),
    indices("nonzero", np.argwhere, SPARSE, forms="function method out"),
    indices(
        "nonzero",
        lambda x, as_tuple: np.nonzero(np.atleast_1d(x)),
        [call(Holding([[0, 2], [1, 1]]), as_tuple=True), call(Holding(1), as_tuple=True)],
        variant="tuple",
    ),
    indices("argwhere", np.argwhere, SPARSE[:1]),
    indices("where", np.nonzero, SPARSE[:2], variant="indices", forms="function"),
    Op(
        "flip",
        np.flip,
        [call(T(2, 3, 4), (0, -1)), call(T(19), 0), call(T(2, 3), ()), call(T(0, 2), (0, 1))],
        bad=[(RuntimeError, call(T(2), (0, -1))), (IndexError, call(T(2), (1,)))],
    ),
    Op("flipud", np.flipud, [call(T(3, 2))], bad=[(RuntimeError, call(T()))]),
    Op("fliplr", np.fliplr, [call(T(3, 2))], bad=[(RuntimeError, call(T(2)))]),
    Op(
        "roll",
        np.roll,
        [
            call(T(3, 4), 5),
            call(T(3, 4, 2), (-1, 9, 1), (0, -2, 0)),
            call(T(4), -4, 0),
            call(T(), 1),
            call(T(0, 2), 1, 0),
        ],
        bad=[(RuntimeError, call(T(2, 2), (1, 1))), (IndexError, call(T(2), 1, 1))],
    ),
    Op(
        "repeat_interleave",
        repeat_interleave,
        [call(T(2, 3), 2), call(T(2, 3), 1, -1, output_size=3), call(T(2, 3), 0, 0)],
        bad=[(RuntimeError, call(T(2), -1)), (RuntimeError, call(T(2), 2, output_size=3))],
    ),
    of_first(
        "repeat_interleave",
        repeat_interleave,
        [call(T(2, 3), Given([2, 0, 3]), 1), call(T(2, 2), Given(2, INT32))],
        variant="counts",
        bad=[
            (RuntimeError, call(T(2), Given([3, -1]))),
            (RuntimeError, call(T(4), Given([2**62] * 4))),
            (RuntimeError, call(T(3), Given([1, 1]))),
        ],
    ),
    of_first(
        "embedding",
        lambda weight, index: weight[index.astype(int)],
        [call(T(4, 3), Given([[3, 0], [3, 1]])), call(T(4, 3), Given(2, INT32))],
        forms="function",
        bad=[
            (IndexError, call(T(4, 3), Given([-1]))),
            (RuntimeError, call(T(4), Given([0]))),
            (NotImplementedError, call(T(4, 3), Given([0]), sparse=True)),
        ],
    ),
    indices(
        "nn.functional.one_hot",
        lambda x, count: np.eye(count)[x],
        [call(Holding([[2, 0], [1, 1]]), 4), call(Holding(0), 1), call(T(0), 2)],
        forms="function",
        dtypes=(INT64,),
        strided=False,  # those tests try no int64
        bad=[
            (RuntimeError, call(Given([-1]))),
            (RuntimeError, call(Given([2]), 2)),
            (RuntimeError, call(NOTHING)),
        ],
    ),
]
