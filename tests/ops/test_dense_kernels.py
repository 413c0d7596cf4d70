"""Products and factorizations at the sizes where tiles, blocks, packing and threads change."""

import itertools

import numpy as np
import pytest

import varlib
from varlib import linalg
from varlib.nn import functional as F

from .cases import normal, seeded

pytestmark = pytest.mark.usefixtures("cpu_target")
floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def small_integers(*shape, dtype=np.float64):
    """Sums of their products are exact in any order."""
    return seeded(shape).integers(-3, 4, shape).astype(dtype)


def layouts(array):
    """The matrices with contiguous rows, with contiguous columns, and with neither."""
    x = varlib.tensor(array)
    return [x, x.mT.contiguous().mT, varlib.stack([x, x + 1], -1)[..., 0]]


def on_threads(count, function):
    previous = varlib.get_num_threads()
    varlib.set_num_threads(count)
    try:
        return function()
    finally:
        varlib.set_num_threads(previous)


def uses_blas(multiplications):
    """BLAS and LAPACK choose their own order of summing."""
    target = varlib._varext._set_cpu_target("portable")
    varlib._varext._set_cpu_target(target)
    return target == "portable" and multiplications >= 80**3


@floats
def test_every_shape_of_tile(dtype):
    for m, n in itertools.product([*range(1, 10), 15], [*range(1, 19), 24, 31, 33, 48, 63, 64, 65]):
        a, b = small_integers(m, 5, dtype=dtype), small_integers(5, n, dtype=dtype)
        for right in layouts(b):
            np.testing.assert_array_equal(varlib.tensor(a) @ right, a @ b)


SIZES = [
    (3, 4, 0),
    (100, 3, 0),
    (50, 70, 257),
    (7, 600, 300),
    (130, 530, 20),
    (200, 5, 520),
    (101, 67, 33),
    *[(1, n, k) for n, k in [(1, 5000), (9, 31), (9, 32), (37, 71), (1030, 1100)]],
    *[(m, 1, k) for m, k in [(9, 31), (2, 32), (700, 7), (1030, 1100)]],
]


@floats
@pytest.mark.parametrize(("m", "n", "k"), SIZES)
def test_products_are_exact_on_small_integers(m, n, k, dtype):
    a, b, bias = (small_integers(*shape, dtype=dtype) for shape in [(m, k), (k, n), (n,)])
    for left, right in itertools.product(layouts(a), layouts(b)):
        np.testing.assert_array_equal(left @ right, a @ b)
        np.testing.assert_array_equal(F.linear(left, right.T, varlib.tensor(bias)), a @ b + bias)


@floats
@pytest.mark.parametrize(("m", "n", "k"), SIZES)
def test_layout_and_threads_change_no_bit_of_a_product(m, n, k, dtype):
    if uses_blas(m * n * k):
        pytest.skip("BLAS computes it")
    pairs = itertools.product(*(layouts(normal(*s, dtype=dtype)) for s in [(m, k), (k, n)]))
    biases = itertools.cycle(each[0] for each in layouts(normal(1, n, dtype=dtype)))
    results = [
        on_threads(count, lambda a=a, b=b: varlib.stack([a @ b, F.linear(a, b.T, next(biases))]))
        for count, (a, b) in zip(itertools.cycle([1, 2, 3, 5]), pairs)
    ]
    assert all(varlib.equal(result, results[0]) for result in results)


@pytest.mark.parametrize("batch", [(3, 1), (7, 5)])
def test_batches_are_shared_among_threads(batch):
    a, b = small_integers(batch[0], 1, 70, 40), small_integers(batch[1], 40, 130)
    product = on_threads(2, lambda: varlib.tensor(a) @ varlib.tensor(b))
    np.testing.assert_array_equal(product, a @ b)


def test_tiny_products_are_shared_among_threads():
    a, b = small_integers(3, 7001, 4, 3), small_integers(7001, 3, 2)
    product = on_threads(2, lambda: varlib.tensor(a) @ varlib.tensor(b))
    np.testing.assert_array_equal(product, a @ b)


def test_an_infinity_stays_in_its_row_and_column():
    a, b = np.ones((7, 9)), np.ones((9, 11))
    a[6, 8] = b[8, 10] = np.inf
    for left, right in itertools.product(layouts(a), layouts(b)):
        product = (left @ right).numpy()
        assert (product[:6, :10] == 9).all()
        assert np.isposinf(product[6]).all() and np.isposinf(product[:, 10]).all()


ORDERS = [7, 8, 9, 16, 23, 33, 65, 79, 150]


@pytest.mark.parametrize("n", ORDERS)
def test_blocked_factorizations(n):
    a = normal(n, n)
    positive = a @ a.T + np.eye(n)
    close = {"rtol": 1e-8, "atol": 1e-9}
    for x, p in zip(layouts(a), layouts(np.tril(positive) + np.triu(a, 1)), strict=True):
        np.testing.assert_allclose(linalg.inv(x), np.linalg.inv(a), **close)
        np.testing.assert_allclose(linalg.slogdet(x), np.linalg.slogdet(a), **close)
        np.testing.assert_allclose(linalg.cholesky(p), np.linalg.cholesky(positive), **close)
    x = varlib.tensor(a / n**0.5, requires_grad=True)
    determinant = linalg.det(x)
    (cofactors,) = varlib.autograd.grad(determinant, x)
    np.testing.assert_allclose(cofactors / determinant.item(), np.linalg.inv(x.detach()).T, **close)


@floats
@pytest.mark.parametrize("n", [*ORDERS, 300])
def test_triangular_systems_are_exact_on_small_integers(n, dtype):
    whole = small_integers(n, n, dtype=dtype)
    np.fill_diagonal(whole, 2)
    for upper, unit, k in itertools.product([False, True], [False, True], [1, 3, 13, 27, 50]):
        triangle = (np.triu if upper else np.tril)(whole) - unit * np.eye(n, dtype=dtype)
        x = small_integers(n, k, dtype=dtype)
        for a, b in zip(layouts(whole), layouts(triangle @ x), strict=True):
            solved = linalg.solve_triangular(a, b, upper=upper, unitriangular=unit)
            np.testing.assert_array_equal(solved, x)


@pytest.mark.parametrize("n", [5, 12, 40, 79])
def test_equal_rows_cancel_exactly(n):
    a = normal(n, n)
    a[n - 2] = a[1]
    assert linalg.inv_ex(varlib.tensor(a)).info.item() == n


@floats
@pytest.mark.parametrize("shape", [(200, 200), (40, 20, 20)])
def test_layout_and_threads_change_no_bit_of_a_factorization(shape, dtype):
    if uses_blas(shape[-1] ** 3):
        pytest.skip("LAPACK computes it")
    a = normal(*shape, dtype=dtype) + 40 * np.eye(shape[-1], dtype=dtype)

    def everything(x):
        factor = linalg.cholesky(x)
        systems = [linalg.solve_triangular(x, b, upper=True) for b in (x, x[..., :1])]
        return varlib.cat([factor, linalg.solve(x, factor), *systems], -1)

    first, *others = (
        on_threads(count, lambda x=x: everything(x)) for count, x in enumerate(layouts(a), 1)
    )
    assert all(varlib.equal(other, first) for other in others)


@pytest.mark.parametrize("n", [9, 33, 75])
@pytest.mark.parametrize("upper", [False, True])
def test_the_fused_gradient_of_cholesky_is_the_recorded_one(n, upper):
    root, grad = varlib.tensor(normal(2, 2, n, n))
    a = (root @ root.mT + n * varlib.eye(n)).requires_grad_()
    factor = linalg.cholesky(a, upper=upper)
    (recorded,) = varlib.autograd.grad(factor, a, grad, create_graph=True)
    np.testing.assert_allclose(
        *varlib.autograd.grad(factor, a, grad), recorded.detach(), atol=1e-13
    )


@pytest.mark.parametrize(("unit", "hermitian"), [(1, False), (1j, False), (1j, True)])
def test_ldl_of_several_bands(unit, hermitian):
    first, second, b = varlib.tensor(normal(3, 53, 53))
    a = first + unit * second
    a, b = a + (a.mH if hermitian else a.mT), b.to(a.dtype)
    factors, pivots = linalg.ldl_factor(a.tril(), hermitian=hermitian)
    assert (pivots < 0).any()
    x = linalg.ldl_solve(factors, pivots, b, hermitian=hermitian)
    np.testing.assert_allclose(a @ x, b, atol=1e-10)


def test_threads_report_the_first_bad_matrix():
    a = varlib.eye(20).repeat(64, 1, 1)
    a[37, 11, 11] = a[50, 2, 2] = 0
    with pytest.raises(linalg.LinAlgError, match=r"batch element 37 .* pivot 12"):
        on_threads(3, lambda: linalg.inv(a))


@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (4, 4, 1), (1, 16, 4), (9, 1, 8), (32, 3, 16)])
def test_a_batch_of_tiny_products_has_the_bits_of_each(dtype, sizes):
    m, k, n = sizes
    generator = varlib.Generator().manual_seed(0)
    a = varlib.randn(2, 5, m, k, dtype=dtype, generator=generator)
    b = varlib.randn(2, 5, n, k, dtype=dtype, generator=generator).mT
    for left, right in [
        (a, b),
        (a, b.contiguous()),
        (a[:, :1], b),
        (a.mT.contiguous().mT, b[:, :1]),
    ]:
        product = left @ right
        left, right = left.expand_as(a), right.expand_as(b)
        for i, j in np.ndindex(2, 5):
            assert product[i, j].equal(left[i, j] @ right[i, j])
