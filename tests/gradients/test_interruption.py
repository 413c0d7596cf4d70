"""Backward passes that are cut short, or that run at the same time."""

import gc
import signal

import pytest
from support import run_interleaved, run_python
from variable.helpers import leaf

import varlib
from varlib.autograd import Function
from varlib.autograd.graph import saved_tensors_hooks


def interrupt(*arguments):
    raise KeyboardInterrupt


class Interrupted(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x + 1

    backward = staticmethod(interrupt)


def interrupted_by(place, x):
    if place == "backward":
        return Interrupted.apply(x)
    with saved_tensors_hooks(lambda x: x.clone(), interrupt if place == "unpack" else lambda x: x):
        y = x.exp()
    if place != "unpack":
        {
            "output": y.register_hook,
            "before": y.grad_fn.register_prehook,
            "after": y.grad_fn.register_hook,
            "leaf": x.register_post_accumulate_grad_hook,
        }[place](interrupt)
    return y


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("place", ["backward", "unpack", "output", "before", "after", "leaf"])
def test_an_interrupted_pass_leaks_nothing(place, create_graph):
    def allocated():
        gc.collect()
        return varlib.memory.stats()["allocated_bytes.all.current"]

    def attempt():
        x = leaf([1.0, 2.0])
        waiting = [x.sin() for _ in range(50)]
        with pytest.raises(KeyboardInterrupt):
            varlib.stack([*waiting, interrupted_by(place, x)]).sum().backward(
                None, True, create_graph
            )
        x.data = varlib.ones(3)  # nothing is left pinned

    before = allocated()
    attempt()
    assert allocated() == before and varlib.is_grad_enabled()


def test_a_signal_stops_a_pass_that_runs_no_python():
    run_python("""
        import ctypes, signal, varlib
        x = y = varlib.ones(1, requires_grad=True)
        for _ in range(1000):
            y = y * 1
        # A hook written in C marks the signal as arrived, and no bytecode runs to notice it.
        arrive = ctypes.pythonapi.PyErr_SetInterrupt
        arrive.argtypes, arrive.restype = [ctypes.py_object], None
        signal.signal(signal.SIGINT, signal.default_int_handler)
        handle = y.register_hook(arrive)
        try:
            y.backward(retain_graph=True)
        except KeyboardInterrupt:
            pass
        assert x.grad is None
        handle.remove()
        y.backward()
        assert x.grad.item() == 1
    """)


class Twice(Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, g: g * 2)


@pytest.mark.parametrize("size", [3, 40_000])
def test_threads_add_into_a_shared_leaf_through_a_shared_graph(size):
    w = varlib.ones(size, dtype=varlib.float64, requires_grad=True)
    shared = Twice.apply(w) + w
    snapshots = []
    # A lazy copy makes the next addition copy first, which lets other threads run.
    w.register_post_accumulate_grad_hook(
        lambda w: snapshots.__setitem__(slice(1), [w.grad.clone()])
    )

    def work(create_graph):
        for _ in range(40):
            (Twice.apply(shared) + shared).sum().backward(None, True, create_graph)

    run_interleaved(work, [True, False, False, False])
    assert w.grad.min().item() == w.grad.max().item() == 4 * 40 * 9


def test_a_reduction_of_a_huge_expanded_input_can_be_interrupted():
    previous = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            varlib.ones(1, dtype=varlib.int64).expand(2**50).sum()
    finally:
        signal.signal(signal.SIGVTALRM, previous)
