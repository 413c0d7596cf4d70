"""Hooks on gradients."""

import pytest
from variable.helpers import constant, leaf

import varlib
from varlib.autograd import grad


@pytest.mark.parametrize("on_leaf", [True, False])
def test_hooks_get_the_whole_gradient_in_order(on_leaf):
    x, seen = leaf(1.0), []
    y = x if on_leaf else x + 0
    loss = y * 2 + y * 3
    for hook in (seen.append, lambda g: g + 1, lambda g: g * 10, seen.append):
        y.register_hook(hook)
    for _ in range(2):
        loss.backward(retain_graph=True)
    assert ([g.item() for g in seen], x.grad.item()) == ([5, 60, 5, 60], 120)


def test_grad_runs_the_hooks_of_its_inputs():
    x = leaf(1.0)
    y = x * 2
    x.register_hook(lambda g: g * 10)
    y.register_hook(lambda g: g * 3)
    assert [g.item() for g in grad(y * 1, [x, y])] == [60, 3]


def test_handles_remove_only_their_own_hook():
    x = leaf(1.0)
    first = x.register_hook(lambda g: g * 2)
    x.register_hook(lambda g: g * 3)
    with x.register_hook(lambda g: g * 5):
        assert grad(x, x)[0].item() == 30
    first.remove()
    first.remove()
    assert grad(x, x)[0].item() == 3


def test_a_running_hook_may_remove_itself_and_add_another():
    def once(g):
        handle.remove()
        x.register_hook(lambda g: g * 100)
        return g * 10

    x = leaf(1.0)
    handle = x.register_hook(once)
    assert [grad(x, x)[0].item() for _ in range(2)] == [10, 100]


def test_a_hook_outlives_its_variable():
    x = leaf(1.0)
    y = x * 2
    y.register_hook(lambda g: g * 10)
    y = y + 1
    assert grad(y, x)[0].item() == 20


def test_each_output_of_a_node_has_its_own_hooks():
    x = leaf([1.0, 1.0, 1.0])
    a, b, _ = x.unbind()
    b.register_hook(lambda g: g * 10)
    assert grad(a + b, x)[0].tolist() == [1, 10, 0]


def test_a_hook_stays_with_the_value_it_was_registered_on():
    x, seen = leaf(1.0), []
    y = x + 0
    y.register_hook(lambda g: seen.append(("before", g.item())))
    y.mul_(3)
    y.register_hook(lambda g: seen.append(("after", g.item())))
    y.backward()
    assert seen == [("after", 1), ("before", 3)]


def test_a_hook_on_a_view_whose_base_was_written():
    x = leaf([1.0, 1.0])
    base = x + 0
    view = base[1:]
    base.mul_(3)
    view.register_hook(lambda g: g * 10)
    assert grad(view, x)[0].tolist() == [0, 30]


@pytest.mark.parametrize("create_graph", [False, True])
def test_hooks_are_recorded_only_with_create_graph(create_graph):
    x = leaf(3.0)
    y = x + 0
    y.register_hook(lambda g: g * x * x)
    (first,) = grad(y, x, create_graph=create_graph)
    assert (first.item(), first.requires_grad) == (9, create_graph)


def test_what_a_hook_returns_is_never_written():
    x, mine = leaf([0.0]), constant([7.0])
    x.register_hook(lambda _: mine)
    for _ in range(2):
        x.backward()
    assert (mine.item(), x.grad.item()) == (7, 14)


@pytest.mark.parametrize(
    ("error", "hook"),
    [
        (TypeError, lambda g: 1.0),
        (RuntimeError, lambda g: g[:1]),
        (RuntimeError, lambda g: g.float()),
        (RuntimeError, lambda g: g.to("meta")),
        (RuntimeError, lambda g: setattr(g, "data", varlib.ones(9))),
    ],
)
def test_a_hook_must_give_a_matching_gradient(error, hook):
    x = leaf([1.0, 2.0])
    y = x.exp()
    y.register_hook(hook)
    with pytest.raises(error, match="hook"):
        y.sum().backward()
    assert x.grad is None


def test_registering_needs_a_gradient_and_a_callable():
    with pytest.raises(RuntimeError, match="require grad"):
        constant(1.0).register_hook(print)
    with pytest.raises(TypeError, match="callable"):
        leaf(1.0).register_hook(None)
