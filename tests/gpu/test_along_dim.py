"""The kernels along slices, at sizes that cross the bounds of their teams, blocks and pieces."""

import math

import numpy as np
import pytest

import varlib
import varlib.nn.functional as F
from varlib._functions import _gru_step, _lstm_cell, _lstm_hidden, _running_extreme

from .extent import TAKES_ALL, only_with_all

pytestmark = pytest.mark.usefixtures("nvrtc", "either_allocator")

# [outer, length, inner]. The last two are cut into pieces.
SHAPES = [(3, 1, 1), (70, 5, 1), (5, 37, 1), (3, 700, 1), (2, 19, 3), (1, 70, 11)]
SHAPES += [(1, 16500, 1), (1, 4200, 3)]
if TAKES_ALL:
    SHAPES += [(2, 2049, 1), (3, 20001, 1), (2, 2100, 9), (2, 9, 2100), (1, 67, 4100), (300, 3, 2)]
DTYPES = [varlib.float32, varlib.float64] if TAKES_ALL else [varlib.float32]


def noise(shape, dtype=varlib.float32, seed=0):
    return varlib.tensor(np.random.default_rng(seed).standard_normal(shape)).to(dtype)


def assert_close(actual, expected, dtype=varlib.float32):
    """To a few roundings of the largest finite value."""
    actual, expected = actual.detach().cpu().numpy(), expected.detach().numpy()
    tolerance = 3e-6 if dtype == varlib.float32 else 1e-12
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def result_and_gradient(function, x):
    x = x.detach().requires_grad_()
    result = function(x)
    return result, *varlib.autograd.grad(result, x, noise(result.shape, seed=1).to(result))


def case(name, function, always=False):
    return pytest.param(function, id=name, marks=[] if always else [only_with_all])


@pytest.mark.parametrize(
    "function",
    [
        case("sum", lambda x: x.abs().sum(1), always=True),
        case("mean", lambda x: x.abs().mean(1)),
        case("var", lambda x: x.var(1, correction=0)),
        case("std", lambda x: x.std(1, correction=0)),
        case("norm", lambda x: x.norm(dim=1)),
        case("softmax", lambda x: x.softmax(1)),
        case("log_softmax", lambda x: x.log_softmax(1), always=True),
        case("logsumexp", lambda x: x.logsumexp(1)),
        case("cumsum", lambda x: x.cumsum(1), always=True),
    ],
)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_results_and_gradients_match_the_cpus(function, dtype):
    for shape in SHAPES:
        x = noise(shape, dtype)
        on_device, on_host = (result_and_gradient(function, y) for y in (x.cuda(), x))
        for actual, expected in zip(on_device, on_host, strict=True):
            assert_close(actual, expected, dtype)


@only_with_all
@pytest.mark.parametrize("name", ["prod", "cumprod", "logcumsumexp"])
def test_gradients_that_come_from_a_recurrence(name):
    for shape in SHAPES:
        x = 1 + noise(shape, varlib.float64) / 100
        x[0, shape[1] // 2, 0] = 0
        on_device, on_host = (
            result_and_gradient(lambda y: getattr(y, name)(1), y) for y in (x.cuda(), x)
        )
        for actual, expected in zip(on_device, on_host, strict=True):
            assert_close(actual, expected, varlib.float64)


@only_with_all
@pytest.mark.parametrize("name", ["prod", "cumprod"])
@pytest.mark.parametrize("length", [3, 700])
def test_gradients_of_products_have_the_cpus_infinities_and_nans(name, length):
    rows = [[2, math.inf, 3], [0, math.inf, 3], [math.inf, 0, 3], [2, 3, math.inf]]
    rows += [[2, math.inf, 0], [2, math.nan, 3]]
    x = varlib.ones(len(rows), length)
    x[:, [0, length // 2, length - 1]] = varlib.tensor(rows)
    for weights in [varlib.ones(length), varlib.eye(length)[0]]:
        gradients = []
        for y in (x.cuda().requires_grad_(), x.clone().requires_grad_()):
            result = getattr(y, name)(1)
            seed = weights if name == "cumprod" else weights[-1]
            gradients += varlib.autograd.grad(result, y, seed.to(y).expand_as(result))
        np.testing.assert_array_equal(gradients[0].cpu(), gradients[1])


@only_with_all
def test_a_gradient_survives_groups_of_factors_that_are_out_of_range():
    huge = 2.0**100
    x = varlib.tensor([1 / huge, huge, huge, 1 / huge, 1] * 60).cuda().requires_grad_()
    x.prod().backward()
    assert x.grad.tolist() == (1 / x).tolist()


@only_with_all
def test_a_product_survives_groups_of_factors_that_are_out_of_range():
    assert varlib.tensor([2.0**100, 2.0**-100] * 3000).cuda().prod().item() == 1
    assert varlib.tensor([0.0] + [1e30] * 3000).cuda().cumprod(0).cpu().tolist() == [0] * 3001


@only_with_all
@pytest.mark.parametrize("name", ["sum", "prod", "cumsum", "cumprod"])
def test_integers_are_exact_and_wrap(name):
    for shape in SHAPES:
        x = varlib.tensor(np.random.default_rng(0).integers(-(2**62), 2**62, shape) | 1)
        assert varlib.equal(getattr(x.cuda(), name)(1).cpu(), getattr(x, name)(1))


@pytest.mark.parametrize("name", ["max", pytest.param("min", marks=only_with_all)])
def test_the_first_extreme_is_chosen_and_nan_wins(name):
    for shape in SHAPES:
        x = noise(shape).round().clamp(-3, 3)
        with_nans = x.clone()
        with_nans[0, shape[1] // 2 :: 3, 0] = math.nan
        for y in (x, with_nans):
            for actual, expected in zip(
                getattr(y.cuda(), name)(1), getattr(y, name)(1), strict=True
            ):
                np.testing.assert_array_equal(actual.cpu().numpy(), expected.numpy())


@only_with_all
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "logcumsumexp"])
@pytest.mark.parametrize("length", [6, 17000])
def test_infinities_and_nans_among_exponentials(name, length):
    x = noise((6, length))
    x[0] = x[1, : length // 2] = x[2, 1:] = -math.inf
    x[2, 0] = x[3, -2] = math.nan
    x[4, 2] = x[5, 1] = x[5, -1] = math.inf
    x[4, -1] = 500
    assert_close(getattr(x.cuda(), name)(1), getattr(x, name)(1))


@only_with_all
@pytest.mark.parametrize("length", [3, 17000])
def test_spreads_are_accurate_at_any_scale(length):
    x = noise(length)
    for y in (x + 1e6, x * 1e30, x * 1e-30, x * 0 + 0.1):
        assert_close(y.cuda().std(), y.double().std())
        assert_close(y.cuda().norm(), y.double().norm())


@only_with_all
def test_a_long_sum_is_accurate():
    total = varlib.full((3_000_000,), 0.1, device="cuda").sum().item()
    assert total == pytest.approx(3_000_000 * float(np.float32(0.1)), rel=3e-7)


@only_with_all
def test_more_slices_than_one_grid_has_teams():
    x = varlib.arange(4_200_000, dtype=varlib.int64).view(-1, 1)
    assert varlib.equal(x.cuda().sum(1).cpu(), x[:, 0])


@pytest.mark.parametrize(("length", "launches"), [(1000, 1), (100_000, 2)])
def test_a_reduction_does_not_wait(sim, length, launches):
    x = varlib.ones(length, device="cuda")
    with varlib.cuda.use_allocator("caching"):
        before = sim.counts()
        total = x.sum()
        after = sim.counts()
    assert (after.launches - before.launches, after.waits) == (launches, before.waits)
    assert total.item() == length


@only_with_all
@pytest.mark.parametrize("largest", [True, False])
def test_a_running_extreme_is_where_it_was_last_seen(largest):
    for shape in SHAPES:
        x = noise(shape).round()
        x[0, shape[1] // 2 :: 3, 0] = math.nan
        best = (np.maximum if largest else np.minimum).accumulate(x.numpy(), 1)
        is_record = (x.numpy() == best) | np.isnan(x.numpy())
        expected = np.maximum.accumulate(is_record * np.arange(shape[1])[:, None], 1)
        for y in (x, x.cuda()):
            values, indices = _running_extreme(y, 1, largest)
            np.testing.assert_array_equal(values.cpu().numpy(), best)
            np.testing.assert_array_equal(indices.cpu().numpy(), expected)


def assert_same_on_both(function, *inputs):
    """The results, and the gradients of all the inputs."""

    def run(device):
        leaves = [x.detach().to(device).requires_grad_() for x in inputs]
        results = function(*leaves)
        results = results if isinstance(results, tuple) else (results,)
        seeds = [noise(y.shape, seed=1).to(y) for y in results]
        return *results, *varlib.autograd.grad(results, leaves, seeds)

    for actual, expected in zip(run("cuda"), run("cpu"), strict=True):
        assert actual.is_cuda
        assert_close(actual, expected, inputs[0].dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("rows", "length"), [(70, 5), (5, 37), (3, 700), (2, 16500)])
def test_standardized_rows(rows, length, dtype):
    x = noise((rows, length), dtype) + varlib.linspace(0, 3, length)  # so that pieces differ
    weight, bias = noise(length, dtype, 2), noise(length, dtype, 3)
    assert_same_on_both(lambda x, w, b: F.layer_norm(x, [length], w, b), x, weight, bias)
    assert_same_on_both(lambda x: F.rms_norm(x, [length]), x)


@only_with_all
def test_batch_norm_moves_its_running_statistics():
    x = noise((6, 3, 5, 40)) + 2
    layers = {device: varlib.nn.BatchNorm2d(3).to(device) for device in ("cpu", "cuda")}
    assert_same_on_both(lambda y: layers[y.device.type](y), x)
    for name in ("running_mean", "running_var"):
        assert_close(getattr(layers["cuda"], name), getattr(layers["cpu"], name))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("shape", [(0, 3), (70, 5), (3, 4, 100), (16500, 2)], ids=str)
def test_losses_over_classes(shape, reduction):
    classes = shape[1]
    target = varlib.tensor(np.random.default_rng(0).integers(-1, classes, shape[:1] + shape[2:]))
    weight = varlib.arange(1.0, classes + 1)

    def loss(x, function, **options):
        labels = target.to(x.device)
        return function(x, labels, weight.to(x), ignore_index=-1, reduction=reduction, **options)

    assert_same_on_both(lambda x: loss(x, F.nll_loss), -noise(shape).abs())
    if TAKES_ALL:
        assert_same_on_both(lambda x: loss(x, F.cross_entropy, label_smoothing=0.2), noise(shape))


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("label", [3, -1, 2**40])
def test_a_label_out_of_range_raises_at_the_next_wait(label, reduction):
    x = varlib.full((2, 3), -2.0, device="cuda")
    bad, good = varlib.tensor([0, label]).cuda(), varlib.tensor([0, 2]).cuda()
    with pytest.raises(IndexError, match=f"target {label} is out of bounds for 3 classes"):
        F.nll_loss(x, bad, reduction=reduction).tolist()
    assert F.nll_loss(x, good).item() == 2


def test_a_single_label_may_be_on_the_host():
    assert_same_on_both(lambda x: F.nll_loss(x, varlib.tensor(2)), noise(4))


@only_with_all
def test_a_loss_and_its_gradient_do_not_wait(sim):
    x, target = noise((9, 4)).cuda().requires_grad_(), varlib.tensor([1, 2, 3] * 3).cuda()
    with varlib.cuda.use_allocator("caching"):
        before = sim.counts().waits
        F.cross_entropy(x, target, label_smoothing=0.1).backward()
        assert sim.counts().waits == before


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("step", "widths"),
    [
        (_lstm_cell, (4, 1)),
        (_lstm_hidden, (4, 1)),
        pytest.param(_gru_step, (3, 3, 1), marks=only_with_all),
    ],
    ids=["lstm_cell", "lstm_hidden", "gru"],
)
def test_recurrent_steps(step, widths, dtype):
    inputs = [noise((9, 37 * width), dtype, seed) for seed, width in enumerate(widths)]
    assert_same_on_both(step, *inputs)
    result = step(*(x.cuda().requires_grad_() for x in inputs))
    assert result.grad_fn.name().startswith(("Lstm", "Gru"))
