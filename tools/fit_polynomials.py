"""Writes the constants of vector_math.h, table_math.c and the Bessel functions. It needs mpmath.

Each polynomial is a least-squares fit at Chebyshev nodes, weighted by its effect on the relative
error of the function that it serves. That comes close to the best fit in the maximum norm.
"""

import functools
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


def normal_tail(precision: str) -> list[Constants]:
    """A ratio of polynomials, by Sanathanan and Koerner's rounds of linear fits. It starts at 2,
    so that the tail beyond 0 is exactly a half, and it makes up for the rounding of the slope."""
    degree, limit = {"float": (3, 15), "double": (9, 40)}[precision]
    with mp.workprec(PRECISIONS[precision][0]):
        slope = mp.sqrt(2 * mp.pi)
    shares = [
        mp.sin(mp.pi * (i + 0.5) / NODES / 2) ** 2 * limit / (limit + 4) for i in range(NODES)
    ]
    nodes = [4 * share / (1 - share) for share in shares]
    wholes = [mp.exp(-x * x / 2) / mp.ncdf(-x) for x in nodes]
    top, bottom = [2], [1]
    for _ in range(5):
        rows, wanted = [], []
        for x, whole in zip(nodes, wholes, strict=True):
            rest, weight = whole - slope * x, 1 / (whole * mp.polyval(bottom[::-1], x))
            powers = [weight * x**k for k in range(1, degree + 2)]
            rows.append(powers[:-1] + [-rest * power for power in powers])
            wanted.append(weight * (rest - 2))
        system = mp.matrix(rows)
        terms = list(mp.lu_solve(system.T * system, system.T * mp.matrix(wanted)))
        top, bottom = [2, *terms[:degree]], [1, *terms[degree:]]
    return [
        Constants("TAIL_SLOPE", "sqrt(2 pi)", [slope]),
        Constants("TAIL_TOP_TERMS", "Over the next, exp(-x^2 / 2) / ndtr(-x) - sqrt(2 pi) x", top),
        Constants("TAIL_BOTTOM_TERMS", "The divisor of the last", bottom),
    ]


def polynomials(precision: str) -> list[Constants]:
    bits = PRECISIONS[precision][0]
    return [*(fitted(fit, bits) for fit in fits(precision)), *normal_tail(precision)]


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


BESSEL_I_SPLIT, BESSEL_J_SPLIT, AIRY_LEFT_SPLIT = 8, 8, 2.1


def relative(name: str, meaning: str, interval: tuple, function: Callable) -> Fit:
    function = functools.cache(function)
    return Fit(name, meaning, interval, function, lambda x: 1 / function(x))


def bessel_fits(n: int) -> list[Fit]:
    def near(u):
        return BESSEL_J_SPLIT * mp.sqrt((u + 1) / 2)

    def near_j(u):
        return mp.besselj(n, near(u)) / near(u) ** n

    def near_y(u):
        x = near(u)
        return (mp.bessely(n, x) - (mp.log(x) * mp.besselj(n, x) - n / x) * 2 / mp.pi) / x**n

    @functools.cache
    def amplitude(w):
        """J + i Y turns as exp(i x), and what is left is smooth."""
        x = BESSEL_J_SPLIT / mp.sqrt(w)
        wave = mp.mpc(mp.besselj(n, x), mp.bessely(n, x)) * mp.sqrt(mp.pi * x / 2)
        left = wave * mp.expj((2 * n + 1) * mp.pi / 4 - x)
        return left.real, left.imag * x

    def near_weight(u):
        return 4 * max(near(u), 1) ** n

    regular = "(Y1(x) - (log(x) J1(x) - 1 / x) 2 / pi) / x" if n else "Y0(x) - log(x) J0(x) 2 / pi"
    close, far = f"in x^2 / {BESSEL_J_SPLIT**2 // 2} - 1", f"in {BESSEL_J_SPLIT**2} / x^2"
    hankel = f"of Hankel's form for order {n}, {far}"
    return [
        Fit(f"NEAR_J{n}", f"J{n}(x){' / x' * n}, {close}", (-1, 1), near_j, near_weight),
        Fit(f"NEAR_Y{n}", f"{regular}, {close}", (-1, 1), near_y, near_weight),
        Fit(f"HANKEL_P{n}", f"P {hankel}", (0, 1), lambda w: amplitude(w)[0], lambda w: 1),
        Fit(f"HANKEL_Q{n}", f"x Q {hankel}", (0, 1), lambda w: amplitude(w)[1], lambda w: 1 / 8),
    ]


def modified_bessel_fits(n: int) -> list[Fit]:
    def near_i(z):
        return mp.besseli(n, mp.sqrt(z)) / mp.sqrt(z) ** n

    def far_i(u):
        x = 2 * BESSEL_I_SPLIT / (u + 1)
        return mp.sqrt(x) * mp.exp(-x) * mp.besseli(n, x)

    def near_k(z):
        x = mp.sqrt(z)
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x) - n / x) / x**n

    def far_k(u):
        x = 4 / (u + 1) - 1
        return mp.sqrt(x) * mp.exp(x) * mp.besselk(n, x)

    over_x = " / x" * n
    regular = "(K1(x) - log(x) I1(x) - 1 / x) / x" if n else "K0(x) + log(x) I0(x)"
    far_variable = f"{2 * BESSEL_I_SPLIT} / x - 1"
    return [
        relative(f"NEAR_I{n}", f"I{n}(x){over_x}, in x^2", (0, BESSEL_I_SPLIT**2), near_i),
        relative(f"FAR_I{n}", f"sqrt(x) exp(-x) I{n}(x), in {far_variable}", (-1, 1), far_i),
        relative(f"NEAR_K{n}", f"{regular}, in x^2", (0, 1), near_k),
        relative(f"FAR_K{n}", f"sqrt(x) exp(x) K{n}(x), in 4 / (x + 1) - 1", (-1, 1), far_k),
    ]


def airy_fits(derivative: int) -> list[Fit]:
    """Of Ai or of its slope, where z is 2/3 |x|^(3/2)."""
    name, f = ("AIRY_SLOPE", "Ai'") if derivative else ("AIRY", "Ai")

    def flattened(function, z, side):
        x = (1.5 * z) ** (mp.mpf(2) / 3)
        return function(side * x, derivative) * x ** (0.25 - derivative / 2)

    def right(u):
        z = 10 / (3 * u + 3) - 1
        return flattened(mp.airyai, z, 1) * mp.exp(z)

    @functools.cache
    def wave(u):
        """Ai + i Bi turns as exp(-i z), and what is left is smooth."""
        z = 6 / (u + 1) - 1
        return mp.mpc(flattened(mp.airyai, z, -1), flattened(mp.airybi, z, -1)) * mp.expj(z)

    power = "|x|^(-1/4)" if derivative else "|x|^(1/4)"
    left = f"in {power} {f}(x) for x < 0, in 6 / (z + 1) - 1"
    return [
        Fit(
            f"NEAR_{name}",
            f"{f}(x)",
            (-AIRY_LEFT_SPLIT, 1),
            lambda x: mp.airyai(x, derivative),
            lambda x: 8,
        ),
        relative(
            f"RIGHT_{name}",
            f"{power} exp(z) {f}(x), in 10 / (3 z + 3) - 1, where z = 2/3 |x|^(3/2)",
            (-1, 1),
            right,
        ),
        *(
            Fit(f"{name}_{part}", f"The factor of {of} {left}", (-1, 1), function, lambda u: 2)
            for part, of, function in [
                ("COSINE", "cos(z)", lambda u: wave(u).real),
                ("SINE", "sin(z)", lambda u: wave(u).imag),
            ]
        ),
    ]


def bessel_definitions() -> list[str]:
    splits = {"BESSEL_I": BESSEL_I_SPLIT, "BESSEL_J": BESSEL_J_SPLIT, "AIRY_LEFT": AIRY_LEFT_SPLIT}
    parts = ["\n".join(f"#define {name}_SPLIT {x}" for name, x in splits.items())]
    families = modified_bessel_fits, airy_fits, bessel_fits
    for fit in [f for fits in families for n in (0, 1) for f in fits(n)]:
        numbers = ", ".join(repr(float(value)) for value in coefficients(fit, 53))
        lines = [f"static const double {fit.name}_TERMS[] = {{", *textwrap.wrap(numbers, 94)]
        parts.append(f"/* {fit.meaning} */\n" + "\n    ".join(lines) + "};")
    return parts


def definition(constants: Constants, precision: str) -> str:
    numbers = ", ".join(PRECISIONS[precision][1](float(value)) for value in constants.values)
    lines = [f"#define {constants.name}_{precision}", *textwrap.wrap(numbers, 94)]
    return " \\\n    ".join(lines)


def in_both_precisions(content: Callable[[str], list[Constants]]) -> list[str]:
    return [
        f"/* {single.meaning} */\n{definition(single, 'float')}\n{definition(double, 'double')}"
        for single, double in zip(content("float"), content("double"), strict=True)
    ]


def write(name: str, subject: str, parts: list[str]) -> None:
    head = (
        f"/* {subject}\n"
        " * tools/fit_polynomials.py writes this file. */\n#pragma once\n\n// clang-format off"
    )
    (KERNELS / name).write_text("\n\n".join([head, *parts]) + "\n// clang-format on\n")


def main() -> None:
    order = "from the constant term up."
    write(
        "vector_coefficients.h",
        f"The polynomials of vector_math.h, {order}",
        in_both_precisions(polynomials),
    )
    write(
        "table_math_constants.h",
        f"The tables of table_math.c, and its polynomials {order}",
        in_both_precisions(tables),
    )
    write(
        "bessel_coefficients.h",
        f"The polynomials of Bessel functions, {order}",
        bessel_definitions(),
    )


if __name__ == "__main__":
    main()
