"""Values and gradients at extreme scales, far from zero, and for large counts."""

import math

import numpy as np
import pytest

import varlib
from varlib import linalg, special
from varlib._functions import _known_finite, _known_within
from varlib.nn import functional as F

# Multiples of 1/64, which stay exact when they are scaled or moved.
POINTS = np.round(np.random.default_rng(0).standard_normal((4, 6)) * 64) / 64
TOLERANCES = {"float32": 3e-5, "float64": 1e-11}


def derivatives(function, array, dtype, device, seed_scale=1.0):
    """The result, and its gradient both by the fused kernels and by differentiable ops."""
    x = varlib.tensor(array, dtype=getattr(varlib, dtype), device=device, requires_grad=True)
    y = function(x)
    seed = varlib.tensor(np.random.default_rng(1).uniform(-1, 1, y.shape) * seed_scale).to(y)
    (fused,) = varlib.autograd.grad(y, x, seed, retain_graph=True)
    (recorded,) = varlib.autograd.grad(y, x, seed, create_graph=True)
    return [np.array(each.tolist()) for each in (y, fused, recorded)]


def assert_all_near(actual, expected, dtype):
    for got, wanted in zip(actual, expected, strict=True):
        assert np.abs(got - wanted).max() <= TOLERANCES[dtype] * np.abs(wanted).max()


def by_product(a, b):
    return varlib.cdist(a, b, compute_mode="use_mm_for_euclid_dist")


def batch_norm(x):
    return F.batch_norm(x, None, None, training=True, eps=5e-324)


# Each function, and the power of the input's scale that its result has.
HOMOGENEOUS = {
    "std of rows": (lambda x: x.std(1), 1),
    "std of columns": (lambda x: x.std(0), 1),
    "norm of rows": (lambda x: x.norm(dim=1), 1),
    "norm of columns": (lambda x: x.norm(dim=0), 1),
    **{f"{p}-norm": (lambda x, p=p: x.norm(p, 1), 1) for p in (1.5, 3, 20, -2)},
    "normalize": (lambda x: F.normalize(x, eps=0), 0),
    "cosine_similarity": (lambda x: F.cosine_similarity(x[:2], x[2:], eps=0), 0),
    "cdist": (lambda x: varlib.cdist(x[:2], x[2:]), 1),
    "cdist by a product": (lambda x: by_product(x[:2], x[2:]), 1),
    "pdist": (F.pdist, 1),
    "layer_norm": (lambda x: F.layer_norm(x, [6], eps=0), 0),
    "rms_norm": (lambda x: F.rms_norm(x, [6], eps=0), 0),
    "group_norm": (lambda x: F.group_norm(x, 2, eps=0), 0),
    "instance_norm": (lambda x: F.instance_norm(x[None], eps=0), 0),
    "corrcoef": (varlib.corrcoef, 0),
    "atan2": (lambda x: x[0].atan2(x[1]), 0),
    "reciprocal": (varlib.reciprocal, -1),
    "div": (lambda x: x[0] / x[1], 0),
    "cond": (lambda x: linalg.cond(x[:, :4], "fro"), 0),
    "pinv": (linalg.pinv, -1),
    "lstsq": (lambda x: linalg.lstsq(x.T[:, :3], x.T[:, 3:]).solution, 0),
    "left singular vectors": (lambda x: linalg.svd(x).U ** 2, 0),
    "right singular vectors": (lambda x: linalg.svd(x, False).Vh ** 2, 0),
    "eigenvectors": (lambda x: linalg.eigh(x[:, :4]).eigenvectors ** 2, 0),
}
SCALES = [("float32", 100), ("float32", -100), ("float64", 900), ("float64", -900)]


@pytest.mark.parametrize("name", HOMOGENEOUS)
def test_a_scale_carries_through(name, device):
    function, degree = HOMOGENEOUS[name]
    value, *gradients = derivatives(function, POINTS, "float64", "cpu")
    for dtype, exponent in SCALES:
        seed_exponent = exponent if degree < 0 else 0  # keeps the gradient in range
        actual = derivatives(
            function, np.ldexp(POINTS, exponent), dtype, device, 2.0**seed_exponent
        )
        expected = [np.ldexp(value, degree * exponent)]
        expected += [np.ldexp(g, (degree - 1) * exponent + seed_exponent) for g in gradients]
        assert_all_near(actual, expected, dtype)


# Each function, and whether its result moves with the input.
SHIFTABLE = {
    "var": (lambda x: x.var(1), False),
    "std": (lambda x: x.std(0), False),
    "cov": (varlib.cov, False),
    "weighted cov": (lambda x: x.cov(fweights=varlib.arange(6, device=x.device)), False),
    "corrcoef": (varlib.corrcoef, False),
    "cdist by a product": (lambda x: by_product(x, x), False),
    "layer_norm": (lambda x: F.layer_norm(x, [6], x.new_full([6], 2), x.new_ones(6)), False),
    "batch_norm": (lambda x: batch_norm(x.view(6, 2, 2)), False),
    "instance_norm": (lambda x: F.instance_norm(x[None]), False),
    "logsumexp": (lambda x: x.logsumexp(0), True),
    "logcumsumexp": (lambda x: x.logcumsumexp(1), True),
}


@pytest.mark.parametrize("name", SHIFTABLE)
def test_a_shift_changes_no_gradient(name, device):
    function, moves = SHIFTABLE[name]
    value, *gradients = derivatives(function, POINTS, "float64", "cpu")
    for dtype, shift in ("float32", 1e5), ("float64", -1e13):
        actual = derivatives(function, POINTS + shift, dtype, device)
        assert_all_near(actual, [value + shift * moves, *gradients], dtype)


@pytest.mark.parametrize("scale", [1e30, 1e300, 1e-300])
def test_long_slices_whose_pieces_differ_in_scale(scale, device):
    dtype = "float32" if scale == 1e30 else "float64"
    points = np.random.default_rng(0).standard_normal(17_000)
    points[:9000] = 0
    for function, degree in [
        (varlib.std, 1),
        (varlib.norm, 1),
        (lambda x: F.layer_norm(x, x.shape, eps=0), 0),
    ]:
        value, *gradients = derivatives(function, points, "float64", "cpu")
        expected = [value * scale**degree, *(g * scale ** (degree - 1) for g in gradients)]
        assert_all_near(derivatives(function, points * scale, dtype, device), expected, dtype)


def test_second_derivatives_of_layer_norm_at_a_large_scale(device):
    def curvature(scale):
        x = varlib.tensor(POINTS * scale, device=device, requires_grad=True)
        y = F.layer_norm(x, [6], eps=0)
        (slope,) = varlib.autograd.grad((y**3).sum() * scale, x, create_graph=True)
        return np.array(varlib.autograd.grad(slope.square().sum(), x)[0].tolist()) * scale

    assert_all_near([curvature(2.0**600)], [curvature(1.0)], "float64")


def test_batch_norm_of_huge_values_moves_its_statistics(device):
    x = varlib.tensor([[-1e25, 1e6 + 1], [3e25, 1e6 + 3]], device=device)
    mean, variance = x.new_zeros(2), x.new_zeros(2)
    result = F.batch_norm(x, mean, variance, training=True, momentum=1)
    assert result.is_contiguous() and result._base is None
    assert result.flatten().tolist() == pytest.approx([-1, -1, 1, 1], rel=1e-4)
    assert mean.tolist() == pytest.approx([1e25, 1e6 + 2])
    assert variance.tolist() == [math.inf, 2]


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_equal_values_have_no_spread(dtype, device):
    for value, length in (0.1, 3), (0.1, 700), (1e30 / 3, 100):
        for function in varlib.std, varlib.var:
            assert not np.hstack(derivatives(function, [value] * length, dtype, device)).any()


@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64], ids=str)
def test_sums_that_overflow_only_on_the_way(dtype, device):
    large = 2.0 ** (127 if dtype is varlib.float32 else 1023)
    x = varlib.full((256, 3), large, dtype=dtype, device=device)
    assert x.mean().item() == large and x.mean(0).tolist() == [large] * 3
    x[128:] *= -1
    x[0, 1], x[0, 2] = math.nan, math.inf
    assert x[:, 0].sum().item() == 0
    assert x.nansum(0)[:2].tolist() == [0, -large]
    assert x.sum(0)[1].isnan() and not x.sum(0)[2].isfinite()


@pytest.mark.parametrize("sign", [1, -1])
def test_products_that_leave_the_range_only_on_the_way(sign, device):
    factors = [2.0 ** (sign * 700)] * 2 + [-(2.0 ** (-sign * 700))] * 2
    x = varlib.tensor(factors, dtype=varlib.float64, device=device, requires_grad=True)
    assert x.prod().item() == 1 and x[:, None].expand(4, 2).prod(0).tolist() == [1, 1]
    determinant = linalg.det(x.diag())
    assert determinant.item() == 1
    assert varlib.autograd.grad(determinant, x)[0].tolist() == [1 / f for f in factors]
    single = [math.copysign(abs(f) ** (1 / 7), f) for f in factors]
    gradient = derivatives(varlib.prod, single, "float32", device)[1]
    assert gradient * single == pytest.approx([gradient[0] * single[0]] * 4) and gradient.all()


def test_close_points_among_many_keep_their_distances(device):
    rng = np.random.default_rng(0)
    points = (rng.standard_normal((2, 80, 8)) + np.tile([[0], [1e4]], (40, 1))).astype(np.float32)
    exact = np.linalg.norm(points[:, :, None].astype(float) - points[0], axis=-1)
    x = varlib.tensor(points, device=device)
    np.testing.assert_allclose(varlib.cdist(x, x[0]).tolist(), exact, rtol=1e-4)


def test_many_terms_for_one_place_add_up():
    places, terms = varlib.zeros(200_000, dtype=varlib.int64), varlib.full((200_000,), 0.1)
    assert varlib.bincount(places, terms).item() == pytest.approx(20_000, rel=1e-7)
    assert varlib.ones(1).index_add_(0, places, terms).item() == pytest.approx(20_001, rel=1e-7)


def test_poisson_loss_of_a_large_count(device):
    count = varlib.tensor([6e6], device=device)
    loss = F.poisson_nll_loss(count, count, log_input=False, full=True)
    assert loss.dtype == varlib.float32
    assert loss.item() == pytest.approx(math.log(math.tau * 6e6) / 2, rel=1e-6)


def test_ranges_whose_width_overflows_or_vanishes():
    assert varlib.tensor([-3e38, 0, 3e38]).histc(3).tolist() == [1, 1, 1]
    for value in 1e8, 1e30:
        assert varlib.full((2,), value).histc(3).tolist() == [0, 2, 0]
    assert varlib.linspace(-1e308, 1e308, 3, dtype=varlib.float64).tolist() == [-1e308, 0, 1e308]
    assert varlib.tensor(-3e38).lerp(varlib.tensor(3e38), 0.5).item() == 0


def slope_of(function):
    return lambda x: varlib.autograd.grad(function(x), x, create_graph=True)[0]


# The function, a point, and the derivative there.
FAR_SLOPES = {
    "tanh gelu": (lambda x: F.gelu(x, approximate="tanh"), 1e20, 1),
    "erfcx": (special.erfcx, 1e4, -1e-8 / math.sqrt(math.pi)),
    "slope of log_ndtr": (slope_of(special.log_ndtr), -1e4, -1),
    "sinc": (varlib.sinc, 1e6, 1e-6),
    "rsqrt": (lambda x: x.rsqrt() * 1e-20, 1e-30, -5e24),
    "gaussian_nll_loss": (lambda x: F.gaussian_nll_loss(x, x * 0, 1e30) * 1e-10, 1e25, 1e-15),
}


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", FAR_SLOPES)
def test_float32_slopes_far_out(name, create_graph, device):
    function, point, slope = FAR_SLOPES[name]
    x = varlib.tensor(point, device=device, requires_grad=True)
    y = function(x)
    assert y.isfinite()
    (gradient,) = varlib.autograd.grad(y, x, create_graph=create_graph)
    assert gradient.item() == pytest.approx(slope, rel=1e-5, abs=0)


@pytest.mark.usefixtures("cpu_target")
@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64], ids=str)
def test_the_range_test_sees_just_the_elements_of_a_view(dtype):
    x = varlib.full((3, 40), -2.0, dtype=dtype)
    assert _known_within(x, 2, 2) and not _known_within(x, 3, 4) and not _known_within(x, 0, 1)
    for flaw in math.nan, -math.inf:
        x[2, 37] = flaw
        assert not any(map(_known_finite, (x, x.T, x[:, 1::2], x[1:, 3:], x[2].expand(2, 40))))
        assert all(map(_known_finite, (x[:2], x[:, ::2], x[:, :37], x[:0])))


@pytest.mark.parametrize(("dtype", "large"), [("float32", 2.0**127), ("float64", 2.0**1023)])
def test_nanmean_whose_sum_overflows(dtype, large, device):
    rows = [[large, math.nan, large], [1, 2, math.nan], [math.inf, 1, math.nan]]
    x = varlib.tensor(rows, dtype=getattr(varlib, dtype), device=device, requires_grad=True)
    means = x.nanmean(1)
    means.sum().backward()
    assert means.tolist() == [large, 1.5, math.inf]
    assert x.grad.tolist() == [[0.5, 0, 0.5], [0.5, 0.5, 0], [0.5, 0.5, 0]]


def test_integrals_and_slopes_of_small_integers_do_not_wrap_around():
    pixels = varlib.tensor([200, 200], dtype=varlib.uint8)
    ramp = varlib.tensor([-100, 0, 100], dtype=varlib.int8)
    assert varlib.trapezoid(pixels).item() == 200
    assert varlib.cumulative_trapezoid(pixels, ramp[::2]).tolist() == [40_000]
    assert varlib.gradient(ramp)[0].tolist() == [100] * 3
    assert varlib.gradient(pixels.short().cumsum(0), spacing=[ramp[::2]])[0].tolist() == [1, 1]
