"""Draws agree with the formulas, and their gradients with the formulas' gradients."""

import math

import numpy as np
import pytest

import varlib
from varlib import distributions as dist

from .cases import CASES, DISCRETE, ENUMERABLE, NO_MEAN, cases_except, cases_with

DRAWS = 4000
OWN_TRANSFORMS = ("Kumaraswamy", "Pareto", "TransformedDistribution", "Weibull")
# Those whose supports move with their parameters, or whose parameters cannot be read for each draw.
NO_SCORE = (
    "Pareto",
    "GeneralizedPareto",
    "TransformedDistribution",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
)
NO_MOMENTS = ("Cauchy", "HalfCauchy", "Categorical", "VonMises", *NO_MEAN)


def assert_averages_to(draws, expected):
    draws, expected = draws.detach().numpy(), expected.detach().numpy()
    assert draws.shape[1:] == expected.shape
    error = 5 * draws.std(0) / math.sqrt(len(draws)) + 1e-9
    np.testing.assert_array_less(abs(draws.mean(0) - expected), error)


@pytest.mark.parametrize("case", cases_except(*NO_MOMENTS), ids=str)
def test_mean_and_variance(case):
    d = case.build(varlib)
    x = d.sample((DRAWS,))
    assert_averages_to(x, d.mean)
    assert_averages_to((x - d.mean) ** 2, d.stddev**2)
    assert varlib.allclose(d.variance, d.stddev**2)


@pytest.mark.parametrize("case", cases_with(lambda d: d.entropy()), ids=str)
def test_entropy(case):
    d = case.build(varlib)
    assert_averages_to(-d.log_prob(d.sample((DRAWS,))), d.entropy())


@pytest.mark.parametrize(
    "case",
    cases_with(lambda d: dist.kl_divergence(d, d), *OWN_TRANSFORMS),
    ids=str,
)
def test_kl_divergence(case):
    p, q = case.build(varlib, case.leaves(varlib, factor=0.8)), case.build(varlib)
    x = p.sample((DRAWS,))
    assert_averages_to(p.log_prob(x) - q.log_prob(x), dist.kl_divergence(p, q))


@pytest.mark.parametrize("case", cases_with(lambda d: d.cdf(d.sample())), ids=str)
def test_cdf(case):
    d = case.build(varlib)
    x = d.sample((DRAWS,)).requires_grad_()
    levels = d.cdf(x)
    for level in (0.1, 0.5, 0.8):
        assert_averages_to((levels < level).double(), varlib.full(d.batch_shape, level))
    assert varlib.allclose(varlib.autograd.grad(levels.sum(), x)[0], d.log_prob(x).exp())
    if case.family not in ("Gamma", "Chi2", "InverseGamma", "MixtureSameFamily"):
        assert varlib.allclose(d.icdf(levels), x)


@pytest.mark.parametrize("case", cases_with(lambda d: d.rsample(), *DISCRETE, *NO_SCORE), ids=str)
def test_rsample_has_the_gradient_of_the_expectation(case):
    # Each draw has parameters of its own, which gives the spread of the estimates too.
    d = case.build(varlib)
    d = d.base_dist if case.family == "Independent" else d
    wide = d.expand((DRAWS, *d.batch_shape))
    leaves = {name: getattr(wide, name).detach() for name in case.parameters}
    inputs = [x.requires_grad_() for x in leaves.values()]
    d = case.build(varlib, leaves)
    x = d.rsample()
    reward = x.sin().reshape(*d.batch_shape, -1).prod(-1)
    by_path = varlib.autograd.grad(reward.sum(), inputs, retain_graph=True)
    if case.family == "Uniform":  # whose support moves, so the score is no reference
        exact = (d.low.cos() - d.high.cos()) / (d.high - d.low)
    else:
        exact = reward.detach() * d.log_prob(x.detach())
    for name, a, b in zip(leaves, by_path, varlib.autograd.grad(exact.sum(), inputs), strict=True):
        gap = (a - b).tril() if name == "scale_tril" else a - b
        assert_averages_to(gap, varlib.zeros(gap.shape[1:]))


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("shape", [(), (2, 1), (0,)])
def test_draws_have_the_shape_and_repeat_under_a_seed(case, shape):
    d = case.build(varlib, case.leaves(varlib, "float32"))
    x = d.sample(shape)
    assert x.shape == shape + d.batch_shape + d.event_shape
    assert x.dtype == (varlib.int64 if case.family == "Categorical" else varlib.float32)
    assert not x.requires_grad
    assert d.log_prob(x).shape == shape + d.batch_shape
    varlib.manual_seed(0)
    assert varlib.equal(d.sample(shape), x)


@pytest.mark.parametrize("case", [c for c in CASES if c.family in ENUMERABLE], ids=str)
def test_frequencies_match_the_masses(case):
    d = case.build(varlib)
    values = d.enumerate_support()
    masses = d.log_prob(values).exp()
    assert varlib.allclose(masses.sum(0), varlib.ones_like(masses[0]))
    counts = (d.sample((DRAWS, 1)) == values).sum(0)
    assert ((counts - DRAWS * masses).abs() < 5 * (DRAWS * masses).sqrt() + 2).all()
    assert varlib.allclose(d.log_prob(d.mode.nan_to_num()).exp(), masses.amax(0))


@pytest.mark.parametrize("case", cases_except("Uniform", "LKJCholesky", *NO_SCORE[:2]), ids=str)
def test_draws_follow_the_density(case):
    """The slope of a normalized log_prob by any parameter has mean 0 over its own draws."""
    leaves = case.leaves(varlib)
    x = case.build(varlib, leaves).sample((DRAWS,))
    for name in (name for name, leaf in leaves.items() if leaf.requires_grad):
        step = 1 + varlib.rand_like(leaves[name]) * ("matrix" not in name)
        up, down = ({**leaves, name: leaves[name] * (1 + h * step)} for h in (1e-5, -1e-5))
        slopes = (case.build(varlib, up).log_prob(x) - case.build(varlib, down).log_prob(x)) / 2e-5
        assert_averages_to(slopes, varlib.zeros(slopes.shape[1:]))


def test_von_mises_has_circular_moments():
    d = dist.VonMises(3.0, varlib.tensor([1e-9, 0.5, 40.0], dtype=varlib.float64))
    offsets = d.sample((DRAWS,)) - d.mean
    assert_averages_to(offsets.sin(), varlib.zeros(3))
    assert_averages_to(1 - offsets.cos(), d.variance)
    assert dist.VonMises(1.0, varlib.tensor([1e30, math.nan]), False).sample()[0] == 1


def test_correlations_of_two_variables():
    d = dist.LKJCholesky(2, varlib.tensor([0.7, 3.0], dtype=varlib.float64))
    factors = d.sample((DRAWS,))
    r, beta = factors[..., 1, 0], dist.Beta(d.concentration, d.concentration)
    assert varlib.allclose(d.log_prob(factors), beta.log_prob((r + 1) / 2) - math.log(2))
    assert_averages_to(r**2, 4 * beta.variance)


def test_singular_wishart_draws_are_made_again():
    d = dist.Wishart(1.3, varlib.eye(2))
    assert not d.support.check(d.rsample((200,), max_try_correction=0)).all()
    assert d.support.check(d.rsample((200,))).all()
    with pytest.warns(UserWarning, match="singular"):
        d.rsample((200,), max_try_correction=1)


def test_tiny_concentrations_go_to_the_corners():
    concentration = varlib.tensor([1e-5, 3e-5], requires_grad=True)
    d = dist.Dirichlet(concentration)
    x = d.rsample((DRAWS,))
    assert_averages_to((x > 0.99).float(), varlib.tensor([0.25, 0.75]))
    assert d.log_prob(x).isfinite().all()
    assert varlib.autograd.grad(x[:, 0].sum(), concentration)[0].isfinite().all()
    assert (dist.Gamma(1e-5, 1e5).sample((100,)) > 0).all()


def test_uniform_never_draws_its_upper_bound():
    d = dist.Uniform(1e6, 1e6 + 1)
    assert d.log_prob(d.sample((DRAWS,))).isfinite().all()


@pytest.mark.parametrize(("n", "p"), [(33, 0.5), (1e4, 1e-3), (1e9, 0.3), (1e15, 1 - 1e-9)])
def test_binomial_with_many_trials(n, p):
    d = dist.Binomial(n, varlib.tensor(p, dtype=varlib.float64))
    z = (d.sample((DRAWS,)) - d.mean) / d.stddev
    assert_averages_to(varlib.stack([z, z**2], 1), varlib.tensor([0.0, 1.0]))


def test_binomial_at_the_edges():
    counts, probs = varlib.tensor([[0.0], [5.0], [1e30]]), varlib.tensor([0.0, 1.0])
    assert varlib.equal(varlib.binomial(counts, probs), counts * probs)


@pytest.mark.parametrize(
    ("count", "p"), [(-1.0, 0.5), (math.inf, 0.5), (3.0, 1.5), (3.0, math.nan), (3, 0.5)]
)
def test_binomial_refuses_bad_parameters(count, p):
    before = varlib.get_rng_state()
    with pytest.raises(RuntimeError, match="binomial"):
        varlib.binomial(varlib.tensor(count), varlib.tensor(p))
    assert varlib.equal(varlib.get_rng_state(), before)
