"""Writes the constants of src/kernels/math/vector_math.h and table_math.c. It needs mpmath.

Each polynomial is a least-squares fit at Chebyshev nodes, weighted by its effect on the relative
error of the function that it serves. That comes close to the best fit in the maximum norm.
"""

import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mpmath as mp

mp.mp.dps = 70
KERNELS = Path(__file__).parent.parent / "src/kernels/math"
PRECISIONS = {
    "float": (24, lambda x: f"{x:.1f}f" if x.is_integer() else f"{x:.9g}f"),
    "double": (53, repr),
}
NODES = 80


class Fit(NamedTuple):
    name: str
    meaning: str
    interval: tuple[float, float]
    function: Callable
    weight: Callable
    ulps: float = 0.3  # what the fit may add to the error


def odd(name: str, meaning: str, function: Callable, limit: float, ulps: float = 0.3) -> Fit:
    """For a function that is x + x^3 P(x^2) up to `limit`."""
    return Fit(
        name,
        f"({meaning} - x) / x^3, in x^2",
        (0, limit**2),
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        ulps,
    )


def flattened_erfcx(u):
    x = 3 * (0.5 + u) / (0.5 - u)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def stirling_excess(x):
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def erfinv_ratio(w):
    y = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(y) / y


def fits(precision: str) -> list[Fit]:
    erf_limit = {"float": 4, "double": 6}[precision]
    digamma_root = mp.findroot(mp.digamma, 1.5)
    return [
        Fit(
            "EXP",
            "(exp(x) - 1 - x) / x^2",
            (-0.3467, 0.3467),
            lambda x: (mp.expm1(x) - x) / x**2,
            lambda x: x**2 / mp.exp(x),
            0.1,
        ),
        odd("SINH", "sinh(x)", mp.sinh, 1),
        odd("ATANH", "atanh(x)", mp.atanh, 0.1716, 0.1),
        Fit(
            "FINE_ATANH",
            "(atanh(x) - x - x^3 / 3) / x^5, in x^2",
            (0, 0.1716**2),
            lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
            lambda z: z**2,
            {"float": 1e-3, "double": 1e-4}[precision],
        ),
        odd("SIN", "sin(x)", mp.sin, 0.8),
        Fit(
            "COS",
            "(cos(x) - 1 + x^2 / 2) / x^4, in x^2",
            (0, 0.8**2),
            lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
            lambda z: z**2 / mp.cos(mp.sqrt(z)),
        ),
        odd("ASIN", "asin(x)", mp.asin, 0.5),
        odd("ATAN", "atan(x)", mp.atan, 1),
        Fit(
            "ERF",
            "erf(x) / x - 1, in x^2",
            (0, 1),
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        ),
        Fit(
            "LOG_ERFC",
            "log(erfc(x)), in x - 1",
            (0, erf_limit - 1),
            lambda u: mp.log(mp.erfc(1 + u)),
            lambda u: mp.erfc(1 + u),
        ),
        Fit(
            "ERFCX",
            "((1 + 2 x) erfcx(x) - 1) / v, in v - 1/2, where v = x / (x + 3)",
            (-0.5, 0.5),
            lambda u: (flattened_erfcx(u) - 1) / (u + 0.5),
            lambda u: (u + 0.5) / flattened_erfcx(u),
            0.6,
        ),
        Fit(
            "ERFINV",
            "erfinv(y) / y, in w - 2, where w = -log(1 - y^2)",
            (-2, 3.6),
            lambda u: erfinv_ratio(u + 2),
            lambda u: 1 / erfinv_ratio(u + 2),
        ),
        Fit(
            "LGAMMA",
            "lgamma(x) / ((x - 1) (x - 2)), in x - 2",
            (-1, 1),
            lambda u: mp.loggamma(u + 2) / (u * (u + 1)),
            lambda u: 2,
        ),
        Fit(
            "STIRLING",
            "x times the error of Stirling's formula for lgamma(x), in 1 / x^2",
            (0, 1 / 9),
            lambda z: stirling_excess(z**-0.5) * z**-0.5,
            mp.sqrt,
        ),
        Fit(
            "DIGAMMA",
            "digamma(x) / (x - its root), in x - 2",
            (-1, 1),
            lambda u: mp.digamma(u + 2) / (u + 2 - digamma_root),
            lambda u: 1,
        ),
        Fit(
            "FAR_DIGAMMA",
            "(digamma(x) - log(x) + 1 / (2 x)) x^2, in 1 / x^2",
            (0, 1 / 9),
            lambda z: (mp.digamma(z**-0.5) + mp.log(z) / 2 + mp.sqrt(z) / 2) / z,
            lambda z: z,
        ),
    ]


def coefficients(fit: Fit, bits: int) -> list:
    """The fewest that are accurate enough, from the constant term up."""
    low, high = map(mp.mpf, fit.interval)
    nodes = [low + (high - low) * mp.sin(mp.pi * (i + 0.5) / NODES / 2) ** 2 for i in range(NODES)]
    weights = [fit.weight(x) for x in nodes]
    wanted = mp.matrix([w * fit.function(x) for x, w in zip(nodes, weights, strict=True)])
    for count in range(2, 36):
        powers = mp.matrix(
            [[w * x**k for k in range(count)] for x, w in zip(nodes, weights, strict=True)]
        )
        solution = mp.lu_solve(powers.T * powers, powers.T * wanted)
        if mp.norm(powers * solution - wanted, mp.inf) < fit.ulps * 2.0**-bits:
            return list(solution)
    sys.exit(f"no polynomial fits {fit.name}")


class Constants(NamedTuple):
    name: str
    meaning: str
    values: list


def fitted(fit: Fit, bits: int) -> Constants:
    return Constants(f"{fit.name}_TERMS", fit.meaning, coefficients(fit, bits))


def polynomials(precision: str) -> list[Constants]:
    return [fitted(fit, PRECISIONS[precision][0]) for fit in fits(precision)]


def rounded(x, fraction_bits: int):
    return mp.nint(x * 2**fraction_bits) / 2**fraction_bits


def short_inverse(low, high) -> tuple:
    """A c for which r = m c - 1 is small and exact for every m in the range, and the largest r."""
    for bits in (7, 6, 5):
        inverse = 1 if low == 1 else 0.5 if high == 2 else rounded(2 / (low + high), bits)
        reach = max(abs(m * inverse - 1) for m in (low, high))
        if reach < 2.0 ** (1 - bits):
            return inverse, reach
    sys.exit(f"no inverse suits {low} to {high}")


def tables(precision: str) -> list[Constants]:
    bits = PRECISIONS[precision][0]
    coarse = {"float": 15, "double": 37}[precision]  # leaves room to multiply by any exponent
    powers = [2 ** (mp.mpf(j) / 16) for j in range(16)]
    edges = [1, *(1 + (j + mp.mpf(0.5)) / 15 for j in range(15)), 2]
    inverses, reaches = zip(*map(short_inverse, edges, edges[1:]), strict=True)
    logs = [-mp.log(inverse) for inverse in inverses]
    near_exp = Fit(
        "NEAR_EXP",
        "(exp(x) - 1 - x) / x^2",
        (-0.0217, 0.0217),
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2,
        0.06,
    )
    near_log = Fit(
        "NEAR_LOG",
        "(log(1 + x) - x) / x^2",
        (-max(reaches), max(reaches)),
        lambda x: (mp.log1p(x) - x) / x**2,
        abs,
        0.06,
    )
    return [
        Constants(
            "LN2_PARTS",
            "log(2), as a leading part and the rest",
            [rounded(mp.ln2, coarse), mp.ln2 - rounded(mp.ln2, coarse)],
        ),
        Constants("POWERS", "2^(j / 16)", [rounded(p, bits - 1) for p in powers]),
        Constants(
            "POWER_ERRORS",
            "What rounding took from those, relative to them",
            [p / rounded(p, bits - 1) - 1 for p in powers],
        ),
        fitted(near_exp, bits),
        Constants("INVERSES", "Near 1 / (1 + j / 15)", list(inverses)),
        Constants("LOGS", "The leading part of -log(inverse)", [rounded(x, coarse) for x in logs]),
        Constants("LOG_RESTS", "The rest of it", [x - rounded(x, coarse) for x in logs]),
        fitted(near_log, bits),
    ]


def definition(constants: Constants, precision: str) -> str:
    numbers = ", ".join(PRECISIONS[precision][1](float(value)) for value in constants.values)
    lines = [f"#define {constants.name}_{precision}", *textwrap.wrap(numbers, 94)]
    return " \\\n    ".join(lines)


def write(name: str, subject: str, content: Callable[[str], list[Constants]]) -> None:
    parts = [
        f"/* {subject}\n"
        " * tools/fit_polynomials.py writes this file. */\n#pragma once\n\n// clang-format off"
    ]
    for single, double in zip(content("float"), content("double"), strict=True):
        definitions = f"{definition(single, 'float')}\n{definition(double, 'double')}"
        parts.append(f"/* {single.meaning} */\n{definitions}")
    (KERNELS / name).write_text("\n\n".join(parts) + "\n// clang-format on\n")


def main() -> None:
    order = "from the constant term up."
    write("vector_coefficients.h", f"The polynomials of vector_math.h, {order}", polynomials)
    write(
        "table_math_constants.h", f"The tables of table_math.c, and its polynomials {order}", tables
    )


if __name__ == "__main__":
    main()
