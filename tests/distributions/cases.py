"""One or more sets of parameters for each family, for any library with PyTorch's names."""

from dataclasses import dataclass

import numpy as np

import varlib


@dataclass
class Case:
    family: str
    parameters: dict

    def __str__(self):
        return f"{self.family}-{'-'.join(self.parameters)}"

    def leaves(self, lib, dtype="float64", factor=1.0):
        """`factor` moves every parameter but a count, to give a second member of the family."""
        return {
            name: lib.tensor(np.array(value, dtype))
            if name == "total_count" and self.family != "NegativeBinomial"
            else lib.tensor(np.array(np.multiply(value, factor), dtype), requires_grad=True)
            for name, value in self.parameters.items()
        }

    def build(self, lib, leaves=None):
        leaves = self.leaves(lib) if leaves is None else leaves
        if self.family in RECIPES:
            return RECIPES[self.family](lib.distributions, **leaves)
        return getattr(lib.distributions, self.family)(**leaves)


def transformed(d, loc, scale):
    maps = [d.AffineTransform(loc, -scale), d.SoftplusTransform()]
    return d.TransformedDistribution(d.Normal(scale, 2 * scale), maps)


def mixture(d, logits, loc, scale):
    components = d.Normal(loc, scale)
    components = components if loc.ndim == 2 else d.Independent(components, 1)
    return d.MixtureSameFamily(d.Categorical(logits=logits), components)


RECIPES = {
    "Independent": lambda d, **given: d.Independent(d.Normal(**given), 1),
    "Multinomial": lambda d, **given: d.Multinomial(6, **given),
    "LKJCholesky": lambda d, **given: d.LKJCholesky(4, **given),
    "TransformedDistribution": transformed,
    "MixtureSameFamily": mixture,
}


LOC, SCALE = [[-1.0], [0.5]], [0.3, 0.6, 0.45]
PROBS, LOGITS = [[0.1, 0.5, 0.7], [0.2, 0.95, 0.4]], [[-2.0, 0.0, 1.0], [3.0, -0.5, 0.2]]
MEANS = [[0.0, 1.0], [2.0, -1.0], [0.5, 0.5]]
MATRIX, TRIANGLES = [[2.0, 0.6], [0.6, 1.0]], [[[[1.0, 0], [0.5, 2]]], [[[0.4, 0], [-1, 0.7]]]]

CASES = [
    *(
        Case(family, {"loc": LOC, "scale": SCALE})
        for family in ["Normal", "LogNormal", "Cauchy", "Laplace", "Independent"]
    ),
    Case("HalfNormal", {"scale": SCALE}),
    Case("HalfCauchy", {"scale": SCALE}),
    Case("StudentT", {"df": [6.0, 9.5, 30.0], "loc": LOC, "scale": SCALE}),
    Case("Uniform", {"low": [[-1.0], [-0.2]], "high": SCALE}),
    Case("Exponential", {"rate": SCALE}),
    Case("Gamma", {"concentration": [[0.4], [1.1], [17.0]], "rate": SCALE}),
    Case("Beta", {"concentration1": [[0.6], [4.0]], "concentration0": [0.7, 1.1, 9.0]}),
    Case("Dirichlet", {"concentration": [[0.5, 1.5, 3.0], [8.0, 2.0, 1.2]]}),
    Case("Bernoulli", {"probs": PROBS}),
    Case("Bernoulli", {"logits": LOGITS}),
    Case("Binomial", {"total_count": 7, "probs": PROBS}),
    Case("Binomial", {"total_count": 90, "logits": LOGITS}),
    Case("Poisson", {"rate": [0.3, 4.0, 40.0]}),
    Case("Categorical", {"probs": PROBS}),
    Case("Categorical", {"logits": LOGITS}),
    Case("Categorical", {"logits": LOGITS[0]}),
    Case("MultivariateNormal", {"loc": MEANS[0], "covariance_matrix": MATRIX}),
    Case("MultivariateNormal", {"loc": MEANS, "precision_matrix": MATRIX}),
    Case("MultivariateNormal", {"loc": MEANS, "scale_tril": TRIANGLES}),
    Case("Chi2", {"df": [0.7, 3.0, 20.0]}),
    Case("ContinuousBernoulli", {"probs": [[0.1, 0.35, 0.7], [0.2, 0.95, 0.4]]}),
    Case("ContinuousBernoulli", {"logits": [-2.0, 0.3, 4.0]}),
    Case("FisherSnedecor", {"df1": [[3.0], [9.0]], "df2": [20.0, 25.0, 40.0]}),
    Case("GeneralizedPareto", {"loc": LOC, "scale": SCALE, "concentration": [-0.4, 0.004, 0.1]}),
    Case("Geometric", {"probs": PROBS}),
    Case("Geometric", {"logits": LOGITS}),
    Case("Gumbel", {"loc": LOC, "scale": SCALE}),
    Case("InverseGamma", {"concentration": [[7.0], [12.0]], "rate": SCALE}),
    Case("Kumaraswamy", {"concentration1": [[0.6], [4.0]], "concentration0": [0.7, 1.1, 9.0]}),
    Case("LKJCholesky", {"concentration": [0.8, 3.0]}),
    Case("LogisticNormal", {"loc": LOC, "scale": SCALE}),
    Case("LowRankMultivariateNormal", {"loc": MEANS, "cov_factor": LOC, "cov_diag": [0.5, 2.0]}),
    Case("MixtureSameFamily", {"logits": LOGITS, "loc": LOC, "scale": SCALE}),
    Case("MixtureSameFamily", {"logits": LOGITS[:1], "loc": [MEANS], "scale": 0.7}),
    Case("Multinomial", {"probs": PROBS}),
    Case("Multinomial", {"logits": LOGITS[0]}),
    Case("NegativeBinomial", {"total_count": [[0.6], [7.0]], "probs": SCALE}),
    Case("NegativeBinomial", {"total_count": 3.0, "logits": LOGITS}),
    Case("OneHotCategorical", {"probs": PROBS}),
    Case("OneHotCategoricalStraightThrough", {"logits": LOGITS}),
    Case("Pareto", {"scale": SCALE, "alpha": [[7.0], [12.0]]}),
    Case("RelaxedBernoulli", {"temperature": 1.5, "probs": PROBS}),
    Case("RelaxedBernoulli", {"temperature": 1.5, "logits": LOGITS}),
    Case("RelaxedOneHotCategorical", {"temperature": 0.8, "logits": LOGITS}),
    Case("TransformedDistribution", {"loc": LOC, "scale": SCALE}),
    Case("VonMises", {"loc": LOC, "concentration": [0.1, 2.0, 30.0]}),
    Case("Weibull", {"scale": SCALE, "concentration": [[1.5], [4.0]]}),
    Case("Wishart", {"df": [5.0, 9.0], "covariance_matrix": MATRIX}),
    Case("Wishart", {"df": 6.0, "precision_matrix": MATRIX}),
    Case("Wishart", {"df": 6.0, "scale_tril": TRIANGLES}),
]


def cases_except(*families):
    return [case for case in CASES if case.family not in families]


NO_MEAN = (
    "LKJCholesky",
    "LogisticNormal",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "TransformedDistribution",
)
ENUMERABLE = ("Bernoulli", "Binomial", "Categorical")
DISCRETE = (
    *(*ENUMERABLE, "Poisson", "Geometric", "Multinomial", "NegativeBinomial"),
    *("OneHotCategorical", "OneHotCategoricalStraightThrough"),
)


def cases_with(use, *but):
    """Those for which varlib defines what `use` asks of a distribution."""

    def is_defined(case):
        try:
            use(case.build(varlib))
        except NotImplementedError:
            return False
        return True

    return [case for case in cases_except(*but) if is_defined(case)]


def case_of(family):
    return next(case for case in CASES if case.family == family)


def member(lib, family, shift=0.0):
    """One of a family with a batch of two, and its leaves. Uniform's lie within (0, 1), and only
    one member of each Uniform and Pareto lies within the support of the next."""
    parameters = {
        "Uniform": {"low": [0.3, 0.05], "high": [0.6, 0.9]},
        "Pareto": {"scale": [0.25 - 2 * shift, 0.1], "alpha": [5.0, 8.0]},
        "Beta": {"concentration1": [1.6, 3.0], "concentration0": [2.0, 1.3]},
        "Gamma": {"concentration": [1.6, 3.0], "rate": [2.0, 1.3]},
        "Binomial": {"total_count": 5, "probs": [0.3, 0.6]},
        **{name: {"rate": [2.0, 0.7]} for name in ("Exponential", "Poisson")},
        **{name: {"probs": [0.2, 0.7]} for name in ("Bernoulli", "ContinuousBernoulli")},
        **{
            name: {"loc": [0.4, -0.5], "scale": [1.1, 1.5]}
            for name in ("Normal", "Laplace", "Gumbel")
        },
    }
    case = Case(family, parameters[family]) if family in parameters else case_of(family)
    leaves = case.leaves(lib, factor=1 + shift)
    return case.build(lib, leaves), leaves


def transform_cases(lib):
    """Each transform, with the shape of an input. Inputs are drawn from its domain."""
    d, row = lib.distributions, lib.tensor([0.5, -2.0, 1.5], dtype=lib.float64)
    exp, affine, sticks = d.ExpTransform(), d.AffineTransform(row, -row), d.StickBreakingTransform()
    return {
        "abs": (d.AbsTransform(), (2, 3)),
        "exp": (exp, (2, 3)),
        "log": (exp.inv, (2, 3)),
        "sigmoid": (d.SigmoidTransform(), (2, 3)),
        "softplus": (d.SoftplusTransform(), (2, 3)),
        "tanh": (d.TanhTransform(), (2, 3)),
        "power": (d.PowerTransform(row), (2, 3)),
        "affine": (affine, (2, 3)),
        "affine of numbers": (d.AffineTransform(1, -2.5, event_dim=1), (2, 3)),
        "affine of vectors": (d.AffineTransform(0, row, event_dim=1), (2, 3)),
        "cdf": (d.CumulativeDistributionTransform(d.Normal(row, 2)), (2, 3)),
        "softmax": (d.SoftmaxTransform(), (2, 3)),
        "stick breaking": (sticks, (2, 3)),
        "correlation": (d.CorrCholeskyTransform(), (2, 6)),
        "lower cholesky": (d.LowerCholeskyTransform(), (2, 3, 3)),
        "positive definite": (d.PositiveDefiniteTransform(), (2, 3, 3)),
        "reshape": (d.ReshapeTransform((2, 3), (6,)), (4, 2, 3)),
        "identity": (d.identity_transform, (2, 3)),
        "compose": (d.ComposeTransform([affine, d.TanhTransform(), exp]), (2, 3)),
        "compose across events": (
            d.ComposeTransform([affine, d.ReshapeTransform((3,), (3,)), exp, sticks]),
            (2, 3),
        ),
        "inverse of compose": (d.ComposeTransform([affine, exp]).inv, (2, 3)),
        "independent": (d.IndependentTransform(affine, 2), (4, 2, 3)),
        "cat": (d.CatTransform([exp, d.TanhTransform()], -1, [1, 2]), (2, 3)),
        "cat of vectors": (
            d.CatTransform([exp, d.IndependentTransform(exp, 1)], 1, [1, 2]),
            (2, 3),
        ),
        "stack": (d.StackTransform([exp, affine], 0), (2, 3)),
    }


def input_for(lib, transform, shape):
    x = np.random.default_rng(0).uniform(-1, 1, shape)
    is_positive = type(transform.domain).__name__ == "_GreaterThan"
    return lib.tensor(abs(x) if is_positive else x, requires_grad=True)
