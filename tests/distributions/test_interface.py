"""Formulas at known points, argument checks, and what every distribution has in common."""

import math
import pickle

import numpy as np
import pytest

import varlib
from varlib import distributions as dist, tensor
from varlib.distributions import constraints

from .cases import CASES, NO_MEAN

INF, NAN = math.inf, math.nan
ORIGIN, EYE = varlib.zeros(2), varlib.eye(2)


@pytest.mark.parametrize(
    ("d", "value", "density"),
    [
        (dist.Normal(1, 2), 3.0, math.exp(-0.5) / math.sqrt(8 * math.pi)),
        (dist.LogNormal(0, 1), math.e, math.exp(-1.5) / math.sqrt(2 * math.pi)),
        (dist.HalfNormal(1), 0.0, math.sqrt(2 / math.pi)),
        (dist.HalfCauchy(2), 2.0, 0.5 / math.pi),
        (dist.HalfCauchy(2, validate_args=False), -1.0, 0),
        (dist.StudentT(1), 1.0, 0.5 / math.pi),
        (dist.Uniform(1, 5), 1.0, 0.25),
        (dist.Uniform(1, 5), 5.0, 0),
        (dist.Gamma(1, 3), 0.0, 3),
        (dist.Gamma(0.5, 3), 0.0, INF),
        (dist.Beta(2, 1), 1.0, 2),
        (dist.Beta(2, 2), 0.0, 0),
        (dist.Dirichlet(varlib.ones(3)), [0.0, 0.5, 0.5], 2),
        (dist.Binomial(4, 0.5), 2, 6 / 16),
        (dist.Binomial(tensor(4), 0.5), 0.0, 1 / 16),
        (dist.Poisson(0), 0.0, 1),
        (dist.Poisson(2), 3, math.exp(-2) * 8 / 6),
        (dist.NegativeBinomial(0, 0.5), 0.0, 1),
        (dist.NegativeBinomial(0, 0.5), 2.0, 0),
        (dist.NegativeBinomial(1e12, logits=math.log(2e-12)), 3.0, math.exp(-2) * 8 / 6),
        (dist.Geometric(logits=INF), 0.0, 1),
        (dist.Multinomial(3, logits=tensor([0, 0, -INF])), [2.0, 1.0, 0.0], 3 / 8),
        (dist.ContinuousBernoulli(0.5), 0.3, 1),
        (dist.ContinuousBernoulli(logits=900), 1.0, 900),
        (dist.GeneralizedPareto(0, 2, 0), 2.0, math.exp(-1) / 2),
        (dist.GeneralizedPareto(0, 2, -1), 2.0, 0.5),
        (dist.Kumaraswamy(2, 1), 1.0, 2),
        (dist.Kumaraswamy(1, 3), 0.0, 3),
        (dist.FisherSnedecor(2, 2), 1.0, 0.25),
        (dist.VonMises(0, 1e8), 0.0, 1e4 / math.sqrt(2 * math.pi)),
        (dist.Categorical(tensor([1, 3])), 1, 0.75),
        (dist.Categorical(logits=tensor([0, -INF])), 1.0, 0),
        (dist.MultivariateNormal(ORIGIN, 4 * EYE), [2.0, 0.0], math.exp(-0.5) / (8 * math.pi)),
    ],
    ids=str,
)
def test_known_densities(d, value, density):
    assert d.log_prob(tensor(value)).exp().item() == pytest.approx(density, rel=1e-5)


def test_impossible_categories_leave_finite_gradients():
    logits = tensor([0, -INF, 1], requires_grad=True)
    d = dist.Categorical(logits=logits)
    total = 9 * d.entropy() + dist.kl_divergence(d, dist.Categorical(logits=tensor([0, -INF, 0])))
    total.backward()
    assert total.isfinite()
    assert logits.grad[1] == 0
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (dist.Poisson(0), dist.Poisson(2), 2),
        (dist.Binomial(3, 1.0), dist.Binomial(3, 0.5), 3 * math.log(2)),
        (dist.Binomial(4, 0.5), dist.Binomial(3, 0.5), INF),
        (dist.Uniform(0, 2), dist.Uniform(0, 1), INF),
    ],
    ids=str,
)
def test_kl_divergence_at_the_bounds(p, q, expected):
    assert dist.kl_divergence(p, q).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("logit", [0, 9e-5, -2e-4, 0.049, 0.051, -0.099, 0.101, 3])
def test_the_continuous_bernoulli_is_exact_near_its_centre(logit):
    logits = tensor(logit, dtype=varlib.float64, requires_grad=True)
    d = dist.ContinuousBernoulli(logits=logits)
    x, weights = (tensor(values) / 2 for values in np.polynomial.legendre.leggauss(20))
    x = x + 0.5
    masses = (logits * x).exp() * weights
    masses = masses / masses.sum()
    mean, part = masses @ x, x[7]
    pairs = [
        (d.log_prob(x), (masses / weights).log()),
        (d.mean, mean),
        (d.variance, masses @ (x - mean) ** 2),
        (d.entropy(), -masses @ (masses / weights).log()),
        (d.cdf(part), part * weights @ d.log_prob(part * x).exp()),
        (d.icdf(d.cdf(part)), part + 0 * logits),
    ]
    for pair in pairs:
        slopes = [varlib.autograd.grad(y.sum(), logits, retain_graph=True) for y in pair]
        varlib.testing.assert_close(*zip(pair, slopes, strict=True), rtol=0, atol=1e-9)


def test_modes_for_which_pytorch_gives_nan():
    assert dist.Kumaraswamy(2, 2).mode.item() == pytest.approx(3**-0.5)
    assert dist.Weibull(1, 0.5).mode == 0


def test_laplace_has_a_slope_at_its_centre():
    d, x, level = dist.Laplace(0, 2), tensor(0.0).requires_grad_(), tensor(0.5).requires_grad_()
    (d.cdf(x) + d.icdf(level)).backward()
    assert (x.grad.item(), level.grad.item()) == (0.25, 4)


def test_a_value_cached_by_sampling_keeps_its_history():
    logits = tensor([0.0, 1.0], requires_grad=True)
    d = dist.Categorical(logits=logits)
    with varlib.no_grad():
        d.sample()
    assert d.probs.requires_grad


@pytest.mark.parametrize("case", CASES, ids=str)
def test_expand(case):
    d = case.build(varlib)
    before = d.batch_shape
    wide = d.expand((4, *before))
    x = wide.sample()
    assert type(wide) is type(d)
    assert (d.batch_shape, x.shape) == (before, (4, *before, *d.event_shape))
    assert case.family in NO_MEAN or wide.mean.shape == x.shape
    assert varlib.allclose(wide.log_prob(x), d.log_prob(x))
    with pytest.raises(RuntimeError):
        wide.expand((5, *before))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_pickle(case):
    d = case.build(varlib, {name: x.detach() for name, x in case.leaves(varlib).items()})
    x, copy = d.sample(), pickle.loads(pickle.dumps(d))
    assert repr(copy) == repr(d)
    assert varlib.equal(copy.log_prob(x), d.log_prob(x))


def test_repr():
    assert repr(dist.Normal(0, 2)) == "Normal(loc: 0.0, scale: 2.0)"
    joint = dist.Independent(dist.Poisson(varlib.ones(2)), 1)
    assert repr(joint) == f"Independent(Poisson(rate: {varlib.Size([2])}), 1)"
    assert repr(joint.support) == "IndependentConstraint(IntegerGreaterThan(lower_bound=0), 1)"


@pytest.mark.parametrize(
    ("family", "args"),
    [
        ("Normal", (0, 0)),
        ("Normal", (NAN, 1)),
        ("Normal", ([0], 1)),
        ("LogNormal", (0, -1)),
        ("HalfCauchy", (0,)),
        ("StudentT", (0,)),
        ("Uniform", (1, 1)),
        ("Exponential", (0,)),
        ("Gamma", (1, tensor([1.0, NAN]))),
        ("Beta", (0, 1)),
        ("Dirichlet", (tensor(1.0),)),
        ("Dirichlet", (ORIGIN,)),
        ("Bernoulli", ()),
        ("Bernoulli", (0.5, 0.0)),
        ("Bernoulli", (1.1,)),
        ("Binomial", (2.5, 0.5)),
        ("Poisson", (-1,)),
        ("Categorical", (tensor(1.0),)),
        ("Categorical", (tensor([2.0, -1.0]),)),
        ("Categorical", (ORIGIN,)),
        ("Categorical", (None, tensor([INF, 0]))),
        ("MultivariateNormal", (ORIGIN,)),
        ("MultivariateNormal", (ORIGIN, EYE, EYE)),
        ("MultivariateNormal", (ORIGIN, varlib.eye(3))),
        ("MultivariateNormal", (ORIGIN, -EYE)),
        ("MultivariateNormal", (ORIGIN, None, tensor([[2.0, 0], [1, 2]]))),
        ("MultivariateNormal", (ORIGIN, None, None, EYE + 1)),
        ("Independent", (dist.Normal(0, 1), 1)),
        ("Chi2", (0,)),
        ("ContinuousBernoulli", (1.5,)),
        ("Geometric", (0.0,)),
        ("InverseGamma", (1, 0)),
        ("LKJCholesky", (1,)),
        ("LogisticNormal", (0, 0)),
        ("LowRankMultivariateNormal", (ORIGIN, EYE, ORIGIN)),
        ("LowRankMultivariateNormal", (ORIGIN, varlib.eye(3), ORIGIN + 1)),
        ("MixtureSameFamily", (dist.Categorical(varlib.ones(3)), dist.Normal(ORIGIN, 1))),
        ("Multinomial", (-1, ORIGIN + 1)),
        ("NegativeBinomial", (2, 1.0)),
        ("RelaxedBernoulli", (1, 2.0)),
        ("Wishart", (1, EYE)),
        ("Wishart", (3, -EYE)),
    ],
)
def test_bad_parameters(family, args):
    with pytest.raises(ValueError, match=f"{family}|a number"):
        getattr(dist, family)(*args)


@pytest.mark.parametrize(
    ("d", "value"),
    [
        (dist.Normal(0, 1), 0.0),
        (dist.Normal(0, 1), tensor(NAN)),
        (dist.Normal(ORIGIN, 1), varlib.zeros(3)),
        (dist.LogNormal(0, 1), tensor(0.0)),
        (dist.Uniform(0, 1), tensor(1.5)),
        (dist.Bernoulli(0.5), tensor(0.5)),
        (dist.Binomial(3, 0.5), tensor(4.0)),
        (dist.Poisson(1), tensor(INF)),
        (dist.Categorical(logits=ORIGIN), tensor(2)),
        (dist.Categorical(logits=ORIGIN), tensor(-1)),
        (dist.Categorical(logits=ORIGIN), tensor(0.5)),
        (dist.Dirichlet(ORIGIN + 1), tensor([0.5, 0.6])),
        (dist.MultivariateNormal(ORIGIN, EYE), tensor(0.0)),
        (dist.MultivariateNormal(ORIGIN, EYE), varlib.zeros(1)),
    ],
)
def test_bad_values(d, value):
    with pytest.raises(ValueError, match=type(d).__name__):
        d.log_prob(value)


def test_checks_can_be_turned_off():
    dist.Distribution.set_default_validate_args(False)
    try:
        assert dist.Normal(0, -1).log_prob(tensor(0.0)).isnan()
        with pytest.raises(ValueError, match="scale"):
            dist.Normal(0, -1, validate_args=True)
    finally:
        dist.Distribution.set_default_validate_args(True)
    with pytest.raises(ValueError, match="True or False"):
        dist.Distribution.set_default_validate_args("no")


class Point(dist.Distribution):
    arg_constraints = {"at": constraints.positive}

    def __init__(self, at):
        (self.at,) = dist.utils.broadcast_all(at)
        super().__init__(self.at.shape)

    def rsample(self, sample_shape=()):
        return self.at.expand(self._extended_shape(sample_shape))


def test_a_family_of_the_users_own():
    assert Point(2).expand((2,)).sample((1,)).tolist() == [[2, 2]]
    with pytest.raises(ValueError, match="Point: at"):
        Point(-1)
    with pytest.raises(NotImplementedError, match="entropy"):
        Point(2).entropy()


def test_the_nearest_kl_rule_wins():
    class Shifted(dist.Normal):
        pass

    p, q = Shifted(1, 1), dist.Normal(0, 1)
    assert dist.kl_divergence(p, q) == 0.5
    dist.register_kl(Shifted, dist.Normal)(lambda p, q: tensor(7.0))
    assert (dist.kl_divergence(p, q), dist.kl_divergence(q, p)) == (7, 0.5)
    with pytest.raises(NotImplementedError, match="Point and Normal"):
        dist.kl_divergence(Point(1), q)
    with pytest.raises(TypeError):
        dist.register_kl(q, Shifted)


def test_two_rules_that_fit_equally_give_a_warning():
    class First(dist.Normal):
        pass

    dist.register_kl(First, dist.Normal)(lambda p, q: tensor(1.0))
    dist.register_kl(dist.Normal, First)(lambda p, q: tensor(2.0))
    with pytest.warns(RuntimeWarning, match="two rules fit First and First"):
        assert dist.kl_divergence(First(0, 1), First(0, 1)) == 1


def test_checks_that_cannot_be_made_give_a_warning():
    with pytest.warns(UserWarning, match="does not define arg_constraints"):
        dist.Distribution()
    with pytest.warns(UserWarning, match="Point does not define support"):
        Point(1)._validate_sample(tensor(1.0))


def test_independent_honours_validate_args():
    checked, outside = dist.Exponential(ORIGIN + 1), ORIGIN - 1
    unchecked = dist.Independent(dist.Independent(checked, 0), 1, validate_args=False)
    assert unchecked.log_prob(outside) == 2
    for d in (checked, dist.Independent(unchecked, 0, validate_args=True)):
        with pytest.raises(ValueError, match="the value"):
            d.log_prob(outside)
    with pytest.raises(ValueError, match="rate"):
        dist.Independent(dist.Exponential(outside, validate_args=False), 1, validate_args=True)


def test_beta_keeps_its_own_counts_and_values():
    counts, action = tensor([1.0, 3.0], requires_grad=True), tensor(0.5)
    prior = dist.Beta(counts[0], counts[1])
    log_prob = prior.log_prob(action)
    action.mul_(2)
    counts.detach()[0] += 2
    assert prior.mean.item() == 0.25
    expected = [math.log(0.5) + 11 / 6, math.log(0.5) + 1 / 3]
    assert varlib.autograd.grad(log_prob, counts)[0].tolist() == pytest.approx(expected, rel=1e-5)


def test_normal_draws_have_the_dtype_of_the_mean():
    assert dist.Normal(ORIGIN, varlib.ones(2).double()).sample().dtype == varlib.float32
