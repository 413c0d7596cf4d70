"""Resizing, sampling, folding, bags and CTC, at sizes that reach every loop of their kernels."""

import math

import pytest

import varlib
from varlib.nn import functional as F
from varlib.testing import assert_close


def draw(*shape):
    return varlib.randn(shape, dtype=varlib.float64, requires_grad=True)


def places(*shape):
    return varlib.linspace(-1.2, 1.3, math.prod(shape), dtype=varlib.float64).view(shape)


INDICES = varlib.arange(4000).view(40, 100) * 7 % 50

#: Maps that are linear in their operand, and its shape.
LINEAR = {
    "nearest": (lambda x: F.interpolate(x, (11, 700)), (1, 3, 30, 40)),
    "bicubic": (lambda x: F.interpolate(x, (50, 700), mode="bicubic"), (1, 3, 30, 40)),
    "lanczos": (lambda x: F.interpolate(x, 9, mode="lanczos", antialias=True), (1, 3, 30, 700)),
    "area": (lambda x: F.interpolate(x, (7, 45), mode="area"), (2, 9, 30, 40)),
    "grid": (lambda x: F.grid_sample(x, places(2, 30, 31, 2), "bicubic"), (2, 19, 20, 21)),
    "fold": (lambda x: F.fold(x, (30, 31), 3, padding=1), (2, 27, 930)),
    "patches": (lambda x: F.unfold(x, (20, 2), padding=2, stride=(7, 3)), (2, 3, 30, 31)),
    "shuffle": (lambda x: F.pixel_shuffle(x, 3), (2, 18, 20, 21)),
    "bags": (lambda x: F.embedding_bag(INDICES, x, padding_idx=3), (50, 200)),
}


@pytest.mark.parametrize(("function", "shape"), LINEAR.values(), ids=LINEAR)
def test_the_gradient_is_the_transpose_and_takes_little_memory(function, shape):
    x = draw(*shape)
    g = varlib.randn_like(function(x))
    varlib.memory.reset_peak_stats()
    before = varlib.memory.allocated()
    y = function(x)
    y.backward(g)
    assert varlib.memory.max_allocated() - before < 3 * (x.nbytes + y.nbytes)
    assert_close((y * g).sum(), (x * x.grad).sum())


def test_a_long_ramp_is_resized_to_a_ramp():
    ramps = varlib.linspace(0, 1, 500) * varlib.arange(5.0)[:, None]
    expected = varlib.linspace(0, 1, 1234) * varlib.arange(5.0)[:, None]
    assert_close(F.interpolate(ramps[None], 1234, mode="linear", align_corners=True)[0], expected)


def test_nearest_only_moves_elements():
    x = varlib.tensor([[[[-0.0, math.inf], [math.nan, 1]]]])
    expected = x.repeat_interleave(2, 2).repeat_interleave(2, 3)
    assert varlib.equal(F.interpolate(x, 4).view(varlib.int32), expected.view(varlib.int32))


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_the_identity_grid_gives_any_layout_back(mode):
    x = draw(1, 9, 11, 7).permute(0, 3, 1, 2).expand(2, -1, -1, -1)
    grid = F.affine_grid(varlib.eye(2, 3, dtype=x.dtype).expand(2, 2, 3), x.shape, False)
    assert_close(F.grid_sample(x, grid, mode), x)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_the_grids_gradient_is_the_same_when_it_is_recorded(mode):
    grid = places(2, 9, 11, 2).requires_grad_()
    total = F.grid_sample(draw(2, 6, 5, 4), grid, mode).square().sum()
    assert_close(*(varlib.autograd.grad(total, grid, None, True, each) for each in (True, False)))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_a_volume_has_second_derivatives_by_its_grid(padding):
    operands = draw(1, 1, 2, 3, 2), places(1, 1, 1, 3, 3).requires_grad_()
    assert varlib.autograd.gradgradcheck(
        lambda x, grid: F.grid_sample(x, grid, padding_mode=padding), operands
    )


def test_an_adaptive_pool_may_have_no_windows():
    x = draw(2, 3, 4)
    (F.adaptive_max_pool2d(x, (0, 2)).sum() + F.adaptive_avg_pool2d(x, (3, 0)).sum()).backward()
    assert varlib.equal(x.grad, varlib.zeros_like(x))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_leave_out_the_padding_and_may_be_empty(mode):
    weight, indices = draw(5, 19), varlib.tensor([4, 1, 0, 1, 3, 3, 2])
    pool = getattr(varlib, "amax" if mode == "max" else mode)
    zeros = weight.new_zeros(19)
    expected = varlib.stack([pool(weight[[4, 0]], 0), zeros, zeros, pool(weight[[3, 3, 2]], 0)])
    for table in weight, weight.T.contiguous().T:
        got = F.embedding_bag(indices, table, varlib.tensor([0, 3, 3, 4]), mode=mode, padding_idx=1)
        assert_close(got, expected)
    with pytest.raises(IndexError):
        F.embedding_bag(indices[None] + 1, weight, mode=mode)


def test_the_weights_of_samples_get_the_products_of_wide_rows():
    weight, scales, g = draw(50, 37), draw(40, 100), draw(40, 37).detach()
    F.embedding_bag(INDICES, weight, mode="sum", per_sample_weights=scales).backward(g)
    assert_close(scales.grad, (weight[INDICES] * g[:, None]).sum(2))


def test_ctc_has_one_derivative_and_sequences_may_be_long():
    logits, targets = draw(30, 2, 4), varlib.tensor([[1, 2, 2, 3] * 3, [3] * 12])

    def loss(x):
        return F.ctc_loss(x.log_softmax(2), targets, [30, 25], [12, 11], reduction="none")

    assert varlib.autograd.gradcheck(loss, logits, fast_mode=True)
    # Only one path has 11 equal labels in 21 steps.
    only = F.ctc_loss(logits[:21, 1], targets[1], 21, 11, reduction="sum")
    assert_close(only, -logits[:21:2, 1, 3].sum() - logits[1:21:2, 1, 0].sum())
    (gradient,) = varlib.autograd.grad(loss(logits).sum(), logits, create_graph=True)
    with pytest.raises(NotImplementedError, match="first derivative"):
        gradient.sum().backward()


def test_a_target_with_no_path_can_count_as_zero():
    x, arguments = draw(2, 3), (varlib.tensor([1, 1]), 2, 2)
    assert F.ctc_loss(x, *arguments) == math.inf
    loss = F.ctc_loss(x, *arguments, zero_infinity=True)
    loss.backward()
    assert loss == 0 and not x.grad.any()


def test_the_hinge_of_many_classes():
    x, target = draw(3, 21), varlib.tensor([0, 20, 9])
    gaps = (1 - x.gather(1, target[:, None]) + x).relu()
    assert_close(
        F.multi_margin_loss(x, target, 2, reduction="none"), (gaps.square().sum(1) - 1) / 21
    )


@pytest.mark.parametrize("draws", [math.nan, -5.0, 1e30, 1.0])
def test_no_draw_puts_a_window_outside(draws):
    x = varlib.arange(49.0).view(1, 7, 7)
    maxima, indices = F.fractional_max_pool2d(x, 2, 4, None, True, varlib.full((1, 1, 2), draws))
    assert varlib.equal(maxima.long(), indices) and indices.min() >= 8


@pytest.mark.parametrize("mode", ["nearest", "bicubic"])
def test_an_image_keeps_its_channels_last(mode):
    x = draw(2, 4, 1, 3).permute(0, 3, 1, 2)
    y = F.interpolate(x, (3, 5), mode=mode)
    assert y.movedim(1, -1).is_contiguous()
    assert varlib.equal(y, F.interpolate(x.contiguous(), (3, 5), mode=mode))
