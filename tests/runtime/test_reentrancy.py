"""Python code that runs in the middle of a call and changes an operand.

The call may raise or finish, but must not crash, and the operand must be whole afterwards.
"""

import textwrap

from support import not_free_threaded, run_python

PRELUDE = """
import gc, itertools, varlib

CHANGES = [
    lambda x: setattr(x, "data", varlib.ones(1)),
    lambda x: setattr(x, "data", varlib.ones(1, 1, 1, 1, 1, 2, dtype=varlib.float64)),
    lambda x: setattr(x, "data", varlib.empty(x.shape, device="meta")),
    lambda x: x.resize_(5000),
    lambda x: x.data.resize_(5000),
    lambda x: x.untyped_storage().resize_(0),
    lambda x: x.__init__([1.0]),
    lambda x: x.__setstate__((varlib.ones(()), None, None, False, False)),
    lambda x: setattr(x, "grad_fn", None),
]
REFUSALS = (RuntimeError, IndexError, ValueError, TypeError, BufferError)

def attempt(action, *args):
    try:
        action(*args)
    except REFUSALS:
        return False
    return True

def check_whole(x):
    if not x.is_meta and x.untyped_storage().nbytes():
        assert x.detach().fill_(1).sum().item() == x.numel()
"""


def survives(code):
    run_python(PRELUDE + textwrap.dedent(code), PYTHONMALLOC="debug")


def test_index_method_changes_the_operand():
    survives("""
        class Meddler:
            def __index__(self):
                calls.append(attempt(change, x))
                return 1

        one = Meddler()
        OPS = [
            lambda: x[one], lambda: x[5, one:], lambda: x.__setitem__((5, one), 2.0),
            lambda: x.__setitem__(one, x[2]), lambda: x.sum(one), lambda: x.view(one, -1),
            lambda: x.transpose(0, one), lambda: varlib.cat([x, x], one), lambda: x.size(one),
            lambda: x.narrow(one, one, one), lambda: x.expand(one, 8, 8), lambda: x.unbind(one),
            lambda: x.resize_(one, 3), lambda: x.__init__(one, 2), lambda: x.stride(one),
        ]
        for op, change in itertools.product(OPS, CHANGES):
            x, calls = varlib.ones(8, 8), []
            attempt(op)
            assert calls
            check_whole(x)
    """)


def test_a_list_is_emptied_while_it_is_read():
    survives("""
        class Emptier:
            def __index__(self):
                items.clear()
                return 0

        items = [varlib.ones(2) for _ in range(30)]
        assert varlib.cat(items, Emptier()).tolist() == [1] * 60
        for function in (varlib.zeros, varlib.tensor, varlib.Size, varlib.ones(0).view):
            items = [Emptier(), *range(1, 9)]
            attempt(function, items)
    """)


@not_free_threaded
def test_the_collector_changes_the_operand():
    survives("""
        def meddle(phase, info):
            global countdown
            if phase == "stop":
                countdown -= 1
                if countdown == 0:
                    calls.append(attempt(change, x))

        OPS = [
            lambda: x * x, lambda: x @ x, lambda: x.unbind(), lambda: x.tolist(), lambda: x.T,
            lambda: x.max(1), lambda: varlib.stack([x, x]), lambda: x[1:].mul_(x[:-1]),
            lambda: x.data, lambda: x.shape, lambda: list(x), lambda: varlib.Variable(x),
            lambda: x.softmax(0).std().backward(create_graph=True), lambda: x.exp_(),
            lambda: x.__getstate__(), lambda: varlib.tensor([x[0, 0], x[1, 1]]),
        ]
        countdown, calls = -1, []
        gc.freeze()
        gc.callbacks.append(meddle)
        gc.set_threshold(1)
        for op, change, delay in itertools.product(OPS, CHANGES, range(1, 12)):
            x = varlib.ones(6, 6, requires_grad=delay % 3 > 0) * 1
            varlib.memory.empty_cache()  # only new objects start a collection
            countdown = delay
            attempt(op)
            countdown = -1
            check_whole(x)
        assert calls
    """)


@not_free_threaded
def test_a_finalizer_finds_the_variable_whole_during_an_assignment():
    survives("""
        class Last(varlib.Variable):
            def __del__(self):
                calls.append(attempt(change, x))
                x.grad = x.backward_hooks = None

        ASSIGNMENTS = [
            lambda: setattr(x, "grad", varlib.ones(4)),
            lambda: setattr(x, "backward_hooks", {}),
            lambda: x.__init__([1.0, 2.0]),
            lambda: x.__setstate__((varlib.ones(3), varlib.ones(3), {}, True, False)),
            lambda: (x * x).sum().backward(create_graph=True),
        ]
        for assign, change in itertools.product(ASSIGNMENTS, CHANGES):
            x, calls = varlib.ones(4, requires_grad=True), []
            x.grad = Last(4)
            x.backward_hooks = {0: lambda grad, held=Last(1): None}
            attempt(assign)
            assert calls
            check_whole(x)
    """)


def test_a_hook_changes_what_the_pass_is_about_to_use():
    survives("""
        OPS = [
            lambda x, c: x * c, lambda x, c: x / c, lambda x, c: x @ c, lambda x, c: x[0] @ c,
            lambda x, c: c ** x, lambda x, c: x.tanh(), lambda x, c: x.log(), lambda x, c: x.relu(),
            lambda x, c: x.std(0), lambda x, c: x.amax(1), lambda x, c: x.max(),
            lambda x, c: x.log_softmax(1), lambda x, c: varlib.maximum(x, c),
            lambda x, c: varlib.cat([x, c]), lambda x, c: (x * 1)[1:].mul_(c[1:]),
        ]
        for op, change, victim, create_graph in itertools.product(
            OPS, CHANGES, range(4), (False, True)
        ):
            x, c, calls = varlib.ones(9, 9, requires_grad=True), varlib.ones(9, 9), []
            y = op(x, c)
            y.register_hook(lambda grad: calls.append(attempt(change, (x, c, y, grad)[victim])))
            attempt((y * 2).sum().backward, None, True, create_graph)
            assert calls
            assert x.grad is None or x.grad.shape == x.shape
            check_whole(x)
    """)
