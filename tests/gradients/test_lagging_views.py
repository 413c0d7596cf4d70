"""A view's gradient is the same whether or not it was looked at after a write to its base."""

import gc
import weakref

import pytest
from variable.helpers import constant, leaf

import varlib
from varlib.autograd import Function

each_look = pytest.mark.parametrize("look", [id, repr, lambda x: x.grad_fn, lambda x: x * 2])
CUTS = {
    "detach_": varlib.detach_,
    "grad_fn": lambda x: setattr(x, "grad_fn", None),
    "data": lambda x: setattr(x, "data", constant([7.0, 8.0, 9.0])),
    "part of its data": lambda x: setattr(x, "data", x.data[:1]),
    "two parts in turn": lambda x: [setattr(x, "data", y) for y in (x.data[1:], x.data[:1])],
    "__init__": lambda x: x.__init__([7.0]),
    "two in turn": lambda x: (setattr(x, "data", constant([7.0, 8.0])), x[:].mul_(5), x.detach_()),
}


@each_look
@pytest.mark.parametrize("cut", CUTS.values(), ids=CUTS)
@pytest.mark.parametrize("through_view", [False, True])
@pytest.mark.parametrize("starts_constant", [False, True])
def test_a_view_keeps_the_history_of_the_last_write(look, cut, through_view, starts_constant):
    w = leaf([1.0, 2.0])
    base = constant([0.0, 0.0]) if starts_constant else w * 0
    view = base[1:]
    view.add_(w[1:] * 3) if through_view else base.add_(w * 3)
    look(view)
    cut(base)
    (view + w).sum().backward()
    assert w.grad.tolist() == [1, 7]


@each_look
@pytest.mark.parametrize("is_written", [False, True])
def test_a_write_to_a_detached_base_ends_the_histories_of_its_views(look, is_written):
    w = leaf([1.0, 2.0])
    base = w * 3
    view = base[1:]
    if is_written:
        base.mul_(2)
    base.detach_()
    look(view)
    base.fill_(5)
    (view + w).sum().backward()
    assert w.grad.tolist() == [1, 1]


def test_a_view_of_a_base_that_was_detached_already_is_a_constant():
    base = (leaf([1.0, 2.0]) * 3).mul_(2)
    earlier = base[0]
    later = base.detach_()[0]
    assert earlier.requires_grad and not later.requires_grad


@pytest.mark.parametrize("look", [id, repr])
def test_printing_a_view_does_not_lose_its_retained_gradient(look):
    base = leaf([1.0, 2.0]) * 1
    row = base[0]
    row.retain_grad()
    loss = row * 3
    base[1] = 5
    look(row)
    loss.backward()
    assert row.grad.item() == 3


def test_detaching_frees_a_graph_that_no_view_needs():
    saved = leaf([1.0]) * 2
    base, reference = (saved * saved).relu_(), weakref.ref(saved)
    del saved
    base.detach_()
    assert reference() is None


def test_detached_steps_do_not_pile_up_and_an_old_view_says_so():
    w, state, references = leaf([1.0]), constant([1.0]), []
    for step in range(100):
        state = state * w
        view = state[:]
        state.add_(1).detach_()
        references.append(weakref.ref(state))
        if step == 0:
            oldest = view
    gc.collect()
    assert sum(reference() is not None for reference in references) < 20
    with pytest.raises(RuntimeError, match="history has since been freed"):
        oldest * 2
    assert oldest.detach().item() == 2


def test_what_the_collector_shows_of_a_detached_base_is_safe_to_use():
    def detached_with_a_view():
        base = leaf([1.0, 2.0]) * 2
        view = base[1:]
        (former,) = (x for x in gc.get_referents(base.mul_(3).detach_()) if varlib.is_tensor(x))
        return former, view

    (cut, _), (freed, _) = kept = [detached_with_a_view() for _ in range(2)]
    cut.detach_()
    kept += [detached_with_a_view() for _ in range(20)]
    assert cut.grad_fn is None
    assert varlib.autograd.grad(freed.square().sum(), freed)[0].tolist() == [12, 24]
    assert freed.grad_fn.next_functions == ()


def test_a_view_from_a_function_cannot_write_to_a_leaf():
    class Same(Function):
        forward = staticmethod(lambda ctx, x: x[:])

    w = leaf([1.0])
    with varlib.no_grad():
        view = Same.apply(w)
    with pytest.raises(RuntimeError, match="in-place"):
        view.zero_()
    assert w.tolist() == [1]
