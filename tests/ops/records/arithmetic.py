"""Elementwise arithmetic on two operands."""

import operator
from functools import partial

import numpy as np

from ..compare import CANCELLING, EQUAL, ROUNDED
from ..dtypes import EXACT_DTYPES, FLOAT64, FLOATS, INT32, INT64, NUMBERS, floating
from ..record import Op
from ..samples import ANY, LENGTHS, NONZERO, Domain, Holding, Special, T, call

SHAPE_PAIRS = [
    ((3, 5), (3, 5)),
    *[((n,), (n,)) for n in LENGTHS],
    ((), ()),
    ((67,), ()),
    ((), (67,)),
    ((5, 19), (19,)),
    ((5, 19), (5, 1)),
    ((5, 1), (1, 19)),
    ((4,), (2, 3, 4)),
    ((2, 1, 4, 1), (3, 1, 2)),
    ((0,), (0,)),
    ((2, 0, 3), (1, 3)),
    ((1,), (0,)),
]
PAIRS = [*[call(T(*a), T(*b)) for a, b in SHAPE_PAIRS], call(Special(), Special(run=10))]
FEW_PAIRS = [
    call(T(67), T(67)),
    call(T(3, 1), T(5)),
    call(T(), T()),
    call(T(0, 2), T(2)),
    call(Special(), Special(run=10)),
]
WITH_INT = [call(T(67), 3), call(T(), 3)]
WITH_NUMBER = [*WITH_INT, call(T(67), 2.5), call(T(2, 3), -0.75)]
INT_FIRST = [call(3, T(67))]
NUMBER_FIRST = [*INT_FIRST, call(2.5, T(67)), call(2.5, T())]
SAMPLES = PAIRS + WITH_NUMBER + NUMBER_FIRST
WITH_COMPLEX = [call(T(5), 1.5 - 2j), call(0.5 + 1j, T(5, dtype=FLOAT64))]
BAD_PAIRS = [
    (RuntimeError, call(T(3), T(4))),
    (RuntimeError, call(T(2, 3), T(3, 2))),
    (RuntimeError, call(T(2), T(0))),
    (TypeError, call(T(3), "text")),
    (TypeError, call(T(3), None)),
]

ALPHAS = [
    call(T(67), T(67), alpha=2),
    call(T(3, 1), T(4), alpha=3),
    call(T(7), 3, alpha=2),
    call(T(5, 19), T(19), alpha=-0.5).on(FLOATS),
]
COMPLEX_ALPHAS = [call(T(3, 1), T(4), alpha=0.5 - 2j)]
BAD_ALPHA = (RuntimeError, call(T(3, dtype=INT64), T(3, dtype=INT64), alpha=0.5))

# Exponents that tend to have a kernel of their own, and then negative bases.
POWERS = [
    *[call(T(67), exponent) for exponent in (0, 1, 2, 0.5, -0.5, -1.0, -2.0)],
    *[call(T(67), exponent).on(FLOATS) for exponent in (-1, -2)],
    *[call(Holding([-3, -2, -1, 0, 1, 2]), exponent) for exponent in (0, 2, 3, 4, 5.0, 1.5)],
]
BASES = Domain(floats=(0.2, 3), integers=(-5, 5))
EXPONENTS = Domain(floats=(-2, 2), integers=(0, 7))

binary = partial(Op, forms="function method inplace out", elementwise=True, bad=BAD_PAIRS)
division = partial(binary, domain=(ANY, NONZERO))
whole_division = partial(division, dtypes=NUMBERS, tolerance=EQUAL)
extremum = partial(binary, samples=PAIRS, forms="function method out", tolerance=EQUAL)
bitwise = partial(
    binary,
    samples=PAIRS + WITH_INT + INT_FIRST + [call(T(67), True)],
    dtypes=EXACT_DTYPES,
    gradient=False,
    bad=[(RuntimeError, call(T(3, dtype=INT32), T(4, dtype=INT32)))],
)


def rounded(mode):
    return [call(*sample.args, rounding_mode=mode) for sample in PAIRS + WITH_NUMBER]


def by_integer_zero(**kwargs):
    return (RuntimeError, call(T(3, dtype=INT32), 0, **kwargs))


def truncated_quotient(a, b, rounding_mode):
    if np.result_type(a, b).kind == "f":
        return np.trunc(a / b)
    return (a - np.fmod(a, b)) // b


OPS = [
    binary("add", np.add, [*SAMPLES, call(T(7), True)], operator=operator.add),
    binary("sub", np.subtract, SAMPLES, operator=operator.sub, dtypes=NUMBERS),
    binary(
        "add",
        lambda a, b, alpha: a + alpha * b,
        ALPHAS,
        variant="alpha",
        tolerance=CANCELLING,
        complex_samples=COMPLEX_ALPHAS,
        bad=[BAD_ALPHA],
    ),
    binary(
        "sub",
        lambda a, b, alpha: a - alpha * b,
        ALPHAS,
        variant="alpha",
        dtypes=NUMBERS,
        tolerance=CANCELLING,
        complex_samples=COMPLEX_ALPHAS,
        bad=[BAD_ALPHA],
    ),
    binary(
        "mul",
        np.multiply,
        [*SAMPLES, call(T(7), True)],
        operator=operator.mul,
        complex_samples=WITH_COMPLEX,
    ),
    division(
        "div",
        np.divide,
        SAMPLES,
        operator=operator.truediv,
        result=floating,
        tolerance=ROUNDED,
        complex_samples=WITH_COMPLEX,
    ),
    division("true_divide", np.divide, SAMPLES, result=floating, tolerance=ROUNDED),
    whole_division(
        "div",
        lambda a, b, rounding_mode: a // b,
        rounded("floor"),
        variant="floor",
        bad=[
            by_integer_zero(rounding_mode="floor"),
            (RuntimeError, call(T(3), 2, rounding_mode="up")),
        ],
    ),
    whole_division(
        "div",
        truncated_quotient,
        rounded("trunc"),
        variant="trunc",
        bad=[by_integer_zero(rounding_mode="trunc")],
    ),
    whole_division(
        "floor_divide",
        np.floor_divide,
        SAMPLES,
        operator=operator.floordiv,
        gradient=None,
        bad=[*BAD_PAIRS, by_integer_zero()],
    ),
    whole_division(
        "remainder",
        np.remainder,
        PAIRS + WITH_NUMBER,
        operator=operator.mod,
        tolerance=CANCELLING,
        bad=[*BAD_PAIRS, by_integer_zero()],
    ),
    division(
        "remainder",
        np.remainder,
        NUMBER_FIRST,
        variant="of_number",
        forms="function",
        operator=operator.mod,
        tolerance=CANCELLING,
        gradient=None,
    ),
    binary(
        "pow",
        np.power,
        SAMPLES + POWERS,
        operator=operator.pow,
        dtypes=NUMBERS,
        domain=(BASES, EXPONENTS),
        complex_samples=[*WITH_COMPLEX, call(-2, T(5)), call(T(5), 2), call(T(5), -3)],
        tolerance=ROUNDED,
        bad=[*BAD_PAIRS, (RuntimeError, call(T(3, dtype=INT64), -1))],
    ),
    extremum("maximum", np.maximum),
    extremum("minimum", np.minimum),
    extremum("max", np.maximum, variant="binary", bad=BAD_PAIRS[:3]),
    extremum("min", np.minimum, variant="binary", bad=BAD_PAIRS[:3]),
    bitwise("bitwise_and", np.bitwise_and, operator=operator.and_),
    bitwise("bitwise_or", np.bitwise_or, operator=operator.or_),
    bitwise("bitwise_xor", np.bitwise_xor, operator=operator.xor),
]
