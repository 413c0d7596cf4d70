"""Backward runs each node on its forward op's stream, and orders the streams without the host.

The simulated driver runs a stream's work only when it is waited for, so a missing wait, or memory
that is reused too early, shows as a wrong value there.
"""

import random
import threading

import pytest

import varlib
from varlib import cuda
from varlib.autograd import Function, grad

from .simulator import UNKNOWN

pytestmark = pytest.mark.usefixtures("nvrtc")


def leaf(device="cuda"):
    x = varlib.tensor([1.0, 2.0, 3.0], device=device, requires_grad=True)
    cuda.synchronize()
    return x


def ones():
    return varlib.ones(3, device="cuda")


def on(stream, function, *inputs):
    """Compute on a stream that first waits for the current one, which then waits for it."""
    caller = cuda.current_stream(stream.device)
    stream.wait_stream(caller)
    with cuda.stream(stream):
        result = function(*inputs)
    caller.wait_stream(stream)
    return result


class Spy(Function):
    @staticmethod
    def forward(ctx, x, seen):
        ctx.seen = seen
        return x * 2, "not a Variable"

    @staticmethod
    def backward(ctx, gradient, _):
        ctx.seen.append(cuda.current_stream(gradient.device))
        return gradient * 2, None


def test_nodes_and_hooks_run_on_the_stream_of_their_forward_op():
    x, first, second, caller, seen = leaf(), cuda.Stream(), cuda.Stream(), cuda.Stream(), []
    y = on(first, lambda: Spy.apply(x, seen)[0])
    z = on(second, lambda: y * y)
    out = Spy.apply(z, seen)[0]
    z.register_hook(lambda _: seen.append(cuda.current_stream()))
    x.register_post_accumulate_grad_hook(lambda _: seen.append(cuda.current_stream()))
    with cuda.stream(caller):
        out.backward(ones())
        assert cuda.current_stream() == caller
        assert x.grad.tolist() == [16, 32, 48]
    assert seen == [cuda.default_stream(), second, first, first]


def test_the_host_does_not_wait_and_one_stream_needs_no_events(sim):
    def branches(x, a, b):
        return on(a, varlib.mul, x, x) + on(b, varlib.mul, x, 3)

    x, side = leaf(), cuda.Stream()
    out, before = branches(x, side, cuda.Stream()), sim.counts()
    out.backward(ones())
    assert (sim.counts() - before).waits == 0
    assert x.grad.tolist() == [5, 7, 9]
    x = leaf()
    with cuda.stream(side):
        out = x * x + x
        events = sim.calls("cuEventRecord")
        out.backward(ones())
        assert (x.grad.tolist(), sim.calls("cuEventRecord")) == ([3, 5, 7], events)


def test_independent_branches_do_not_wait_for_each_other(sim):
    x, y, a, b = leaf(), leaf(), cuda.Stream(), cuda.Stream()
    out = on(a, varlib.mul, x, x) + on(b, varlib.mul, y, y)
    cuda.synchronize()
    out.backward(ones())
    marker = ones()
    with cuda.stream(a):
        assert x.grad.tolist() == [2, 4, 6]
    with cuda.stream(cuda.Stream()):
        assert y.grad.tolist() != [2, 4, 6]
    assert (marker * y.grad).tolist() == [2, 4, 6]


def random_program(rng, x, run):
    """Sums, products, views and writes, with values that are used more than once."""

    def with_a_write(a, b):
        result = a + b
        result[0] = b[1]
        return result

    steps = [
        varlib.add,
        varlib.add,
        lambda a, b: a * b * 0.25,
        lambda a, b: varlib.cat([a[1:], b[:1]]),
        with_a_write,
    ]
    values = [x]
    for _ in range(10):
        step, a, b = rng.choice(steps), values[-1], rng.choice(values)
        values.append(run(rng.randrange(3), step, a, b))
    cuda.synchronize()  # in place of record_stream, since most of the values are about to be freed
    return values[-1]


@pytest.mark.parametrize("allocator", ["caching", "stream_ordered"])
@pytest.mark.parametrize("order", [1, 2])
def test_random_programs_on_three_streams_match_the_cpu(allocator, order):
    streams = [cuda.default_stream(), cuda.Stream(), cuda.Stream()]

    def gradient(seed, x, run):
        out = random_program(random.Random(seed), x, run)
        if order == 2:
            out = grad(out, x, varlib.ones_like(x), create_graph=True)[0] * x
        out.backward(varlib.ones_like(x))
        return x.grad

    with cuda.use_allocator(allocator):
        for seed in range(25):
            expected = gradient(seed, leaf("cpu"), lambda _, step, a, b: step(a, b))
            actual = gradient(seed, leaf(), lambda index, *call: on(streams[index], *call))
            assert actual.tolist() == pytest.approx(expected.tolist(), rel=1e-5), seed


def test_a_gradient_that_another_stream_has_yet_to_read_is_not_written(gpu):
    x, y, side = leaf(), leaf(), cuda.Stream()
    first, doubled = x * 7, on(side, varlib.mul, y, 2)
    out = first + (x + doubled) * 5  # x's total starts as the very gradient that `doubled` gets
    x.register_hook(lambda _: cuda.current_stream().synchronize())
    out.backward(ones())
    assert (x.grad.tolist(), y.grad.tolist()) == ([12] * 3, [10] * 3)


def test_a_saved_value_of_another_stream_is_not_reused_early(gpu):
    x, side = leaf(), cuda.Stream()
    out = on(side, varlib.mul, x, varlib.full((3,), 5.0, device="cuda"))
    litter = []
    x.register_hook(lambda _: litter.extend(fill_the_default_stream()))
    out.backward(ones())
    assert x.grad.tolist() == [5, 5, 5]


def fill_the_default_stream():
    with cuda.stream(cuda.default_stream()):
        litter = [varlib.full((3,), -1.0, device="cuda") for _ in range(8)]
        cuda.current_stream().synchronize()
    return litter


@pytest.mark.parametrize("fills_leaves", [False, True])
def test_the_caller_may_use_and_drop_a_gradient_from_another_stream(gpu, fills_leaves):
    x, side = leaf(), cuda.Stream()
    out = on(side, varlib.mul, x, 5)
    if fills_leaves:
        out.backward(ones())
    result = (x.grad if fills_leaves else grad(out, x, ones())[0]) + 1
    x.grad = None
    with cuda.stream(side):
        litter = [varlib.full((3,), -1.0, device="cuda") for _ in range(8)]
        side.synchronize()
    assert (result.tolist(), litter[0].tolist()) == ([6, 6, 6], [-1, -1, -1])


def test_the_caller_may_use_and_drop_a_retained_gradient_too(gpu):
    side = cuda.Stream()
    middle = on(side, varlib.mul, leaf(), 2)
    middle.retain_grad()
    on(side, varlib.mul, middle, 5).backward(ones())
    result = middle.grad + 1
    middle.grad = None
    with cuda.stream(side):
        litter = [varlib.full((3,), -1.0, device="cuda") for _ in range(8)]
        side.synchronize()
    assert (result.tolist(), litter[0].tolist()) == ([6, 6, 6], [-1, -1, -1])


@pytest.mark.parametrize("middle", ["cpu", "cuda:1"])
def test_gradients_pass_through_other_devices(request, middle):
    if middle != "cpu":
        request.getfixturevalue("two_gpus")
    x, near, far = leaf(), cuda.Stream(0), cuda.Stream(0 if middle == "cpu" else 1)
    with cuda.stream(near), cuda.stream(far if middle != "cpu" else None):
        y = (x * x).to(middle)
        out = (y * y).to("cuda:0") * 2
    out.backward(ones())
    assert x.grad.tolist() == [8, 64, 216]


def test_another_thread_runs_the_pass_on_the_same_streams():
    x, side, seen = leaf(), cuda.Stream(), []
    with cuda.stream(side):
        out = Spy.apply(x, seen)[0]
    worker = threading.Thread(target=lambda: out.backward(ones()))
    worker.start()
    worker.join()
    assert (seen, x.grad.tolist()) == ([side], [2, 2, 2])


def test_a_failure_restores_the_callers_stream():
    x = leaf()
    out = on(cuda.Stream(), varlib.mul, x, 2)
    out.register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        out.backward(ones())
    assert cuda.current_stream() == cuda.default_stream()


@pytest.mark.parametrize("after", range(3))
def test_a_failed_wait_raises(sim, after):
    x = leaf()
    out = on(cuda.Stream(), varlib.mul, x * 2, 2)
    failing = sim.failing("cuStreamWaitEvent", UNKNOWN, after=after)
    with failing, pytest.raises(RuntimeError, match="cuStreamWaitEvent"):
        out.backward(ones())
    assert cuda.current_stream() == cuda.default_stream()
