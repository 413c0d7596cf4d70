"""Scenarios for `compile`: recording, replaying in each tier, and later backward passes."""

import functools

import varlib
from varlib._varext import _Recorder
from varlib.autograd import grad

from .sweep import Scenario


def model(w, x):
    """It has a guard, a constant, views, an in-place op, and two results that share a graph."""
    hidden = (w * x.data + varlib.tensor([1.0, 2.0, 0.0, 3.0]) * (2 if x.sum() > 0 else 3)).pow_(2)
    return [hidden.view(1, 1, 1, 3, 4)[..., 1:], hidden.cumsum(1).sum()]


class Masked(varlib.autograd.Function):
    @staticmethod
    def forward(ctx, w, x):
        ctx.save_for_backward(x)
        ctx.mask, ctx.factor = w > 1, 2
        return w * x, w + 1

    @staticmethod
    def backward(ctx, first, second):
        return first * ctx.saved_tensors[0] * ctx.mask + second * ctx.factor, None


def custom_model(w, x):
    """Each replay builds its real nodes."""
    first, second = Masked.apply(w * varlib.tensor([x[0, 0], 1, 2, x[1, 1]]), x)
    return [first, (first * second).sum()]


def step(w, x, optimizer):
    optimizer.zero_grad()
    x.add_(varlib.randint(3, (4,)))
    (w @ x.T).square().sum().backward()
    optimizer.step()
    return w.grad


def operands():
    """Whole numbers, which every tier adds up alike."""
    w, x = (varlib.randint(1, 5, (3, 4), dtype=varlib.float64) for _ in "wx")
    return w.requires_grad_(), x


def record(w, x, model=model):
    with _Recorder([w, x], ()) as recorder:
        results = model(w, x)
    return recorder.finish(results), results


def with_gradient(w, part, total):
    """In place of their graphs, which are not alike in a replay."""
    return part.detach(), total.detach(), grad(total, w)


def record_and_replay(w, x, model=model):
    """A recorder that lacks memory refuses, or else its recording is whole."""
    recording, results = record(w, x, model)
    return with_gradient(w, *(recording.replay([w, x]) if recording else results))


def recorded():
    return *operands(), record(*operands())[0]


def replay_natively(w, x, recording):
    recording.go_native()
    return recording.replay([w, x])


def replayed(earlier_passes):
    w, x, recording = recorded()
    for _ in range(earlier_passes):
        grad(recording.replay([w, x])[1], w)
    return w, recording.replay([w, x])[1]


def compiled_model(earlier_calls):
    function = varlib.compile(model)
    for _ in range(earlier_calls):
        function(*operands())
    return function, *operands()


def compiled_step():
    """Its next call is a replay that has to separate a lazy copy first."""
    function, (w, x) = varlib.compile(step, fullgraph=True), operands()
    optimizer = varlib.optim.SGD([w], lr=1 / 64, momentum=0.5)
    while not varlib.compiler.explain(function).replayed:
        function(w, x, optimizer)
    return function, w, x, optimizer, x._lazy_clone()


def scenarios():
    yield Scenario("recording and finishing", operands, record_and_replay)
    yield Scenario(
        "a custom Function", operands, lambda w, x: record_and_replay(w, x, custom_model)
    )
    yield Scenario("a replay", recorded, lambda w, x, recording: recording.replay([w, x]))
    yield Scenario("going native", recorded, replay_natively)
    for passes, create_graph in (0, False), (1, False), (0, True):
        differentiate = functools.partial(grad, retain_graph=True, create_graph=create_graph)
        yield Scenario(
            f"backward pass {passes + 1} of a replayed result, {create_graph=}",
            functools.partial(replayed, passes),
            lambda w, y, differentiate=differentiate: differentiate(y, w),
        )
    for calls in range(3):
        prepare = functools.partial(compiled_model, calls)
        yield Scenario(
            f"call {calls + 1} of a compiled function",
            prepare,
            lambda f, w, x: with_gradient(w, *f(w, x)),
        )
    yield Scenario("a replayed training step", compiled_step, lambda f, *args: f(*args[:3]))
