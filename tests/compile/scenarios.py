"""A scenario is a generator of observations. It runs with and without compile, and must agree."""

import numpy as np
from support import assert_allclose

import varlib

CALLS = 5  # enough to be past any warm-up


def plain(value):
    if isinstance(value, varlib.Tensor):
        return value.detach().numpy().copy(), value.requires_grad
    if isinstance(value, dict):
        return type(value), {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value), [plain(item) for item in value]
    return value


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert_same(list(got.items()), list(want.items()))
    elif isinstance(want, (list, tuple)):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, (np.ndarray, float)):
        assert_allclose(got, want, rtol=1e-5, atol=1e-7)
    else:
        assert got == want


def observe(scenario, jit):
    varlib.manual_seed(0)
    return [plain(value) for value in scenario(jit)]


def check(scenario, must_replay):
    """Those that must replay use fullgraph, and each function in them is replayed at least once."""
    made = []

    def jit(function):
        made.append(varlib.compile(function, fullgraph=must_replay))
        return made[-1]

    want = observe(scenario, lambda function: function)
    assert want
    assert_same(observe(scenario, jit), want)
    if must_replay:
        assert all(varlib.compiler.explain(function).replayed for function in made)


def replays(scenario):
    return lambda: check(scenario, True)


def may_run_eagerly(scenario):
    return lambda: check(scenario, False)


def data(seed, *shape):
    return varlib.tensor(np.random.default_rng(seed).normal(size=shape))


def several(f, *shape):
    return [f(data(i, *shape)) for i in range(CALLS)]
