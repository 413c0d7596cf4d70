"""Trigonometry, logarithms and special functions."""

import math
import statistics
from functools import partial

import numpy as np

from ..compare import CANCELLING, ROUNDED, Tolerance
from ..dtypes import FLOAT64, FLOATS, always, floating
from ..record import Op
from ..samples import ANY, POSITIVE, Domain, Special, T, call
from .arithmetic import BAD_PAIRS, FEW_PAIRS
from .unary import FEW_SAMPLES, rare_function

RANDOM_SAMPLES = FEW_SAMPLES[:-1]
WITHIN_ONE = Domain(floats=(-0.9, 0.9), integers=(-2, 2))
PROBABILITIES = Domain(floats=(0.05, 0.95), integers=(-1, 2))
SMALL = Domain(integers=(-8, 8))
ABOVE_ONE = Domain(floats=(1.2, 5), integers=(1, 50))
AMPLIFIED = Tolerance(relative=64, absolute=16)  # The reference rounds where errors then grow.

special = partial(rare_function, forms="function out", tolerance=AMPLIFIED)
pairwise = partial(
    Op,
    samples=FEW_PAIRS,
    forms="function method inplace out",
    elementwise=True,
    tolerance=ROUNDED,
    bad=BAD_PAIRS,
)
log_of_sum = partial(pairwise, forms="function method out", dtypes=FLOATS, tolerance=CANCELLING)
weighted_log = partial(
    pairwise,
    samples=[*FEW_PAIRS[:-1], FEW_PAIRS[-1].on(FLOATS), call(T(7), 2), call(1.5, T(7))],
    result=floating,
    domain=(ANY, POSITIVE),
)


def each(function):
    return np.vectorize(function, otypes=[np.float64])


erf, erfc = each(math.erf), each(math.erfc)


def ndtr(x):
    return erfc(-x / math.sqrt(2)) / 2


@each
def ndtri(p):
    if 0 < p < 1:
        return statistics.NormalDist().inv_cdf(p)
    return {0: -math.inf, 1: math.inf}.get(p, math.nan)


@each
def lgamma(x):
    return math.inf if x <= 0 and x == np.floor(x) else math.lgamma(x)


def polygamma(n, x):
    """The defining series, summed term by term and ended with the trapezoid rule's corrections."""
    count = 2000
    terms = np.asarray(x)[..., None] + np.arange(count)
    end = np.asarray(x) + count
    tail = -np.log(end) if n == 0 else end**-n / n
    tail = tail + end ** -(n + 1) / 2 + (n + 1) * end ** -(n + 2) / 12
    return (-1) ** (n + 1) * math.factorial(n) * ((terms ** -(n + 1)).sum(-1) + tail)


def mvlgamma(x, p):
    return sum(lgamma(x - i / 2) for i in range(p)) + p * (p - 1) / 4 * math.log(math.pi)


def logit(p, eps=None):
    p = p if eps is None else np.clip(p, eps, 1 - eps)
    return np.log(p / (1 - p))


def logaddexp(a, b):
    if np.result_type(a, b).kind != "c":
        return np.logaddexp(a, b)
    larger = np.where(a.real > b.real, a, b)
    return larger + np.log(np.exp(a - larger) + np.exp(b - larger))


def times_log(log):
    return lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * log(y))


def power(a, b):
    return np.power(a, b, dtype=np.result_type(a, b, np.float64))


OPS = [
    rare_function("tan", np.tan, domain=Domain(floats=(-1.3, 1.3))),
    rare_function("asin", np.arcsin, domain=WITHIN_ONE),
    rare_function("acos", np.arccos, domain=WITHIN_ONE),
    rare_function("atan", np.arctan),
    rare_function("sinh", np.sinh),
    rare_function("cosh", np.cosh),
    rare_function("asinh", np.arcsinh),
    rare_function("acosh", np.arccosh, domain=ABOVE_ONE),
    rare_function("atanh", np.arctanh, domain=WITHIN_ONE),
    rare_function("sinc", np.sinc, domain=SMALL, tolerance=CANCELLING),
    rare_function("deg2rad", np.deg2rad),
    rare_function("rad2deg", np.rad2deg),
    pairwise("atan2", np.arctan2, result=floating),
    pairwise("hypot", np.hypot, dtypes=FLOATS),
    rare_function("exp2", np.exp2),
    rare_function("log2", np.log2, domain=POSITIVE),
    rare_function("log10", np.log10, domain=POSITIVE),
    log_of_sum("logaddexp", logaddexp),
    log_of_sum("logaddexp2", np.logaddexp2),
    weighted_log("xlogy", times_log(np.log)),
    weighted_log("special.xlog1py", times_log(np.log1p), forms="function out"),
    pairwise(
        "float_power",
        power,
        samples=[*FEW_PAIRS[:-1], call(T(7), 2), call(0.1, T(7))],
        forms="function method out",
        result=always(FLOAT64),
        domain=(POSITIVE, SMALL),
    ),
    special(
        "special.entr",
        lambda x: np.where(x < 0, -np.inf, -times_log(np.log)(x, x)),
        domain=POSITIVE,
    ),
    rare_function(
        "logit",
        logit,
        samples=[*RANDOM_SAMPLES, call(T(67), eps=0.25), call(Special(), eps=0.125).on(FLOATS)],
        domain=PROBABILITIES,
        tolerance=CANCELLING,
    ),
    rare_function("erf", erf),
    rare_function("erfc", erfc),
    rare_function(
        "erfinv",
        lambda y: ndtri((1 + y) / 2) / math.sqrt(2),
        domain=WITHIN_ONE,
        tolerance=AMPLIFIED,
    ),
    special(
        "special.erfcx", lambda x: np.exp(x * x) * erfc(x), samples=RANDOM_SAMPLES, domain=SMALL
    ),
    special("special.ndtr", ndtr),
    special("special.ndtri", ndtri, domain=PROBABILITIES),
    special("special.log_ndtr", lambda x: np.log(ndtr(x)), domain=SMALL),
    rare_function("lgamma", lgamma, domain=POSITIVE, tolerance=CANCELLING),
    rare_function(
        "digamma",
        partial(polygamma, 0),
        samples=RANDOM_SAMPLES,
        domain=POSITIVE,
        tolerance=Tolerance(relative=64, absolute=64),
    ),
    Op(
        "polygamma",
        polygamma,
        [call(1, T(3, 5)), call(2, T()), call(5, T(7)), call(3, T(0))],
        forms="function",
        result=floating,
        domain=POSITIVE,
        tolerance=AMPLIFIED,
        bad=[(RuntimeError, call(-1, T(3)))],
    ),
    Op(
        "polygamma",
        lambda x, n: polygamma(n, x),
        [call(T(7), 2)],
        variant="method",
        forms="method inplace",
        result=floating,
        domain=Domain(floats=(-1.8, -1.2), integers=(1, 9)),
        tolerance=Tolerance(relative=64, absolute=256),
    ),
    Op(
        "mvlgamma",
        mvlgamma,
        [call(T(3, 5), 3), call(T(), 1), call(T(0), 2)],
        forms="function method inplace out",
        result=floating,
        domain=ABOVE_ONE,
        tolerance=AMPLIFIED,
        bad=[(RuntimeError, call(T(3), 0))],
    ),
]
