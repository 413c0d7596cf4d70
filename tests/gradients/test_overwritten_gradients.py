"""A derivative may write over its incoming gradient only when nobody else can see that."""

import pytest

import varlib

STEPS = {
    "mul": (lambda x: x * 3, 3.0),
    "div": (lambda x: x / 4, 0.25),
    "neg": (lambda x: -x, -1.0),
    "square": (lambda x: x**2, 4.0),
    "both sides": (lambda x: x * x, 4.0),
    "log": (varlib.log, 0.5),
}


@pytest.fixture(params=STEPS)
def graph(request):
    """A leaf, a result of it whose own gradient is a fresh [5, 5], the loss, and the slope."""
    step, slope = STEPS[request.param]
    x = varlib.full((2,), 2.0, requires_grad=True)
    y = step(x)
    return x, y, (y * varlib.full((2,), 5.0)).sum(), slope


def test_unseen(graph):
    x, _, loss, slope = graph
    loss.backward()
    assert x.grad.tolist() == [5 * slope] * 2


@pytest.mark.parametrize(
    "keep", [lambda g: g, lambda g: g[:], varlib.detach, lambda g: g.numpy(), varlib._lazy_clone]
)
def test_kept_by_a_hook_of_the_node_that_made_it(graph, keep):
    x, y, _, slope = graph
    product, kept = y * varlib.full((2,), 5.0), []
    product.grad_fn.register_hook(lambda inputs, _: kept.append(keep(inputs[0])))
    product.sum().backward()
    assert (kept[0].tolist(), x.grad.tolist()) == ([5, 5], [5 * slope] * 2)


def test_asked_for(graph):
    x, y, loss, slope = graph
    of_y, of_x = varlib.autograd.grad(loss, [y, x])
    assert (of_y.tolist(), of_x.tolist()) == ([5, 5], [5 * slope] * 2)


def test_given_as_the_seed(graph):
    x, y, _, slope = graph
    seed = varlib.full((2,), 5.0)
    y.backward(seed)
    assert (seed.tolist(), x.grad.tolist()) == ([5, 5], [5 * slope] * 2)


def test_shared_with_another_branch(graph):
    x, y, _, slope = graph
    other = varlib.zeros(2, requires_grad=True)
    ((y + other) * varlib.full((2,), 5.0)).sum().backward()
    assert (other.grad.tolist(), x.grad.tolist()) == ([5, 5], [5 * slope] * 2)
