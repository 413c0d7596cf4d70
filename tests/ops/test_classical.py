"""Special functions where their records do not reach: limits, high degrees and first operands."""

import math

import pytest
from variable.helpers import leaf

import varlib
from varlib import special
from varlib.autograd import grad, gradcheck, gradgradcheck

INF = math.inf


@pytest.mark.parametrize("function", [special.zeta, varlib.igamma, varlib.igammac])
def test_derivatives_by_both_operands(function):
    first, second = leaf([[1.3], [2.0], [14.5]]), leaf([0.9, 2.5, 30.0])
    assert gradcheck(function, (first, second), check_forward_ad=True)
    assert gradgradcheck(lambda x: function(first.detach(), x), (second,))
    (slope,) = grad(function(first, second).sum(), first, create_graph=True)
    with pytest.raises(NotImplementedError, match="first derivative"):
        grad(slope.sum(), first)


@pytest.mark.parametrize(
    ("function", "x", "value", "slope"),
    [
        (special.i1, 0, 0, 0.5),
        (special.i1e, 0, 0, 0.5),
        (special.i0e, 0, 1, 0),
        (special.i0, -INF, INF, -INF),
        (special.i0e, 1e12, 3.989422804014825e-07, -1.9947114020079114e-19),
        (special.bessel_j1, 0, 0, 0.5),
        (special.modified_bessel_k0, 0, INF, -INF),
        (special.spherical_bessel_j0, 1e-9, 1, -1e-9 / 3),
        (special.airy_ai, INF, 0, 0),
        (lambda x: special.chebyshev_polynomial_t(x, 1000), -1, 1, -1e6),
        (lambda x: special.legendre_polynomial_p(x, 7), -INF, -INF, INF),
        (lambda x: special.hermite_polynomial_h(x, 601), 0, 0, INF),
    ],
)
def test_values_and_slopes_at_limits(function, x, value, slope):
    x = leaf(float(x))
    y = function(x)
    assert (y.item(), grad(y, x)[0].item()) == pytest.approx((value, slope), rel=1e-12, abs=0)


@pytest.mark.parametrize("kind", "tuvw")
def test_the_closed_forms_continue_the_recurrence(kind):
    polynomial = getattr(special, f"chebyshev_polynomial_{kind}")
    x = leaf([-2, -1, -0.999, -0.3, 0, 0.6, 1, 1.001])
    expected = 2 * x * polynomial(x, 31) - polynomial(x, 30)
    varlib.testing.assert_close(polynomial(x, 32), expected, rtol=1e-12, atol=1e-12)


def test_huge_degrees_and_arguments_return():
    x = leaf(0.5)
    assert special.chebyshev_polynomial_t(x, 3e9).item() == pytest.approx(1)
    assert special.laguerre_polynomial_l(x, 1e18).isnan()
    assert special.legendre_polynomial_p(x, INF) == 0
    s, q = leaf([1e18, 1e300, 2, 1e15]), leaf([1e17, 1, 1e200, 1.5])
    zeta = special.zeta(s, q)
    assert zeta.tolist() == pytest.approx([0, 1, 1e-200, 0], abs=0)
    assert grad(zeta.sum(), s)[0].isfinite().all()
    assert special.zeta(2, leaf(-1e15 - 0.5)).item() == pytest.approx(math.pi**2)


def test_a_power_of_two_may_be_out_of_range():
    x, powers = (
        varlib.tensor([2.0**-100, 0, INF, 2.0**100]),
        varlib.tensor([200, 10**9, -300, -200]),
    )
    assert varlib.ldexp(x, powers).tolist() == [2.0**100, 0, INF, 2.0**-100]
    tiny = leaf([5e-324, 1e308])
    assert varlib.equal(varlib.ldexp(*tiny.frexp()), tiny)


@pytest.mark.usefixtures("cpu_target")
@pytest.mark.parametrize("name", ["shifted_chebyshev_polynomial_v", "laguerre_polynomial_l"])
def test_a_polynomial_does_not_depend_on_its_neighbours(name):
    """Elements go through the recurrence in batches, of any mix of degrees."""
    polynomial = getattr(special, name)
    x = leaf([0.3, -2, 1e200, math.nan, 0.9] * 15)
    degrees = leaf([0, 1, 5.5, -1, 31, 40, INF] * 11)[:75].detach()
    values = polynomial(x, degrees)
    singles = [polynomial(a, n) for a, n in zip(x, degrees, strict=True)]
    exactly = {"rtol": 0, "atol": 0, "equal_nan": True}
    varlib.testing.assert_close(values, varlib.stack(singles), **exactly)
    varlib.testing.assert_close(grad(values.sum(), x), grad(sum(singles), x), **exactly)
