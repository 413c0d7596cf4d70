"""Results that come from custom Functions, and are differentiated after the call."""

import pytest

import varlib
from varlib.autograd import Function, grad

from .scenarios import CALLS, check, data, replays


def function_of(forward, backward):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (Function,), members)


def gradients(f, order=1):
    for seed in range(CALLS + 2):
        x = data(seed, 3, 3).requires_grad_()
        y = f(x)
        yield y
        for _ in range(order):
            (y,) = grad(y.sin().sum(), x, create_graph=order > 1)
            yield y


class Scaled(Function):
    @staticmethod
    def forward(ctx, x, weight, factor):
        y = (x * weight).tanh()
        ctx.save_for_backward(x, None, y)
        ctx.factor, ctx.weight, ctx.mask, ctx.form = factor, weight, x > 0, (x.shape, x.dtype)
        ctx.y = y
        ctx.mark_non_differentiable(signs := x.sign())
        return y, "text", signs

    @staticmethod
    def backward(ctx, of_y, *_):
        x, nothing, y = ctx.saved_tensors
        assert nothing is None and ctx.form == (x.shape, x.dtype)
        assert ctx.needs_input_grad == (True, False, False)
        return of_y * (1 - y * ctx.y) * ctx.weight * ctx.mask * ctx.factor + x, None, None


@replays
def test_what_a_ctx_holds(jit):
    weight = data(9, 3)
    f = jit(lambda x: Scaled.apply(x.cos(), weight, 1.5)[0].exp())
    yield from gradients(f)
    yield from gradients(f, order=2)


@replays
def test_backward_sees_the_state_of_its_own_time(jit):
    state, seen = {"factor": 1}, []
    custom = function_of(
        lambda ctx, x: ctx.save_for_backward(x) or x * 2,
        lambda ctx, g: seen.append(ctx.saved_tensors[0].tag) or g * state["factor"],
    )
    f = jit(lambda x: custom.apply(x).sum())
    for number in range(CALLS + 6):
        x = data(number, 2).requires_grad_()
        y = f(x)
        x.tag = state["factor"] = number
        yield grad(y, x), seen[-1]


@replays
def test_a_saved_input_is_checked(jit):
    f = jit(lambda x, weight: Scaled.apply(x, weight, 1.0)[0].sum())
    for seed in range(CALLS):
        x = data(seed, 3).requires_grad_()
        y = f(x, data(9, 3))
        x.detach().add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            y.backward()
        yield y


@replays
def test_a_backward_that_is_not_linear_runs_once(jit):
    clipped = function_of(lambda ctx, x: x * 1, lambda ctx, g: g.clamp(-1, 1))
    f = jit(lambda x: [(y := clipped.apply(x)) * 2, y * 3])
    yield from gradients(lambda x: sum(f(x)))


@replays
def test_results_that_share_a_long_graph(jit):
    @jit
    def f(x):
        for _ in range(40):
            x = x.sin()
        return [x * k for k in range(40)]

    yield from gradients(lambda x: sum(f(x)))


@replays
def test_a_saved_tensor_that_the_call_writes_to(jit):
    count = varlib.zeros((), dtype=varlib.float64)
    f = jit(lambda x: Scaled.apply(x * count.add_(0.1), count, 1.0)[0])
    yield from gradients(f)


@pytest.mark.parametrize("source", ["x.detach().requires_grad_()", "x"])
def test_a_graph_inside_forward(source):
    make_start = eval(f"lambda x: {source}")

    def forward(ctx, x):
        with varlib.enable_grad():
            ctx.start = make_start(x)
            ctx.end = ctx.start.exp()
        return ctx.end.detach()

    inner = function_of(forward, lambda ctx, g: grad(ctx.end, ctx.start, g))
    check(lambda jit: gradients(jit(lambda x: inner.apply(x * 2) * 3)), must_replay=False)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    "expression",
    [
        "(lambda w, v: v * w.exp() @ v.T)(*linalg.eigh(x + x.T))",
        "(lambda u, _, vh: u @ vh)(*linalg.svd(x))",
        "(lambda q, r: q + r)(*linalg.qr(x))",
        "linalg.pinv(x[:2])",
    ],
)
def test_decompositions(expression, order):
    f = eval(f"lambda x: {expression}", {"linalg": varlib.linalg})
    check(lambda jit: gradients(jit(f), order), must_replay=True)


@pytest.mark.parametrize("dtype", [varlib.float16, varlib.bfloat16])
@pytest.mark.parametrize("written", ["input", "result"])
def test_a_write_to_a_saved_half_is_noticed(dtype, written):
    f = varlib.compile({"input": lambda x: x @ x, "result": lambda x: x.softmax(0)}[written])
    for seed in range(CALLS):
        x = data(seed, 2, 2).to(dtype).requires_grad_()
        y = f(x)
        y.sum().backward(retain_graph=True)
        (x if written == "input" else y).detach().add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            y.sum().backward()
    assert varlib.compiler.explain(f).replayed
