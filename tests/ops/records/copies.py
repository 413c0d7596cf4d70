"""Ops that copy, fill or convert. A conversion's reference leaves the cast to its `result` rule."""

from functools import partial

import numpy as np

from ..dtypes import (
    ALL_DTYPES,
    BOOL,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    always,
)
from ..record import Op
from ..samples import LENGTHS, POSITIVE, Domain, Holding, T, call
from .unary import SAMPLES, SHAPES

RANDOM = [call(T(*shape)) for shape in SHAPES]
LARGE = call(T(130, 131)).on(FLOATS)  # Above 64 KiB, where a clone may share memory.
COPIES = [
    *[call(T(n), T(n)) for n in LENGTHS],
    call(T(5, 19), T(5, 19)),
    call(T(2, 3, 4), T(3, 1)),
    call(T(67), T()),
    call(T(), T()),
    call(T(0, 3), T(3)),
]
FILLS = [
    *[call(T(*shape), 3) for shape in SHAPES],
    call(T(7), 2.5),
    call(T(7), True),
    call(T(3, 4), T()),
    *[call(Holding(np.ones(67)), value).on(FLOATS) for value in (-0.0, np.nan, -np.inf)],
]
# A float that is out of an integer dtype's range has no defined conversion.
CONVERTIBLE = Domain(floats=(0, 100))


def unchanged(x, *args, **kwargs):
    return x


def overwrite(x, source):
    values = np.broadcast_to(source, x.shape)
    return values.astype(x.dtype) if x.dtype.kind == "c" else values


conversion = partial(Op, reference=unchanged, forms="method", view=True)

OPS = [
    Op("clone", unchanged, [*SAMPLES, LARGE]),
    Op("detach", unchanged, RANDOM, view=True, gradient=False),
    Op("contiguous", unchanged, RANDOM, forms="method", view=True),
    Op(
        "copy",
        overwrite,
        COPIES,
        forms="inplace",
        bad=[
            (RuntimeError, call(T(3), T(4))),
            (RuntimeError, call(T(3), T(2, 3))),
            (TypeError, call(T(3), "text")),
        ],
    ),
    Op(
        "fill",
        overwrite,
        FILLS,
        forms="inplace",
        bad=[
            (RuntimeError, call(T(3), T(3))),
            (RuntimeError, call(T(3, dtype=INT32), 2**40)),
            (TypeError, call(T(3), "text")),
        ],
    ),
    Op("zero", np.zeros_like, SAMPLES, forms="inplace"),
    # Finite differences cannot see through float32; test_promotion.py has those gradients.
    conversion(
        "to",
        samples=[call(T(n), dtype) for dtype in ALL_DTYPES for n in (7, 300)]
        + [call(T(3, 5), dtype=FLOAT64), call(T(), INT64), call(T(0, 2), INT32)],
        domain=CONVERTIBLE,
        gradient=None,
        bad=[(TypeError, call(T(3), [1]))],
    ),
    conversion("float", reference=np.real, samples=SAMPLES, result=always(FLOAT32), gradient=None),
    conversion("double", reference=np.real, samples=SAMPLES, result=always(FLOAT64)),
    conversion("long", samples=RANDOM, result=always(INT64), gradient=False),
    conversion("int", samples=RANDOM, result=always(INT32), gradient=False),
    conversion("short", samples=RANDOM, result=always(INT16), gradient=False),
    conversion("char", samples=RANDOM, result=always(INT8), gradient=False),
    # What NumPy makes of a negative float in an unsigned dtype depends on the CPU.
    conversion("byte", samples=RANDOM, result=always(UINT8), gradient=False, domain=POSITIVE),
    conversion("cpu", samples=SAMPLES),
    conversion("bool", samples=SAMPLES, result=always(BOOL), gradient=False),
]
