"""The gamma distribution's cdf, and the implicit derivative of its draws."""

import math

import pytest

import varlib
from varlib._functions import _as_dirichlet_draws, _standard_gamma, igamma
from varlib.autograd import grad, gradcheck


def doubles(values, **options):
    return varlib.tensor(values, dtype=varlib.float64, **options)


@pytest.mark.parametrize("x", [1e-9, 0.3, 1.4, 1.6, 3.9, 4.1, 30.0])
def test_cdf_has_the_closed_forms(x):
    expected = [math.erf(math.sqrt(x)), -math.expm1(-x), 1 - math.exp(-x) * (1 + x + x * x / 2)]
    found = igamma(doubles([0.5, 1, 3]), doubles(x)).tolist()
    assert found == pytest.approx(expected, rel=1e-13, abs=1e-15)


def test_cdf_at_the_ends():
    a = doubles([[0.5], [1], [3], [1e7]], requires_grad=True)
    levels = igamma(a, doubles([0, math.inf]))
    assert levels.tolist() == [[0, 1]] * 4
    assert grad(levels.sum(), a)[0].tolist() == [[0]] * 4
    assert igamma(doubles([-1, 1, math.nan]), doubles([1, -1, 1])).isnan().all()


def test_the_expansion_for_large_shapes_joins_the_series():
    a = doubles([[1e5], [math.nextafter(1e5, 0)]]).repeat(1, 9).requires_grad_()
    levels = igamma(a, 1e5 + 316 * varlib.arange(-4, 5).double())
    (slopes,) = grad(levels.sum(), a)
    assert varlib.allclose(levels[0], levels[1], rtol=1e-8, atol=0)
    assert varlib.allclose(slopes[0], slopes[1], rtol=1e-8, atol=0)


def test_cdf_gradients():
    a = doubles([[0.2], [1], [2], [7.5]], requires_grad=True)
    x = doubles([0.1, 2.5, 4, 11], requires_grad=True)
    assert gradcheck(igamma, (a, x))
    assert varlib.autograd.gradgradcheck(lambda x: igamma(a.detach(), x), (x,))


@pytest.mark.parametrize("shape", [0.05, 0.9, 1, 2, 12.5, 3e3, 1e6])
def test_a_draw_moves_with_its_quantile(shape):
    a = doubles([shape] * 50, requires_grad=True)
    x = _standard_gamma(a)
    (slope,) = grad(x.sum(), a)
    step = 1e-6 * min(shape, math.sqrt(shape))
    after, before = (igamma(a + h, x + h * slope) for h in (step, -step))
    unmoved = igamma(a + step, x) - igamma(a - step, x)
    assert ((after - before).abs() < 1e-3 * unmoved.abs()).all()


@pytest.mark.parametrize("a", [0.3, 5, 2e3, 3e7])
def test_a_beta_draw_has_the_slope_of_its_closed_form(a):
    """With a second concentration of 1 the cdf is x ** a, and the other share is 1 - x."""
    pairs = doubles([[a, 1]] * 20, requires_grad=True)
    shares = varlib.distributions.Dirichlet(pairs).rsample()
    x, slopes = shares.detach()[:, 0], -grad(shares[:, 1].sum(), pairs)[0][:, 0]
    assert varlib.allclose(slopes, -x * x.log() / a, rtol=1e-5, atol=0)


@pytest.mark.parametrize(("a", "b"), [(1e7, 3e7), (0.5, 15_000), (9, 1e5), (999, 1e7)])
def test_the_expansions_for_large_concentrations_join_the_fraction(a, b):
    pairs = doubles([[[a * (1 + side), b]] * 3 for side in (-1e-12, 1e-12)], requires_grad=True)
    x = (a + math.sqrt(a) * doubles([-0.5, 0, 2])) / (a + b)
    shares = _as_dirichlet_draws(pairs, varlib.stack([x, 1 - x], -1))
    (slopes,) = grad(shares[..., 0].sum(), pairs)
    assert varlib.allclose(slopes[0], slopes[1], rtol=1e-6, atol=0)


def test_a_second_derivative_of_a_draw_raises():
    a = doubles(2, requires_grad=True)
    (slope,) = grad(_standard_gamma(a), a, create_graph=True)
    with pytest.raises(NotImplementedError, match="first derivatives"):
        slope.backward()


def test_sampler_checks_its_shapes():
    for bad in ([1.0, -1.0], [math.nan], [1, 2]):
        with pytest.raises(RuntimeError, match="_standard_gamma"):
            _standard_gamma(varlib.tensor(bad))
    assert _standard_gamma(varlib.tensor([0, math.inf])).tolist() == [2.0**-126, math.inf]
    assert _standard_gamma(varlib.ones(2, 3, device="meta")).shape == (2, 3)
