"""What docs/limits.md promises: a clear refusal past each limit, and no endless loop below it."""

import itertools
import sys

import pytest
from support import run_python

import varlib
from varlib import nn

HUGE = 2**40
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads its size from /proc")

# The exception, a part of its message, and the statement. `nothing` has HUGE rows and no columns.
REFUSED = """
RuntimeError  | limit is 64       | varlib.ones([1] * 65)
RuntimeError  | overflows 64 bits | varlib.empty(2**62, 0, 2)
OverflowError | 64 bits           | varlib.ones(2**63)
MemoryError   | out of memory     | varlib.ones(HUGE)
MemoryError   | out of memory     | x[0].expand(HUGE).median()
ValueError    | nested more than  | items = []; items.append(items); varlib.tensor(items)
ValueError    | 4294967296 items  | varlib.tensor([[1.0] * 2**20] * 2**20)
ValueError    | 4294967296 items  | varlib.tensor([[[]] * 2**20] * 2**20)
ValueError    | 4294967296 items  | varlib.tensor(range(10**18))
ValueError    | 4294967296 items  | x[range(10**18)]
ValueError    | 4294967296 items  | nothing.tolist()
ValueError    | 4294967296 items  | x.expand(2**20, 2**20, 3).tolist()
ValueError    | 4194304 items     | varlib.autograd.backward(itertools.repeat(x))
ValueError    | 4194304 items     | varlib.Size(itertools.repeat(1))
ValueError    | 4194304 items     | varlib.distributions.Normal(0, 1).sample(itertools.repeat(1))
ValueError    | 4194304 items     | varlib.distributions.Uniform(0, 1).sample(itertools.repeat(1))
ValueError    | SGD: the itertools| varlib.optim.SGD(itertools.repeat(x))
ValueError    | 4194304 items     | varlib.nn.ModuleList(itertools.repeat(None))
RuntimeError  | is 268435456      | nothing.unbind()
RuntimeError  | is 268435456      | iter(nothing)
RuntimeError  | is 268435456      | nothing.split(1)
RuntimeError  | is 268435456      | nothing.chunk(HUGE, 1)
RuntimeError  | is 268435456      | x.tensor_split(HUGE)
MemoryError   | out of memory     | varlib.nn.functional.adaptive_avg_pool1d(x[None], HUGE)
MemoryError   | out of memory     | varlib.autograd.grad(x[:0], x, nothing, is_grads_batched=True)
RuntimeError  | too many ways     | varlib.combinations(varlib.ones(200), 100)
MemoryError   | out of memory     | varlib.combinations(varlib.ones(40), 15)
RuntimeError  | no values         | varlib.empty(2, HUGE, device="meta").unique(dim=0)
"""


@needs_proc
def test_past_a_limit_the_refusal_is_clear_and_needs_little_memory():
    cases = [[part.strip() for part in line.split("|")] for line in REFUSED.strip().splitlines()]
    output = run_python(f"""
        import itertools, varlib, varlib.nn, varlib.optim
        from misuse.supervisor import cap_memory
        HUGE = {HUGE}
        x, nothing = varlib.ones(3, requires_grad=True), varlib.empty(HUGE, 0)
        varlib.memory.set_limit(1 << 20)
        cap_memory(256 << 20)
        for kind, _, statement in {cases}:
            try:
                exec(statement)
                print("accepted")
            except eval(kind) as error:
                print(error)
    """)
    for (_, expected, statement), message in zip(cases, output.splitlines(), strict=True):
        assert expected in message, statement


@needs_proc
def test_a_signal_stops_a_long_loop_below_the_limits():
    output = run_python("""
        import signal, varlib
        from misuse.supervisor import cap_memory
        cap_memory(2 << 30)
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        nothing, many = varlib.empty(2**22, 0), varlib.ones(2**21)
        for call in [
            lambda: varlib.tensor(range(2**32)),
            lambda: nothing.view(2**11, 2**11, 0).expand(2**10, -1, -1, -1).tolist(),
            lambda: nothing.split(1),
            lambda: nothing.unbind(),
            lambda: many.diff(n=2**21),
        ]:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.03)
            try:
                call()
            except KeyboardInterrupt:  # before all the pieces were made
                print(varlib.memory.object_pool()["misses"] < 2**22)
    """)
    assert output.splitlines() == ["True"] * 5


@pytest.mark.parametrize(("shape", "device"), [((HUGE, 0), "cpu"), ((HUGE, 2), "meta")])
@pytest.mark.parametrize(("n", "rows"), [(1, HUGE - 1), (HUGE - 5, 5), (HUGE, 0), (2**62, 0)])
def test_differences_without_values_take_one_step(shape, device, n, rows):
    x = varlib.empty(shape, device=device, requires_grad=True)
    result = x.diff(n=n, dim=0)
    assert result.shape == (rows, shape[1])
    result.sum().backward()
    assert x.grad.shape == shape


def test_a_vast_meta_matrix_has_its_diagonal_filled_at_once():
    assert varlib.empty(HUGE, 2, device="meta").fill_diagonal_(1, wrap=True).shape == (HUGE, 2)


@pytest.mark.parametrize(
    ("n", "r", "repeats"),
    [(0, 1, True), (2, 3, False), (100, 2, False), (100, 2, True), (70, 69, False), (1, 70, True)],
)
def test_combinations_are_those_of_itertools(n, r, repeats):
    choose = itertools.combinations_with_replacement if repeats else itertools.combinations
    result = varlib.combinations(varlib.arange(n), r, repeats)
    assert result.shape[1] == r
    assert result.tolist() == [list(row) for row in choose(range(n), r)]


def test_a_long_module_list_is_indexed_like_a_short_one():
    modules = [nn.ReLU() for _ in range(300)]
    listed = nn.ModuleList(modules)
    del listed[7], modules[7]
    assert all(listed[i] is modules[i] for i in range(-299, 299))
    for index in (299, -300):
        with pytest.raises(IndexError, match="out of range for 299 items"):
            listed[index]


@pytest.mark.parametrize("count", [3, 40])  # either side of where the tuples get an index
def test_a_function_tells_many_inputs_and_outputs_apart(count):
    class Many(varlib.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            results = [x.exp() for x in inputs[:count]]
            written, constants = [x.mul_(2) for x in inputs[count:]], [x * 0 for x in results]
            ctx.save_for_backward(*results)
            ctx.mark_dirty(*written)
            ctx.mark_non_differentiable(*constants)
            return *results, *written, *constants, inputs[0]

        @staticmethod
        def backward(ctx, *grads):
            of_results = [grad * y for grad, y in zip(grads, ctx.saved_tensors, strict=False)]
            return *of_results, *(grad * 2 for grad in grads[count : 2 * count])

    x = varlib.linspace(0, 1, count, requires_grad=True)
    written = [item.clone() for item in x]
    outputs = Many.apply(*x, *written)
    assert all(a is b for a, b in zip(outputs[count:], written, strict=False))
    assert [y.requires_grad for y in outputs] == [True] * 2 * count + [False] * count + [True]
    (slope,) = varlib.autograd.grad(sum(outputs[: 2 * count]), x, create_graph=True)
    varlib.testing.assert_close(slope, x.exp() + 2)
    varlib.testing.assert_close(varlib.autograd.grad(slope.sum(), x)[0], x.exp())


def test_endless_recursion_between_c_callables_raises():
    output = run_python("""
        import operator, threading
        from functools import partial
        import varlib

        x = varlib.ones(2, requires_grad=True)
        y = x + 1
        x.register_hook(y.backward)

        def calling_back(method, make_call):
            kind = type("Loop", (), {"__getitem__": None})
            call = make_call(kind())
            setattr(kind, method, staticmethod(call))
            return call

        def try_all():
            for call in [
                partial(y.backward, varlib.ones(2)),
                calling_back("__index__", lambda loop: partial(x.sum, loop)),
                calling_back("__index__", lambda loop: partial(operator.getitem, x, slice(loop))),
                calling_back("__len__", lambda loop: partial(varlib.tensor, loop)),
            ]:
                try:
                    call()
                except RecursionError:
                    print("raised")

        try_all()
        threading.stack_size(256 << 10)
        thread = threading.Thread(target=try_all)
        thread.start()
        thread.join()
    """)
    assert output.split() == ["raised"] * 8
