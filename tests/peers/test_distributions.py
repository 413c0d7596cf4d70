"""Distributions give PyTorch's values and gradients, and lack what PyTorch's lack."""

import inspect
import math
import pkgutil
from importlib import import_module

import numpy as np
import pytest
import torch
from distributions.cases import CASES, Case, cases_except, input_for, member, transform_cases

import varlib

INF = math.inf
TOLERANCES = {"float64": {"rtol": 1e-7, "atol": 1e-9}, "float32": {"rtol": 2e-4, "atol": 2e-4}}


@pytest.fixture(autouse=True)
def default_dtype(request):
    """PyTorch's GeneralizedPareto takes no other."""
    name = request.node.name
    if "GeneralizedPareto" in name and "float32" not in name:
        torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def outcome(lib, result, leaves):
    """The result, and the gradient of a weighted sum of it by each leaf."""
    leaves = [x for x in leaves if x.requires_grad]
    found = [result.detach().numpy()]
    if result.requires_grad:
        weights = np.linspace(1, 2, result.numel()).reshape(result.shape)
        total = (result * lib.tensor(weights)).sum()
        found += [x.numpy() for x in lib.autograd.grad(total, leaves, materialize_grads=True)]
    return found


def assert_agree(run, dtype="float64", gradients=True, **tolerances):
    try:
        expected = outcome(torch, *run(torch))
    except NotImplementedError:
        with pytest.raises(NotImplementedError):
            run(varlib)
        return
    found = outcome(varlib, *run(varlib))
    for a, b in list(zip(found, expected, strict=True))[: None if gradients else 1]:
        np.testing.assert_allclose(a, b, strict=True, **TOLERANCES[dtype] | tolerances)


def slack(case):
    """PyTorch's Bessel functions here are fitted curves, and it rounds a constant to float32."""
    is_rough = case.family in ("VonMises", "Multinomial")
    return {"rtol": 1e-3, "atol": 1e-5} if is_rough else {}


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize(
    "name", ["mean", "mode", "variance", "stddev", "entropy", "perplexity", "enumerate_support"]
)
def test_summaries(case, name, dtype):
    if (case.family, name) == ("Kumaraswamy", "mode"):
        pytest.skip("PyTorch gives NaN")

    def run(lib):
        leaves = case.leaves(lib, dtype)
        result = getattr(case.build(lib, leaves), name)
        return result() if callable(result) else result, leaves.values()

    assert_agree(run, dtype, gradients=dtype == "float64", **slack(case))


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("name", ["log_prob", "cdf", "icdf"])
@pytest.mark.parametrize("shape", [(), (4,)])
def test_functions_of_a_value(case, name, shape, dtype):
    torch.manual_seed(0)
    draws = case.build(torch, case.leaves(torch, dtype)).sample(shape).numpy()
    if name == "icdf":
        draws = np.linspace(0.03, 0.96, draws.size, dtype=dtype).reshape(draws.shape)

    def run(lib):
        leaves = case.leaves(lib, dtype)
        if name == "cdf" and case.family in ("Gamma", "InverseGamma", "Chi2"):
            next(iter(leaves.values())).requires_grad_(False)  # PyTorch lacks this derivative
        value = lib.tensor(draws, requires_grad=draws.dtype == dtype)
        return getattr(case.build(lib, leaves), name)(value), [value, *leaves.values()]

    assert_agree(run, dtype, **slack(case))


GAMMA_DRAWS = ("Gamma", "Chi2", "Beta", "Dirichlet", "StudentT", "InverseGamma", "FisherSnedecor")


@pytest.mark.filterwarnings("ignore:Singular sample")  # which PyTorch says of every Wishart draw
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize(
    ("method", "shape"), [("sample", ()), ("sample", (5, 4)), ("rsample", (3,))]
)
def test_seeded_draws(case, method, shape, dtype):
    states = []

    def run(lib):
        leaves = case.leaves(lib, dtype)
        lib.manual_seed(1)
        draws = getattr(case.build(lib, leaves), method)(shape)
        states.append(lib.rand(2, dtype=lib.float32).tolist())
        # PyTorch cannot differentiate its Wishart draws.
        return draws.detach() if case.family == "Wishart" else draws, leaves.values()

    # PyTorch's derivative of a gamma draw is a fitted curve.
    is_rough = method == "rsample" and case.family in GAMMA_DRAWS
    assert_agree(run, dtype, **{"rtol": 1e-2, "atol": 1e-3} if is_rough else {})
    assert states[:1] == states[1:]


@pytest.mark.parametrize("case", cases_except("Wishart"), ids=str)  # PyTorch's can be negative
def test_kl_divergence(case):
    def run(lib):
        leaves = case.leaves(lib, factor=0.8), case.leaves(lib)
        p, q = (case.build(lib, x) for x in leaves)
        wide = (2, *p.batch_shape)
        if lib is torch and case.family == "Bernoulli":  # whose rule fails to broadcast
            q = q.expand(wide)
        result = lib.distributions.kl_divergence(p.expand(wide), q)
        return result, [*leaves[0].values(), *leaves[1].values()]

    assert_agree(run)


@pytest.mark.parametrize(
    "pair",
    [
        (p.__name__, q.__name__)
        for p, q in torch.distributions.kl._KL_REGISTRY
        if p.__name__ not in ("ExponentialFamily", "TransformedDistribution")
    ],
    ids="-".join,
)
def test_every_pair_that_has_a_divergence(pair):
    def run(lib):
        (p, p_leaves), (q, q_leaves) = member(lib, pair[0]), member(lib, pair[1], 0.05)
        result = lib.distributions.kl_divergence(p, q)
        if result.isfinite().all():
            return result, [*p_leaves.values(), *q_leaves.values()]
        return result.detach(), []

    assert_agree(run)


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("more", [(), (4,)])
def test_shapes_and_parameters(case, more):
    def build(lib):
        made = case.build(lib)
        return made.expand((*more, *made.batch_shape)) if more else made

    ours, theirs = build(varlib), build(torch)
    for name in ["batch_shape", "event_shape", "has_rsample", "has_enumerate_support"]:
        assert getattr(ours, name) == getattr(theirs, name)
    assert type(ours.support).__name__ == type(theirs.support).__name__
    assert list(ours.arg_constraints) == list(theirs.arg_constraints)
    for name in theirs.arg_constraints:
        assert_agree(lambda lib, name=name: (getattr(build(lib), name).detach(), []))
    if hasattr(theirs, "transforms"):
        assert repr(ours.transforms) == repr(theirs.transforms)
        assert type(ours.base_dist).__name__ == type(theirs.base_dist).__name__
        assert ours.base_dist.batch_shape == theirs.base_dist.batch_shape


def public(names):
    return {name for name in names if name[0] != "_"}


@pytest.mark.parametrize(
    "module", [m.name for m in pkgutil.iter_modules(torch.distributions.__path__)]
)
def test_the_names_and_the_hierarchy(module):
    ours, theirs = (import_module(f"{lib}.distributions.{module}") for lib in ("varlib", "torch"))
    assert set(torch.distributions.__all__) <= set(varlib.distributions.__all__)
    for name in theirs.__all__:
        a, b = getattr(ours, name), getattr(theirs, name)
        if isinstance(b, type):
            bases = [public(base.__name__ for base in c.__mro__) - {"Generic"} for c in (a, b)]
            assert bases[0] == bases[1]
            assert public(dir(b)) - {"concentration0", "concentration1"} <= public(dir(a))
        if inspect.isfunction(b) or (isinstance(b, type) and "__init__" in vars(b)):
            assert list(inspect.signature(a).parameters) == list(inspect.signature(b).parameters)


@pytest.mark.parametrize("name", transform_cases(varlib))
@pytest.mark.parametrize("part", ["forward", "inverse", "log_abs_det_jacobian"])
def test_transforms(name, part):
    def run(lib):
        transform, shape = transform_cases(lib)[name]
        x = input_for(lib, transform, shape)
        y = transform(x)
        if part == "inverse":
            y = y.detach().requires_grad_()
            return transform.inv(y), [y]
        return y if part == "forward" else transform.log_abs_det_jacobian(x, y), [x]

    assert_agree(run)


@pytest.mark.parametrize("name", transform_cases(varlib))
def test_what_transforms_tell(name):
    def facts(lib):
        t, shape = transform_cases(lib)[name]
        sets = [(type(c).__name__, c.event_dim) for c in (t.domain, t.codomain)]
        try:
            sign = np.asarray(t.sign).tolist()
        except NotImplementedError:
            sign = None
        shapes = tuple(t.forward_shape(shape)), tuple(t.inverse_shape(t.forward_shape(shape)))
        return repr(t), repr(t.with_cache().inv), t.bijective, sets, sign, shapes

    assert facts(varlib) == facts(torch)


def constraint_cases(lib):
    c = lib.distributions.constraints
    return {
        **{name: x for name in c.__all__ if isinstance(x := getattr(c, name), c.Constraint)},
        "less_than": c.less_than(0.5),
        "greater_than": c.greater_than(lib.tensor([0.0, 1.0])),
        "interval": c.interval(-1, 0.5),
        "half_open_interval": c.half_open_interval(0, 1),
        "integer_interval": c.integer_interval(0, 1),
        "multinomial": c.multinomial(2),
        "independent": c.independent(c.simplex, 1),
        "cat": c.cat([c.positive, c.unit_interval], -1, [1, 1]),
        "stack": c.stack([c.positive, c.real], -1),
        "mixture": c.MixtureSameFamilyConstraint(c.greater_than(lib.tensor([0.0, 0.55]))),
    }


MATRICES = [
    *([[1, 0], [0.6, 0.8]], [[2, 1], [1, 2]], [[1, 2], [2, 1]], [[0, 0], [0, 1]]),
    *([[0.5, 0.5], [1, 0]], [[-1, 0], [3, INF]]),
]


@pytest.mark.parametrize("name", sorted(constraint_cases(torch).keys() - {"dependent"}))
def test_constraints(name):
    ours, theirs = constraint_cases(varlib)[name], constraint_cases(torch)[name]
    assert (ours.is_discrete, ours.event_dim) == (theirs.is_discrete, theirs.event_dim)
    for matrix in MATRICES[: -1 if "definite" in name or name == "symmetric" else None]:
        value = np.array([matrix], "float64")
        assert (
            ours.check(varlib.tensor(value)).tolist() == theirs.check(torch.tensor(value)).tolist()
        )
    for registry in ("biject_to", "transform_to"):

        def run(lib, registry=registry):
            transform = getattr(lib.distributions, registry)(constraint_cases(lib)[name])
            x = input_for(lib, transform, (3,) if name == "corr_cholesky" else (2, 2))
            return transform(x), [x]

        assert_agree(run)


EDGES = [
    (Case("Uniform", {"low": 0, "high": 2}), [0, 2]),
    (Case("Exponential", {"rate": 2}), [0]),
    (Case("HalfNormal", {"scale": 2}), [0]),
    (Case("HalfCauchy", {"scale": 2}), [0]),
    (Case("Laplace", {"loc": 1, "scale": 2}), [1]),
    (Case("Gamma", {"concentration": [0.5, 1, 2], "rate": 2}), [0]),
    (Case("Beta", {"concentration1": [0.5, 1, 2], "concentration0": [[0.5], [1]]}), [[[0]], [[1]]]),
    (Case("Dirichlet", {"concentration": [[1, 1], [0.5, 0.7], [2, 1]]}), [0, 1]),
    (Case("StudentT", {"df": [0.5, 1, 1.5, 2]}), [0]),
    (Case("Bernoulli", {"probs": [0, 0.5, 1]}), [[0], [1]]),
    (Case("Bernoulli", {"logits": [-800, 800]}), [[0], [1]]),
    (Case("Binomial", {"total_count": 3, "probs": [0, 1]}), [[0], [3]]),
    (Case("Poisson", {"rate": [0, 1]}), [[1], [2]]),  # at 0 and 0, PyTorch's gradient is NaN
    (Case("Geometric", {"probs": [0.5, 1]}), [0]),
    (Case("Pareto", {"scale": 2, "alpha": [0.5, 1, 1.5, 2]}), [2]),
    (Case("InverseGamma", {"concentration": [0.5, 1, 1.5, 2], "rate": 2}), [1]),
    (Case("FisherSnedecor", {"df1": [[1], [2]], "df2": [1, 2, 3, 4]}), [1]),
    (Case("GeneralizedPareto", {"loc": 0, "scale": 1, "concentration": [-2, 0.5, 1]}), [0]),
    (Case("OneHotCategorical", {"probs": [0, 1]}), [1, 0]),
    (Case("Categorical", {"probs": [0, 1]}), [0, 1]),
    (Case("Categorical", {"logits": [0, -INF, 1]}), [0, 1]),
]


@pytest.mark.parametrize(("case", "values"), EDGES, ids=str)
def test_edges(case, values):
    def run(lib):
        leaves = case.leaves(lib)
        value = lib.tensor(values, dtype=lib.float64)
        return case.build(lib, leaves).log_prob(value), leaves.values()

    assert_agree(run)
    for name in ("mean", "mode", "variance"):
        assert_agree(lambda lib, name=name: (getattr(case.build(lib), name).detach(), []))
    assert_agree(lambda lib: (case.build(lib).entropy().detach(), []))


@pytest.mark.parametrize("family", ["Bernoulli", "Categorical"])
def test_kl_divergence_with_certain_outcomes(family):
    def run(lib):
        probs = lib.tensor([[0, 1], [1, 0], [0.5, 0.5]], dtype=lib.float64)
        make = getattr(lib.distributions, family)
        return lib.distributions.kl_divergence(
            *map(make, lib.broadcast_tensors(probs, probs[:, None]))
        ), []

    assert_agree(run)


@pytest.mark.parametrize("shape", [0.1, 1, 3.5, 50, 1e6])
def test_gamma_draws_have_the_same_derivative(shape):
    varlib.manual_seed(0)
    a = varlib.full((200,), float(shape), dtype=varlib.float64, requires_grad=True)
    x = varlib.distributions.Gamma(a, 1).rsample()
    x.sum().backward()
    expected = torch._standard_gamma_grad(*(torch.tensor(v.detach().numpy()) for v in (a, x)))
    np.testing.assert_allclose(a.grad.numpy(), expected, rtol=2e-3)  # PyTorch's is a fitted curve
