"""Transforms nested at random give what loops and plain backward passes give."""

from types import SimpleNamespace

import pytest

import varlib
from varlib.testing import assert_close

from .nestings import arguments, nesting

TRANSFORMS = SimpleNamespace(**vars(varlib.func), compile=varlib.compile)


class ByLoops:
    """The transforms, from ``autograd.grad`` alone."""

    @staticmethod
    def vmap(f, in_dims, out_dim, chunk_size):
        def sample(args, i):
            return [x if d is None else x.select(d, i) for x, d in zip(args, in_dims, strict=True)]

        return lambda *args: varlib.stack([f(*sample(args, i)) for i in range(2)], out_dim)

    @staticmethod
    def value_and_jacobian(f, point):
        x = point.clone() if point.requires_grad else point.clone().requires_grad_()
        y = f(x)
        rows = [varlib.autograd.grad(element, x, create_graph=True)[0] for element in y.view(-1)]
        return y, varlib.stack(rows).view(*y.shape, len(x))

    def grad_and_value(self, f):
        return lambda point: self.value_and_jacobian(f, point)[::-1]

    def vjp(self, f, point):
        value, jacobian = self.value_and_jacobian(f, point)
        return value, lambda v: (v @ jacobian,)

    def jvp(self, f, primals, tangents):
        value, jacobian = self.value_and_jacobian(f, *primals)
        return value, jacobian @ tangents[0]

    def jacrev(self, f):
        return lambda point: self.value_and_jacobian(f, point)[1]

    jacfwd = jacrev


def value_and_gradients(function):
    inputs = [x.requires_grad_() for x in arguments(varlib)]
    value = function(*inputs)
    total = value.sin().sum() + 0 * sum(inputs).sum()
    return value, varlib.autograd.grad(total, inputs)


@pytest.mark.parametrize("seed", range(150))
def test_against_loops(seed):
    function, text = nesting(seed, varlib, TRANSFORMS)
    expected = value_and_gradients(nesting(seed, varlib, ByLoops())[0])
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
