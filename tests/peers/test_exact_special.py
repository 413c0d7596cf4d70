"""The bounds that docs/accuracy.md gives for special functions, against mpmath."""

import mpmath as mp
import numpy as np
import pytest

import varlib
from varlib import special


def spread(low, high, count=25, seed=0):
    """Evenly in the logarithm."""
    return np.exp(np.random.default_rng(seed).uniform(np.log(low), np.log(high), count))


@mp.workdps(30)
def worst_error(function, exact, *operands, scale=None):
    found = function(*map(varlib.tensor, operands)).tolist()
    errors = []
    for value, *point in zip(found, *(map(mp.mpf, x) for x in operands), strict=True):
        true = exact(*point)
        errors.append(abs(value - true) / max(scale(*point) if scale else abs(true), 1e-300))
    return max(errors)


def test_zeta():
    s, q = 1 + spread(1e-3, 30), spread(1e-3, 1e3, seed=1)
    assert worst_error(special.zeta, mp.workdps(120)(mp.zeta), s, q) < 2e-15


def test_incomplete_gamma_functions():
    a = spread(1e-6, 3e5, 60)
    x = np.abs(a + np.sqrt(a + 1) * spread(0.01, 30, 60, seed=1) * (-1) ** np.arange(60))

    @mp.workdps(60)
    def side(a, x, is_upper):
        tail = mp.gammainc(a, *((x, mp.inf) if x > a else (0, x)), regularized=True)
        return tail if is_upper == (x > a) else 1 - tail

    assert worst_error(varlib.igamma, lambda a, x: side(a, x, False), a, x) < 1e-12
    assert worst_error(varlib.igammac, lambda a, x: side(a, x, True), a, x) < 1e-12


def test_airy():
    def height(x):
        return mp.hypot(mp.airyai(x), mp.airybi(x) if x < 0 else 0)

    x = np.concatenate([spread(0.1, 100), -spread(0.1, 10), -spread(10, 1e6)])
    assert worst_error(special.airy_ai, mp.airyai, x, scale=height) < 2e-15


@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1"])
def test_bessel(name):
    n, exact = int(name[1]), getattr(mp, f"bessel{name[0]}")
    error = worst_error(
        getattr(special, f"bessel_{name}"),
        lambda x: exact(n, x),
        spread(1e-3, 1e6),
        scale=lambda x: max(abs(exact(n, x)), min(x, 1 / mp.sqrt(x))),
    )
    assert error < 2e-15


@pytest.mark.parametrize(
    ("name", "exact", "low", "high"),
    [
        ("chebyshev_polynomial_t", mp.chebyt, -1.2, 1.2),
        ("chebyshev_polynomial_u", mp.chebyu, -1.2, 1.2),
        ("hermite_polynomial_h", mp.hermite, -15, 15),
        ("laguerre_polynomial_l", lambda n, x: mp.laguerre(n, 0, x), -5, 100),
        ("legendre_polynomial_p", mp.legendre, -1.2, 1.2),
    ],
)
def test_polynomials(name, exact, low, high):
    def height(x, n):
        """Where a polynomial has a root, its slope times the roots' spacing stands in."""
        return abs(exact(n, x)) + abs(mp.diff(lambda x: exact(n, x), x)) * (high - low) / n

    x, degrees = np.random.default_rng(2).uniform(low, high, 25), np.ceil(spread(3, 100))
    error = worst_error(getattr(special, name), lambda x, n: exact(n, x), x, degrees, scale=height)
    assert error < 1e-13
