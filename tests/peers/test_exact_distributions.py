"""Distributions at extreme parameters, beside the textbook formulas in mpmath, which PyTorch needs.

A result may be off by a few roundings of itself or of an argument, and no more. The same goes for
each derivative by the logarithm of an argument.
"""

from functools import cache
from itertools import product

import mpmath as mp
import numpy as np
import pytest
from mpmath import digamma, exp, log, log1p, loggamma, pi, sqrt

import varlib
from varlib import distributions as dist
from varlib.distributions import kl_divergence as kl

SIZES = [1e-6, 0.3, 1, 2.5, 3.5, 40, 6e3, 7e6, 3e12]
SCALES = [1e-25, 0.7, 1e25]
LOGITS = [-200, -30, -3, 0.2, 17, 110]
STEPS = [-0.9, 0, 2]  # from the mean, in deviations
PAIRS = [(a, b) for a in SIZES for b in (0.3, a * 1.001, 6e3)]
SUMMABLE_PAIRS = [pair for pair in PAIRS if pair[0] < 1e9]  # for formulas that round their sum
RATIOS = [(s, s * r) for s in SCALES for r in (1e-6, 0.5, 1.001, 3)] + [(1e-25, 1e25)]


def sigmoid(x):
    return 1 / (1 + exp(-x))


def log_beta(*a):
    return sum(map(loggamma, a)) - loggamma(sum(a))


def dirichlet_entropy(*a):
    return log_beta(*a) - sum((x - 1) * (digamma(x) - digamma(sum(a))) for x in a)


def dirichlet_kl(a, b):
    mean_logs = [(x - y) * (digamma(x) - digamma(sum(a))) for x, y in zip(a, b, strict=True)]
    return log_beta(*b) - log_beta(*a) + sum(mean_logs)


def student_normalizer(df):
    return log(df) / 2 + log_beta(df / 2, 0.5)


def trial_kl(a, b):
    return sum(sigmoid(s * a) * log(sigmoid(s * a) / sigmoid(s * b)) for s in (1, -1))


def log_choose(n, k):
    return loggamma(n + 1) - loggamma(k + 1) - loggamma(n - k + 1)


def count_near(mean, deviation, step, most=np.inf):
    return min(max(np.round(mean + step * deviation), 0), most)


def near_share(a, b, step):
    mean = a / (a + b)
    return np.clip(mean + step * np.sqrt(mean * (1 - mean) / (a + b + 1)), 1e-20, 1 - 1e-6)


def vector(*xs):
    return varlib.stack(xs, -1)


def unchecked(family, *args, **kwargs):
    return family(*args, **kwargs, validate_args=False)


# What varlib computes, the exact formula, and the points. A logarithm's error is absolute near 0.
LOGARITHMS = {
    "Poisson.log_prob": (
        lambda r, k: dist.Poisson(r).log_prob(k),
        lambda r, k: k * log(r) - r - loggamma(k + 1),
        [(r, count_near(r, r**0.5, z)) for r in SIZES for z in STEPS] + [(1e-30, 9), (1e30, 2)],
    ),
    "Binomial.log_prob of logits": (
        lambda n, x, k: dist.Binomial(n, logits=x).log_prob(k),
        lambda n, x, k: log_choose(n, k) + k * log(sigmoid(x)) + (n - k) * log(sigmoid(-x)),
        [
            (n, x, count_near(n * float(sigmoid(x)), float(sqrt(n * sigmoid(-abs(x)))) + 1, z, n))
            for n, x, z in product([0, 1, 40, 6e3, 7e6], LOGITS, STEPS)
        ],
    ),
    "Binomial.log_prob of probs": (
        lambda n, p, k: dist.Binomial(n, p).log_prob(k),
        lambda n, p, k: log_choose(n, k) + k * log(p) + (n - k) * log1p(-p),
        [
            (n, p, count_near(n * p, (n * p) ** 0.5 + 1, z, n))
            for n, p, z in product([3, 7e6, 3e12], [1e-20, 1e-9, 0.3], STEPS)
        ],
    ),
    "Bernoulli.log_prob": (
        lambda x: dist.Bernoulli(logits=x).log_prob(varlib.ones_like(x)),
        lambda x: log(sigmoid(x)),
        [(x,) for x in LOGITS],
    ),
    "Gamma.log_prob": (
        lambda a, r, x: dist.Gamma(a, r).log_prob(x),
        lambda a, r, x: a * log(r) + (a - 1) * log(x) - r * x - loggamma(a),
        [(a, r, max(a + z * a**0.5, 1e-9) / r) for a, r, z in product(SIZES, SCALES, STEPS)]
        + [(0.3, 1e-25, 1e-25), (1, 0.7, 1e-30)],
    ),
    "Gamma.entropy": (
        lambda a, r: dist.Gamma(a, r).entropy(),
        lambda a, r: a - log(r) + loggamma(a) + (1 - a) * digamma(a),
        list(product(SIZES, SCALES)),
    ),
    "Gamma.kl": (
        lambda a, b, r, s: kl(dist.Gamma(a, r), dist.Gamma(b, s)),
        lambda a, b, r, s: (
            (a - b) * digamma(a) - loggamma(a) + loggamma(b) + b * log(r / s) + a * (s / r - 1)
        ),
        [(a, b, r, r * s) for (a, b), r, s in product(PAIRS, [1e-15], [1, 1.001, 5])],
    ),
    "Beta.log_prob": (
        lambda a, b, x: dist.Beta(a, b).log_prob(x),
        lambda a, b, x: (a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta(a, b),
        [(a, b, near_share(a, b, z)) for a, b, z in product(SIZES[:-1], SIZES[:-1], STEPS)],
    ),
    "Dirichlet.log_prob": (
        lambda a, b, x, y: unchecked(dist.Dirichlet, vector(a, b)).log_prob(vector(x, y)),
        lambda a, b, x, y: (a - 1) * log(x) + (b - 1) * log(y) - log_beta(a, b),
        [(a, b, x := near_share(a, b, z), 1 - x) for (a, b), z in product(SUMMABLE_PAIRS, STEPS)],
    ),
    "Dirichlet.entropy": (
        lambda *a: dist.Dirichlet(vector(*a)).entropy(),
        dirichlet_entropy,
        [(a, b, c) for a, b in PAIRS for c in (2, a)],
    ),
    "Beta.kl": (
        lambda a, b, c, d: kl(dist.Beta(a, b), dist.Beta(c, d)),
        lambda a, b, c, d: dirichlet_kl((a, b), (c, d)),
        [(a, b, a * r, b * s) for a, b in SUMMABLE_PAIRS for r, s in [(1.001, 1), (2, 2)]]
        + [(a, b, 1, 1) for a, b in SUMMABLE_PAIRS],
    ),
    "StudentT.log_prob": (
        lambda n, s, x: dist.StudentT(n, 0.0, s).log_prob(x),
        lambda n, s, x: -log(s) - student_normalizer(n) - (n + 1) / 2 * log1p((x / s) ** 2 / n),
        [(n, s, s * z) for n, s, z in product(SIZES, SCALES, [0, 1.5, 1e9])] + [(3, 1e-25, 1e25)],
    ),
    "StudentT.entropy": (
        lambda n: dist.StudentT(n).entropy(),
        lambda n: (n + 1) / 2 * (digamma((n + 1) / 2) - digamma(n / 2)) + student_normalizer(n),
        [(n,) for n in SIZES],
    ),
    "Cauchy.log_prob": (
        lambda s, x: dist.Cauchy(0.0, s).log_prob(x),
        lambda s, x: -log(pi * s) - log1p((x / s) ** 2),
        list(product(SCALES, [0, *SCALES])),
    ),
    "Normal.log_prob": (
        lambda s, x: dist.Normal(0.0, s).log_prob(x),
        lambda s, x: -((x / s) ** 2) / 2 - log(2 * pi * s * s) / 2,
        [(s, s * z) for s in SCALES for z in (0, 2, 1e5)],
    ),
    "Bernoulli.kl": (
        lambda a, b: kl(dist.Bernoulli(logits=a), dist.Bernoulli(logits=b)),
        trial_kl,
        list(product(LOGITS, LOGITS)),
    ),
    "Categorical.kl": (
        lambda *ab: kl(*(dist.Categorical(logits=vector(x, varlib.zeros_like(x))) for x in ab)),
        trial_kl,
        list(product(LOGITS, LOGITS)),
    ),
    "Binomial.kl": (
        lambda a, b: kl(dist.Binomial(100, logits=a), dist.Binomial(100, logits=b)),
        lambda a, b: 100 * trial_kl(a, b),
        [(a, a + step) for a in LOGITS for step in (0.01, 5)],
    ),
}  # fmt: skip
QUANTITIES = {
    "Normal.kl": (
        lambda s, t, m: kl(dist.Normal(m, s), dist.Normal(0.0, t)),
        lambda s, t, m: ((s * s + m * m) / (t * t) - 1) / 2 - log(s / t),
        [(s, t, t * z) for s, t in RATIOS for z in (0, 2)],
    ),
    "Cauchy.kl": (
        lambda s, t, m: kl(dist.Cauchy(m, s), dist.Cauchy(0.0, t)),
        lambda s, t, m: log(((s + t) ** 2 + m * m) / (4 * s * t)),
        [(s, t, m) for s, t in RATIOS for m in (0, t, 1e20)],
    ),
    "Laplace.kl": (
        lambda s, t, m: kl(dist.Laplace(m, s), dist.Laplace(0.0, t)),
        lambda s, t, m: (s * exp(-m / s) + m) / t - log(s / t) - 1,
        [(s, t, s * z) for s, t in RATIOS for z in (0.5, 50)],
    ),
    "Exponential.kl": (
        lambda r, s: kl(dist.Exponential(s), dist.Exponential(r)),
        lambda r, s: r / s - log(r / s) - 1,
        RATIOS,
    ),
    "Poisson.kl": (
        lambda r, s: kl(dist.Poisson(r), dist.Poisson(s)),
        lambda r, s: r * log(r / s) + s - r,
        RATIOS + PAIRS,
    ),
    "Bernoulli.entropy": (
        lambda x: dist.Bernoulli(logits=x).entropy(),
        lambda x: sigmoid(x) * log1p(exp(-x)) + sigmoid(-x) * log1p(exp(x)),
        [(x,) for x in LOGITS],
    ),
    "Binomial.variance": (
        lambda x: dist.Binomial(9, logits=x).variance,
        lambda x: 9 * sigmoid(x) * sigmoid(-x),
        [(x,) for x in LOGITS],
    ),
    "Cauchy.cdf": (
        lambda s, x: dist.Cauchy(0.0, s).cdf(x),
        lambda s, x: mp.atan2(s, -x) / pi,
        [(s, s * z) for s in SCALES for z in (-1e9, -1, 0.1, 1e3)],
    ),
    "Cauchy.icdf": (
        lambda p: dist.Cauchy(0.0, 1.0).icdf(p),
        lambda p: -mp.cot(pi * p),
        [(p,) for p in (1e-15, 1e-4, 0.2, 0.3, 0.4999, 0.9, 1 - 1e-7)],
    ),
    "HalfCauchy.cdf": (
        lambda s, x: dist.HalfCauchy(s).cdf(x),
        lambda s, x: mp.atan(x / s) * 2 / pi,
        [(s, s * z) for s in SCALES for z in (1e-9, 1, 1e3)],
    ),
    "HalfCauchy.icdf": (
        lambda s, p: dist.HalfCauchy(s).icdf(p),
        lambda s, p: s * mp.tan(pi * p / 2),
        [(2, p) for p in (1e-15, 0.3, 0.9, 1 - 1e-7)],
    ),
    "HalfNormal.cdf": (
        lambda s, x: dist.HalfNormal(s).cdf(x),
        lambda s, x: mp.erf(x / s / sqrt(2)),
        [(s, s * z) for s in SCALES for z in (1e-9, 1, 4)],
    ),
    "HalfNormal.icdf": (
        lambda s, p: dist.HalfNormal(s).icdf(p),
        lambda s, p: s * sqrt(2) * mp.erfinv(p),
        [(2, p) for p in (1e-15, 0.3, 0.9, 1 - 1e-7)],
    ),
    "LogNormal.variance": (
        lambda m, s: dist.LogNormal(m, s).variance,
        lambda m, s: mp.expm1(s * s) * exp(2 * m + s * s),
        [(0.5, 1e-9), (1, 2), (-900, 30)],
    ),
    "Gamma.variance": (
        lambda a, r: dist.Gamma(a, r).variance,
        lambda a, r: a / r**2,
        [(1e25, 1e25), (1e-20, 1e-23), (2, 3)],
    ),
    "Gamma.stddev": (
        lambda a, r: dist.Gamma(a, r).stddev,
        lambda a, r: sqrt(a) / r,
        list(product([2], SCALES)),
    ),
    "StudentT.stddev": (
        lambda n, s: dist.StudentT(n, 0.0, s).stddev,
        lambda n, s: s * sqrt(n / (n - 2)),
        list(product([2.001, 5, 3e12], SCALES)),
    ),
    "Beta.variance": (
        lambda a, b: dist.Beta(a, b).variance,
        lambda a, b: a * b / (a + b) ** 2 / (a + b + 1),
        [*PAIRS, (1e15, 1e15), (1e-25, 1e-25)],
    ),
}  # fmt: skip
CASES = LOGARITHMS | QUANTITIES


STEP = mp.mpf(2) ** -50


def derivatives_of(formula, point):
    """A function of indices, for the derivative by the logarithms of those arguments."""

    unmoved = (0,) * len(point)

    @cache
    def derivative(*indices, steps=unmoved):
        if not indices:
            return formula(*(x * exp(n * STEP) for x, n in zip(point, steps, strict=True)))
        after, before = (
            tuple(n + side * (i == indices[0]) for i, n in enumerate(steps)) for side in (1, -1)
        )
        rest = indices[1:]
        return (derivative(*rest, steps=after) - derivative(*rest, steps=before)) / (2 * STEP)

    return derivative


def errors_at(name, point, dtype):
    """In roundings: that of the value, and then that of each derivative."""
    compute, formula, _ = CASES[name]
    leaves = [varlib.tensor(float(x), dtype=dtype, requires_grad=True) for x in point]
    result = compute(*leaves)
    assert result.dtype == dtype
    slopes = varlib.autograd.grad(result, leaves)
    point, limits = [mp.mpf(x.item()) for x in leaves], varlib.finfo(dtype)
    places, derivative = range(len(point)), derivatives_of(formula, point)

    def error(found, *indices, unit=1):
        exact = derivative(*indices)
        if abs(exact) > limits.max * abs(unit):
            return 0
        moves = sum(abs(derivative(*indices, i)) for i in places)
        floor = 1 if name in LOGARITHMS else abs(derivative()) * bool(indices)
        allowed = limits.eps * (abs(exact) + moves + floor) + limits.tiny * max(abs(unit), 1)
        return float(abs(found * unit - exact) / allowed)

    return [error(result.item())] + [
        error(slopes[i].item(), i, unit=point[i]) for i in places if point[i]
    ]


@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name, dtype):
    with mp.workdps(70):
        errors = {point: errors_at(name, point, dtype) for point in CASES[name][2]}
    assert {at: found for at, found in errors.items() if not all(x < 64 for x in found)} == {}


@pytest.mark.parametrize("a", [0.02, 0.7, 3, 40, 900])
@pytest.mark.parametrize("b", [0.1, 1, 6.5, 300])
def test_a_beta_draw_moves_with_its_quantile(a, b):
    varlib.manual_seed(0)
    leaves = [varlib.full((4,), float(x), dtype=varlib.float64, requires_grad=True) for x in (a, b)]
    draws = dist.Beta(*leaves).rsample()
    slopes = varlib.autograd.grad(draws.sum(), leaves)
    with mp.workdps(60):
        for x, *found in zip(*(x.tolist() for x in (draws, *slopes)), strict=True):
            density = exp((a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta(a, b))
            exact = [
                -mp.diff(lambda p, q, x=x: mp.betainc(p, q, 0, x, True), (a, b), orders) / density
                for orders in [(1, 0), (0, 1)]
            ]
            assert found == pytest.approx([float(x) for x in exact], rel=1e-8, abs=1e-13)
