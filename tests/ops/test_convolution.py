"""Convolution and pooling at the sizes where patches, blocks, loops and threads change."""

import itertools

import numpy as np
import pytest

import varlib
from varlib.nn import functional as F

from .test_dense_kernels import normal, on_threads, small_integers

# The shapes of the input and of the weight, then stride, padding, dilation and groups.
CASES = [
    ((3, 2, 9, 37), (5, 2, 3, 3), 1, 1, 1, 1),
    ((2, 3, 50, 47), (17, 3, 3, 2), 1, 0, 1, 1),
    ((2, 3, 41, 70), (4, 3, 5, 3), 2, 2, 1, 1),
    ((11, 70, 6, 5), (18, 35, 3, 3), 1, 1, 1, 2),
    ((2, 33, 19, 17), (7, 33, 3, 3), 1, 2, 2, 1),
    ((3, 2, 20, 20), (3, 2, 2, 2), 3, 4, 2, 1),
    ((2, 2, 8, 9), (2, 2, 2, 3), 1, 3, 1, 1),
    ((2, 300, 17, 17), (3, 300, 1, 1), 1, 0, 1, 1),
    ((9, 4, 7, 7), (6, 2, 1, 1), 1, 0, 1, 2),
    ((2, 4, 7, 7), (6, 4, 1, 1), 2, 0, 1, 1),
    ((11, 6, 13, 21), (6, 1, 3, 3), 1, 1, 1, 6),
    ((3, 11, 13, 37), (11, 1, 3, 5), 2, 2, 1, 11),
    ((2, 3, 9, 40), (3, 1, 3, 3), 1, 20, 9, 3),
    ((2, 3, 9, 9), (6, 1, 3, 3), 3, 1, 1, 3),
    ((2, 2, 5000), (3, 2, 4), 1, 3, 2, 1),
    ((1, 1, 700), (1, 1, 300), 1, 0, 1, 1),
    ((2, 2, 9, 19, 18), (3, 2, 2, 3, 3), 1, 1, 1, 1),
    ((2, 2, 5, 6, 7), (2, 1, 3, 3, 3), 1, 1, 1, 2),
]


def by_taps(x, weight, grad, stride, padding, dilation, groups):
    """The result and the gradients of the input and the weight, from one slice for each tap."""
    rank, steps = x.ndim - 2, grad.shape[2:]
    padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * rank)
    y, of_padded, of_weight = np.zeros_like(grad), np.zeros_like(padded), np.zeros_like(weight)
    responses = grad.reshape(len(x), groups, len(weight) // groups, -1)
    for tap in itertools.product(*map(range, weight.shape[2:])):
        starts = zip(np.multiply(tap, dilation), steps, strict=True)
        seen = (..., *(slice(start, start + n * stride, stride) for start, n in starts))
        values = padded[seen].reshape(len(x), groups, weight.shape[1], -1)
        filters = weight[(..., *tap)].reshape(groups, -1, weight.shape[1])
        y += (filters @ values).reshape(y.shape)
        of_padded[seen] += (filters.swapaxes(1, 2) @ responses).reshape(*x.shape[:2], *steps)
        of_weight[(..., *tap)] = (responses @ values.swapaxes(2, 3)).sum(0).reshape(len(weight), -1)
    return y, of_padded[(..., *(slice(padding, padding + n) for n in x.shape[2:]))], of_weight


def with_gradients(make, case, dtype):
    x, weight = (varlib.tensor(make(*shape, dtype=dtype), requires_grad=True) for shape in case[:2])
    y = getattr(F, f"conv{x.ndim - 2}d")(x, weight, None, *case[2:])
    grad = varlib.tensor(make(*y.shape, dtype=dtype))
    return [
        each.detach() for each in (x, weight, grad, y, *varlib.autograd.grad(y, (x, weight), grad))
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_convolution_is_exact_on_small_integers(case, dtype, cpu_target):
    arrays = [each.numpy() for each in with_gradients(small_integers, case, dtype)]
    for got, expected in zip(arrays[3:], by_taps(*arrays[:3], *case[2:]), strict=True):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("dtype", [varlib.float32, varlib.int32])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_transposed_convolution_is_the_gradient_plus_the_bias(case, dtype):
    x, weight, grad, y, of_x, _ = (
        each.to(dtype) for each in with_gradients(small_integers, case, np.float64)
    )
    (stride, padding, dilation, groups), rank = case[2:], x.ndim - 2
    spans = zip(x.shape[2:], weight.shape[2:], strict=True)
    extra = [(n + 2 * padding - (kernel - 1) * dilation - 1) % stride for n, kernel in spans]
    for name, given, expected, options in [
        ("conv", x, y, (dilation, groups)),
        ("conv_transpose", grad, of_x, (extra, groups, dilation)),
    ]:
        bias = varlib.arange(expected.shape[1], dtype=dtype)
        got = getattr(F, f"{name}{rank}d")(given, weight, bias, stride, padding, *options)
        assert varlib.equal(got, expected + bias.view(-1, *[1] * rank))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_threads_change_no_bit_of_a_convolution(case):
    one, many = (on_threads(n, lambda: with_gradients(normal, case, np.float32)) for n in (1, 5))
    assert all(map(varlib.equal, one, many))


@pytest.mark.parametrize("groups", [1, 2])
def test_an_infinity_reaches_only_the_windows_that_hold_it(groups):
    x = varlib.ones(1, 2, 5, 5)
    x[0, :, 2, 4] = float("inf")
    y = F.conv2d(x, varlib.ones(2, 2 // groups, 3, 3), padding=1, groups=groups)
    assert y[0, :, 1:4, 3:].isposinf().all()
    assert y.isfinite().sum() == 2 * (25 - 6)


def test_no_channels_leave_the_bias():
    y = F.conv1d(varlib.ones(2, 0, 4), varlib.ones(3, 0, 2), varlib.arange(3.0))
    assert y.tolist() == [[[0] * 3, [1] * 3, [2] * 3]] * 2


def test_an_empty_batch_gives_the_weight_a_zero_gradient():
    weight = varlib.ones(2, 1, 2, requires_grad=True)
    F.conv1d(varlib.ones(0, 1, 4), weight).sum().backward()
    assert weight.grad.tolist() == [[[0, 0]]] * 2


@pytest.mark.parametrize("name", ["stride", "padding", "dilation"])
def test_settings_that_would_overflow_are_refused(name):
    with pytest.raises(RuntimeError, match=f"conv2d: {name} must be"):
        F.conv2d(varlib.ones(1, 4, 4), varlib.ones(1, 1, 2, 2), **{name: 2**62})


def test_a_saved_weight_of_another_dtype_is_refused():
    x, weight = varlib.ones(1, 4, requires_grad=True), varlib.ones(1, 1, 2)
    y = F.conv1d(x, weight)
    weight.data = weight.to(varlib.int8)
    with pytest.raises(RuntimeError, match="int8"):
        y.sum().backward()


@pytest.mark.parametrize("pool", [F.max_pool2d, F.avg_pool2d])
@pytest.mark.parametrize(
    ("kernel", "stride", "padding"), [(2, 2, 0), (3, 2, 1), (3, 1, 1), (4, 3, 2)]
)
def test_pooling_of_many_long_rows(pool, kernel, stride, padding, cpu_target):
    x = varlib.tensor(small_integers(3, 13, 9, 41), requires_grad=True)
    fill = -np.inf if pool is F.max_pool2d else 0
    windows = (
        F.pad(x, [padding] * 4, value=fill).unfold(2, kernel, stride).unfold(3, kernel, stride)
    )
    expected = windows.flatten(-2).max(-1).values if fill else windows.mean((-2, -1))
    grad = varlib.tensor(normal(*expected.shape))
    got = on_threads(3, lambda: pool(x, kernel, stride, padding))
    varlib.testing.assert_close(got, expected)
    varlib.testing.assert_close(*(varlib.autograd.grad(y, x, grad) for y in (got, expected)))


def test_indices_that_were_overwritten_unseen_reach_no_other_memory():
    x = varlib.ones(1, 4, requires_grad=True)
    y, indices = F.max_pool1d(x, 2, return_indices=True)
    indices.numpy()[...] = [[-(2**40), 3]]
    y.sum().backward()
    assert x.grad.tolist() == [[0, 0, 0, 1]]


def test_the_gradient_of_max_pooling_is_linear_in_its_seed():
    x = varlib.tensor([[[1.0, 4.0, 3.0, 2.0]]], requires_grad=True)
    seed = varlib.ones(1, 1, 2, requires_grad=True)
    (grad,) = varlib.autograd.grad(F.max_pool1d(x, 2), x, seed, create_graph=True)
    (second,) = varlib.autograd.grad(grad, seed, varlib.tensor([[[10.0, 20.0, 30.0, 40.0]]]))
    assert second.tolist() == [[[20, 30]]]
