"""Probability distributions whose densities, entropies and draws can be differentiated."""

from varlib.distributions import constraints, kl, utils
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
from varlib.distributions.kl import kl_divergence, register_kl
from varlib.distributions.laplace import Laplace
from varlib.distributions.log_normal import LogNormal
from varlib.distributions.multivariate_normal import MultivariateNormal
from varlib.distributions.normal import Normal
from varlib.distributions.poisson import Poisson
from varlib.distributions.studentT import StudentT
from varlib.distributions.uniform import Uniform

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "Laplace",
    "LogNormal",
    "MultivariateNormal",
    "Normal",
    "Poisson",
    "StudentT",
    "Uniform",
    "constraints",
    "kl",
    "kl_divergence",
    "register_kl",
    "utils",
]
