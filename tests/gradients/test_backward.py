"""backward and autograd.grad."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_python
from variable.helpers import constant, leaf

import varlib
from varlib.autograd import backward, grad


def values(variables):
    return [None if x is None else x.tolist() for x in variables]


def test_gradients_add_up_over_paths_and_passes():
    x = leaf([1.0, 2.0])
    y = x * x
    (y * x + y).sum().backward()
    first = x.grad
    assert (first.tolist(), first.requires_grad) == ([5, 16], False)
    x.backward(constant([1.0, 1.0]))
    assert x.grad is first and first.tolist() == [6, 17]


def test_a_ladder_of_diamonds_runs_each_node_once():
    y = x = leaf(1.0)
    for _ in range(100):
        y = y + y
    assert grad(y, x)[0].item() == 2.0**100


def test_several_outputs_with_their_own_seeds():
    x = leaf([1.0, 2.0])
    y = x * 3
    outputs, seeds = [y, y.sum(), y], [constant([1.0, 0.0]), None, constant([0.0, 10.0])]
    assert values(grad(outputs, x, grad_outputs=seeds, retain_graph=True)) == [[6, 33]]
    assert x.grad is None
    backward(outputs, grad_tensors=seeds)
    assert x.grad.tolist() == [6, 33]


def test_many_outputs_and_inputs():
    xs = [leaf(float(i)) for i in range(40)]
    assert values(grad([x * x for x in xs], iter(xs))) == list(range(0, 80, 2))


def test_inputs_limit_where_gradients_go():
    a, b = leaf(2.0), leaf(3.0)
    product = a * b
    (product * 5).backward(inputs=[a, a, product])
    assert values([a.grad, b.grad, product.grad]) == [15, None, 5]


def test_grad_of_intermediates_repeats_and_the_output_itself():
    x = leaf(2.0)
    y = x * x
    z = y * y
    assert values(grad(z, [x, z, y, x])) == [32, 1, 8, 32]


def test_unused_inputs():
    x, unused = leaf(2.0), leaf([1.0, 1.0])
    with pytest.raises(RuntimeError, match="allow_unused"):
        grad(x * 2, [x, unused])
    assert values(grad(x * 2, [x, unused], allow_unused=True)) == [2, None]
    assert values(grad(x * 2, [x, unused], materialize_grads=True)) == [2, [0, 0]]
    first, second = unused.unbind()
    assert values(grad(second * 2, [first, second], allow_unused=True)) == [None, 2]


def test_branches_that_lead_to_no_input_do_not_run():
    x, spoiled = leaf(1.0), leaf(1.0).exp()
    loss = x * 2 + spoiled
    spoiled.detach().zero_()
    assert values(grad(loss, x)) == [2]


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (RuntimeError, lambda x, y: y.backward()),
        (RuntimeError, lambda x, y: y.backward(constant([1.0]))),
        (RuntimeError, lambda x, y: y.detach().sum().backward()),
        (RuntimeError, lambda x, y: y.sum().backward(inputs=[])),
        (RuntimeError, lambda x, y: backward([y.sum(), y])),
        (RuntimeError, lambda x, y: backward([y, y], [x])),
        (RuntimeError, lambda x, y: grad(y.sum(), x.detach())),
        (TypeError, lambda x, y: y.backward(1.0)),
        (TypeError, lambda x, y: grad(y.sum(), [x, 1.0])),
        (TypeError, lambda x, y: grad(y.sum(), None)),
        (ValueError, lambda x, y: grad(y.sum(), x, allow_unused=False, materialize_grads=True)),
    ],
)
def test_bad_arguments_leave_the_graph_usable(error, call):
    x = leaf([1.0, 2.0])
    y = x * x
    with pytest.raises(error):
        call(x, y)
    y.sum().backward()
    assert x.grad.tolist() == [2, 4]


def test_derivatives_to_the_fourth_order():
    x = leaf(0.7)
    y = x * (2 * x).exp()
    for order in range(1, 5):
        (y,) = grad(y, x, create_graph=True)
        assert y.item() == pytest.approx(2 ** (order - 1) * (1.4 + order) * math.exp(1.4))


def test_higher_orders_through_matmul_and_in_place_views():
    x = leaf(2.0)
    matrix = varlib.eye(2, dtype=x.dtype) * x
    matrix[0].mul_(x)
    y = (matrix @ matrix).sum()  # x^4 + x^2
    for expected in (36, 50, 48, 24):
        (y,) = grad(y, x, create_graph=True)
        assert y.item() == expected


def test_create_graph_records_accumulation_and_the_seed():
    x, seed = leaf(2.0), leaf(5.0)
    (x**3).backward(seed, create_graph=True)
    first = x.grad
    (x**2).backward(create_graph=True)
    assert values([first, x.grad, *grad(x.grad, [x, seed])]) == [60, 64, 62, 12]


def test_retain_graph():
    x = leaf(3.0)
    y = x * x
    y.backward(retain_graph=True)
    grad(y, x, create_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    assert x.grad.item() == 12


def test_a_graph_that_saved_nothing_runs_again():
    x = leaf([3.0])
    y = (x + x).sum()
    y.backward()
    y.backward()
    assert x.grad.item() == 4


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("path", [lambda x: x, lambda x: x + 0, lambda x: x.view(1, 2)[0].clone()])
def test_gradients_never_alias_the_seed_or_each_other(path, create_graph):
    a, b, seed = leaf([0.0, 0.0]), leaf([0.0, 0.0]), constant([1.0, 2.0])
    for _ in range(2):
        backward([path(a), path(a + b)], [seed, seed], create_graph=create_graph)
        b.grad.data.neg_()
    assert values([seed, a.grad, b.grad]) == [[1, 2], [4, 8], [0, 0]]


def test_a_temporary_seed_over_an_array_is_not_written():
    x, array = leaf([0.0, 0.0]), np.ones(2)
    for _ in range(2):
        y = x + x
        y.register_hook(lambda _: varlib.from_numpy(array))
        y.sum().backward()
    assert (array.tolist(), x.grad.tolist()) == ([1, 1], [4, 4])


def test_a_seed_that_is_also_a_gradient_counts_as_it_was():
    a, b = leaf([0.0]), leaf([0.0])
    a.grad, b.grad = constant([1.0]), constant([1.0])
    (a + b).backward(a.grad)
    assert values([a.grad, b.grad]) == [[2], [2]]
    (a + b).backward(b.grad)
    assert values([a.grad, b.grad]) == [[4], [4]]


def test_a_gradient_through_a_transpose_is_row_major_again():
    x = leaf([[1.0, 2.0], [3.0, 4.0]])
    assert grad((x.t() * x.t()).sum(), x)[0].view(-1).tolist() == [2, 4, 6, 8]


def test_the_gradient_of_a_sum_can_be_written():
    x = leaf([0.0, 0.0])
    x.sum().backward()
    x.grad[0] = 5
    assert x.grad.tolist() == [5, 1]


def test_each_gradient_has_its_leafs_shape_and_dtype():
    column = varlib.ones(2, 1, requires_grad=True)
    row, scale = leaf([1.0, 2.0, 3.0]), varlib.tensor(2.0, requires_grad=True)
    (column * row * scale * varlib.tensor([1, 1, 2])).backward(varlib.ones(2, 3))
    leaves = [column, row, scale]
    assert values(x.grad for x in leaves) == [[[18], [18]], [4, 4, 8], 18]
    assert [x.grad.dtype for x in leaves] == [x.dtype for x in leaves]


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.add_(1),
        lambda x: x[1:].zero_(),
        lambda x: x.__setitem__(0, 1.0),
        lambda x: x.copy_(varlib.ones(2)),
        lambda x: varlib.neg(x, out=x),
        lambda x: x.resize_(5),
    ],
)
def test_a_changed_saved_value_is_refused(write):
    x, factor = leaf([1.0, 2.0]), constant([3.0, 4.0])
    product, power = x * factor, x.exp()
    write(factor)
    write(power.detach())
    for y in (product, power):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()
    assert x.grad is None


def test_a_value_that_no_gradient_needs_may_change():
    x = leaf([1.0, 2.0])
    y = x + 0
    z = y * constant([3.0, 4.0])
    y.zero_()
    assert values(grad(z.sum(), x)) == [[3, 4]]


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_exception_stops_the_pass_and_leaves_the_engine_usable(error):
    def explode(_):
        raise error

    x = leaf(2.0)
    y = x * x
    handle, loss = y.register_hook(explode), y * x + x
    with pytest.raises(error) as caught:
        loss.backward(retain_graph=True)
    assert caught.traceback[-1].name == "explode"
    assert varlib.is_grad_enabled() and x.grad is None
    handle.remove()
    loss.backward()
    assert x.grad.item() == 13


def test_passes_nested_in_a_hook_may_share_the_graph():
    x = leaf(2.0)
    shared = x * x
    y = shared * 3
    y.register_hook(lambda g: g * grad(shared, x, retain_graph=True)[0])
    y.register_hook(lambda g: shared.backward(retain_graph=True))
    (y + shared).backward()
    assert x.grad.item() == 4 * 3 * 4 + 4 + 4


def test_endless_nesting_raises():
    run_python("""
        import varlib
        x = varlib.ones(1, requires_grad=True)
        x.register_hook(lambda grad: x.backward())
        try:
            x.backward()
        except RecursionError:
            assert varlib.is_grad_enabled()
        else:
            raise SystemExit("no error")
    """)


def test_threads_share_a_graph_and_a_leaf():
    run_python("""
        import sys, time, varlib
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        for size in (2, 200_000):
            x = varlib.ones(size, requires_grad=True)
            shared = x * x
            shared.register_hook(lambda grad: time.sleep(0))
            def work(_):
                (shared + x).sum().backward(retain_graph=True)
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(work, range(60)))
            assert x.grad.min().item() == x.grad.max().item() == 180
    """)


def test_a_graph_may_cross_threads():
    x = leaf(2.0)
    with ThreadPoolExecutor(1) as pool:
        y = pool.submit(lambda y: y * x, x * x).result()
    assert values(grad(y * x, x)) == [32]


def test_a_pass_for_one_input_leaves_many_dead_ends_alone():
    x, *others = (varlib.ones((), requires_grad=True) for _ in range(300))
    total = sum(other * 2 + x for other in others)
    assert varlib.autograd.grad(total, x)[0].item() == len(others)
    assert all(other.grad is None for other in others)
