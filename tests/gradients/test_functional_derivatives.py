"""autograd.functional, func and gradcheck, against derivatives worked out by hand."""

import pytest
from variable.helpers import constant, leaf

import varlib
from varlib import func
from varlib._functions import _jacobians_at_once
from varlib.autograd import Function, functional, grad, gradcheck, gradgradcheck
from varlib.autograd.gradcheck import GradcheckError

X, V = constant([1.0, 2.0]), constant([10.0, 1.0])
JACOBIAN = [[2, 1], [0, 4], [3, 0]]
HESSIAN = [[16, 24], [24, 12]]


def curve(x):
    return varlib.stack([x[0] * x[1], x[1] ** 2, 3 * x[0]])


def bowl(x):
    return x[0] ** 2 * x[1] ** 3


def plain(tree):
    """As lists, after checking that no graph is attached."""
    if isinstance(tree, dict):
        return {key: plain(value) for key, value in tree.items()}
    if isinstance(tree, tuple | list):
        return type(tree)(map(plain, tree))
    assert not tree.requires_grad
    return tree.tolist()


@pytest.mark.parametrize("mode", [varlib.enable_grad, varlib.no_grad, varlib.inference_mode])
def test_every_derivative_in_every_mode(mode):
    ones = constant([1.0] * 3)
    with mode():
        assert plain(functional.jacobian(curve, X)) == plain(func.jacrev(curve)(X)) == JACOBIAN
        assert plain(functional.hessian(bowl, X)) == plain(func.hessian(bowl)(X)) == HESSIAN
        assert plain(functional.vjp(curve, X, ones)) == ([2, 4, 3], [5, 5])
        assert plain(func.vjp(curve, X)[1](ones)) == ([5, 5],)
        assert plain(functional.jvp(curve, X, V)) == ([2, 4, 3], [21, 4, 30])
        assert plain(func.jvp(curve, (X,), (V,))) == ([2, 4, 3], [21, 4, 30])
        assert plain(functional.hvp(bowl, X, V)) == (8, [184, 252])
        assert plain(functional.vhp(bowl, X, V)) == (8, [184, 252])
        assert plain(func.grad_and_value(bowl)(X)) == ([16, 12], 8)
    assert not X.requires_grad


def test_vectorize_and_strategy_change_nothing():
    assert plain(functional.jacobian(curve, X, False, False, True, "forward-mode")) == JACOBIAN
    assert plain(functional.hessian(bowl, X, False, False, True, "forward-mode")) == HESSIAN
    assert plain(functional.jacobian(curve, X, vectorize=True)) == JACOBIAN
    assert plain(functional.hessian(bowl, X, vectorize=True)) == HESSIAN
    assert plain(func.jacfwd(curve)(X)) == JACOBIAN


def test_tuples_nest_outputs_first():
    result = functional.jacobian(lambda a, b: (a * b, b.sum(), a.argmax()), (X, X))
    assert plain(result[:2]) == (([[1, 0], [0, 2]], [[1, 0], [0, 2]]), ([0, 0], [1, 1]))
    a, b = X
    assert plain(functional.hessian(lambda a, b: bowl((a, b)), (a, b))) == ((16, 24), (24, 12))


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3), (13, 11)])
def test_jacobian_shapes(shape):
    y = varlib.randn(shape, dtype=varlib.float64)
    result = functional.jacobian(lambda x: y * x[0], X)
    assert varlib.equal(result, varlib.stack([y, 0 * y], -1))


@pytest.mark.parametrize(
    "derivative",
    [
        lambda x, v: functional.jacobian(curve, x, True),
        lambda x, v: functional.hessian(bowl, x, True),
        lambda x, v: functional.vjp(varlib.sin, x, v, True),
        lambda x, v: functional.jvp(curve, x, v, True),
        lambda x, v: functional.vhp(bowl, x, v, True),
        lambda x, v: functional.hvp(bowl, x, v, True),
        lambda x, v: func.grad(lambda y: bowl(y * v))(x),
        lambda x, v: func.jacrev(lambda y: curve(y * x))(X),
        lambda x, v: func.vjp(varlib.sin, X)[1](v),
        lambda x, v: func.jvp(curve, (x,), (v,)),
    ],
)
def test_derivatives_can_be_differentiated(derivative):
    assert gradcheck(derivative, (leaf([0.7, 1.3]), leaf([0.2, -0.5])))


@pytest.mark.parametrize("name", ["jacobian", "hessian", "vjp", "jvp", "vhp", "hvp"])
def test_strict(name):
    def call(f, strict):
        v = {"jacobian": (), "hessian": (), "vjp": (None,)}.get(name, ((V, V),))
        return getattr(functional, name)(f, (X, X), *v, strict=strict)

    call(lambda a, b: bowl(a * b), strict=True)
    call(lambda a, b: bowl(a), strict=False)
    with pytest.raises(RuntimeError, match="strict"):
        call(lambda a, b: bowl(a), strict=True)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: functional.jacobian(curve, [X]), TypeError),
        (lambda: functional.jacobian(lambda x: 1.0, X), TypeError),
        (lambda: functional.jacobian(curve, X, strategy="sideways"), AssertionError),
        (
            lambda: functional.jacobian(lambda x: x * varlib.Variable(X, None, True), X),
            RuntimeError,
        ),
        (lambda: functional.hessian(curve, X), RuntimeError),
        (lambda: functional.vjp(curve, X), RuntimeError),
        (lambda: functional.jvp(curve, X, V[:1]), RuntimeError),
        (lambda: func.grad(curve)(X), RuntimeError),
        (lambda: func.grad(bowl)(1.0), ValueError),
        (lambda: func.grad(bowl, argnums=1)(X), RuntimeError),
        (lambda: func.grad(bowl, argnums=(0, -1))(X), RuntimeError),
        (lambda: func.grad(bowl, has_aux=True)(X), RuntimeError),
        (lambda: func.vjp(curve, X)[1]((V,)), RuntimeError),
    ],
)
def test_bad_arguments(call, error):
    with pytest.raises(error):
        call()
    assert varlib.is_grad_enabled()


def test_nested_arguments_and_aux():
    def loss(scale, params, *, offset):
        y = params["w"][0] * params["w"][1][0] * scale
        return y.sum() + offset, {"y": y}

    params = {"w": [X, (V,)], "unused": X}
    grads, aux = func.grad(loss, argnums=(1, 0), has_aux=True)(X[1], params, offset=1)
    assert plain(grads) == ({"w": [[20, 2], ([2, 4],)], "unused": [0, 0]}, 12)
    assert plain(aux) == {"y": [20, 4]}
    jacobian = func.jacrev(lambda p: {"out": p["a"] * p["b"]})({"a": X[0], "b": X[1]})
    assert plain(jacobian) == {"out": {"a": 2, "b": 1}}


def test_nested_transforms_keep_their_variables_apart():
    x = constant(3.0)
    assert plain(func.grad(func.grad(func.grad(lambda x: x**4)))(x)) == 72
    assert plain(func.grad(lambda x: x * func.grad(lambda y: x + y)(x))(x)) == 1
    assert plain(func.grad(lambda a: func.grad(lambda b: a * a * b)(x))(x)) == 6
    pull = func.vjp(lambda x: x * x, x)[1]
    assert plain(func.grad(lambda v: pull(v)[0])(x)) == 6


def test_a_transform_leaves_grad_alone():
    w = leaf(2.0)
    slope = func.grad(lambda x: w * x * x)(w)
    assert (slope.item(), w.grad) == (8, None)
    assert grad(slope, w)[0].item() == 8


def square_with(backward):
    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, g):
            return backward(ctx.saved_tensors[0], g)

    return Square.apply


@pytest.mark.parametrize("fast_mode", [False, True])
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (square_with(lambda x, g: 2.01 * x * g), "mismatch"),
        (square_with(lambda x, g: g * float("nan")), "mismatch"),
        (square_with(lambda x, g: 2 * x * g + 1e-9 * varlib.rand(1)), "reentrant"),
        (square_with(lambda x, g: 2 * x * g + 1e-9), "multiplied"),
        (lambda x: x.detach() * 2, "mismatch"),
    ],
)
def test_gradcheck_finds_faults(f, message, fast_mode):
    x = leaf([1.0, 2.0])
    assert gradcheck(square_with(lambda x, g: 2 * x * g), x, fast_mode=fast_mode)
    with pytest.raises(GradcheckError, match=message):
        gradcheck(f, x, fast_mode=fast_mode)
    assert gradcheck(f, x, raise_exception=False, fast_mode=fast_mode) is False
    assert (x.tolist(), x.grad, x._version) == ([1, 2], None, 0)


def test_gradgradcheck_finds_a_missing_second_derivative():
    x = leaf([[1.0, 2.0], [3.0, 4.0]]).t()
    assert gradgradcheck(square_with(lambda x, g: 2 * x * g), x, gen_non_contig_grad_outputs=True)
    assert not gradgradcheck(square_with(lambda x, g: 2 * x.detach() * g), x, raise_exception=False)


def test_gradcheck_refuses_what_it_cannot_check():
    with pytest.raises(ValueError, match="require grad"):
        gradcheck(bowl, X)
    with pytest.warns(UserWarning, match="float64"):
        gradcheck(bowl, X.float().requires_grad_(), raise_exception=False)


class Reading(Function):
    """Its backward would fail under vmap."""

    @staticmethod
    def forward(ctx, x, seen):
        ctx.seen = seen
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        ctx.seen.append(grad.tolist())
        return grad, None


@pytest.mark.parametrize("watcher", ["input", "result", "node", "function"])
def test_whatever_watches_a_jacobian_sees_one_row_at_a_time(watcher):
    seen = []

    def watched(x):
        y = x.exp()
        if watcher == "node":
            y.grad_fn.register_prehook(lambda grads: seen.append(grads[0].tolist()))
        elif watcher != "function":
            (x if watcher == "input" else y).register_hook(lambda g: seen.append(g.tolist()))
        return Reading.apply(y, seen) if watcher == "function" else y

    identity = varlib.eye(5).tolist()
    assert plain(functional.jacobian(watched, varlib.zeros(5))) == seen == identity


def test_a_jacobian_by_no_inputs_takes_no_pass():
    """The batched pass adds a dimension, for which this output has no room."""
    output = varlib.ones(3, *[1] * 63, requires_grad=True) * 2
    assert _jacobians_at_once(output, []) is None
    assert functional.jacobian(lambda: output, ()) == ()


def test_a_jacobian_takes_one_pass_only_if_its_graph_is_small():
    x, unused = leaf([1.0, 2.0]), leaf(1.0)
    jacobian, none = _jacobians_at_once(curve(x).view(3, 1), [x, unused])
    assert (plain(jacobian), none, x.grad) == ([[row] for row in JACOBIAN], None, None)
    assert _jacobians_at_once(x.expand(2**19, 2).sum(0).repeat(2), [x]) is None
