"""Transforms nested at random give what loops and plain backward passes give."""

from types import SimpleNamespace

import pytest

import varlib
from varlib.testing import assert_close

from .nestings import ByLoops, arguments, nesting

TRANSFORMS = SimpleNamespace(**vars(varlib.func), compile=varlib.compile)


def value_and_gradients(function):
    inputs = [x.requires_grad_() for x in arguments(varlib)]
    value = function(*inputs)
    total = value.sin().sum() + 0 * sum(inputs).sum()
    return value, varlib.autograd.grad(total, inputs)


@pytest.mark.parametrize("seed", range(150))
def test_against_loops(seed):
    function, text = nesting(seed, varlib, TRANSFORMS)
    expected = value_and_gradients(nesting(seed, varlib, ByLoops(varlib))[0])
    assert_close(value_and_gradients(function), expected, msg=lambda problem: f"{text}: {problem}")
    for mode in (varlib.enable_grad, varlib.no_grad):
        with mode():
            value = function(*arguments(varlib))
        assert varlib.allclose(value, expected[0]) and not value.requires_grad, text


@pytest.mark.parametrize("seed", range(30))
def test_compiled_as_a_whole(seed):
    function, text = nesting(seed, varlib, varlib.func)
    compiled = varlib.compile(function, fullgraph=True)
    for step in range(4):
        given = arguments(varlib, 0.01 * step)
        assert varlib.allclose(compiled(*given), function(*given)), text
    assert varlib.compiler.explain(compiled).replayed
