"""The kernels of cdist and pdist, at sizes that fill their tiles."""

import numpy as np
import pytest

import varlib

from .cases import normal
from .complex_cases import check_transforms


def by_differences(a, b, p):
    return (a.unsqueeze(-2) - b.unsqueeze(-3)).norm(p, -1)


def with_gradients(function, *arrays):
    inputs = [varlib.tensor(x, requires_grad=True) for x in arrays]
    result = function(*inputs)
    weights = varlib.tensor(normal(*result.shape), dtype=result.dtype)
    return [result.detach(), *varlib.autograd.grad(result, inputs, weights)]


def assert_all_close(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        scale = wanted.nan_to_num(0, 0, 0).abs().max().item() if wanted.numel() else 0
        limit = 32 * varlib.finfo(got.dtype).eps * scale
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), 0, limit)


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cdist_of_whole_and_cut_tiles(p, dtype, cpu_target):
    shapes = [
        ((7, 5), (83, 5)),
        ((2, 1, 5, 259), (3, 3, 259)),
        ((260, 2), (3, 2)),
        ((2, 0), (3, 0)),
    ]
    for pair in shapes:
        arrays = [normal(*shape, dtype=dtype) for shape in pair]
        assert_all_close(
            with_gradients(lambda a, b: varlib.cdist(a.mT.contiguous().mT, b, p), *arrays),
            with_gradients(lambda a, b: by_differences(a, b, p if a.numel() else 1), *arrays),
        )


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("rows", [0, 1, 64, 129])
def test_pdist_in_blocks_of_rows(rows, p):
    x, (first, second) = normal(rows, 3), varlib.triu_indices(rows, rows, 1)
    x[-1:] = x[:1]
    assert_all_close(
        with_gradients(lambda x: varlib.pdist(x, p), x),
        with_gradients(lambda x: (x[first] - x[second]).norm(p, -1), x),
    )


def test_pdist_in_blocks_has_every_derivative():
    assert check_transforms(varlib.pdist, [normal(66, 2)])


@pytest.mark.parametrize("scale", [2.0**-140, 2.0**-70, 2.0**70, 2.0**120])
def test_distances_whose_squares_leave_the_range(scale, cpu_target):
    a, b = (normal(n, 3, dtype="float32").round(1) * np.float32(scale) for n in (5, 70))
    exact = with_gradients(varlib.cdist, a.astype(float), b.astype(float))
    for got, wanted in zip(with_gradients(varlib.cdist, a, b), exact, strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), 0, 2e-3 * wanted.abs().max().item())


@pytest.mark.parametrize("create_graph", [False, True])
def test_coordinates_that_tie_for_the_largest_each_get_the_gradient(create_graph):
    x = varlib.tensor([[1.0, -1, 0], [0, 0, 0]], requires_grad=True)

    def total(x):
        return varlib.pdist(x, np.inf).sum()

    expected = [[1, -1, 0], [-1, 1, 0]]
    assert varlib.autograd.grad(total(x), x, create_graph=create_graph)[0].tolist() == expected
    assert varlib.func.jacfwd(total)(x).tolist() == expected


def test_a_point_that_the_loss_leaves_out_may_be_nan():
    """There are enough differences for the careful gradient to take them in halves."""
    a, b = normal(130, 65), normal(129, 65)
    a[0, 1] = np.nan
    actual = with_gradients(lambda a, b: varlib.cdist(a, b)[1:], a, b)
    assert_all_close(actual, with_gradients(lambda a, b: varlib.cdist(a[1:], b), a, b))
    assert varlib.cdist(varlib.tensor(a), varlib.tensor(b))[0].isnan().all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_largest_differences(dtype, cpu_target):
    a, b = (varlib.tensor(normal(rows, 258, dtype=dtype)) for rows in (6, 70))
    a[1, 0], a[2, 257], b[3, 5] = np.nan, -np.nan, np.inf
    np.testing.assert_array_equal(varlib.cdist(a, b, np.inf), by_differences(a, b, np.inf))


@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e30])
def test_cosines_of_many_vectors_are_those_of_few(scale):
    a, b = normal(64, 64, dtype="float32"), normal(2, 64, 64, dtype="float32")[1]
    a[0] *= np.float32(scale)
    cosines = varlib.cosine_similarity
    actual = with_gradients(lambda a, b: cosines(a, b)[:8], a, b)
    assert_all_close(actual, with_gradients(lambda a, b: cosines(a[:8], b[:8]), a, b))


@pytest.mark.parametrize("shape", [(), (9, 2), (3, 5), (4, 3, 2)])
def test_a_saved_operand_that_has_been_replaced_is_refused(shape):
    a, b = varlib.ones(3, 2, requires_grad=True), varlib.zeros(3, 2)
    total = varlib.cdist(a, b).sum()
    b.data = varlib.ones(shape)
    with pytest.raises(RuntimeError, match="another shape"):
        total.backward()
