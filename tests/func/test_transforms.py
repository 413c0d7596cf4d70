"""What the transforms promise beyond their values, which test_nestings.py checks."""

import builtins

import pytest
from variable.helpers import constant, leaf

import varlib
from varlib import func
from varlib._support.trees import leaves_of
from varlib.autograd import Function, functional, gradcheck, gradgradcheck
from varlib.autograd.gradcheck import GradcheckError
from varlib.testing import assert_close
from varlib.utils.checkpoint import checkpoint

from .calls import CALLS, MISTAKES, namespace

X = constant([1.0, 2.0, 3.0])


@pytest.mark.parametrize(("error", "call"), MISTAKES)
def test_mistakes(error, call):
    with pytest.raises(getattr(builtins, error)):
        eval(call, namespace(varlib))
    assert varlib.is_grad_enabled()
    assert func.jacfwd(varlib.square)(X).diag().tolist() == [2, 4, 6]


@pytest.mark.parametrize("call", [c for c in CALLS if "leaf" not in c and "ensemble" not in c])
def test_modes_of_recording_change_nothing(call):
    expected = eval(call, namespace(varlib))
    assert not any(x.requires_grad for x in leaves_of(expected))
    for mode in (varlib.no_grad, varlib.inference_mode):
        assert_close(mode()(eval)(call, namespace(varlib)), expected)


@pytest.mark.parametrize("argnums", [0, (1, 0)])
@pytest.mark.parametrize("chunk_size", [None, 1, 4])
def test_both_modes_nest_a_jacobian_alike(argnums, chunk_size):
    pair, a, x = (namespace(varlib)[name] for name in ("pair", "a", "x"))
    rows = func.jacrev(pair, argnums, chunk_size=chunk_size)(a, x)
    columns = func.jacfwd(pair, argnums)(a, x)
    assert_close(rows, columns)
    assert all(block.is_contiguous() for block in leaves_of((rows, columns)))


def square(backward=lambda x, g: 2 * x * g, jvp=lambda x, t: 2 * x * t):
    class Square(Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: x * x)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)
            ctx.save_for_forward(*inputs)

    Square.backward = staticmethod(lambda ctx, g: backward(*ctx.saved_tensors, g))
    Square.jvp = staticmethod(lambda ctx, t: jvp(*ctx.saved_tensors, t))
    return Square.apply


@pytest.mark.parametrize(
    ("jacobian", "passes"),
    [
        (lambda f: func.jacrev(f)(X), ["backward"]),
        (lambda f: func.jacrev(f, chunk_size=2)(X), ["backward"] * 2),
        (lambda f: func.jacrev(f, chunk_size=1)(X), ["backward"] * 3),
        (lambda f: func.jacfwd(f)(X), ["jvp"]),
        (lambda f: functional.jacobian(f, X), ["backward"] * 3),
        (lambda f: functional.jacobian(f, X, vectorize=True), ["backward"]),
        (lambda f: functional.jacobian(f, X, vectorize=True, strategy="forward-mode"), ["jvp"]),
    ],
)
def test_the_passes_that_a_jacobian_takes(jacobian, passes):
    seen = []

    def rule(name):
        return lambda x, v: seen.append(name) or 2 * x * v

    assert jacobian(square(rule("backward"), rule("jvp"))).equal(varlib.diag(2 * X))
    assert seen == passes


def test_jacfwd_follows_writes_into_a_buffer():
    def filled(x):
        out = varlib.zeros(2, dtype=x.dtype)
        out[0] = x[0] * x[1]
        out[1:] += x[2]
        return out

    assert func.jacfwd(filled)(X).tolist() == [[2, 1, 0], [0, 0, 1]]


def test_jacfwd_lets_func_read_its_primals():
    slopes = func.jacfwd(lambda x: x * x[2].item() if x.sum() > 0 else -x)(X)
    assert slopes.diag().tolist() == [3, 3, 3]


def test_jacrev_through_a_checkpoint_that_draws():
    def noisy(x):
        y = checkpoint(lambda x: x * varlib.rand_like(x), x, use_reentrant=False)
        return y, y

    slopes, y = func.jacrev(noisy, has_aux=True)(X)
    assert_close(slopes, varlib.diag(y / X))


def test_a_linear_function_is_differentiated_twice_under_vmap():
    shifted = square(backward=lambda x, g: g)
    slopes = func.jacrev(func.jacrev(lambda x: shifted(x) + x * x))(X)
    assert slopes.sum((1, 2)).tolist() == [2, 2, 2]


def test_a_gradient_keeps_the_history_of_a_tangent():
    v = leaf([1.0, 0.0, 0.0])
    _, product = func.jvp(func.grad(varlib.prod), (X,), (v,))
    assert varlib.autograd.grad(product.sum(), v)[0].tolist() == [5, 4, 3]


def test_linearize_keeps_its_point():
    x = X.clone()
    value, derivative = func.linearize(lambda x: x.mul_(2).square(), x)
    x.zero_()
    assert value.tolist() == [4, 16, 36]
    assert derivative(X.clone()).tolist() == derivative(X.clone()).tolist() == [8, 32, 72]


def test_an_ensemble_matches_its_members_and_trains():
    names, x = namespace(varlib), varlib.rand(5, 3)
    outputs, (parameters, buffers) = names["ensemble"](4, x)
    members = names["models"](4)
    expected = varlib.stack([member(x) for member in members])
    assert_close(outputs, expected)
    (outputs.sum() + expected.sum()).backward()
    assert_close(parameters["0.weight"].grad, varlib.stack([m[0].weight.grad for m in members]))
    assert buffers["1.running_mean"].shape == (4, 2)


EVERY_CHECK = dict.fromkeys(
    ["check_forward_ad", "check_batched_grad", "check_batched_forward_grad"], True
)


def unbatchable(x, v):
    return 2 * x * varlib.tensor(v.tolist(), dtype=v.dtype)


@pytest.mark.parametrize("fast_mode", [False, True])
@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (square(jvp=lambda x, t: 2.01 * x * t), "forward mode mismatch"),
        (square(jvp=unbatchable), "batched tangents"),
        (square(backward=unbatchable), "batched gradients"),
    ],
)
def test_gradcheck_finds_faults_of_forward_mode_and_batching(faulty, message, fast_mode):
    x = leaf([1.0, 2.0])
    assert gradcheck(lambda a, b: square()(a) * b, (x, x), fast_mode=fast_mode, **EVERY_CHECK)
    assert gradcheck(faulty, x, fast_mode=fast_mode)
    with pytest.raises(GradcheckError, match=message):
        gradcheck(faulty, x, fast_mode=fast_mode, **EVERY_CHECK)


def test_gradcheck_can_leave_reverse_mode_out():
    x, forward_only = leaf([1.0, 2.0]), {"check_fwd_over_rev": True, "check_rev_over_rev": False}
    assert gradcheck(square(backward=None), x, check_forward_ad=True, check_backward_ad=False)
    assert gradgradcheck(square(), x, **forward_only)
    frozen = square(backward=lambda x, g: 2 * x.detach() * g)
    assert not gradgradcheck(frozen, x, raise_exception=False, **forward_only)
