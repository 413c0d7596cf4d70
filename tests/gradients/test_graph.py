"""Nodes as Python sees them, and everything that can be hung on the graph."""

import gc
import threading
import weakref

import pytest
from variable.helpers import constant, leaf

import varlib
from varlib.autograd import Function, backward, detect_anomaly, grad, gradgradcheck
from varlib.autograd.graph import Node, saved_tensors_hooks, to_dot


def accumulator_of(x):
    return x.clone().grad_fn.next_functions[0][0]


def in_another_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


class Square(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x, None)
        return x * x

    @staticmethod
    def backward(ctx, g):
        return 2 * ctx.saved_tensors[0] * g


# Nodes


def test_walking_the_graph():
    x = leaf([1.0, 2.0])
    node = (x.unbind()[1] * 2).grad_fn
    (unbind, output_nr), number = node.next_functions
    assert (type(node).__name__, output_nr, number) == ("MulBackward0", 1, (None, 0))
    assert isinstance(node, Node) and not hasattr(node, "variable")
    end = unbind.next_functions[0][0]
    assert (type(end).__name__, end.next_functions) == ("AccumulateGrad", ())
    assert end.variable is x and end is accumulator_of(x)


def test_a_reused_node_carries_nothing_over():
    x = leaf([1.0])
    for op, name in [(varlib.exp, "ExpBackward0"), (varlib.sin, "SinBackward0")] * 2:
        node = op(x).grad_fn
        assert (type(node).__name__, node.metadata) == (name, {})
        node.metadata["note"] = name
        del node


def test_an_accumulator_as_creator():
    x = leaf([1.0, 2.0])
    twin = varlib.Variable(constant([3.0, 4.0]), accumulator_of(x))
    x.register_hook(lambda g: g * 10)
    twin.register_hook(lambda g: g + 1)
    (twin * twin).sum().backward()
    assert x.grad.tolist() == [61, 81]
    with pytest.raises(RuntimeError, match="shape"):
        varlib.Variable(constant([[0.0] * 3]), accumulator_of(x)).sum().backward()
    x.grad_fn = accumulator_of(x)
    x.mul_(2).sum().backward()
    watch = weakref.ref(x)
    del x, twin
    gc.collect()
    assert watch() is None


# Hooks


@pytest.mark.parametrize("square", [lambda x: x**2, Square.apply])
def test_order_and_effect_of_hooks(square):
    x, calls = leaf([3.0]), []
    y = square(x)
    y.retain_grad()
    handles = [
        y.grad_fn.register_hook(lambda ins, outs: calls.append((ins[0].item(), outs[0].item()))),
        y.grad_fn.register_hook(lambda ins, outs: (ins[0] + 1, *ins[1:])),
        y.grad_fn.register_prehook(lambda outs: (outs[0] * 10,)),
        y.register_hook(lambda g: g + 1),
        x.register_post_accumulate_grad_hook(lambda x: calls.append(x.grad.item())),
    ]
    y.backward(retain_graph=True)
    assert (calls, y.grad.item()) == ([(120, 20), 121], 2)
    for handle in handles:
        handle.remove()
    y.backward()
    assert (len(calls), x.grad.item(), y.grad.item()) == (2, 127, 3)


def test_accumulator_hooks_run_only_when_it_accumulates():
    x, other, calls = leaf([1.0]), leaf([1.0]), []
    node = accumulator_of(x)
    node.register_prehook(lambda outs: (outs[0] * 2,))
    node.register_hook(lambda ins, outs: calls.append((ins, x.grad.item())))
    x.register_post_accumulate_grad_hook(lambda x: calls.append("added"))
    grad(x * other, x)
    (x * other).backward(inputs=[other])
    assert calls == []
    (x * other).backward(inputs=[x, x])
    assert calls == ["added", ((), 2)]


def test_a_pre_hook_can_take_the_gradient_away():
    x = leaf([1.0])
    y = x.exp()
    y.grad_fn.register_prehook(lambda outs: (None,))
    y.backward()
    assert x.grad is None


@pytest.mark.parametrize("register", ["register_hook", "register_prehook"])
@pytest.mark.parametrize(
    ("result", "error"),
    [(3, TypeError), ((3,), TypeError), ((), RuntimeError), ((varlib.ones(5),), RuntimeError)],
)
def test_bad_result_of_a_node_hook(register, result, error):
    y = leaf([1.0]).exp()
    getattr(y.grad_fn, register)(lambda *grads: result)
    with pytest.raises(error, match="hook"):
        y.backward()


def test_post_accumulate_hooks_are_checked_and_collected():
    x = leaf([1.0])
    for bad in (x * 2, constant([1.0])):
        with pytest.raises(RuntimeError):
            bad.register_post_accumulate_grad_hook(print)
    x.register_post_accumulate_grad_hook(lambda _, x=x: x)
    with pytest.raises(RuntimeError, match="must return None"):
        x.backward()
    watch = weakref.ref(x)
    del x
    gc.collect()
    assert watch() is None


def test_retain_grad_follows_in_place_ops():
    y = leaf([1.0, 2.0]).clone()
    part = y[1:]
    y.retain_grad()
    part.retain_grad()
    y.mul_(2)
    part.mul_(3)
    (5 * y.sum() + part.sum()).backward()
    assert (y.retains_grad, y.grad.tolist(), part.grad.tolist()) == (True, [5, 6], [1])
    assert not y.detach_().retains_grad
    with pytest.raises(RuntimeError, match="require grad"):
        y.retain_grad()


def test_a_result_among_the_inputs_retains_its_gradient_unless_they_are_refused():
    y = leaf([1.0]) * 2
    with pytest.raises(RuntimeError, match="input 1"):
        (y * 3).backward(inputs=[y, constant([1.0])])
    assert not y.retains_grad
    (y * 3).backward(inputs=[y])
    assert (y.retains_grad, y.grad.item()) == (True, 3)


def test_retain_grad_after_use_and_after_death():
    x = leaf([1.0])
    y, gone = x * 2, x * 3
    loss = y * 4 + gone
    y.retain_grad()
    gone.retain_grad()
    del gone
    loss.backward(inputs=[x, y])
    assert (y.grad.item(), x.grad.item()) == (4, 11)


# The rarer arguments of backward and grad


def test_batched_gradients():
    x, unused = leaf([1.0, 2.0]), leaf([0.0])
    y = x * x
    seeds = constant([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
    assert grad(y, x, seeds[:0], True, is_grads_batched=True)[0].shape == (0, 2)
    with pytest.raises(RuntimeError, match="batch"):
        grad(y, x, seeds[0], is_grads_batched=True)
    batch, none = grad(y, [x, unused], seeds, allow_unused=True, is_grads_batched=True)
    assert (batch.tolist(), none) == ([[2, 0], [0, 4], [2, 4]], None)
    with pytest.raises(RuntimeError, match="second time"):
        y.sum().backward()


def test_dicts_and_old_names():
    x = leaf([3.0])
    assert grad(x * x, {"x": x})["x"].item() == 6
    with pytest.warns(FutureWarning, match="only_inputs"):
        assert grad(x * x, x, only_inputs=False)[0].item() == 6
    with pytest.warns(FutureWarning, match="grad_variables"):
        backward(x * x, grad_variables=constant([2.0]), inputs={"x": x})
    assert x.grad.item() == 12


# Hooks on saved values


def as_lists():
    return saved_tensors_hooks(lambda x: x.tolist(), constant)


def test_packed_values_give_two_orders_of_derivatives():
    def f(x):
        with as_lists():
            y = Square.apply(x.exp() * x * 2)
            y[1:].mul_(x[:1]).tanh_()
            return y

    assert gradgradcheck(f, leaf([0.3, 0.1]))


def test_packing_lets_go_of_the_value_and_applies_to_one_block_and_thread():
    x, packed = leaf([2.0]), []
    with saved_tensors_hooks(
        lambda x: packed.append(x.item()) or x.item(), lambda v: constant([v])
    ):
        middle = x + 1
        y, watch = (middle * 2).sin() + middle.sin(), weakref.ref(middle)
        del middle
        with as_lists():
            x.sin()
        in_another_thread(x.sin)
    x.sin()
    assert (packed, watch()) == ([6, 3], None)
    assert grad(y, x)[0].item() == (2 * constant(6.0).cos() + constant(3.0).cos()).item()
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


@pytest.mark.parametrize("op", [varlib.sin, Square.apply])
@pytest.mark.parametrize(
    ("unpack", "error"),
    [
        (lambda x: None, TypeError),
        (lambda x: x[:1], RuntimeError),
        (lambda x: x.float(), RuntimeError),
        (lambda x: x.add_(1), RuntimeError),
        (lambda x: 1 / 0, ZeroDivisionError),
    ],
)
def test_bad_unpack_hook(op, unpack, error):
    with saved_tensors_hooks(lambda x: x, unpack):
        y = op(leaf([1.0, 2.0]))
    with pytest.raises(error):
        y.sum().backward()


def test_a_failing_pack_hook_fails_the_op():
    x = leaf([1.0])
    with saved_tensors_hooks(lambda x: 1 / 0, print), pytest.raises(ZeroDivisionError):
        x.sin()
    assert x.sin().requires_grad


def test_cycles_through_packed_values_are_collected():
    box = []
    with saved_tensors_hooks(lambda x, box=box: box, print):
        box.append(leaf([1.0]).exp())
    watch = weakref.ref(box[0])
    del box
    gc.collect()
    assert watch() is None


# Modes


def test_inference_mode():
    x = leaf([1.0])
    with varlib.inference_mode():
        y = x * 2
        assert varlib.is_inference_mode_enabled() and not varlib.is_grad_enabled()
        assert y.is_inference() and not x[0].is_inference() and not y.requires_grad
        with varlib.enable_grad():
            assert not (x * 2).requires_grad
        with varlib.inference_mode(False):
            assert (x * 2).requires_grad and not (x * 2).is_inference()
        elsewhere = in_another_thread(lambda: x * 2)
    assert elsewhere.requires_grad and not elsewhere.is_inference()
    assert y[0].is_inference() and not y.clone().is_inference()
    assert varlib.is_grad_enabled() and not varlib.is_inference_mode_enabled()


def test_create_graph_records_nothing_in_inference_mode():
    x = leaf([3.0])
    y = x * x
    with varlib.inference_mode():
        (gradient,) = varlib.autograd.grad(y, x, create_graph=True)
    assert (gradient.item(), gradient.requires_grad) == (6, False)


@pytest.mark.parametrize("decorator", [varlib.inference_mode, varlib.inference_mode()])
def test_inference_mode_as_a_decorator(decorator):
    @decorator
    def steps():
        yield varlib.is_inference_mode_enabled()

    assert decorator(varlib.is_inference_mode_enabled)()
    assert [(inside, varlib.is_inference_mode_enabled()) for inside in steps()] == [(True, False)]


def test_detect_anomaly_points_at_the_forward_line():
    x = leaf([0.0])
    with detect_anomaly():
        root = x.sqrt()
        loss = root * 0
        with (
            pytest.warns(UserWarning, match="test_detect_anomaly_points"),
            pytest.raises(RuntimeError, match=r"(?s)SqrtBackward0.*nan.*root = x\.sqrt\(\)"),
        ):
            loss.backward()
    assert x.grad is None and not varlib.is_anomaly_enabled()
    with varlib.autograd.set_detect_anomaly(True, check_nan=False):
        (x.sqrt() * 0).backward()
    assert x.grad.isnan().all()


def test_detect_anomaly_explains_other_failures():
    with detect_anomaly():
        y = leaf([1.0]).exp()
        y.add_(1)
        with (
            pytest.warns(UserWarning, match=r"\.exp\(\)"),
            pytest.raises(RuntimeError, match="inplace"),
        ):
            y.backward()


# Drawing


def test_to_dot():
    x = leaf([1.0, 2.0])
    assert to_dot((x * x).sum(), {'a"\\N&\0': x}).splitlines() == [
        "digraph {",
        "  node [shape=box];",
        '  out0 [label="float64 []", style=filled, fillcolor=palegreen];',
        "  n0 -> out0;",
        '  n0 [label="SumBackward0"];',
        "  n1 -> n0;",
        '  n1 [label="MulBackward0"];',
        "  n2 -> n1;",
        "  n2 -> n1;",
        r'  n2 [label="a\"\\N&amp;\\x00\nfloat64 [2]", style=filled, fillcolor=lightblue];',
        "}",
    ]


def test_to_dot_of_a_deep_graph():
    y = leaf([1.0])
    for _ in range(3000):
        y = y + y
    assert to_dot([y]).count("AddBackward0") == 3000


def test_a_node_shows_its_name():
    assert repr(varlib.ones(1, requires_grad=True).exp().grad_fn).startswith("<ExpBackward0 object")
