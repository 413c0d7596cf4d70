"""Densities and their gradients on a device, where the distributions have kernels of their own."""

import math

import pytest
from distributions.cases import CASES

import varlib
from varlib import distributions
from varlib._functions import _as_dirichlet_draws
from varlib.distributions import kl_divergence

from .extent import only_with_all

pytestmark = [pytest.mark.usefixtures("either_allocator"), only_with_all]


@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64])
@pytest.mark.parametrize(
    "compute",
    [
        lambda a, b: distributions.Normal(a, b).log_prob(b * b),
        lambda a, b: distributions.Gamma(a.detach(), b).cdf(a),
        lambda a, b: distributions.Categorical(logits=b.masked_fill(a > 2, -math.inf)).entropy(),
        lambda a, b: distributions.Bernoulli(logits=a - b).entropy(),
        lambda a, b: distributions.Poisson(a).log_prob((b * 2).floor()),
        lambda a, b: distributions.Binomial(9, logits=a).log_prob((b * 2).floor()),
        lambda a, b: distributions.Beta(a, b * 9).log_prob(b / 4),
        lambda a, b: distributions.StudentT(a * 9, 0.0, b).log_prob(a),
        lambda a, b: distributions.Cauchy(a, b).icdf(b / 4),
        lambda a, b: kl_divergence(distributions.Normal(a, b), distributions.Normal(b, a)),
        lambda a, b: kl_divergence(distributions.Gamma(a * 9, b), distributions.Gamma(b, a)),
        lambda a, b: kl_divergence(distributions.Exponential(a), distributions.Exponential(b)),
        lambda a, b: _as_dirichlet_draws(a, b.detach() / 5.2) * b,
    ],
)
def test_values_and_gradients_match_the_cpus(compute, dtype):
    def results(device):
        values = varlib.tensor([[0.5, 1.0, 2.5], [1.5, 0.7, 3.0]], dtype=dtype, device=device)
        result = compute(*values.requires_grad_())
        return result, *varlib.autograd.grad(result.sum(), values)

    for ours, expected in zip(results("cuda"), results("cpu"), strict=True):
        varlib.testing.assert_close(ours, expected.cuda())


def test_second_derivatives_of_a_gamma_density_match_the_cpus():
    def curvature(device):
        values = varlib.tensor([[1.0, 2.5], [1.5, 0.7], [0.3, 2.0]], device=device)
        shape, rate, x = values.requires_grad_()
        density = distributions.Gamma(shape, rate).log_prob(x).sum()
        (slopes,) = varlib.autograd.grad(density, values, create_graph=True)
        return varlib.autograd.grad(slopes.sum(), values)[0].cpu()

    varlib.testing.assert_close(curvature("cuda"), curvature("cpu"))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_family_draws_on_the_device(case):
    d = case.build(varlib, {name: x.cuda() for name, x in case.leaves(varlib).items()})
    x = d.sample((2,))
    varlib.testing.assert_close(d.log_prob(x), case.build(varlib).log_prob(x.cpu()).cuda())
