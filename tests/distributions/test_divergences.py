"""Each pair of scalar families against quadrature, and what exponential families derive."""

import math

import pytest

import varlib
from varlib import distributions as dist
from varlib.distributions import ExponentialFamily, kl_divergence
from varlib.testing import assert_close

from .cases import CASES, case_of, member

CONTINUOUS = [
    "Beta",
    "ContinuousBernoulli",
    "Exponential",
    "Gamma",
    "Gumbel",
    "Laplace",
    "Normal",
    "Pareto",
    "Uniform",
]
PAIRS = [
    (p.__name__, q.__name__)
    for p, q in dist.kl._KL_REGISTRY
    if p is getattr(dist, p.__name__, None) and {p.__name__, q.__name__} <= set(CONTINUOUS)
]


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_against_quadrature(pair):
    p, q = member(varlib, pair[0])[0], member(varlib, pair[1], 0.05)[0]
    step, onto_support = 0.01, dist.biject_to(p.support)
    z = varlib.arange(-25, 25, step, dtype=varlib.float64)[:, None].expand(-1, 2)
    x = onto_support(z)
    log_p = p.log_prob(x)
    weights = (log_p + onto_support.log_abs_det_jacobian(z, x)).exp() * step
    assert_close(weights.sum(0), varlib.ones_like(z[0]), rtol=1e-4, atol=0)
    is_covered = q.support.check(x).all(0)
    q._validate_args = False
    terms = (weights * (log_p - q.log_prob(x))).masked_fill(weights == 0, 0)
    expected = terms.sum(0).masked_fill(~is_covered, math.inf)
    assert_close(kl_divergence(p, q), expected, rtol=1e-4, atol=1e-4)


def test_a_member_that_is_not_covered_leaves_the_gradients_finite():
    low = varlib.tensor([-1.0, 0.0, 0.5], requires_grad=True)
    a = varlib.tensor(2.0, requires_grad=True)
    divergence = kl_divergence(dist.Uniform(low, 1), dist.Gamma(a, 1))
    assert divergence.isinf().tolist() == [True, False, False]
    assert all(x.isfinite().all() for x in varlib.autograd.grad(divergence[2], [low, a]))


def test_bernoulli_to_poisson():
    p, q = member(varlib, "Bernoulli")[0], member(varlib, "Poisson")[0]
    x = p.enumerate_support()
    assert_close(
        kl_divergence(p, q), (p.log_prob(x).exp() * (p.log_prob(x) - q.log_prob(x))).sum(0)
    )


def test_low_ranks_agree_with_full_matrices():
    case = case_of("LowRankMultivariateNormal")
    p, q = (case.build(varlib, case.leaves(varlib, factor=factor)) for factor in (1, 0.7))
    full_p = dist.MultivariateNormal(p.loc, scale_tril=p.scale_tril)
    full_q = dist.MultivariateNormal(q.loc, precision_matrix=q.precision_matrix)
    assert_close(full_p.covariance_matrix, p.covariance_matrix)
    for pair in (p, q), (p, full_q), (full_p, q):
        assert_close(kl_divergence(*pair), kl_divergence(full_p, full_q))


@pytest.mark.parametrize(
    "case", [c for c in CASES if isinstance(c.build(varlib), ExponentialFamily)], ids=str
)
def test_what_follows_from_the_log_normalizer(case):
    leaves = case.leaves(varlib)
    p, q = case.build(varlib, leaves), case.build(varlib, case.leaves(varlib, factor=0.8))
    pairs = [
        (dist.kl._KL_REGISTRY[ExponentialFamily, ExponentialFamily](p, q), kl_divergence(p, q))
    ]
    if case.family not in ("Beta", "Dirichlet", "Poisson"):  # whose carriers have no simple mean
        pairs.append((ExponentialFamily.entropy(p), p.entropy()))
    for pair in pairs:
        assert_close(*pair)
        inputs = list(leaves.values())
        ours, plain = (
            varlib.autograd.grad(x.sum(), inputs, retain_graph=True, materialize_grads=True)
            for x in pair
        )
        if case.family != "Wishart":  # a symmetric matrix has many gradients
            assert_close(ours, plain)


def test_transformed_distributions_need_equal_transforms():
    def moved(loc, shift):
        return dist.TransformedDistribution(dist.Normal(loc, 1), dist.AffineTransform(shift, 2))

    assert kl_divergence(moved(0, 1), moved(1, 1)) == 0.5
    with pytest.raises(NotImplementedError, match="transforms"):
        kl_divergence(moved(0, 1), moved(0, 2))
