"""A derivative that passes through a custom Function is right or raises, and is never just 0."""

import pytest
from variable.helpers import constant, leaf

import varlib
from varlib import func
from varlib.autograd import Function, functional, grad, gradgradcheck
from varlib.nn.functional import embedding


def square(derivative, **members):
    """x * x, with `derivative(x, grad)` as its backward."""

    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        return x * x

    members |= {"forward": forward, "backward": lambda ctx, g: derivative(*ctx.saved_tensors, g)}
    return type("Square", (Function,), {k: staticmethod(v) for k, v in members.items()}).apply


def recorded(x, g):
    return 2 * x * g


def own_jvp(ctx, t):
    return 2 * ctx.saved_tensors[0] * t


def by_numpy(x, g):
    return varlib.from_numpy(2 * x.detach().numpy() * g.detach().numpy())


UNRECORDED = pytest.mark.parametrize("derivative", [varlib.no_grad(recorded), by_numpy])


def tangent_of(jvp, function):
    return jvp(lambda x: function(x) + x, (constant([3.0, 4.0]),), (constant([1.0, 2.0]),))[1]


@pytest.mark.parametrize(
    "derivative",
    [
        varlib.no_grad(recorded),
        by_numpy,
        lambda x, g: x * g + x * g.detach(),
        lambda x, g: (2 * x * g).clamp(-1, 1),
    ],
)
def test_jvp_refuses_a_backward_that_it_cannot_transpose(derivative):
    with pytest.raises(NotImplementedError, match="Square has a backward"):
        tangent_of(functional.jvp, square(derivative))
    assert tangent_of(functional.jvp, square(recorded)).tolist() == [7, 18]


@UNRECORDED
def test_jvp_uses_a_functions_own(derivative):
    function = square(derivative, jvp=own_jvp)
    assert tangent_of(func.jvp, function).tolist() == [7, 18]
    slope = func.grad(lambda x: func.jvp(function, (x,), (constant(1.0),))[1])
    assert slope(constant(3.0)).item() == 2


def test_a_functions_jvp_gets_zeros_for_constants_and_none_for_the_rest():
    class Product(Function):
        forward = staticmethod(lambda a, scale, b: (a * b * scale, "note"))

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_forward(inputs[0], inputs[2])
            ctx.scale = inputs[1]

        @staticmethod
        def jvp(ctx, of_a, of_scale, of_b):
            a, b = ctx.saved_tensors
            assert of_scale is None
            return (of_a * b + a * of_b) * ctx.scale, None

    product = lambda x: Product.apply(x, 10, constant([2.0, 3.0]))[0]  # noqa: E731
    assert tangent_of(func.jvp, product).tolist() == [21, 62]


@UNRECORDED
@pytest.mark.parametrize("x", [3.0, 0.0])
@pytest.mark.parametrize(
    "second",
    [
        lambda f, x: func.jacrev(func.jacrev(f))(x),
        lambda f, x: func.grad(lambda y: func.grad(f)(y).sum())(x),
        functional.hessian,
        functional.vhp,
    ],
)
def test_a_transform_refuses_the_second_derivative(derivative, x, second):
    with pytest.raises(RuntimeError, match="differentiate twice Square"):
        second(lambda y: (square(derivative)(y) + y**3).sum(), constant([x]))


@UNRECORDED
def test_a_plain_pass_refuses_only_the_derivative_of_the_gradient(derivative):
    x = leaf([3.0])
    (slope,) = grad(square(derivative)(x) * x, x, create_graph=True)
    assert slope.tolist() == [27]
    with pytest.raises(RuntimeError, match="differentiate twice Square"):
        slope.backward()
    assert not gradgradcheck(square(derivative), x, raise_exception=False)


@pytest.mark.parametrize(
    ("derivative", "curvature"), [(lambda x, g: g, 2), (lambda x, g: varlib.zeros_like(g), 2)]
)
def test_a_constant_derivative_is_no_fault(derivative, curvature):
    def total(x):
        return (square(derivative, jvp=own_jvp)(x) + x * x).sum()

    for second in (func.hessian(total), func.jacrev(func.jacrev(total))):
        assert second(constant([3.0])).item() == curvature


def test_forward_mode_ignores_what_only_edits_gradients():
    def look_up(weight):
        rows = embedding(varlib.tensor([1, 1, 0]), weight, padding_idx=0, scale_grad_by_freq=True)
        rows.register_hook(lambda g: g * 100)
        return rows

    weight = leaf([[1.0], [2.0]])
    assert func.jvp(look_up, (weight,), (varlib.ones_like(weight),))[1].tolist() == [[1]] * 3
    assert func.jacfwd(look_up)(weight).view(3, 2).tolist() == [[0, 1], [0, 1], [1, 0]]
    assert func.jacrev(look_up)(weight).view(3, 2).tolist() == [[0, 50], [0, 50], [0, 0]]


def partly_under_no_grad(x):
    with varlib.no_grad():
        factor = varlib.stack([x * 2, x]).max(0).values
    return factor * x


def test_no_grad_stops_only_reverse_mode():
    x = constant([3.0, 4.0])
    assert tangent_of(func.jvp, partly_under_no_grad).tolist() == [13, 34]
    assert func.jacfwd(partly_under_no_grad)(x).diag().tolist() == [12, 16]
    assert func.jacrev(partly_under_no_grad)(x).diag().tolist() == [6, 8]
    assert func.hessian(lambda y: partly_under_no_grad(y).sum())(x).diag().tolist() == [2, 2]
    value, _ = func.jvp(partly_under_no_grad, (x.requires_grad_(),), (x,))
    assert grad(value.sum(), x)[0].tolist() == [6, 8]
    assert not varlib.no_grad(varlib.exp)(x * 1).requires_grad


def test_hessian_sees_through_a_backward_under_no_grad_but_not_through_numpy():
    assert func.hessian(square(varlib.no_grad(recorded), jvp=own_jvp))(constant(3.0)).item() == 2
    with pytest.raises(RuntimeError, match="differentiate twice Square"):
        func.hessian(square(by_numpy, jvp=own_jvp))(constant([3.0]))


def test_forward_mode_raises_at_a_function_without_jvp_even_under_no_grad():
    step = square(recorded)
    with pytest.raises(NotImplementedError, match="cannot follow Square"):
        tangent_of(func.jvp, varlib.no_grad(step))
    assert tangent_of(func.jvp, lambda x: step(x.detach())).tolist() == [1, 2]
