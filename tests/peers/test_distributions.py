"""Distributions give PyTorch's values and gradients, and lack what PyTorch's lack."""

import math

import numpy as np
import pytest
import torch
from distributions.cases import CASES, Case

import varlib

INF = math.inf
TOLERANCES = {"float64": {"rtol": 1e-7, "atol": 1e-9}, "float32": {"rtol": 2e-4, "atol": 2e-4}}


def outcome(lib, result, leaves):
    """The result, and the gradient of a weighted sum of it by each leaf."""
    leaves = [x for x in leaves if x.requires_grad]
    found = [result.detach().numpy()]
    if result.requires_grad:
        weights = np.linspace(1, 2, result.numel()).reshape(result.shape)
        total = (result * lib.tensor(weights)).sum()
        found += [x.numpy() for x in lib.autograd.grad(total, leaves, materialize_grads=True)]
    return found


def assert_agree(run, dtype="float64", gradients=True):
    try:
        expected = outcome(torch, *run(torch))
    except NotImplementedError:
        with pytest.raises(NotImplementedError):
            run(varlib)
        return
    found = outcome(varlib, *run(varlib))
    for a, b in list(zip(found, expected, strict=True))[: None if gradients else 1]:
        np.testing.assert_allclose(a, b, strict=True, **TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize(
    "name", ["mean", "mode", "variance", "stddev", "entropy", "perplexity", "enumerate_support"]
)
def test_summaries(case, name, dtype):
    def run(lib):
        leaves = case.leaves(lib, dtype)
        result = getattr(case.build(lib, leaves), name)
        return result() if callable(result) else result, leaves.values()

    assert_agree(run, dtype, gradients=dtype == "float64")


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
        if (case.family, name) == ("Gamma", "cdf"):  # PyTorch lacks this derivative
            leaves["concentration"].requires_grad_(False)
        value = lib.tensor(draws, requires_grad=draws.dtype == dtype)
        return getattr(case.build(lib, leaves), name)(value), [value, *leaves.values()]

    assert_agree(run, dtype)


@pytest.mark.parametrize("case", CASES, ids=str)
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


@pytest.mark.parametrize("case", CASES, ids=str)
def test_shapes_and_parameters(case):
    ours, theirs = case.build(varlib), case.build(torch)
    for name in ["batch_shape", "event_shape", "has_rsample", "has_enumerate_support"]:
        assert getattr(ours, name) == getattr(theirs, name)
    assert type(ours.support).__name__ == type(theirs.support).__name__
    assert list(ours.arg_constraints) == list(theirs.arg_constraints)
    for name in theirs.arg_constraints:
        assert_agree(lambda lib, name=name: (getattr(case.build(lib), name).detach(), []))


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
