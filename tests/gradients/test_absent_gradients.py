"""Functions and hooks run when PyTorch's do, even where no gradient reaches them."""

import pytest
from variable.helpers import constant, leaf

import varlib
from varlib.autograd import Function, grad, gradcheck
from varlib.autograd.gradcheck import GradcheckError


class Block(Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, g: None)


class Penalize(Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, g: g + 1)


@pytest.mark.parametrize("between", [lambda y: y, varlib.exp, lambda y: y.unbind()[0]])
def test_a_function_behind_one_that_returns_none_gets_zeros(between):
    w = leaf([1.0])
    loss = Block.apply(between(Penalize.apply(w))).sum() + w
    assert grad(loss, w, retain_graph=True)[0].tolist() == [2]
    loss.backward()
    assert w.grad.tolist() == [2]


def test_hooks_are_given_none():
    calls = []
    w = leaf([1.0])
    y = w * w
    y.retain_grad()
    y.register_hook(calls.append)
    y.grad_fn.register_prehook(calls.append)
    y.grad_fn.register_hook(lambda *grads: calls.append(grads))
    w.register_hook(calls.append)
    w.register_post_accumulate_grad_hook(lambda x: calls.append(x is w))
    Block.apply(y).backward()
    assert calls == [None, (None,), ((None, None), (None,)), None, True]
    assert w.grad is None and y.grad is None


def test_the_hook_of_an_unused_output_is_given_none():
    calls = []
    used, unused = leaf([1.0, 2.0]).chunk(2)
    unused.register_hook(calls.append)
    used.backward()
    assert calls == [None]


def test_a_hook_cannot_make_up_a_gradient():
    y = leaf([1.0]) * 1
    y.register_hook(lambda g: constant([1.0]))
    with pytest.raises(RuntimeError, match="can't replace a None gradient"):
        Block.apply(y).backward()


def test_a_lone_output_runs_its_hooks_though_it_leads_to_no_input():
    calls = []
    y = leaf(1.0) * 1
    y.register_hook(calls.append)
    assert grad(y, leaf(1.0), allow_unused=True) == (None,) and calls == [1]


@pytest.mark.parametrize("from_none", [lambda g: constant([1.0]), lambda g: g * 2])
def test_gradcheck_tries_undefined_gradients(from_none):
    class Twice(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return x * 2

        backward = staticmethod(lambda ctx, g: from_none(g) if g is None else g * 2)

    with pytest.raises(GradcheckError, match="undefined gradients"):
        gradcheck(Twice.apply, leaf([1.0]))
    assert gradcheck(Twice.apply, leaf([1.0]), check_undefined_grad=False)


@pytest.mark.parametrize(
    "name", ["ReLU", "ReLU6", "LeakyReLU", "PReLU", "RReLU", "Hardtanh", "Hardshrink", "Softshrink"]
)
def test_second_derivative_of_a_piecewise_linear_activation_is_zero_and_not_absent(name):
    x = varlib.tensor([-2.0, 0.75], requires_grad=True)
    (slopes,) = grad(getattr(varlib.nn, name)()(x).sum(), x, create_graph=True)
    assert grad(slopes.sum(), x)[0].tolist() == [0, 0]


@pytest.mark.parametrize(
    "layer",
    [
        varlib.nn.MaxPool1d(2),
        varlib.nn.AvgPool1d(2),
        varlib.nn.AdaptiveAvgPool1d(2),
        varlib.nn.ReflectionPad1d(1),
        varlib.nn.ReplicationPad1d(1),
    ],
    ids=repr,
)
def test_second_derivative_of_pooling_and_padding_is_zero_and_not_absent(layer):
    x = varlib.tensor([[-2.0, 0.75, 1.0]], requires_grad=True)
    for source in x, x * 2:
        (slopes,) = grad(layer(source).sum(), x, create_graph=True)
        assert grad(slopes.sum(), x)[0].tolist() == [[0, 0, 0]]
