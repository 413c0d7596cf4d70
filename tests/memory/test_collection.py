"""Cycles are collected, long chains are freed, and calls leak no references."""

import copy
import gc
import sys
import weakref

import pytest
from support import not_free_threaded, run_python
from variable.helpers import constant, leaf

import varlib

# The first releases of 3.14 have an incremental collector, which lets plain lists pile up too.
not_incremental = pytest.mark.skipif(gc.get_threshold()[2] == 0, reason="needs generations")


def through_grad(x):
    other = constant([1.0, 2.0])
    x.grad, other.grad = other, x


def through_attribute(x):
    x.me = x


def through_leaf_hook(x):
    x.register_hook(lambda grad: grad * x)


def through_result_hook(x):
    y = x.exp()
    y.register_hook(lambda grad: grad * y)


def through_hook_left_on_an_old_node(x):
    y = x * 2
    y.register_hook(lambda grad: grad * y)
    y.add_(1)


def through_graph(x):
    x.loss = varlib.cat([x * x, x.exp(), *[x] * 5]).sum()


def through_recorded_gradient(x):
    (x**3).sum().backward(create_graph=True)


def through_view(x):
    y = x * 2
    y.part = y[1:].mul_(x[:1])


def through_storage_of_array(x):
    x.twin = varlib.from_numpy(x.detach().numpy())
    x.twin.owner = x


CYCLES = [function for name, function in globals().items() if name.startswith("through_")]


@pytest.mark.parametrize("tie", CYCLES)
def test_cycles_are_collected(tie):
    gc.collect()
    before = varlib.memory.stats()["allocation.all.current"]
    x = leaf([1.0, 2.0])
    tie(x)
    watch = weakref.ref(x)
    del x
    gc.collect()
    assert watch() is None
    assert varlib.memory.stats()["allocation.all.current"] == before


def test_a_graph_needs_no_collector():
    x = leaf([1.0, 2.0])
    y = x.exp().tanh_()
    y[1:].mul_(x[1:]).sigmoid_()
    watches = [weakref.ref(x), weakref.ref(y)]
    del x, y
    assert [watch() for watch in watches] == [None, None]


def test_a_dead_cycle_spares_what_is_alive():
    x = leaf([1.0, 2.0])
    y = (x * x).sum()
    cycle = y * 2
    cycle.me = cycle
    del cycle
    gc.collect()
    y.backward()
    assert x.grad.tolist() == [2, 4]


def on_a_small_stack(body):
    """Recursion in C overflows a small stack early, so shorter chains prove as much."""
    run_python(f"""
        import gc, threading, varlib
        gc.disable()
        finished = []
        def run():
{body}
            gc.collect()
            finished.append(varlib.memory.stats()["allocation.all.current"])
        threading.stack_size(1 << 20)
        thread = threading.Thread(target=run)
        thread.start()
        thread.join()
        assert finished == [0], finished
    """)


def test_a_million_ops_run_backward_and_are_freed():
    on_a_small_stack("""
            y = x = varlib.ones(1, dtype=varlib.float64, requires_grad=True)
            for _ in range(1_000_000):
                y = y * x
            assert varlib.autograd.grad(y, x, retain_graph=True)[0].item() == 1_000_001
            y.backward(retain_graph=True)
            assert x.grad.item() == 1_000_001
            del x, y
    """)


@pytest.mark.parametrize(
    "link",
    [
        "new = varlib.ones(1); new.grad = x",
        "new = varlib.ones(1); new.previous = x",
        "new = varlib.ones(1); new.backward_hooks = {0: x}",
        "new = Child([1.0]); new.grad = x",
        "new = varlib.from_numpy(x.numpy())",
        "new = x[:].requires_grad_(False)",
        "new = varlib.ones(1); new.grad = x; new = new[:]",
        "new = varlib.ones(1, requires_grad=True); new.grad = x; new = new * new",
    ],
)
def test_long_chains_are_freed(link):
    on_a_small_stack(f"""
            class Child(varlib.Variable):
                pass
            x = varlib.ones(1)
            for _ in range(50_000):
                {link}
                x = new
            del x, new
    """)


@not_free_threaded
@not_incremental
def test_large_dead_cycles_do_not_pile_up_behind_a_full_pool():
    code = """
        import varlib
        crowd = [varlib.empty(0) for _ in range(100_000)]
        del crowd
        for _ in range(10_000):
            x, y = varlib.empty(65536), varlib.empty(65536)
            x.grad, y.grad = y, x
        print(varlib.memory.stats()["allocation.all.peak"])
    """
    assert int(run_python(code)) < 5_000  # of 20,000; the collector's threshold is at most 2,000


SUCCEEDING = [
    "x * y + number",
    "varlib.stack([x, y]).max(0)",
    "x[..., None][1:].unbind()",
    "(x * y).sum().backward(); x.grad = None",
    "varlib.autograd.grad(x * y, [x, x], y, create_graph=True)",
    "(x * 1)[1:].mul_(y[1:]).backward(y[1:], inputs=[x]); del x.grad",
    "varlib.add(y, y, out=varlib.empty(0, dtype=dtype))",
    "varlib.Variable(y, node).__init__(x, node)",
    "varlib.empty(0).__setstate__((x, y, hooks, True, False))",
    "copy.copy(x), copy.deepcopy(x), x.__getstate__()",
    "x.data = y; x.backward_hooks = hooks; x.backward_hooks = None",
    "varlib.tensor([number], dtype=dtype).numpy(), memoryview(y), repr(x)",
]
FAILING = [
    "x + varlib.ones(3)",
    "varlib.cat([x, y, number])",
    "x.sum(dtype=dtype, colour=y)",
    "x[5]",
    "x[0] = number",
    "x.grad = x",
    "x.backward([y, y])",
    "varlib.autograd.grad(x * 2, [x, y], y)",
    "z = x * 2; z.backward_hooks = {0: lambda grad: hooks}; z.backward(y); del z",
    "varlib.Variable(y, node, True)",
    "x.__setstate__((y, y, hooks, True, True))",
    "varlib.tensor([[number], y, hooks], dtype=dtype)",
]


@pytest.mark.parametrize("statement", SUCCEEDING + FAILING)
def test_reference_counts_stay_flat(statement):
    x, y, number, hooks = leaf([1.0, 2.0]), constant([3.0, 4.0]), float("1.25"), {}
    watched = dict(x=x, y=y, number=number, hooks=hooks, node=x.exp().grad_fn, dtype=x.dtype)
    code = compile(statement, "<statement>", "exec")

    def counts_after(repeats):
        failures = 0
        for _ in range(repeats):
            try:
                exec(code, {"varlib": varlib, "copy": copy, **watched})
            except (RuntimeError, TypeError, ValueError, IndexError):
                failures += 1
        assert failures == (repeats if statement in FAILING else 0)
        gc.collect(1)
        blocks = varlib.memory.stats()["allocation.all.current"]
        return blocks, [sys.getrefcount(value) for value in watched.values()]

    gc.disable()  # so that no older garbage goes meanwhile
    try:
        assert counts_after(2) == counts_after(20)
    finally:
        gc.enable()
    y.resize_(3)  # refused if a call had left it pinned
    x.data = y


@not_free_threaded
@not_incremental
def test_a_second_huge_graph_starts_few_collections():
    code = """
        import gc, varlib
        for _ in range(2):
            y = varlib.ones(1, requires_grad=True)
            before = sum(generation["collections"] for generation in gc.get_stats())
            for _ in range(400_000):
                y = y.sin()  # which saves more Variables than their pool holds
            print(sum(generation["collections"] for generation in gc.get_stats()) - before)
            y.backward()
    """
    first, second = map(int, run_python(code, VARLIB_OBJECT_POOL="1").split())
    assert second <= 5 < first
