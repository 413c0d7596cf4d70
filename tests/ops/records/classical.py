"""Bessel functions, orthogonal polynomials, the zeta and incomplete gamma functions, and ldexp."""

import math
from functools import partial

import numpy as np
from numpy.polynomial import hermite, hermite_e, laguerre, legendre

from .. import precise
from ..compare import EXACT, Tolerance
from ..dtypes import FLOATS, INT32, INT64, always, floating, same
from ..record import Op
from ..samples import POSITIVE, Domain, Given, Special, T, call
from .functions import ABOVE_ONE, each, pairwise, special
from .unary import rare_function

SAMPLES = [call(T(3, 5)), call(T()), call(T(0))]
PAIRS = [call(T(7), T(7)), call(T(3, 1), T(5)), call(T(), T()), call(T(0, 2), T(2))]
NEAR_ZERO = Domain(integers=(-3, 3))
RIGHT_OF_ZERO = Domain(floats=(0.3, 3), integers=(1, 3))
SERIES = Tolerance(relative=256, absolute=256)  # The references add up terms that cancel.
DEGREES = Given([[-1], [0], [1], [2], [5]], INT64)

bessel = partial(special, samples=SAMPLES, domain=NEAR_ZERO, tolerance=SERIES)


def of_floats(function):
    return lambda x: function(np.array(x, np.float64, ndmin=1)).reshape(np.shape(x))


def first_kind(n, x):
    return precise.bessel_series(n, x, -1, count=24)


def second_kind(n, x):
    return -2 / np.pi * precise.second_kind_series(n, x, -1)


@each
def airy(x):
    terms = [3 ** (-2 / 3) / math.gamma(2 / 3), -(3 ** (-1 / 3)) / math.gamma(1 / 3), 0]
    for k in range(3, 60):
        terms.append(terms[k - 3] / (k * (k - 1)))
    return math.fsum(term * float(x) ** k for k, term in enumerate(terms))


@each
def zeta(s, q):
    """Term by term, and then the integral with the midpoint rule's first two corrections."""
    s, end = float(s), float(q) + 199.5
    corrections = -s / 24 / end**2 + 7 * s * (s + 1) * (s + 2) / 5760 / end**4
    return math.fsum((q + np.arange(200.0)) ** -s) + end ** (1 - s) * (1 / (s - 1) + corrections)


@each
def igamma(a, x):
    terms = (x ** (a + k) / math.gamma(a + k + 1) for k in range(40))
    return math.exp(-x) * math.fsum(terms)


def in_basis(evaluate):
    return lambda x, n: evaluate(x, [0] * n + [1])


def chebyshev(offset, slope):
    """The kind whose polynomial of degree 1 is offset + slope x."""

    def polynomial(x, n):
        lower, higher = 1, offset + slope * x
        for _ in range(n):
            lower, higher = higher, 2 * x * higher - lower
        return lower

    return polynomial


def polynomial_record(name, polynomial, scale=1, shift=0):
    return Op(
        f"special.{name}",
        each(lambda x, n: 0 if n < 0 else polynomial(scale * float(x) + shift, int(n))),
        [call(T(3), DEGREES).on(FLOATS), call(T(4), 3), call(T(), 2), call(T(0), 1)],
        forms="function out",
        result=floating,
        follows=0,
        domain=Domain(floats=(-1.2, 1.2), integers=(-3, 3)),
        tolerance=SERIES,
        bad=[(RuntimeError, call(T(3), T(2))), (TypeError, call(T(3)))],
    )


CHEBYSHEV = {"t": (0, 1), "u": (0, 2), "v": (-1, 2), "w": (1, 2)}

OPS = [
    rare_function("i0", of_floats(precise.FUNCTIONS["i0"]), samples=SAMPLES, domain=NEAR_ZERO),
    *[
        bessel(f"special.{name}", of_floats(precise.FUNCTIONS[name]))
        for name in ("i1", "i0e", "i1e", "spherical_bessel_j0")
    ],
    *[
        bessel(f"special.{name}", of_floats(function), domain=RIGHT_OF_ZERO)
        for name, function in precise.FUNCTIONS.items()
        if "bessel_k" in name
    ],
    *[bessel(f"special.bessel_j{n}", of_floats(partial(first_kind, n))) for n in (0, 1)],
    *[
        bessel(f"special.bessel_y{n}", of_floats(partial(second_kind, n)), domain=RIGHT_OF_ZERO)
        for n in (0, 1)
    ],
    bessel("special.airy_ai", airy),
    *[
        polynomial_record(f"{prefix}chebyshev_polynomial_{kind}", chebyshev(*start), *change)
        for kind, start in CHEBYSHEV.items()
        for prefix, change in (("", ()), ("shifted_", (2, -1)))
    ],
    polynomial_record("hermite_polynomial_h", in_basis(hermite.hermval)),
    polynomial_record("hermite_polynomial_he", in_basis(hermite_e.hermeval)),
    polynomial_record("laguerre_polynomial_l", in_basis(laguerre.lagval)),
    polynomial_record("legendre_polynomial_p", in_basis(legendre.legval)),
    # These three have only a first derivative by their first operand; test_classical.py checks it.
    pairwise(
        "special.zeta",
        zeta,
        samples=[*(pair.on(FLOATS) for pair in PAIRS), call(3, T(4))],
        forms="function out",
        result=floating,
        domain=(ABOVE_ONE, POSITIVE),
        tolerance=SERIES,
        gradient=None,
    ),
    *[
        pairwise(
            name,
            reference,
            samples=PAIRS,
            dtypes=FLOATS,
            domain=POSITIVE,
            tolerance=SERIES,
            gradient=None,
        )
        for name, reference in [("igamma", igamma), ("igammac", lambda a, x: 1 - igamma(a, x))]
    ],
    pairwise("ldexp", lambda a, b: a * 2.0**b, samples=PAIRS, result=floating, domain=NEAR_ZERO),
    Op(
        "frexp",
        np.frexp,
        [*SAMPLES, call(Special())],
        forms="function method out",
        dtypes=FLOATS,
        result=(same, always(INT32)),
        tolerance=EXACT,
    ),
]
