"""Kullback-Leibler divergences, looked up by the types of the two distributions."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import varlib
from varlib import Tensor, linalg
from varlib._functions import (
    _deviance,
    _digamma_rest,
    _falloff,
    _lgamma_rest,
    _normal_kl,
    _unit_deviance,
    nn_functional_logsigmoid as logsigmoid,
)
from varlib._support.mistakes import warn
from varlib.distributions.bernoulli import Bernoulli
from varlib.distributions.beta import Beta
from varlib.distributions.binomial import Binomial
from varlib.distributions.categorical import Categorical
from varlib.distributions.cauchy import Cauchy
from varlib.distributions.dirichlet import Dirichlet
from varlib.distributions.distribution import Distribution
from varlib.distributions.exponential import Exponential
from varlib.distributions.gamma import Gamma
from varlib.distributions.half_cauchy import HalfCauchy
from varlib.distributions.half_normal import HalfNormal
from varlib.distributions.independent import Independent
from varlib.distributions.laplace import Laplace
from varlib.distributions.log_normal import LogNormal
from varlib.distributions.multivariate_normal import MultivariateNormal
from varlib.distributions.normal import Normal
from varlib.distributions.poisson import Poisson
from varlib.distributions.uniform import Uniform
from varlib.distributions.utils import sum_rightmost

__all__ = ["kl_divergence", "register_kl"]
Rule = Callable[[Any, Any], Tensor]
R = TypeVar("R", bound=Rule)

_rules: dict[tuple[type, type], Rule] = {}
_found: dict[tuple[type, type], Rule] = {}  # a plain dict, which compile can guard


def register_kl(type_p: type, type_q: type) -> Callable[[R], R]:
    """A decorator that makes `kl_divergence` use a function for these types and their subclasses.

    The rule for the nearest base class of p wins, and among those the nearest for q.
    """
    for kind in (type_p, type_q):
        if not (isinstance(kind, type) and issubclass(kind, Distribution)):
            raise TypeError(f"register_kl: expected a subclass of Distribution, not {kind!r}")

    def register(rule: R) -> R:
        _rules[type_p, type_q] = rule
        _found.clear()
        return rule

    return register


def _find_rule(type_p: type, type_q: type) -> Rule:
    names = f"{type_p.__name__} and {type_q.__name__}"
    pairs = [(p, q) for p in type_p.__mro__ for q in type_q.__mro__ if (p, q) in _rules]
    if not pairs:
        raise NotImplementedError(f"kl_divergence: no rule for {names}; register_kl adds one")
    nearest_for_q = min(pairs, key=lambda pair: type_q.__mro__.index(pair[1]))
    if _rules[nearest_for_q] is not _rules[pairs[0]]:
        message = f"kl_divergence: two rules fit {names} equally; register_kl can settle which"
        warn(message, RuntimeWarning)
    return _rules[pairs[0]]


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over draws x from p, for each of the batch."""
    kinds: tuple[type, type] = type(p), type(q)
    rule = _found.get(kinds) or _found.setdefault(kinds, _find_rule(*kinds))
    return rule(p, q)


def _check_same_events(p_shape: tuple[int, ...], q_shape: tuple[int, ...]) -> None:
    if p_shape != q_shape:
        raise ValueError(f"kl_divergence: event shapes {list(p_shape)} and {list(q_shape)} differ")


# Continuous distributions


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    return _normal_kl(p.loc - q.loc, p.scale, q.scale)


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    """From Chyzak and Nielsen (2019)."""
    stretch = _falloff(p.scale - q.scale, 2 * p.scale.sqrt() * q.scale.sqrt())
    return stretch + _falloff(p.loc - q.loc, p.scale + q.scale)


@register_kl(LogNormal, LogNormal)
@register_kl(HalfNormal, HalfNormal)
@register_kl(HalfCauchy, HalfCauchy)
def _transformed(p: Any, q: Any) -> Tensor:
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    distance = (p.loc - q.loc).abs()
    shift = distance.addcmul(p.scale, (-distance / p.scale).expm1()) / q.scale
    return _unit_deviance(p.scale, q.scale) + shift


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((p.low < q.low) | (p.high > q.high), math.inf)


@register_kl(Exponential, Exponential)
def _exponential(p: Exponential, q: Exponential) -> Tensor:
    return _unit_deviance(q.rate, p.rate)


def _between_gammas(a: Tensor, b: Tensor) -> Tensor:
    """The divergence for concentrations a and b if the means are equal."""
    return (_lgamma_rest(b) - _lgamma_rest(a)).addcmul(b - a, _digamma_rest(a))


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Tensor:
    a, b = p.concentration, q.concentration
    return _between_gammas(a, b) + _deviance(b, a / p.rate * q.rate)


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    """That of the gamma draws, at rates that give their sums one mean, less that of the sums."""
    a, b = p.concentration, q.concentration
    total_a, total_b = a.sum(-1, True), b.sum(-1, True)
    parts = _between_gammas(a, b) + _deviance(b, a * (total_b / total_a))
    return parts.sum(-1) - _between_gammas(total_a, total_b).squeeze(-1)


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    _check_same_events(p.event_shape, q.event_shape)
    trace = linalg.solve_triangular(q._factor, p._factor, upper=False).square().sum((-2, -1))
    spread = trace + q._squared_distance(p.loc - q.loc) - p.event_shape[0]
    return spread / 2 + q._log_normalizer() - p._log_normalizer()


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: the reinterpreted_batch_ndims differ")
    return sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


# Discrete distributions


# A chance, its logarithm, and whether it is truly 0 and has not just underflowed.
Outcome = tuple[Tensor, Tensor, Tensor]


def _outcome(chance: Tensor, log_chance: Tensor, is_clamped: bool) -> Outcome:
    return chance, log_chance, chance == 0 if is_clamped else log_chance == -math.inf


def _outcome_term(p: Outcome, q: Outcome) -> Tensor:
    """p * log(p / q), which is 0 where p is 0, and else infinite where q is 0."""
    (chance, log_p, p_is_zero), (_, log_q, q_is_zero) = p, q
    term = chance * (log_p - log_q).masked_fill(p_is_zero | q_is_zero, 0)
    return term.masked_fill(q_is_zero > p_is_zero, math.inf)


@register_kl(Categorical, Categorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _outcome_term(
        _outcome(p.probs, p.logits, p._has_clamped_logits),
        _outcome(q.probs, q.logits, q._has_clamped_logits),
    ).sum(-1)


def _both_outcomes(trial: Bernoulli) -> tuple[Outcome, Outcome]:
    is_clamped = trial._has_clamped_logits
    log_success, log_failure = logsigmoid(trial.logits), logsigmoid(-trial.logits)
    if is_clamped:
        success, failure = trial.probs, 1 - trial.probs
    else:
        success, failure = log_success.exp(), log_failure.exp()
    return _outcome(success, log_success, is_clamped), _outcome(failure, log_failure, is_clamped)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Bernoulli, q: Bernoulli) -> Tensor:
    success, failure = map(_outcome_term, _both_outcomes(p), _both_outcomes(q))
    return success + failure


def _precise_trial(trials: Binomial) -> Bernoulli:
    """One trial in float64, since their number multiplies its rounding."""
    if trials._has_clamped_logits:
        return Bernoulli(trials.probs.double(), validate_args=False)
    return Bernoulli(logits=trials.logits.double(), validate_args=False)


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    count = p.total_count
    if varlib._varext._all_samples(count < q.total_count).any():
        raise NotImplementedError("kl_divergence: q's total_count must not exceed p's")
    per_trial = _bernoulli(_precise_trial(p), _precise_trial(q)).masked_fill(count == 0, 0)
    dtype = varlib.result_type(count, q.total_count)
    return (count * per_trial).to(dtype).masked_fill(count > q.total_count, math.inf)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return _deviance(p.rate, q.rate)
