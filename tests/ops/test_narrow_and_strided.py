"""Reductions, scans and orderings of narrow, transposed, expanded and sliced data."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import varlib

RANDOM = np.random.default_rng(0)
NARROW = [
    (70, 2),
    (70, 3),
    (70, 4),
    (40, 7),
    (40, 9),
    (9, 31),
    (3, 217),
    (7, 40),
    (700, 2),
    (301, 3),
    (67, 15),
]
both_floats = pytest.mark.parametrize("dtype", ["float32", "float64"])


def with_ties(shape, dtype):
    """Few values, among them NaN in a float dtype."""
    values = RANDOM.integers(-3, 4, shape).astype(dtype)
    if values.dtype.kind == "f":
        values[RANDOM.random(shape) < 0.004] = np.nan
    return values


@both_floats
def test_sums_scans_and_products(cpu_target, dtype):
    for shape in NARROW:
        values = (RANDOM.random(shape) + 0.55).astype(dtype)
        x, exact = varlib.tensor(values), values.astype(float)
        for dim in (0, 1):
            for name in ("sum", "cumsum", "prod", "cumprod"):
                assert_allclose(getattr(x, name)(dim), getattr(exact, name)(dim), 1e-6)
            assert_allclose(x.var(dim), exact.var(dim, ddof=1), 1e-6)
            assert_allclose(x.norm(dim=dim), np.linalg.norm(exact, axis=dim), 1e-6)
            assert_array_equal((x > 1).sum(dim), (values > 1).sum(dim))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
def test_extremes_and_orders(cpu_target, dtype):
    for shape in NARROW:
        values = with_ties(shape, dtype)
        x = varlib.tensor(values)
        for dim in (0, 1):
            for name in ("max", "min"):
                assert_array_equal(getattr(x, "a" + name)(dim), getattr(values, name)(dim))
                assert_array_equal(getattr(x, name)(dim)[1], getattr(values, "arg" + name)(dim))
            order = np.argsort(values, dim, kind="stable")
            assert_array_equal(x.argsort(dim), order)
            assert_array_equal(x.kthvalue(2, dim).indices, order.take(1, dim))
            assert_array_equal(x.topk(2, dim, largest=False).indices, order.take([0, 1], dim))


@both_floats
@pytest.mark.parametrize("function", [varlib.softmax, varlib.log_softmax, varlib.logsumexp])
def test_normalizing_few_columns_gives_the_bits_of_many(cpu_target, dtype, function):
    x = varlib.tensor(RANDOM.standard_normal((77, 20)).astype(dtype) * 9)
    x[5, 0], x[7, 3], x[9, 4] = -math.inf, math.nan, math.inf
    for width in (2, 3, 7, 15):
        assert_array_equal(function(x[:, :width].contiguous(), 0), function(x, 0)[..., :width])


@both_floats
def test_long_products_that_leave_the_range(cpu_target, dtype):
    rows = np.ones((5, 2201), dtype)
    rows[0, :1100], rows[0, 1100:2200], rows[0, -1] = 2.0**-20, 2.0**20, -3
    rows[1], rows[2], rows[3, 70], rows[4, -1] = 0.5, -2, 0, np.nan
    x = varlib.tensor(rows)
    assert_array_equal(x.prod(1), [-3, 0, -np.inf, 0, np.nan])
    assert_array_equal(x.T.contiguous().prod(0), x.prod(1))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_long_complex_rows(cpu_target, dtype):
    values = np.exp(RANDOM.standard_normal((2, 333)) * (0.1 + 1j)).astype(dtype)
    values[1, 9] = 0
    assert_allclose(varlib.tensor(values).prod(1), values.astype(complex).prod(1), 1e-6)
    assert_allclose(varlib.tensor(values).sum(1), values.astype(complex).sum(1), 1e-6)


@both_floats
@pytest.mark.parametrize("factor", [0.75, 0, 1e-30])
def test_gradient_of_a_long_product(dtype, factor):
    values = (RANDOM.random((2, 40)) + 0.5).astype(dtype)
    values[0, 3] = values[1, 5] = values[1, 6] = factor
    x = varlib.tensor(values, requires_grad=True)
    x.prod(1).backward(x.new_tensor([1, 2]))
    others = np.where(np.eye(40), 1, values.astype(float)[:, None]).prod(2)
    assert_allclose(x.grad, (others * [[1], [2]]).astype(dtype), 1e-5)


# Each maps a vector of 600,000 to a view that is too large to be copied whole, or to a small one.
VIEWS = {
    "permuted": lambda x: x[:2400].view(8, 15, 20).permute(2, 0, 1),
    "sliced": lambda x: x.view(30, 100, 200)[:, 1:, ::2],
    "windows": lambda x: x[:100_000].unfold(0, 3, 1)[None],
    "expanded": lambda x: x[:6000].view(60, 1, 100).expand(60, 49, 100),
}


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_reduce_as_their_copies_do(view, dtype):
    x = view(varlib.tensor(RANDOM.integers(-9, 10, 600_000).astype(dtype)))
    copy = x.contiguous()
    for dim, keepdim in [(None, False), (1, True), (2, False), ((0, 2), False)]:
        for name in ("sum", "amax", "argmin", "mean", "var", "norm")[
            : 3 if dtype == "int16" else 6
        ]:
            if name != "argmin" or not isinstance(dim, tuple):
                found, wanted = (getattr(y, name)(dim=dim, keepdim=keepdim) for y in (x, copy))
                assert found.stride() == wanted.stride()
                assert_allclose(found, wanted, 0 if name == "sum" else 1e-6)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_are_searched_and_measured_as_their_copies_are(view):
    values = RANDOM.integers(-20_000, 20_000, 600_000) / 1e7 + 1
    values[RANDOM.integers(0, 600_000, 40)] = 2
    x = view(varlib.tensor(values))
    for function in [
        lambda y: y.argmax(),
        lambda y: y.topk(2, 1).indices,
        lambda y: y.median(2).indices,
        lambda y: y.logsumexp((0, 1)),
        lambda y: y.logsumexp(2),
        lambda y: y.prod(),
        lambda y: y.count_nonzero(1),
        lambda y: y.norm(1, 1),
        lambda y: y.norm(3),
    ]:
        assert_allclose(function(x), function(x.contiguous()), 1e-9)


def test_the_first_nan_is_the_extreme_of_all_parts():
    x = varlib.zeros(600, 1000)
    x[0, 0], x[300, 2], x[500, 0] = np.inf, np.nan, np.nan
    assert x[:, ::2].argmax() == x[:, ::2].argmin() == 300 * 500 + 1


def test_a_product_in_parts_underflows_only_if_the_whole_does():
    x = varlib.ones(600_000)
    x[:4], x[-4:] = 2.0**-100, 2.0**100
    assert x[::2].prod() == 1


def test_a_sum_in_parts_overflows_only_if_the_whole_does():
    x = varlib.full((600_000,), 2.0**127)
    x[300_000:] *= -1
    assert x[::2].sum() == 0


@pytest.mark.parametrize(
    "reduce",
    [
        lambda x: x.view(2000, -1).T.sum(),
        lambda x: x.view(2000, -1)[:, 1:].max(1),
        lambda x: x[:2000].expand(2000, -1).var(),
        lambda x: x[:2000].expand(2000, -1).norm(),
        lambda x: x[:2000].expand(2000, -1).sum(),
        lambda x: x.view(20, 20, -1).sum((0, 2)),
        lambda x: x.view(varlib.uint8).sum(),
        lambda x: x.view(varlib.bool).count_nonzero(),
        lambda x: x.view(varlib.complex128)[::2].sum(),
        lambda x: x.any(),
        lambda x: x[:2000].expand(2000, -1).count_nonzero(),
        lambda x: x[:2000].expand(2000, -1).norm(0),
        lambda x: (x[:2000] + 1).expand(2000, -1).prod(),
        lambda x: x[:4000].unfold(0, 2000, 2).argmax(),
        lambda x: x[:4000].unfold(0, 2000, 2).logsumexp((0, 1)),
        lambda x: x[:10_000].unfold(0, 101, 1).median(1),
    ],
)
def test_reductions_copy_no_more_than_a_part(reduce):
    x = varlib.zeros(4_000_000, dtype=varlib.float64)
    varlib.memory.reset_peak_stats()
    before = varlib.memory.stats()["allocated_bytes.all.current"]
    reduce(x)
    assert varlib.memory.stats()["allocated_bytes.all.peak"] - before < 3_000_000


def test_writes_to_short_rows_keep_their_order():
    index, values = RANDOM.integers(0, 9, 300), RANDOM.standard_normal((300, 3))
    written, added = np.zeros((2, 9, 3))
    written[index] = values
    np.add.at(added, index, values)
    zeros, *operands = map(varlib.tensor, (np.zeros((9, 3)), index, values))
    assert_array_equal(zeros.index_copy(0, *operands), written)
    assert_array_equal(zeros.index_add(0, *operands), added)
    assert_array_equal(operands[1][operands[0]], values[index])


def test_distinct_values_of_long_input():
    values = RANDOM.integers(0, 3, (500, 6))
    x, options = varlib.tensor(values), {"return_inverse": True, "return_counts": True}
    for found, wanted in zip(
        x.unique(dim=0, **options), np.unique(values, axis=0, **options), strict=True
    ):
        assert_array_equal(found, wanted.reshape(found.shape))
    flat = values.ravel()
    assert_array_equal(x.unique_consecutive(), flat[np.diff(flat, prepend=-1) != 0])
    assert_array_equal(x.view(-1).bincount(), np.bincount(flat))
    assert x.mode(0).values.tolist() == [np.bincount(column).argmax() for column in values.T]
    assert_array_equal(varlib.isin(x, varlib.tensor([7.0, 0.5, 2.0, math.nan])), values == 2)


def test_trapezoid_of_many_points():
    values = RANDOM.random((3, 2000))
    values[2, 0] = np.inf
    wanted = (values[:, 1:] + values[:, :-1]).sum(1) / 4
    for rows in (slice(3), [0, 1, 0]):
        assert_allclose(varlib.trapezoid(varlib.tensor(values[rows]), dx=0.5), wanted[rows])


@pytest.mark.parametrize("repeats", [0, 1, 3])
def test_repeated_slices_are_a_copy(repeats):
    x = varlib.arange(6.0).view(2, 3).T
    found = x.repeat_interleave(repeats, -1)
    assert_array_equal(found, x.numpy().repeat(repeats, -1))
    found.zero_()
    assert x.sum() == 15


@pytest.mark.parametrize("reduce", [lambda x: x.sum(), lambda x: x.sum(0), lambda x: x.argmax(1)])
def test_parts_under_vmap_and_compile(reduce):
    def function(x):
        return reduce(x[:, 1:])

    samples = varlib.tensor(RANDOM.integers(0, 9, (4, 600, 500)).astype("float32"))
    wanted = varlib.stack([reduce(x[:, 1:].contiguous()) for x in samples])
    assert_array_equal(varlib.vmap(function)(samples), wanted)
    assert_array_equal(varlib.stack(list(map(varlib.compile(function), samples))), wanted)
