"""What random programs found in tests/peers, cut down and with the right values written out."""

import pytest

import varlib
from varlib.autograd import Function, grad


def leaf(*values):
    return varlib.tensor(values, dtype=varlib.float64, requires_grad=True)


class Identity(Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, gradient):
        return gradient


class Cube(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 3 * ctx.saved_tensors[0] ** 2


def test_views_that_were_filled_before_their_base_required_grad_send_it_gradients():
    flat = varlib.empty(3)
    weight, bias = flat[:2], flat[2]
    weight.fill_(2)
    bias.fill_(3)
    flat.requires_grad_()
    (weight.sum() * bias).backward()
    assert flat.grad.tolist() == [3, 3, 4]
    assert not weight.is_leaf


def test_a_view_that_was_not_written_to_since_can_still_become_a_leaf():
    data = varlib.ones(3).mul_(2)
    batch = data[:2]
    data.requires_grad_()
    assert batch.is_leaf and batch.output_nr == 0
    batch.requires_grad_().square().sum().backward()
    assert batch.grad.tolist() == [4, 4]
    assert data.grad is None


def test_a_view_made_under_no_grad_gets_no_gradient_and_starts_no_pass():
    x = leaf(1, 2)
    with varlib.no_grad():
        view = x[1]
    (view * x).sum().backward()
    assert view.grad is None
    assert x.grad.tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="does not have a grad_fn"):
        view.backward()


def test_a_retained_gradient_is_replaced_and_a_leafs_is_added_to():
    x = leaf(1, 2)
    y = x + 1
    y.retain_grad()
    y.sum().backward()
    first_of_x, first_of_y = x.grad, y.grad
    y.sum().backward()
    assert first_of_y.tolist() == [1, 1]
    assert first_of_x.tolist() == y.grad.tolist() == [2, 2]


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_leafs_gradient_has_its_layout_and_a_retained_one_is_row_major(create_graph):
    x = varlib.arange(6.0).view(2, 3).t().requires_grad_()
    y = x * x
    y.retain_grad()
    y.backward(varlib.ones(3, 2), create_graph=create_graph)
    assert (x.grad.stride(), y.grad.stride()) == ((1, 3), (2, 1))
    assert x.grad.tolist() == [[0, 6], [2, 8], [4, 10]]
    if create_graph:
        assert grad(x.grad.sum(), x)[0].tolist() == [[2, 2]] * 3


def test_a_refused_pass_makes_no_input_retain_its_gradient():
    y = leaf(1, 2) * 2
    for output in (varlib.ones(()), y * y):
        with pytest.raises(RuntimeError):
            output.backward(inputs=[y])
        assert not y.retains_grad


@pytest.mark.parametrize("cube", [lambda y: y**3, Cube.apply])
def test_a_saved_value_detached_in_place_serves_first_derivatives_only(cube):
    x = leaf(1)
    y = x * 2
    z = cube(y)
    y.detach_()
    assert grad(z, x, retain_graph=True)[0].item() == 24
    with pytest.raises(RuntimeError, match="detached in place"):
        grad(z, x, create_graph=True)


def test_a_constant_that_a_function_returns_as_it_is_takes_no_recorded_write():
    """The write would change the argument, whose history would not show it."""
    constant = varlib.ones(2, dtype=varlib.float64)
    result = Identity.apply(constant)
    with pytest.raises(RuntimeError, match="custom Function"):
        result.mul_(leaf(2, 3))
    result.mul_(5)
    assert constant.tolist() == [5, 5]


def test_a_running_sum_in_place_is_not_implemented_for_bool():
    with pytest.raises(NotImplementedError, match="cumsum_"):
        varlib.ones(2, dtype=varlib.bool).cumsum_(0)


@pytest.mark.parametrize("name", ["scatter_reduce", "index_reduce"])
@pytest.mark.parametrize(
    ("factors", "others"),
    [
        ([2.0**-80, -(2.0**-80), 4], [-(2.0**-78), 2.0**-78, 0]),
        ([2.0**-60, 2.0**-100, 1], [2.0**-100, 2.0**-60, 0]),
        ([2.0**80, 2.0**90, 2.0**100], [varlib.inf] * 3),
        ([2.0**-80, 0, 4], [0, 2.0**-78, 0]),
        ([0, 0, 4], [0, 0, 0]),
    ],
)
def test_scattered_products_have_gradients_where_they_underflow(name, factors, others):
    source = varlib.tensor([*factors, 3.0, 5.0], requires_grad=True)
    index = varlib.tensor([1, 1, 1, 0, 0])
    getattr(varlib.ones(2), name)(0, index, source, "prod").sum().backward()
    assert source.grad.tolist() == [*others, 5, 3]


def test_a_subclass_of_no_grad_can_have_a_built_in_base():
    class Settings(varlib.no_grad, dict):
        pass

    settings = Settings()
    settings["key"] = 1
    with settings:
        assert not varlib.is_grad_enabled()
    assert varlib.is_grad_enabled()
    assert settings == {"key": 1}


def test_blocks_can_be_left_in_the_order_that_they_were_entered():
    first, second = varlib.no_grad(), varlib.no_grad()
    with varlib.enable_grad():
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert varlib.is_grad_enabled()
        second.__exit__(None, None, None)
        assert not varlib.is_grad_enabled()


class Erase(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        ctx.mark_non_differentiable(x)
        return x.zero_()


@pytest.mark.parametrize(
    "erase_and_detach",
    [lambda y: y.zero_().detach_(), lambda y: setattr(y.zero_(), "grad_fn", None), Erase.apply],
)
def test_a_view_of_a_detached_base_does_not_keep_a_history_from_before_a_write(erase_and_detach):
    x = leaf(1, 2)
    y = x * 3
    view = y[0]
    erase_and_detach(y)
    (view + x.sum()).backward()
    assert x.grad.tolist() == [1, 1]


def test_a_view_of_a_detached_base_keeps_a_history_that_is_current():
    x = leaf(1, 2)
    y = (x * 3).mul_(2)
    view = y[0]
    y.detach_()
    view.backward()
    assert x.grad.tolist() == [6, 0]


def test_the_gradient_of_a_leaf_with_gaps_is_row_major():
    x = varlib.ones(3, 2).t()[:, ::2].requires_grad_()
    x.sum().backward()
    assert x.grad.stride() == (2, 1)


@pytest.mark.parametrize(
    ("op", "slope"),
    [
        (lambda x: x.add(x, alpha=2), 3),
        (lambda x: x.sub(x, alpha=3), -2),
        (lambda x: x.lerp(-x, 0.25), 0.5),
    ],
)
def test_a_number_that_is_an_option_does_not_stop_a_second_pass(op, slope):
    x = leaf(1)
    y = op(x)
    y.backward()
    y.backward()
    assert x.grad.item() == 2 * slope


@pytest.mark.parametrize(
    ("op", "slope"), [(varlib.erfinv, varlib.pi**0.5 / 2), (varlib.matrix_exp, 1)]
)
def test_results_that_pytorch_does_not_save_can_be_written_to(op, slope):
    x = leaf([0])
    op(x).mul_(2).backward()
    assert x.grad.item() == pytest.approx(2 * slope)


def test_rows_of_a_buffer_retain_their_gradients_while_later_rows_are_filled():
    step, buffer, rows = leaf(1, 1), varlib.zeros(3, 2), [varlib.ones(2)]
    for t in range(3):
        buffer[t] = 3 * rows[-1] + step
        rows.append(buffer[t])
        rows[-1].retain_grad()
    rows[-1].sum().backward()
    assert [row.grad.tolist() for row in rows[1:]] == [[9, 9], [3, 3], [1, 1]]


def test_a_view_that_is_used_after_a_write_retains_the_gradient_of_its_new_values_only():
    y = leaf(1, 2) * 1
    view = y[0]
    view.retain_grad()
    before = view * 3
    y.mul_(2)
    (before + view * 5).backward()
    assert view.grad.item() == 5


def test_a_lazy_clone_of_a_gradient_is_not_changed_by_the_rest_of_the_pass():
    x = leaf(1, 2)
    y = x * 1
    y[0] = 5
    first = y[0]
    shifted = y + 1
    kept = []
    shifted.register_hook(lambda gradient: kept.append(gradient._lazy_clone()))
    ((shifted * 3).sum() + first).backward()
    assert kept[0].tolist() == [3, 3]
    assert x.grad.tolist() == [0, 3]


def test_adding_constants_by_index_saves_nothing():
    x = leaf(1, 2)
    total = x.index_add(0, varlib.tensor([1]), x.new_ones(1)).sum()
    total.backward()
    total.backward()
    assert x.grad.tolist() == [2, 2]


# Where PyTorch raises or gives another gradient, finite differences are the judge.


def piece_after_a_write(x):
    y = x * x
    first, _ = y.chunk(2)
    y.mul_(x)
    return first


def view_with_replaced_data(x):
    y = x * x
    view = y[:2]
    view.data = view.data.clone()
    y.mul_(x)
    return view * y[2:]


def first_history_of_a_view(x):
    base = varlib.ones(2, 4, dtype=x.dtype)
    row = base[1]
    row[...] += x * x
    return base


def operand_that_is_the_target(x):
    y = x * 1
    y[1:].mul_(y[:-1])
    return y.addcmul_(y, x)


def rearranged_piece(x):
    return (x * x).view(2, 2).unbind()[1].unsqueeze_(0)


@pytest.mark.parametrize(
    "function",
    [
        piece_after_a_write,
        view_with_replaced_data,
        first_history_of_a_view,
        operand_that_is_the_target,
        rearranged_piece,
        lambda x: x.new_ones(2).index_reduce(0, varlib.tensor([0, 0, 0, 1]), x, "prod"),
    ],
)
def test_differences_from_pytorch_are_the_true_derivatives(function):
    assert varlib.autograd.gradcheck(function, leaf(0.5, -0.5, 2, 3))
    assert varlib.autograd.gradgradcheck(function, leaf(0.5, -0.5, 2, 3))


def test_an_inputs_hook_applies_whichever_other_gradients_are_asked_for():
    x = leaf(1)
    y = x + 1
    y.register_hook(lambda gradient: gradient * 2)
    assert [gradient.item() for gradient in grad(y * 3, [y, x]) + grad(y * 3, y)] == [6, 6, 6]
