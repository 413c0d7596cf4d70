"""Probability distributions whose densities, entropies and draws can be differentiated."""

import typing as _typing

from varlib._support import exports as _exports
from varlib.distributions import constraints as constraints, kl as kl, utils as utils
from varlib.distributions.bernoulli import Bernoulli as Bernoulli
from varlib.distributions.beta import Beta as Beta
from varlib.distributions.binomial import Binomial as Binomial
from varlib.distributions.categorical import Categorical as Categorical
from varlib.distributions.cauchy import Cauchy as Cauchy
from varlib.distributions.dirichlet import Dirichlet as Dirichlet
from varlib.distributions.distribution import Distribution as Distribution
from varlib.distributions.exponential import Exponential as Exponential
from varlib.distributions.gamma import Gamma as Gamma
from varlib.distributions.half_cauchy import HalfCauchy as HalfCauchy
from varlib.distributions.half_normal import HalfNormal as HalfNormal
from varlib.distributions.independent import Independent as Independent
from varlib.distributions.kl import kl_divergence as kl_divergence, register_kl as register_kl
from varlib.distributions.laplace import Laplace as Laplace
from varlib.distributions.log_normal import LogNormal as LogNormal
from varlib.distributions.multivariate_normal import MultivariateNormal as MultivariateNormal
from varlib.distributions.normal import Normal as Normal
from varlib.distributions.poisson import Poisson as Poisson
from varlib.distributions.studentT import StudentT as StudentT
from varlib.distributions.uniform import Uniform as Uniform

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals(), "constraints", "kl", "utils")
