"""Each way to a decomposition against NumPy's LAPACK, signs included."""

import numpy as np
import pytest

import varlib
from varlib import linalg
from varlib._composed.factors import factors_of

from .cases import normal
from .complex_cases import assert_near

# For our own loops, short and long; for LAPACK in double precision; and in single precision.
SHAPES = [(1, 1), (4, 4), (3, 12), (12, 7), (70, 2), (45, 3), (2, 70), (70, 14), (14, 70), (30, 26)]


def rounded(results, dtype):
    return tuple(x.astype(dtype) for x in results)


def awkward(m, n):
    """Matrices with zeros, repeated values, a low rank or a wide range."""
    x, eye = normal(m, n), np.eye(m, n)
    steps = 10.0 ** -np.arange(n)
    plain = [x * 0, eye, eye[::-1], np.ones((m, n)), np.triu(x), x * steps, eye + x * 1e-170]
    return np.stack([*plain, x * 1e-300, x * 1e-70, x * 1e70, x * 1e300])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", SHAPES)
def test_factors_are_those_of_lapack(shape, dtype, cpu_target):
    a = normal(2, *shape).astype(dtype)
    x, exact = varlib.tensor(a), a.astype(float)
    for mode in ("reduced", "complete"):
        assert_near(tuple(linalg.qr(x, mode)), rounded(np.linalg.qr(exact, mode), dtype))
    assert_near(linalg.qr(x, "r").R, np.linalg.qr(exact, "r").astype(dtype))
    expected = rounded(np.linalg.svd(exact, full_matrices=False), dtype)
    u, s, vh = linalg.svd(x, False)
    assert_near((s, linalg.svdvals(x), u * s[:, None] @ vh), (expected[1], expected[1], a))
    if min(shape) <= 12:
        assert_near((u, s, vh), expected, 4096)
    assert_near(linalg.pinv(x), np.linalg.pinv(exact).astype(dtype), 1024)


@pytest.mark.parametrize("shape", [(2, 2), (5, 5), (12, 12), (3, 6), (40, 4)])
def test_awkward_matrices(shape):
    for a in awkward(*shape):
        x = varlib.tensor(a)
        assert_near(linalg.svdvals(x), np.linalg.svd(a, compute_uv=False))
        (q, r), (u, s, vh) = linalg.qr(x), linalg.svd(x, False)
        assert_near((q @ r, u * s @ vh), (a, a))
        assert_near((q.T @ q, u.T @ u), (np.eye(min(shape)),) * 2)
        for triangle in "LU" if shape[0] == shape[1] else "":
            assert_near(linalg.eigvalsh(x, triangle), np.linalg.eigvalsh(a, triangle))


@pytest.mark.parametrize("n", [1, 2, 3, 8, 12, 26])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_eigenvalues_of_a_batch(n, dtype):
    a = normal(20, n, n).astype(dtype)
    a = a + a.swapaxes(1, 2)
    x = varlib.tensor(a)
    values, vectors = linalg.eigh(x)
    expected = np.linalg.eigvalsh(a)
    assert_near(
        (linalg.eigvalsh(x), values, vectors * values[:, None] @ vectors.mT),
        (expected, expected, a),
    )


def small_matrices(m, n):
    """Plain ones, and those with repeated values, a low rank, or an extreme scale."""
    a = normal(4, m, n)
    rare = np.eye(m, n), np.eye(m, n)[::-1], np.ones((m, n)), np.zeros((m, n)), np.triu(a[0])
    return np.stack([*a, *rare, a[0] * 1e-200, a[0] * 1e200])


def assert_orthonormal(columns):
    products = (columns.mT @ columns).numpy()
    assert abs(products - np.eye(columns.shape[-1])).max() < 1e-13


def assert_restores(restored, a):
    assert (abs(restored.numpy() - a).max((1, 2)) <= 1e-13 * abs(a).max((1, 2))).all()


@pytest.mark.parametrize("m", [1, 2, 3, 7, 12, 40])
@pytest.mark.parametrize("n", [1, 2, 5, 12])
def test_the_singular_vectors_behind_the_gradient_of_svdvals(m, n):
    a = small_matrices(m, n)
    u, s, vh = factors_of("svd", varlib.tensor(a), False, any_signs=True)
    assert s.equal(s.abs().sort(descending=True).values)
    assert_orthonormal(u)
    assert_orthonormal(vh.mT)
    assert_restores(u * s[:, None] @ vh, a)


@pytest.mark.parametrize("n", [1, 2, 3, 7, 12])
@pytest.mark.parametrize("upper", [False, True])
def test_the_eigenvectors_behind_the_gradient_of_eigvalsh(n, upper):
    a = small_matrices(n, n)
    a = a + a.swapaxes(1, 2)
    triangle = np.triu(a) if upper else np.tril(a)
    values, vectors = factors_of("eigh", varlib.tensor(triangle), upper, any_signs=True)
    assert values.equal(values.sort().values)
    assert_orthonormal(vectors)
    assert_restores(vectors * values[:, None] @ vectors.mT, a)


def test_a_tiny_singular_value_of_a_triangle_keeps_its_digits():
    x = varlib.tensor([[1, 1], [0, 1e-20]], dtype=varlib.float64)
    assert linalg.svdvals(x)[1].item() == pytest.approx(1e-20 / 2**0.5, rel=1e-14, abs=0)


@pytest.mark.parametrize("shape", [(3, 3), (40, 3), (30, 30)])
@pytest.mark.parametrize("flaw", [np.nan, np.inf])
def test_an_element_that_is_not_finite_is_refused(shape, flaw):
    for place in (0, 1), (-1, -1), (-1, 0):
        x = varlib.tensor(normal(*shape), dtype=varlib.float32)
        x[place] = flaw
        for function in (linalg.svdvals, lambda x: linalg.svd(x, False), linalg.pinv):
            with pytest.raises(linalg.LinAlgError):
                function(x)


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5)])
def test_a_value_near_the_tolerance_decides_the_rank(shape):
    u, _, vh = np.linalg.svd(normal(*shape), full_matrices=False)
    for least, rank in (1e-3, 3), (1.1e-6, 3), (0.9e-6, 2), (0, 2):
        a = u * [1, 0.5, least] @ vh
        x = varlib.tensor(a)
        assert linalg.lstsq(x, x[:, :1], 1e-6).rank.item() == rank
        assert_near(linalg.pinv(x, rtol=1e-6), np.linalg.pinv(a, 1e-6), 2**24)
