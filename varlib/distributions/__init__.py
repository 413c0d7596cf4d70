"""Probability distributions whose densities, entropies and draws can be differentiated."""

import typing as _typing

from varlib._support import exports as _exports
from varlib.distributions import (
    _kl_rules as _kl_rules,
    constraint_registry as constraint_registry,
    constraints as constraints,
    kl as kl,
    transforms as transforms,
    utils as utils,
)
from varlib.distributions.bernoulli import Bernoulli as Bernoulli
from varlib.distributions.beta import Beta as Beta
from varlib.distributions.binomial import Binomial as Binomial
from varlib.distributions.categorical import Categorical as Categorical
from varlib.distributions.cauchy import Cauchy as Cauchy
from varlib.distributions.chi2 import Chi2 as Chi2
from varlib.distributions.constraint_registry import (
    biject_to as biject_to,
    transform_to as transform_to,
)
from varlib.distributions.continuous_bernoulli import ContinuousBernoulli as ContinuousBernoulli
from varlib.distributions.dirichlet import Dirichlet as Dirichlet
from varlib.distributions.distribution import Distribution as Distribution
from varlib.distributions.exp_family import ExponentialFamily as ExponentialFamily
from varlib.distributions.exponential import Exponential as Exponential
from varlib.distributions.fishersnedecor import FisherSnedecor as FisherSnedecor
from varlib.distributions.gamma import Gamma as Gamma
from varlib.distributions.generalized_pareto import GeneralizedPareto as GeneralizedPareto
from varlib.distributions.geometric import Geometric as Geometric
from varlib.distributions.gumbel import Gumbel as Gumbel
from varlib.distributions.half_cauchy import HalfCauchy as HalfCauchy
from varlib.distributions.half_normal import HalfNormal as HalfNormal
from varlib.distributions.independent import Independent as Independent
from varlib.distributions.inverse_gamma import InverseGamma as InverseGamma
from varlib.distributions.kl import kl_divergence as kl_divergence, register_kl as register_kl
from varlib.distributions.kumaraswamy import Kumaraswamy as Kumaraswamy
from varlib.distributions.laplace import Laplace as Laplace
from varlib.distributions.lkj_cholesky import LKJCholesky as LKJCholesky
from varlib.distributions.log_normal import LogNormal as LogNormal
from varlib.distributions.logistic_normal import LogisticNormal as LogisticNormal
from varlib.distributions.lowrank_multivariate_normal import (
    LowRankMultivariateNormal as LowRankMultivariateNormal,
)
from varlib.distributions.mixture_same_family import MixtureSameFamily as MixtureSameFamily
from varlib.distributions.multinomial import Multinomial as Multinomial
from varlib.distributions.multivariate_normal import MultivariateNormal as MultivariateNormal
from varlib.distributions.negative_binomial import NegativeBinomial as NegativeBinomial
from varlib.distributions.normal import Normal as Normal
from varlib.distributions.one_hot_categorical import (
    OneHotCategorical as OneHotCategorical,
    OneHotCategoricalStraightThrough as OneHotCategoricalStraightThrough,
)
from varlib.distributions.pareto import Pareto as Pareto
from varlib.distributions.poisson import Poisson as Poisson
from varlib.distributions.relaxed_bernoulli import RelaxedBernoulli as RelaxedBernoulli
from varlib.distributions.relaxed_categorical import (
    RelaxedOneHotCategorical as RelaxedOneHotCategorical,
)
from varlib.distributions.studentT import StudentT as StudentT
from varlib.distributions.transformed_distribution import (
    TransformedDistribution as TransformedDistribution,
)
from varlib.distributions.transforms import *  # noqa: F403
from varlib.distributions.uniform import Uniform as Uniform
from varlib.distributions.von_mises import VonMises as VonMises
from varlib.distributions.weibull import Weibull as Weibull
from varlib.distributions.wishart import Wishart as Wishart

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals(), "constraints", "kl", "transforms", "utils")
