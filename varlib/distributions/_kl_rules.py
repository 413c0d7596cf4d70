"""The built-in Kullback-Leibler divergences."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import varlib
from varlib import Tensor, linalg, special
from varlib._functions import (
    _deviance,
    _digamma_rest,
    _falloff,
    _lgamma_rest,
    _normal_kl,
    _unit_deviance,
    nn_functional_logsigmoid as logsigmoid,
)
from varlib.distributions._families import EULER, LOG_SQRT_2PI
from varlib.distributions.bernoulli import Bernoulli
from varlib.distributions.beta import Beta
from varlib.distributions.binomial import Binomial
from varlib.distributions.categorical import Categorical
from varlib.distributions.cauchy import Cauchy
from varlib.distributions.continuous_bernoulli import ContinuousBernoulli
from varlib.distributions.dirichlet import Dirichlet
from varlib.distributions.exp_family import ExponentialFamily
from varlib.distributions.exponential import Exponential
from varlib.distributions.gamma import Gamma
from varlib.distributions.geometric import Geometric
from varlib.distributions.gumbel import Gumbel
from varlib.distributions.half_cauchy import HalfCauchy
from varlib.distributions.half_normal import HalfNormal
from varlib.distributions.independent import Independent
from varlib.distributions.kl import Rule, kl_divergence, register_kl
from varlib.distributions.laplace import Laplace
from varlib.distributions.log_normal import LogNormal
from varlib.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from varlib.distributions.multivariate_normal import MultivariateNormal
from varlib.distributions.normal import Normal
from varlib.distributions.one_hot_categorical import OneHotCategorical
from varlib.distributions.pareto import Pareto
from varlib.distributions.poisson import Poisson
from varlib.distributions.transformed_distribution import TransformedDistribution
from varlib.distributions.uniform import Uniform
from varlib.distributions.utils import Parameter, _sum_rightmost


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
def _of_bases(p: Any, q: Any) -> Tensor:
    return kl_divergence(p._make_base(), q._make_base())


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


def _trace_of_ratio(p: Any, q: Any) -> Any:
    """The trace of q's precision times p's covariance. Two low ranks form no full matrix."""
    is_low_rank = isinstance(p, LowRankMultivariateNormal)
    root, diag = p._parts if is_low_rank else (p._unbroadcasted_scale_tril, None)
    if isinstance(q, LowRankMultivariateNormal):
        deficit, q_diag = q._precision_deficit(), q._parts[1]
        trace = (root.square().sum(-1) / q_diag).sum(-1) - _sum_of_squares(deficit @ root)
        if diag is None:
            return trace
        return trace + (diag * (1 / q_diag - deficit.square().sum(-2))).sum(-1)
    roots = [root] if diag is None else [root, diag.sqrt().diag_embed()]
    factor = q._unbroadcasted_scale_tril
    traces = [_sum_of_squares(linalg.solve_triangular(factor, x, upper=False)) for x in roots]
    return sum(traces[1:], traces[0])


def _sum_of_squares(matrices: Tensor) -> Tensor:
    return matrices.square().sum((-2, -1))


@register_kl(MultivariateNormal, MultivariateNormal)
@register_kl(MultivariateNormal, LowRankMultivariateNormal)
@register_kl(LowRankMultivariateNormal, MultivariateNormal)
@register_kl(LowRankMultivariateNormal, LowRankMultivariateNormal)
def _multivariate_normal(p: Any, q: Any) -> Tensor:
    _check_same_events(p.event_shape, q.event_shape)
    spread = _trace_of_ratio(p, q) + q._squared_distance(p.loc - q.loc) - p.event_shape[0]
    divergence: Tensor = spread / 2 + q._log_volume() - p._log_volume()
    return divergence


@register_kl(TransformedDistribution, TransformedDistribution)
def _same_transforms(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("kl_divergence: the transforms or the event shapes differ")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    """How far the log-normalizer at q lies above its tangent at p."""
    if type(p) is not type(q):
        names = f"{type(p).__name__} and {type(q).__name__}"
        raise NotImplementedError(f"kl_divergence: no rule for {names}; register_kl adds one")
    batch = varlib.broadcast_shapes(p.batch_shape, q.batch_shape)
    p, q = (d if d.batch_shape == batch else d.expand(batch) for d in (p, q))
    offsets = [b - a for a, b in zip(p._natural_params, q._natural_params, strict=True)]
    height: Tensor = q._log_normalizer(*q._natural_params)
    return height - p._tangent_plane(offsets)


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: the reinterpreted_batch_ndims differ")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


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


@register_kl(OneHotCategorical, OneHotCategorical)
def _one_hot(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return _categorical(p._categorical, q._categorical)


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    return p._log_mass(p.mean) - q._log_mass(p.mean)


@register_kl(Bernoulli, Poisson)
def _bernoulli_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - varlib.xlogy(p.probs, q.rate) - p.entropy()


# The other pairs. Each is the mean of -q.log_prob(x) over p, less the entropy of p. That mean is
# written once for each q, in terms of the few means that it needs of p.


def _cross_entropy(type_q: type, *types_p: type) -> Callable[[Rule], Rule]:
    def register(cross_entropy: Rule) -> Rule:
        def rule(p: Any, q: Any) -> Tensor:
            divergence: Tensor = cross_entropy(p, q) - p.entropy()
            return divergence.masked_fill(divergence == math.inf, math.inf)  # with no gradient

        for type_p in types_p:
            register_kl(type_p, type_q)(rule)
        return cross_entropy

    return register


def _ends(p: Any) -> tuple[Any, Any]:
    if isinstance(p, Uniform):
        return p.low, p.high
    if isinstance(p, Beta | ContinuousBernoulli):
        return 0, 1
    return p.scale if isinstance(p, Pareto) else 0, math.inf


def _if_covered(p: Any, low: Parameter, high: Parameter, mean: Callable[[Any], Tensor]) -> Tensor:
    """`mean(p)` where p has no mass outside q's support from low to high, and else infinity."""
    start, end = _ends(p)
    is_covered = (start >= low) & (end <= high)
    if is_covered is True:
        return mean(p)
    if isinstance(p, Uniform):  # the ends are moved inside, so that the gradient meets no NaN
        p = Uniform(p.low.where(is_covered, 0.25), p.high.where(is_covered, 0.75), False)
    return varlib.where(is_covered, mean(p), math.inf)


def _mean_log(p: Any) -> Any:
    if isinstance(p, Beta):
        return p.concentration1.digamma() - (p.concentration1 + p.concentration0).digamma()
    if isinstance(p, Exponential):
        return -EULER - p.rate.log()
    if isinstance(p, Pareto):
        return p.scale.log() + 1 / p.alpha
    return _mean_log_between(p.low, p.high)


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    width = high - low
    return high.log() - 1 + special.xlog1py(low / width, width / low.masked_fill(low == 0, 1))


def _log_mean_decay(p: Any, loc: Tensor, scale: Tensor) -> Any:
    """The logarithm of the mean of exp((loc - x) / scale)."""
    if isinstance(p, Normal):
        return (loc - p.loc) / scale + (p.scale / scale).square() / 2
    if isinstance(p, Gumbel):
        return (loc - p.loc) / scale + (1 + p.scale / scale).lgamma()
    if isinstance(p, Uniform):
        width = (p.high - p.low) / scale
        return (loc - p.low) / scale + (-(-width).expm1() / width).log()
    count = p.concentration if isinstance(p, Gamma) else 1
    return loc / scale - count * (1 / (p.rate * scale)).log1p()


@_cross_entropy(
    Normal, Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform
)
def _to_normal(p: Any, q: Normal) -> Any:
    squares = (p.stddev / q.scale).square() + ((p.mean - q.loc) / q.scale).square()
    return squares / 2 + q.scale.log() + LOG_SQRT_2PI


@_cross_entropy(Laplace, Normal)
def _to_laplace(p: Normal, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / p.scale
    distance = math.sqrt(2 / math.pi) * (-z.square() / 2).exp() + z * (z * math.sqrt(0.5)).erf()
    return distance * (p.scale / q.scale) + (2 * q.scale).log()


@_cross_entropy(Gumbel, Exponential, Gamma, Gumbel, Normal, Uniform)
def _to_gumbel(p: Any, q: Gumbel) -> Any:
    return (p.mean - q.loc) / q.scale + _log_mean_decay(p, q.loc, q.scale).exp() + q.scale.log()


@_cross_entropy(Exponential, Beta, ContinuousBernoulli, Gamma, Pareto, Uniform)
def _to_exponential(p: Any, q: Exponential) -> Tensor:
    return _if_covered(p, 0, math.inf, lambda p: q.rate * p.mean - q.rate.log())


@_cross_entropy(Gamma, Beta, Exponential, Pareto, Uniform)
def _to_gamma(p: Any, q: Gamma) -> Tensor:
    a, rate = q.concentration, q.rate
    log_normalizer = a.lgamma() - a * rate.log()
    return _if_covered(
        p, 0, math.inf, lambda p: log_normalizer - (a - 1) * _mean_log(p) + rate * p.mean
    )


@_cross_entropy(Pareto, Pareto, Uniform)
def _to_pareto(p: Any, q: Pareto) -> Tensor:
    log_normalizer = -q.alpha.log() - q.alpha * q.scale.log()
    return _if_covered(
        p, q.scale, math.inf, lambda p: log_normalizer + (q.alpha + 1) * _mean_log(p)
    )


@_cross_entropy(Uniform, Beta, ContinuousBernoulli)
def _to_uniform(p: Any, q: Uniform) -> Tensor:
    return _if_covered(p, q.low, q.high, lambda _: q.entropy())


@_cross_entropy(ContinuousBernoulli, Beta, ContinuousBernoulli, Uniform)
def _to_continuous_bernoulli(p: Any, q: ContinuousBernoulli) -> Tensor:
    return _if_covered(p, 0, 1, lambda p: q._log_normalizer(q.logits) - q.logits * p.mean)


@_cross_entropy(Beta, Uniform)
def _to_beta(p: Uniform, q: Beta) -> Tensor:
    a, b = q.concentration1, q.concentration0

    def mean(p: Uniform) -> Tensor:
        logs = _mean_log_between(p.low, p.high), _mean_log_between(1 - p.high, 1 - p.low)
        return q._log_normalizer(a, b) - (a - 1) * logs[0] - (b - 1) * logs[1]

    return _if_covered(p, 0, 1, mean)


def _infinite(p: Any, q: Any) -> Tensor:
    like: Tensor = p.mean
    return like.new_full(varlib.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


# The pairs in which p always has mass where q has none.
_BOUNDED = (Beta, ContinuousBernoulli, Uniform)
for _types_p, _types_q in [
    ((Gumbel, Laplace, Normal), (*_BOUNDED, Exponential, Gamma, Pareto)),
    ((Exponential, Gamma), (*_BOUNDED, Pareto)),
    ((Pareto,), _BOUNDED),
    ((Beta, ContinuousBernoulli), (Pareto,)),
    ((Poisson,), (Bernoulli, Binomial)),
]:
    for _pair in itertools.product(_types_p, _types_q):
        register_kl(*_pair)(_infinite)
