"""What the records cannot say about nn.functional: state, warnings and constant weights."""

import math

import numpy as np
import pytest

import varlib
import varlib.nn.functional as F

from .compare import ACCUMULATED, assert_matches, raises_from
from .gradcheck import check_first_order, check_second_order
from .records import losses

LABELS = np.array([[2, 0], [1, -100], [2, 2]])


def random(*shape):
    return np.random.default_rng(shape).uniform(0.1, 0.9, shape)


def check_derivatives(function, *arrays):
    for check in (check_first_order, check_second_order):
        check(lambda tensors: function(*tensors), arrays, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("flags", "reduction"),
    [
        ((True, None), "mean"),
        ((False, None), "sum"),
        ((False, True), "sum"),
        ((None, True), "mean"),
        ((None, False), "none"),
    ],
)
def test_the_legacy_flags_override_the_reduction_with_a_warning(flags, reduction):
    x, y = varlib.tensor(random(3, 2)), varlib.tensor(1 - random(3, 2))
    size_average, reduce = flags
    labels = varlib.tensor([0, 1, 1])
    calls = [
        *[(loss, y, flags) for loss in (F.mse_loss, F.l1_loss, F.smooth_l1_loss)],
        (F.binary_cross_entropy, y, (None, *flags)),
        (F.binary_cross_entropy_with_logits, y, (None, *flags)),
        (F.nll_loss, labels, (None, size_average, -100, reduce)),
        (F.cross_entropy, labels, (None, size_average, -100, reduce)),
        (F.kl_div, y, flags),
    ]
    for loss, target, positional in calls:
        with pytest.warns(UserWarning, match=f"reduction='{reduction}'"):
            result = loss(x, target, *positional, "sum")
        each = loss(x, target, reduction="none").numpy()
        assert_matches(result, np.asarray(losses.reduced(each, reduction)), ACCUMULATED)


def test_a_target_of_another_shape_is_broadcast_with_a_warning():
    x, target = random(3, 1), random(3)
    with pytest.warns(UserWarning, match=r"target size \[3\] differs"):
        result = F.mse_loss(varlib.tensor(x), varlib.tensor(target))
        check_derivatives(F.mse_loss, x, target)
    assert result.item() == pytest.approx(((x - target) ** 2).mean())


def test_kl_div_warns_that_the_mean_is_not_the_divergence():
    with pytest.warns(UserWarning, match="batchmean"):
        assert F.kl_div(-varlib.ones(1, 2), varlib.ones(1, 2)).item() == 1


def test_an_integer_target_is_promoted():
    x = varlib.tensor([1.5, 0.0], requires_grad=True)
    F.mse_loss(x, varlib.tensor([1, 2])).backward()
    assert x.grad.tolist() == [0.5, -2.0]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_class_weights(reduction, smoothing):
    x, weight = random(3, 4, 2), random(4)
    options = {"reduction": reduction, "label_smoothing": smoothing}

    def loss(x):
        return F.cross_entropy(x, varlib.tensor(LABELS), varlib.tensor(weight), **options)

    expected = np.asarray(losses.cross_entropy(x, LABELS, weight, **options))
    assert_matches(loss(varlib.tensor(x)), expected, ACCUMULATED)
    check_derivatives(loss, x)


def test_pos_weight_scales_the_positive_term():
    x, target, scale = random(3, 2) - 0.5, random(3, 2), np.array([0.5, 3.0])

    def loss(x, target):
        return F.binary_cross_entropy_with_logits(x, target, pos_weight=varlib.tensor(scale))

    expected = scale * target * np.logaddexp(0, -x) + (1 - target) * np.logaddexp(0, x)
    assert loss(varlib.tensor(x), varlib.tensor(target)).item() == pytest.approx(expected.mean())
    check_derivatives(loss, x, target)


def test_a_weight_with_no_derivative_may_not_require_one():
    x, weight = varlib.ones(1, 2), varlib.ones(2, requires_grad=True)
    with raises_from("nn.functional.nll_loss", RuntimeError):
        F.nll_loss(x, varlib.tensor([0]), weight)
    with raises_from("nn.functional.binary_cross_entropy_with_logits", RuntimeError):
        F.binary_cross_entropy_with_logits(x, x, pos_weight=weight)


@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_a_batch_that_is_all_ignored_has_no_mean_and_a_zero_gradient(smoothing):
    x = varlib.ones(2, 3, requires_grad=True)
    loss = F.cross_entropy(x, varlib.tensor([-100, -100]), label_smoothing=smoothing)
    loss.backward()
    assert math.isnan(loss.item())
    assert not x.grad.any()


def test_binary_cross_entropy_has_a_finite_gradient_at_0_and_1():
    p = varlib.tensor([0.0, 0.0, 1.0, 1.0], requires_grad=True)
    F.binary_cross_entropy(p, varlib.tensor([0.0, 1.0, 0.0, 1.0]), reduction="sum").backward()
    assert p.grad.tolist() == pytest.approx([0, -1e12, 1e12, 0])


def test_the_loss_of_logits_keeps_its_tails():
    x = varlib.tensor([40.0, -40.0, 0.0], requires_grad=True)
    loss = F.binary_cross_entropy_with_logits(x, varlib.tensor([1.0, 0.0, 1.0]), reduction="none")
    loss.sum().backward()
    tail = math.exp(-40)
    assert loss.tolist() == pytest.approx([tail, tail, math.log(2)], rel=1e-6, abs=0)
    assert x.grad.tolist() == pytest.approx([-tail, tail, -0.5], rel=1e-6, abs=0)


@pytest.mark.parametrize("volatile", [False, True])
@pytest.mark.parametrize(("norm", "axes"), [(F.batch_norm, (0, 2)), (F.instance_norm, 2)])
def test_training_moves_the_running_statistics(norm, axes, volatile):
    x, mean, variance = random(4, 3, 5), random(3), 1 + random(3)
    running = varlib.tensor(mean), varlib.tensor(variance)
    batch = varlib.Variable(varlib.tensor(x), volatile=volatile, requires_grad=not volatile)
    norm(batch, *running, None, None, True, 0.25)
    observed = x.mean((0, 2)), x.var(axes, ddof=1).reshape(-1, 3).mean(0)
    expected = 0.75 * mean + 0.25 * observed[0], 0.75 * variance + 0.25 * observed[1]
    assert_matches(running, expected, ACCUMULATED)
    assert not any(each.requires_grad or each.volatile for each in running)


def test_an_empty_batch_leaves_the_running_statistics():
    running = varlib.zeros(2), varlib.ones(2)
    assert F.batch_norm(varlib.ones(0, 2), *running, training=True).shape == (0, 2)
    assert [each.tolist() for each in running] == [[0, 0], [1, 1]]


def test_circular_padding_crops_before_it_wraps():
    x = varlib.tensor([[1, 2, 3, 4]])
    assert F.pad(x, (-1, 2), "circular").tolist() == [[2, 3, 4, 2, 3]]


def test_the_first_of_equal_maxima_takes_the_whole_gradient():
    x = varlib.ones(1, 2, 2, requires_grad=True)
    F.max_pool2d(x, 2).sum().backward()
    assert x.grad.tolist() == [[[1, 0], [0, 0]]]


def test_the_result_of_a_batched_linear_is_new_and_can_be_written():
    bias = varlib.zeros(4, requires_grad=True)
    result = F.linear(varlib.ones(2, 2, 3), varlib.ones(4, 3), bias)
    assert result._version == 0
    result.mul_(2).sum().backward()
    assert bias.grad.tolist() == [8] * 4


def test_some_functions_are_also_at_the_top_level():
    for name in [name for name, module in varlib._LAZY_NAMES.items() if module == "nn.functional"]:
        assert getattr(varlib, name) is getattr(F, name)


@pytest.mark.parametrize("replaced", [0, 1])
def test_layer_norm_refuses_saved_values_whose_dtype_was_replaced(replaced):
    operands = varlib.randn(2, 4, requires_grad=True), varlib.ones(4)
    y = F.layer_norm(operands[0], (4,), operands[1])
    operands[replaced].data = operands[replaced].detach().double()
    with pytest.raises(RuntimeError, match=r"dtype|float64"):
        y.sum().backward()


def test_layer_norm_is_the_same_on_any_number_of_threads():
    x, weight = varlib.randn(301, 200, requires_grad=True), varlib.randn(200, requires_grad=True)
    results, before = [], varlib.get_num_threads()
    try:
        for count in (1, 3):
            varlib.set_num_threads(count)
            y = F.layer_norm(x, (200,), weight)
            results.append([y, *varlib.autograd.grad(y, (x, weight), x.detach())])
    finally:
        varlib.set_num_threads(before)
    assert all(map(varlib.equal, *results))


@pytest.mark.parametrize("pad", [(2**62, 2**62), (-(2**63), -1), (2**63 - 1, 0), (-4, 9), (1,)])
def test_constant_padding_refuses_amounts_that_give_no_shape(pad):
    with pytest.raises((RuntimeError, MemoryError)):
        F.pad(varlib.ones(3), pad)


def test_constant_padding_can_crop_everything_on_one_side_and_add_on_the_other():
    x = varlib.ones(2, 3, requires_grad=True)
    y = F.pad(x, (-3, 2, 1, -1), value=7)
    assert y.tolist() == [[7, 7], [7, 7]]
    assert varlib.autograd.grad(y.sum(), x)[0].tolist() == [[0, 0, 0], [0, 0, 0]]


def test_kl_div_keeps_batchmean_beside_the_old_flags():
    logs, target = varlib.full((2, 3), -1.0), varlib.ones(2, 3)
    with pytest.warns(UserWarning, match="size_average"):
        assert F.kl_div(logs, target, size_average=False, reduction="batchmean").item() == 3


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("has_bias", [False, True])
def test_batch_norm_of_a_large_input_by_running_statistics(offset, has_bias):
    """Near zero the mean is taken from the bias, and far from it that would lose the digits."""
    x = (varlib.arange(4608.0).sin().view(2, 3, 768) + offset).requires_grad_()
    mean, variance = varlib.tensor([0.25, 0, -0.5]) + offset, varlib.tensor([1, 2, 3.0])
    weight = varlib.tensor([1, -2, 3.0], requires_grad=True)
    result = F.batch_norm(x, mean, variance, weight, variance if has_bias else None)
    scaled = (x - mean[:, None]) / (variance[:, None] + 1e-5).sqrt() * weight[:, None]
    expected = scaled + variance[:, None] * has_bias
    assert varlib.allclose(result, expected, atol=1e-5)
    gradients = [varlib.autograd.grad(y.square().mean(), (x, weight)) for y in (result, expected)]
    assert all(varlib.allclose(*pair, atol=1e-6) for pair in zip(*gradients, strict=True))


@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64, varlib.int64])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("kernel", [(1, 1), (3, 1), (2, 3)])
def test_long_rows_of_maxima_are_the_same_without_indices(kernel, stride, dtype):
    x = (varlib.arange(1050.0).sin() * 9).view(5, 5, 42).to(dtype)
    if dtype.is_floating_point:
        x.view(-1)[::37] = float("nan")
    options = kernel, stride, (kernel[0] // 2, kernel[1] // 2), (1, 2)
    expected, _ = F.max_pool2d(x, *options, return_indices=True)
    assert varlib.allclose(F.max_pool2d(x, *options), expected, 0, 0, equal_nan=True)
