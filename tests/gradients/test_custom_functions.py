"""autograd.Function."""

import collections
import gc
import weakref

import pytest
from support import run_python
from variable.helpers import constant, leaf

import varlib
from varlib.autograd import Function, grad, gradcheck, gradgradcheck
from varlib.autograd.function import once_differentiable


def function(forward, backward=None, name="Custom"):
    members = {"forward": staticmethod(forward)}
    if backward:
        members["backward"] = staticmethod(backward)
    return type(name, (Function,), members).apply


class Scale(Function):
    @staticmethod
    def forward(ctx, x, factor=2.0, w=None):
        ctx.save_for_backward(x, w)
        ctx.factor = factor
        return x * factor if w is None else x * factor * w

    @staticmethod
    def backward(ctx, g):
        x, w = ctx.saved_tensors
        g = g * ctx.factor
        return (g, None, None) if w is None else (g * w, None, g * x)


class Power(Function):
    @staticmethod
    def forward(x, exponent=3):
        return x**exponent

    @staticmethod
    def setup_context(ctx, inputs, output):
        x, ctx.exponent = inputs
        ctx.save_for_backward(x)

    @staticmethod
    def backward(ctx, g):
        return g * ctx.exponent * ctx.saved_tensors[0] ** (ctx.exponent - 1), None


class SinCos(Function):
    @staticmethod
    def forward(ctx, x):
        sin, cos = x.sin(), x.cos()
        ctx.save_for_backward(sin, cos)
        return sin, "label", cos

    @staticmethod
    def backward(ctx, g_sin, g_label, g_cos):
        assert g_label is None
        sin, cos = ctx.saved_tensors
        return g_sin * cos - g_cos * sin


class ExpInPlace(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x.exp_())
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0]


reverse_gradient = function(lambda ctx, x: x, lambda ctx, g: -g)


def exp_of_part(x):
    whole = x.clone()
    ExpInPlace.apply(whole[1:])
    return whole


@pytest.mark.parametrize(
    "f",
    [
        Scale.apply,
        lambda x: Scale.apply(x, 3.0, x[0]),
        lambda x: Scale.apply(x, w=x),
        Power.apply,
        lambda x: Power.apply(x, exponent=4),
        SinCos.apply,
        lambda x: SinCos.apply(x)[2],
        lambda x: ExpInPlace.apply(x.clone()),
        exp_of_part,
    ],
)
def test_two_orders_of_derivatives(f):
    x = leaf([0.5, -1.0, 2.0])
    assert gradcheck(f, x) and gradgradcheck(f, x)


def test_the_ctx_is_the_node():
    x = leaf([1.0])
    y = Scale.apply(x, 5.0, constant([2.0]))
    ctx = y.grad_fn
    assert type(ctx).__name__ == ctx.name() == "ScaleBackward"
    assert (ctx.factor, ctx.needs_input_grad) == (5.0, (True, False, False))
    assert ctx.saved_tensors[0] is x
    assert ctx.next_functions[0][0].variable is x and ctx.next_functions[1] == (None, 0)
    assert repr(y).endswith("grad_fn=<ScaleBackward>)")


def test_many_arguments_results_and_saved_values():
    def forward(ctx, *xs):
        ctx.save_for_backward(*xs)
        return tuple(x * x for x in xs)

    def backward(ctx, *gs):
        return tuple(2 * x * g for x, g in zip(ctx.saved_tensors, gs, strict=True))

    xs = [leaf([[[[[float(i)]]]]]) for i in range(40)]
    ys = function(forward, backward)(*xs)
    assert [y.output_nr for y in ys] == list(range(40))
    sum(ys[::2]).backward()
    assert [x.grad.item() for x in xs] == [0 if i % 2 else 2 * i for i in range(40)]


def test_nothing_is_recorded_without_need():
    with varlib.no_grad():
        assert not Scale.apply(leaf([1.0])).requires_grad
        assert not reverse_gradient(leaf([1.0])).requires_grad
    assert Scale.apply(constant([1.0])).grad_fn is None
    inference = varlib.Variable(constant([1.0]), volatile=True)
    assert function(lambda ctx, x, w: w + 1)(inference, leaf([1.0])).volatile


@pytest.mark.parametrize("materialize", [True, False])
def test_missing_gradients(materialize):
    seen = []

    def forward(ctx, x):
        ctx.set_materialize_grads(materialize)
        mask = x * 0
        ctx.mark_non_differentiable(mask)
        return x * 1, x * 2, mask, x.argmax()

    ys = function(forward, lambda ctx, *gs: seen.extend(gs))(leaf([1.0]))
    assert [y.requires_grad for y in ys] == [True, True, False, False]
    ys[0].backward()
    values = [g if g is None else g.tolist() for g in seen]
    assert values == ([[1], [0], [0], 0] if materialize else [[1], None, None, None])


def test_a_returned_argument_keeps_its_own_history():
    x = leaf([1.0, 2.0])
    y = reverse_gradient(x)
    assert y is not x and y._base is x and x.is_leaf
    assert grad((3 * y + x).sum(), x)[0].tolist() == [-2, -2]


def test_a_returned_outsider_or_twin_keeps_its_own_history():
    w, x = leaf([5.0]), leaf([1.0])
    y = function(lambda ctx, x: w, lambda ctx, g: 7 * g)(x)
    y.backward()
    assert (w.is_leaf, w.grad, x.grad.item()) == (True, None, 7)
    a, b = function(lambda ctx, x: (x + 1,) * 2, lambda ctx, g, h: g + 10 * h)(x)
    assert grad(a + 2 * b, x)[0].item() == 21


@pytest.mark.parametrize("f", [reverse_gradient, function(lambda ctx, x: x[:], lambda ctx, g: -g)])
def test_writes_cannot_bypass_backward(f):
    base = leaf([1.0, 2.0]).clone()
    view = f(base)
    with pytest.raises(RuntimeError, match="custom Function"):
        view.mul_(2)
    base.mul_(2)
    with pytest.raises(RuntimeError, match="custom Function"):
        view.sum()


def test_a_view_of_a_temporary_can_be_written_to():
    x = leaf([1.0, 2.0])
    y = function(lambda ctx, x: (x + 1).view(1, 2), lambda ctx, g: 5 * g[0])(x)
    assert grad(y.mul_(2).sum(), x)[0].tolist() == [10, 10]


def test_mark_dirty():
    y = leaf([0.0]).clone()
    earlier = y.sin()
    assert ExpInPlace.apply(y) is y and y.grad_fn.name() == "ExpInPlaceBackward"
    with pytest.raises(RuntimeError, match="inplace"):
        earlier.backward()
    with pytest.raises(RuntimeError, match="leaf"):
        ExpInPlace.apply(leaf([0.0]))
    with pytest.raises(RuntimeError, match="mark_dirty"):
        function(lambda ctx, x: ctx.mark_dirty(x) or x + 1)(y)


def test_saved_values_are_checked_and_freed():
    x = leaf([1.0]).clone()
    y = Scale.apply(x)
    y.backward(retain_graph=True)
    x.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        y.backward()
    y, watch = Scale.apply(x), weakref.ref(x)
    del x
    y.backward()
    assert watch() is None
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


@pytest.mark.parametrize(
    ("returned", "error", "message"),
    [
        (lambda g: g, RuntimeError, "expected 2, got 1"),
        (lambda g: (g, None, g), RuntimeError, "expected 2, got 3"),
        (lambda g: (g, g), RuntimeError, "not a Variable"),
        (lambda g: (1.0, None), TypeError, "not float"),
        (lambda g: (g[:1], None), RuntimeError, "invalid gradient at index 0"),
        (lambda g: {}["key"], KeyError, "key"),
    ],
)
def test_bad_backward(returned, error, message):
    x = leaf([1.0, 2.0])
    with pytest.raises(error, match=message):
        function(lambda ctx, x, n: x * n, lambda ctx, g: returned(g))(x, 2).sum().backward()
    assert x.grad is None and varlib.is_grad_enabled()


def test_a_gradient_is_summed_and_cast_to_suit():
    x = leaf([1.0, 2.0])
    function(lambda ctx, x: x.sum(), lambda ctx, g: varlib.ones(3, 2))(x).backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([3, 3], varlib.float64)


def test_misuse():
    x = leaf([1.0])
    with pytest.raises(NotImplementedError, match="backward"):
        function(lambda ctx, x: x + 1)(x).backward()
    with pytest.raises(TypeError, match="save_for_backward"):
        function(lambda ctx, x: ctx.save_for_backward(3))(x)
    with pytest.raises(RuntimeError, match="only forward"):
        Scale.apply(x).grad_fn.mark_dirty(x)
    with pytest.raises(RuntimeError, match="no first output"):
        function(lambda ctx, x: varlib.Variable(x, ctx))(x)
    with pytest.raises(RuntimeError, match="no first output"):
        varlib.Variable(x, function(lambda ctx, x: (None, x + 1))(x)[1].grad_fn)
    with pytest.raises(RuntimeError, match="apply"):
        Scale()(x)
    with pytest.raises(TypeError):
        Scale._backward_cls()
    assert varlib.is_grad_enabled()


def test_a_named_tuple_stays_one():
    pair = collections.namedtuple("pair", "low high")
    assert function(lambda ctx, x: pair(x - 1, x + 1))(leaf([1.0])).high.output_nr == 1


def test_once_differentiable_never_gives_a_partial_second_derivative():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    square = function(forward, once_differentiable(lambda ctx, g: 2 * ctx.saved_tensors[0] * g))
    x = leaf([3.0])
    (slope,) = grad(square(x), x, create_graph=True)
    assert slope.item() == 6
    with pytest.raises(RuntimeError, match="once_differentiable"):
        grad(slope + x, x)


def test_a_saved_result_makes_no_cycle():
    gc.disable()
    try:
        watch = weakref.ref(SinCos.apply(leaf([1.0]))[0].grad_fn)
        assert watch() is None
    finally:
        gc.enable()


def test_a_saved_dirty_view_makes_no_cycle():
    base = leaf([1.0, 2.0]).clone()
    ExpInPlace.apply(base[1:])
    watch = weakref.ref(base)
    gc.disable()
    try:
        del base
        assert watch() is None
    finally:
        gc.enable()


def test_cycles_through_the_ctx_are_collected():
    x = leaf([1.0])
    y = Scale.apply(x)
    x.result = y.grad_fn.result = y
    y.grad_fn.register_hook(lambda *grads, y=y: None)
    watches = [weakref.ref(part) for part in (x, y, y.grad_fn)]
    del x, y
    gc.collect()
    assert [watch() for watch in watches] == [None] * 3


def test_depth_does_not_overflow_the_stack():
    run_python("""
        import sys, varlib
        class Next(varlib.autograd.Function):
            forward = staticmethod(lambda ctx, x: x + 1)
            backward = staticmethod(lambda ctx, g: g)
        class Endless(Next):
            @staticmethod
            def backward(ctx, g):
                with varlib.enable_grad():
                    Endless.apply(x).backward()
        y = x = varlib.ones(1, requires_grad=True)
        for i in range(60_000):
            y = Next.apply(y * 1 if i < 20_000 else y)
        y.backward()
        del y
        assert x.grad.item() == 1
        sys.setrecursionlimit(10**6)
        try:
            Endless.apply(x).backward()
        except RecursionError:
            sys.exit(0)
        sys.exit(1)
    """)


class Labelled(varlib.Tensor):
    pass


def test_a_result_that_needs_a_stand_in_keeps_its_subclass():
    class Label(Function):
        @staticmethod
        def forward(ctx, x):
            labelled = varlib.Tensor._make_subclass(Labelled, x, True)
            labelled.unit = "kg"
            return labelled, x

        @staticmethod
        def backward(ctx, first, second):
            return 2 * first + second

    x = varlib.ones(2, requires_grad=True)
    labelled, same = Label.apply(x.as_subclass(Labelled))
    assert (type(labelled), type(same), labelled.unit) == (Labelled, Labelled, "kg")
    assert grad((labelled + same).sum(), x)[0].tolist() == [3, 3]
    assert type(Label.apply(varlib.nn.Parameter(x))[1]) is varlib.Tensor


def test_jacobian_hands_a_subclass_to_the_function():
    x = varlib.ones(1).as_subclass(Labelled)
    found = varlib.autograd.functional.jacobian(lambda x: x * (1 + (type(x) is Labelled)), x)
    assert found.tolist() == [[2]]
