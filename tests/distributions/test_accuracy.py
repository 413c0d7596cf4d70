"""Extreme parameters in float32, edges, and derivatives of every order."""

from math import inf, log, pi

import pytest

import varlib
from varlib import distributions, tensor
from varlib.autograd import grad, gradcheck, gradgradcheck

NAMES = vars(distributions) | {"kl": distributions.kl_divergence, "stack": varlib.stack}


def evaluate(expression, *arguments):
    return eval(expression, NAMES | dict(zip("abcd", arguments, strict=False)))


def leaves(point, dtype=varlib.float32):
    return [tensor(x, dtype=dtype, requires_grad=True) for x in point]


# With a point, and what mpmath gives there for the value and for its derivative by log(a).
EXACT = [
    ("Poisson(a).log_prob(b)", [6000000, 6005000], -10.80574, 5000),
    ("Poisson(a).log_prob(b)", [1099511627776, 1099512676352], -15.28188, 1.0486e06),
    ("Binomial(a, logits=b).log_prob(c)", [8000000, 0, 4001000], -8.423267, 1999.7),
    ("Binomial(a, logits=b).log_prob(c)", [9, -200, 2], -396.4165, 2.125),
    ("Binomial(a, b).log_prob(c)", [1000000000, 1e-09, 3], -2.79176, 2),
    ("Gamma(a, b).log_prob(c)", [10000000, 4, 2501000], -8.391879, 3999.7),
    ("Gamma(a, b).log_prob(c)", [0.5, 1e-25, 1e-25], -0.5723649, -56.583),
    ("Gamma(a, b).entropy()", [1000000000, 2], 11.08742, 0.5),
    ("kl(Gamma(a, c), Gamma(b, d))", [8000000, 16016000, 1, 2], 8.151261, -16001),
    ("Beta(a, b).log_prob(c)", [3000000, 1000000, 0.75048828125], 4.974913, 1952.6),
    (
        "Dirichlet(stack([a, b])).log_prob(stack([c, 1 - c]))",
        [3000000, 1000000, 0.75048828125],
        4.974913,
        1952.6,
    ),
    ("Dirichlet(stack([a, b, c])).entropy()", [100000000, 2, 30000000], -25.89276, -1.4231),
    ("kl(Beta(a, b), Beta(c, d))", [3000000, 1000000, 1, 1], 7.018952, 0.625),
    ("StudentT(a, 0, b).log_prob(c)", [100000000, 2, 5], -4.737086, -6.3906e-08),
    ("StudentT(a).entropy()", [100000000], 1.418939, -1e-08),
    ("Cauchy(0, a).log_prob(b)", [1e-25, 1e25], -173.8386, 1),
    ("Cauchy(0, a).cdf(b)", [1, -1000000000], 3.183099e-10, 3.1831e-10),
    ("Cauchy(0, 1).icdf(a)", [1e-09], -3.183099e08, 3.1831e08),
    ("HalfNormal(a).cdf(b)", [1, 1e-09], 7.978845e-10, -7.9788e-10),
    ("HalfCauchy(a).icdf(b)", [2, 1e-09], 3.141593e-09, 3.1416e-09),
    ("Bernoulli(logits=a).entropy()", [20], 4.328423e-08, -8.2446e-07),
    ("Binomial(9, logits=a).variance", [20], 1.855038e-08, -3.7101e-07),
    ("kl(Bernoulli(logits=a), Bernoulli(logits=b))", [1, -200], 145.6295, 39.519),
    ("kl(Normal(c, a), Normal(0, b))", [4097, 4096, 1], 8.940212e-08, 0.00048834),
    ("kl(Cauchy(c, a), Cauchy(0, b))", [1e-25, 2e-25, 1e20], 205.1532, -1),
    ("kl(Poisson(a), Poisson(b))", [6000000, 6001000], 0.08332408, -999.92),
    ("kl(Exponential(b), Exponential(a))", [1e-25, 1e25], 114.1293, -1),
    ("LogNormal(a, b).variance", [-900, 30], 1, -1800),
]


@pytest.mark.parametrize(("expression", "point", "value", "slope"), EXACT)
@pytest.mark.parametrize("create_graph", [False, True])
def test_extreme_parameters(expression, point, value, slope, create_graph):
    arguments = leaves(point)
    result = evaluate(expression, *arguments)
    assert (result.dtype, result.item()) == (varlib.float32, pytest.approx(value, rel=5e-5, abs=0))
    (found,) = grad(result, arguments[0], create_graph=create_graph)
    is_logarithm = "log_prob" in expression or "StudentT" in expression
    assert found.item() * point[0] == pytest.approx(slope, rel=1e-3, abs=1e-6 * is_logarithm)


@pytest.mark.parametrize(
    ("expression", "a", "value", "slope"),
    [
        ("StudentT(a).log_prob(a.new_ones(()))", inf, -0.5 - log(2 * pi) / 2, 0),
        ("StudentT(a).variance", inf, 1, 0),
        ("Poisson(a).log_prob(a.new_zeros(()))", 0, 0, -1),
        ("Beta(1, a).log_prob(a.new_zeros(()))", 5, log(5), 0.2),
        ("Gamma(1, 3).log_prob(a)", 0, log(3), -3),
        ("Binomial(1e9, a).log_prob(a.new_zeros(()))", 0, 0, 0),
        ("Binomial(4, logits=a).log_prob(a.new_tensor(4))", inf, 0, 0),
        ("Binomial(4, logits=a).entropy()", -inf, 0, 0),
        ("Bernoulli(logits=a).entropy()", inf, 0, 0),
        ("Bernoulli(logits=a).log_prob(a.new_zeros(()))", -inf, 0, 0),
        ("kl(Bernoulli(logits=a), Bernoulli(0.5))", -inf, log(2), 0),
        ("kl(Bernoulli(0.5), Bernoulli(logits=a))", inf, inf, None),
        ("kl(*(Categorical(logits=stack([x, a * 0])) for x in (a * 0, a)))", -200, 99.30685, -0.5),
        ("Cauchy(0, 1).icdf(a)", 0, -inf, None),
        # An impossible value that the result leaves out sends it no NaN.
        ("Poisson(stack([a, a - 2])).log_prob(a.new_ones(()))[0]", 2, log(2) - 2, -0.5),
        ("Gamma(a, 1).log_prob(a.new_tensor([1, 0]))[0]", 2, -1, -0.4227843),
    ],
)
def test_edges(expression, a, value, slope):
    (a,) = leaves([a])
    result = evaluate(expression, a)
    assert result.item() == pytest.approx(value, rel=1e-5, abs=1e-6)
    if slope is not None:
        assert grad(result, a)[0].item() == pytest.approx(slope, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    "expression",
    [
        "Poisson(a, False).log_prob(b)",
        "Binomial(a + b, None, c - 1, False).log_prob(b)",
        "Beta(a, b).log_prob(c / 4)",
        "StudentT(a, b, c).log_prob(b * b)",
        "Dirichlet(stack([a, b, c], -1)).entropy()",
        "Bernoulli(logits=a - b).entropy()",
        "Cauchy(a, b).icdf(c / 4)",
        "kl(Normal(a, c), Normal(b, a))",
        "kl(Gamma(a, c), Gamma(b, 2))",
        "kl(Laplace(a, c), Laplace(b + 0.5, a))",
    ],
)
def test_derivatives_of_the_first_three_orders(expression):
    def function(*arguments):
        return evaluate(expression, *arguments)

    def slopes(*arguments):
        return grad(
            function(*arguments).sum(), arguments, create_graph=True, materialize_grads=True
        )

    arguments = leaves([[0.6, 2.0, 14.0], [1.0, 2.2, 4.0], [0.5, 2.0, 3.5]], varlib.float64)
    fused = grad(function(*arguments).sum(), arguments, materialize_grads=True)
    varlib.testing.assert_close(slopes(*arguments), fused)
    assert gradcheck(function, arguments)
    assert gradcheck(slopes, arguments) and gradgradcheck(slopes, arguments)


@pytest.mark.parametrize("size", [1, 10, 1e4])
@pytest.mark.parametrize(
    "log_prob",
    [
        lambda a, x: distributions.Beta(a[0], a[1]).log_prob(x),
        lambda a, x: distributions.Dirichlet(a).log_prob(varlib.stack([x, 1 - x], -1)),
    ],
)
def test_many_values_get_the_densities_of_few(log_prob, size):
    a = tensor([1.0 * size, 2.0 * size], requires_grad=True)
    few = tensor([0.328125, 0.34375, 0.0 if size == 1 else 0.3359375], requires_grad=True)
    results = []
    for count in 1, 100:
        densities = log_prob(a, few.repeat(count))[:3]
        results.append(varlib.cat([densities, *grad(densities.sum(), [a, few])]).tolist())
    assert results[1] == pytest.approx(results[0], rel=2e-5, abs=2e-5)


@pytest.mark.parametrize("scale", [1e-30, 1e25])
def test_multivariate_stddev_whose_square_is_out_of_range(scale):
    factor = tensor([[1.0, 0], [3, 4]]) * scale
    normal = distributions.MultivariateNormal(varlib.zeros(2), scale_tril=factor)
    assert (normal.stddev / scale).tolist() == pytest.approx([1, 5])
