"""Elementwise ops of one tensor."""

import operator
from functools import partial

import numpy as np

from ..compare import EQUAL, ROUNDED
from ..dtypes import BOOL, EXACT_DTYPES, FLOATS, INT64, NUMBERS, floating
from ..record import Op
from ..samples import LENGTHS, NONZERO, POSITIVE, Domain, Special, T, call

SHAPES = [(3, 5), (), (0,), (2, 0, 3), (2, 3, 4), (5, 19), *[(n,) for n in LENGTHS]]
SAMPLES = [*[call(T(*shape)) for shape in SHAPES], call(Special())]
# Enough for an op that shares its loops with those that get all the samples.
FEW_SAMPLES = [call(T(3, 5)), call(T()), call(T(2, 0)), call(T(67)), call(Special())]

unary = partial(
    Op,
    samples=SAMPLES,
    forms="function method inplace out",
    elementwise=True,
    bad=[(TypeError, call("text")), (TypeError, call(T(3), T(3)))],
)
real_function = partial(unary, result=floating, tolerance=ROUNDED)
rare_function = partial(real_function, samples=[*FEW_SAMPLES[:-1], call(Special()).on(FLOATS)])
rounding = partial(unary, samples=FEW_SAMPLES, dtypes=NUMBERS)


def sigmoid(x):
    if x.dtype.kind == "c":
        return 1 / (1 + np.exp(-x))
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


def keeping_integers(function):
    return lambda x: function(x) if x.dtype.kind == "f" else x


OPS = [
    unary("neg", np.negative, dtypes=NUMBERS, operator=operator.neg),
    unary("abs", np.abs, dtypes=NUMBERS, operator=operator.abs),
    unary("sign", lambda x: 1 * (x > 0) - 1 * (x < 0), tolerance=EQUAL),
    unary("square", np.square, result=lambda dtype: INT64 if dtype == BOOL else dtype),
    unary("bitwise_not", np.invert, dtypes=EXACT_DTYPES, operator=operator.invert, gradient=False),
    unary(
        "relu",
        lambda x: np.maximum(x, 0),
        forms="function method inplace",
        dtypes=NUMBERS,
        tolerance=EQUAL,
    ),
    real_function("reciprocal", np.reciprocal, domain=NONZERO),
    real_function("sqrt", np.sqrt, domain=POSITIVE),
    real_function("exp", np.exp),
    real_function("log", np.log, domain=POSITIVE),
    real_function("log1p", np.log1p, domain=Domain(floats=(-0.8, 3), integers=(0, 200))),
    real_function("tanh", np.tanh),
    real_function("sigmoid", sigmoid, domain=Domain(integers=(-80, 200))),
    rare_function("rsqrt", lambda x: 1 / np.sqrt(x), domain=POSITIVE),
    rare_function("expm1", np.expm1),
    rare_function("sin", np.sin),
    rare_function("cos", np.cos),
    rounding("floor", keeping_integers(np.floor)),
    rounding("ceil", keeping_integers(np.ceil)),
    rounding("trunc", keeping_integers(np.trunc)),
    rounding("round", keeping_integers(np.rint)),
    rounding(
        "round",
        np.round,
        samples=[call(T(7), decimals=2), call(T(7), decimals=-1), call(Special(), decimals=1)],
        variant="decimals",
        dtypes=FLOATS,
        domain=Domain(floats=(-50, 50)),
        tolerance=ROUNDED,
    ),
    rounding("frac", lambda x: x - np.trunc(x), dtypes=FLOATS),
]
