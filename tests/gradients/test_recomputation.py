"""utils.checkpoint."""

import contextlib
import gc
import weakref

import pytest
from variable.helpers import leaf

import varlib
from varlib.autograd import grad, gradgradcheck
from varlib.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential

both_kinds = pytest.mark.parametrize("reentrant", [True, False])


@both_kinds
def test_gradients_and_random_numbers_are_those_of_a_plain_run(reentrant):
    def run(call):
        def noisy(x, scale):
            y = (x * w * varlib.rand(2) * scale).sin()
            return y, y.exp_(), x.argmax()

        varlib.manual_seed(1)
        x, w = leaf([1.0, 2.0]), leaf([3.0, 4.0])
        y = call(noisy, call(noisy, x, 2)[1], 3)[0] * varlib.rand(2)
        y.sum().backward(retain_graph=True)
        y.sum().backward()
        return [*x.grad.tolist(), *w.grad.tolist(), varlib.rand(1).item()]

    expected = pytest.approx(run(lambda f, *args: f(*args)), rel=1e-12)
    assert run(lambda *args: checkpoint(*args, use_reentrant=reentrant)) == expected


@both_kinds
def test_intermediate_results_are_dropped_and_made_once_more(reentrant):
    watches = []

    def f(x):
        middle = x.cos()
        watches.append(weakref.ref(middle))
        return middle.sin().tanh()

    gc.disable()
    try:
        y = checkpoint(f, leaf([1.0]), use_reentrant=reentrant)
        assert [watch() for watch in watches] == [None]
        y.backward()
        assert [watch() for watch in watches] == [None, None]
    finally:
        gc.enable()


@both_kinds
def test_a_changed_argument_is_noticed(reentrant):
    x = leaf([1.0]).clone()
    y = checkpoint(varlib.exp, x, use_reentrant=reentrant)
    x.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        y.backward()


@both_kinds
def test_sequential(reentrant):
    x = leaf([0.5])
    checkpoint_sequential([varlib.square] * 5, 3, x, use_reentrant=reentrant).backward()
    assert x.grad.item() == 32 * 0.5**31


def test_second_derivatives_through_nesting_and_an_inner_pass():
    def inner(x, *, power):
        (slope,) = grad((x**power).sin().sum(), x, create_graph=True)
        return slope * x

    def outer(x):
        return checkpoint(inner, x.tanh(), power=2, use_reentrant=False).exp()

    assert gradgradcheck(lambda x: checkpoint(outer, x, use_reentrant=False), leaf([0.3, 0.9]))


@pytest.mark.parametrize("early_stop", [True, False])
def test_contexts_and_early_stop(early_stop):
    events = []

    @contextlib.contextmanager
    def noted(name):
        events.append(name)
        yield

    checkpoint(
        lambda x: (x.sin(), events.append("end"))[0],
        leaf([1.0]),
        use_reentrant=False,
        context_fn=lambda: (noted("first"), noted("second")),
        early_stop=early_stop,
    ).backward()
    assert events == ["first", "end", "second", "end"][: 4 - early_stop]


@pytest.mark.parametrize("second", [lambda x: x + 1, lambda x: x[:1].sin()])
def test_a_function_that_does_not_repeat_itself(second):
    runs = [second, varlib.sin]
    y = checkpoint(lambda x: runs.pop()(x), leaf([1.0, 2.0]), use_reentrant=False)
    with pytest.raises(CheckpointError):
        y.sum().backward()


def test_limits_of_the_reentrant_kind():
    x = leaf([1.0])
    with pytest.warns(UserWarning, match="use_reentrant"):
        y = checkpoint(varlib.sin, x)
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        grad(y, x)
    with pytest.raises(ValueError, match="keyword"):
        checkpoint(varlib.sum, x, dim=0, use_reentrant=True)
