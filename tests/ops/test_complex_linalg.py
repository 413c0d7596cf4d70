"""Complex linear algebra beyond the records, and eig, against NumPy."""

import numpy as np
import pytest
from gpu.extent import TAKES_ALL

import varlib
from varlib import linalg

from .cases import seeded
from .compare import as_tuple
from .complex_cases import check_compiled, check_derivatives, check_on_device, check_vmap
from .records.matrices import mH as adjoint


def normal(*shape, key=0):
    rng = seeded(shape, key)
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def regular(*shape):
    return normal(*shape) / shape[-1] + 2j * np.roll(np.eye(*shape[-2:]), 1, 0)


def definite(*shape):
    x = regular(*shape)
    return x @ adjoint(x) + np.diag(np.arange(shape[-1]))


def assert_close(results, expected, tolerance=1e-10):
    for result, want in zip(as_tuple(results), as_tuple(expected), strict=True):
        assert result.is_complex() == np.iscomplexobj(want)
        want = np.asarray(want)
        limit = tolerance * np.abs(want).max(initial=1)
        np.testing.assert_allclose(result.detach().cpu().numpy(), want, rtol=0, atol=limit)


def check_transforms(function, *arrays):
    """Both modes to second order, and a batch against its samples."""
    check_derivatives(lambda tensors: function(*tensors), arrays)
    check_vmap(lambda tensors: function(*tensors), [arrays, [0.9 * x for x in arrays]])


# Products.

# The plain loop, one tile, thin operands, long sums, and work that threads share.
SIZES = [(2, 2, 2), (3, 4, 5), (1, 70, 1), (9, 40, 1), (1, 40, 9), (2, 0, 3), (130, 700, 75)]


@pytest.mark.parametrize(("dtype", "tolerance"), [("complex64", 1e-5), ("complex128", 1e-13)])
@pytest.mark.parametrize(("m", "k", "n"), SIZES)
def test_a_product_is_right_and_the_same_in_every_layout(m, k, n, dtype, tolerance):
    a, b = normal(m, k).astype(dtype), normal(k, n, key=1).astype(dtype)
    left, right = varlib.tensor(a), varlib.tensor(b)
    product = left @ right
    assert_close(product, a.astype(complex) @ b, tolerance)
    assert varlib.equal(left.T.contiguous().T @ right.T.contiguous().T, product)
    assert varlib.equal((left.expand(3, m, k) @ right[None])[2], product)


def hermitian(x):
    return x + x.mH


def pair_sizes(vectors):
    return vectors.abs().square()


def polar_factors(svd):
    def function(a):
        u, s, vh = svd(a, False)
        return u @ vh, s

    return function


A, B, V = regular(2, 3, 3), normal(3, 2), normal(3)
TALL, WIDE = regular(4, 2), regular(2, 4)
FUNCTIONS = {
    "addmm": (
        lambda c, a, b: varlib.addmm(c, a, b, beta=1 + 2j, alpha=3j),
        lambda c, a, b: (1 + 2j) * c + 3j * a @ b,
        *(B, A[0], B),
    ),
    "det of a singular matrix": (linalg.det, np.linalg.det, A[0] * [1, 0, 1]),
    "cholesky": (
        lambda a: linalg.cholesky(hermitian(a) / 2),
        np.linalg.cholesky,
        definite(2, 3, 3),
    ),
    "upper cholesky": (
        lambda a: linalg.cholesky(hermitian(a) / 2, upper=True),
        lambda a: adjoint(np.linalg.cholesky(a)),
        definite(3, 3),
    ),
    "cholesky_solve": (
        lambda b, a: varlib.cholesky_solve(b, a.tril()),
        lambda b, a: np.linalg.solve(np.tril(a) @ adjoint(np.tril(a)), b),
        *(B, definite(3, 3)),
    ),
    "cholesky_inverse": (
        lambda a: varlib.cholesky_inverse(a.triu(), True),
        lambda a: np.linalg.inv(adjoint(np.triu(a)) @ np.triu(a)),
        definite(3, 3),
    ),
    "lu_solve": (
        lambda a, b: linalg.lu_solve(*linalg.lu_factor(a), b.mT, left=False, adjoint=True),
        lambda a, b: b.T @ np.linalg.inv(adjoint(a)),
        *(A, B),
    ),
    "tall lu": (lambda a: linalg.multi_dot(list(linalg.lu(a))), np.asarray, TALL),
    "wide lu": (lambda a: linalg.multi_dot(list(linalg.lu(a))), np.asarray, WIDE),
    "eigh": (
        lambda a: (linalg.eigvalsh(hermitian(a)), pair_sizes(linalg.eigh(hermitian(a))[1])),
        lambda a: (np.linalg.eigvalsh(2 * a), abs(np.linalg.eigh(a)[1]) ** 2),
        definite(2, 3, 3),
    ),
    "eig": (
        lambda a: (linalg.eigvals(a), pair_sizes(linalg.eig(a).eigenvectors)),
        lambda a: (np.linalg.eigvals(a), abs(np.linalg.eig(a)[1]) ** 2),
        A,
    ),
    "eig of a real matrix": (
        lambda a: (linalg.eigvals(a.imag), pair_sizes(linalg.eig(a.imag).eigenvectors)),
        lambda a: (np.linalg.eigvals(a.imag), abs(np.linalg.eig(a.imag)[1]) ** 2),
        A,
    ),
    "svd of a tall matrix": (polar_factors(linalg.svd), polar_factors(np.linalg.svd), normal(4, 2)),
    "svd of a wide matrix": (polar_factors(linalg.svd), polar_factors(np.linalg.svd), normal(2, 4)),
    "qr of a wide matrix": (linalg.qr, lambda a: tuple(np.linalg.qr(a)), normal(2, 4)),
    "lstsq": (
        lambda a, b: linalg.lstsq(a, b).solution,
        lambda a, b: np.linalg.pinv(a) @ b,
        *(TALL, normal(4)),
    ),
    "norms": (
        lambda a: tuple(linalg.norm(a, p) for p in ("fro", "nuc", 1, -2)),
        lambda a: tuple(np.linalg.norm(a, p) for p in ("fro", "nuc", 1, -2)),
        normal(3, 2),
    ),
    "vector norms": (
        lambda x: tuple(linalg.norm(x, p, keepdim=True) for p in (2, 3, np.inf)),
        lambda x: tuple(np.linalg.norm(x, p, keepdims=True) for p in (2, 3, np.inf)),
        V,
    ),
    "norm of a vector with a zero": (linalg.norm, np.linalg.norm, V * [1, 0, 1]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_derivatives(name):
    function, reference, *arrays = FUNCTIONS[name]
    expected = reference(*arrays)
    assert_close(function(*map(varlib.tensor, arrays)), expected)
    single = as_tuple(function(*(varlib.tensor(x).cfloat() for x in arrays)))
    assert {x.dtype.to_real() for x in single} == {varlib.float32}
    assert_close(single, expected, 2e-5)
    check_transforms(function, *arrays)


@pytest.mark.usefixtures("nvrtc")
def test_a_device_works_through_the_cpu():
    a, b = varlib.tensor(A).cuda(), varlib.tensor(B).cuda()
    results = (a @ b, linalg.solve(a, b), linalg.eigvals(a), varlib.fft.fft(b))
    assert all(x.is_cuda for x in results)
    assert_close(results, (A @ B, np.linalg.inv(A) @ B, np.linalg.eigvals(A), np.fft.fft(B)))


@pytest.mark.skipif(not TAKES_ALL, reason="it compiles many kernels")
@pytest.mark.usefixtures("nvrtc")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_on_a_device(name):
    function, _, *arrays = FUNCTIONS[name]
    check_on_device(lambda tensors: function(*tensors), arrays)


@pytest.mark.parametrize("name", ["addmm", "cholesky", "lu_solve", "eig"])
def test_a_compiled_function_replays(name):
    function, _, *arrays = FUNCTIONS[name]
    samples = [arrays, [0.9 * x for x in arrays]]
    assert check_compiled(function, lambda tensors, f: f(*tensors), samples)


def test_reverse_mode_can_be_transposed_through_a_complex_function():
    function, _, a = FUNCTIONS["svd of a tall matrix"]
    x, tangent = varlib.tensor(a), varlib.tensor(normal(4, 2, key=1))
    expected = varlib.func.jvp(function, (x,), (tangent,))[1]
    assert_close(
        varlib.autograd.functional.jvp(function, x, tangent)[1], [y.numpy() for y in expected]
    )


# Larger matrices, which NumPy takes, except under vmap.


def test_large_matrices_agree_with_their_batches():
    a = definite(70, 70)
    x = varlib.tensor(a)
    for name in ("inv", "cholesky", "slogdet", "eigvalsh", "svdvals"):
        options = {"compute_uv": False} if name == "svdvals" else {}
        expected = getattr(np.linalg, name.removesuffix("vals"))(a, **options)
        expected = tuple(expected) if name == "slogdet" else expected
        assert_close(getattr(linalg, name)(x), expected)
        batched = as_tuple(varlib.vmap(getattr(linalg, name))(x.expand(2, -1, -1)))
        assert_close(tuple(each[1] for each in batched), expected)


@pytest.mark.parametrize("n", [0, 1, 6, 70])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_eigenvectors_are_unit_vectors_that_the_matrix_scales(n, dtype):
    a = normal(2, n, n)
    x = varlib.tensor((a if "complex" in dtype else a.real).astype(dtype))
    values, vectors = linalg.eig(x)
    assert values.dtype == vectors.dtype == linalg.eigvals(x).dtype == x.dtype.to_complex()
    assert_close(x.to(values.dtype) @ vectors, (vectors * values[:, None]).numpy(), 1e-5)
    assert_close(linalg.vector_norm(vectors, dim=1), np.ones((2, n)), 1e-5)


def test_real_eigenvalues_of_a_large_matrix_are_complex_all_the_same():
    assert linalg.eigvals(varlib.eye(70)).dtype == varlib.complex64


def test_eigenvalues_that_repeat_have_a_gradient():
    x = varlib.eye(3, dtype=varlib.float64, requires_grad=True)
    linalg.eigvals(x).real.sum().backward()
    assert_close(x.grad, np.eye(3))


@pytest.mark.parametrize("name", ["eig", "eigh", "svd"])
def test_a_loss_that_depends_on_a_phase_has_no_gradient(name):
    x = varlib.tensor(definite(3, 3), requires_grad=True)
    with pytest.raises(RuntimeError, match="phases"):
        getattr(linalg, name)(x)[-1].imag.sum().backward()


def test_determinants_of_any_scale():
    a = np.diag([1e200j, 1e200, 1e-250j, 1e-150])
    x = varlib.tensor(a, requires_grad=True)
    det = linalg.det(x)
    assert_close(det, -1 + 0j)
    det.real.backward()
    np.testing.assert_allclose(x.grad.diagonal().numpy(), (-1 / a.diagonal()).conj(), rtol=1e-12)
    assert_close(linalg.slogdet(x[:2, :2]), (1j, 400 * np.log(10)))


def test_faults_are_reported():
    x = varlib.tensor([[1j, 2j], [2, 4]])
    with pytest.raises(linalg.LinAlgError, match="singular"):
        linalg.inv(x)
    with pytest.raises(linalg.LinAlgError, match="input is not positive-definite"):
        linalg.cholesky(x)
    with pytest.raises(linalg.LinAlgError, match="not finite"):
        linalg.eig(x * np.nan)
    assert linalg.inv_ex(x).info == 2
    assert linalg.matrix_rank(x) == 1
    assert [part.item() for part in linalg.slogdet(x)] == [0, -np.inf]


@pytest.mark.parametrize("is_hermitian", [False, True])
@pytest.mark.parametrize("n", [1, 2, 9])
def test_ldl_solves_indefinite_systems(n, is_hermitian):
    below = np.tril(normal(5, n, n), -1)
    a = below + (adjoint(below) if is_hermitian else below.swapaxes(1, 2)) + np.eye(n) / 100
    factors, pivots = linalg.ldl_factor(varlib.tensor(np.tril(a)), hermitian=is_hermitian)
    assert (pivots < 0).any() == (n > 1)
    x = linalg.ldl_solve(factors, pivots, varlib.tensor(normal(n, 2)), hermitian=is_hermitian)
    assert_close(x, np.linalg.inv(a) @ normal(n, 2))


@pytest.mark.parametrize("pivot", [2**32 + 1, 1 - 2**32, 1 - 2**63])
def test_ldl_solve_refuses_pivots_beyond_int32(pivot):
    eye = varlib.eye(2)
    assert varlib.equal(linalg.ldl_solve(eye, varlib.tensor([1, 2]), eye), eye)
    with pytest.raises(RuntimeError, match="not pivots"):
        linalg.ldl_solve(eye, varlib.tensor([pivot, 2]), eye)


def drawn(dtype, *shape):
    return (normal(*shape) if "complex" in dtype else normal(*shape).real).astype(dtype)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("length", [32, 1100])
def test_a_long_dot_product_has_the_same_bits_in_any_layout(cpu_target, dtype, length):
    pairs = drawn(dtype, length, 2)
    a, b = varlib.tensor(pairs).unbind(1)
    assert (a @ b).item() == pytest.approx(pairs[:, 0].astype(complex) @ pairs[:, 1], 1e-5)
    assert a @ b == a.contiguous() @ b.contiguous()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("shape", [(53, 53), (70, 49), (49, 70), (30, 3), (9, 10)])
@pytest.mark.parametrize("pivot", [True, False])
def test_lu_by_halves(dtype, shape, pivot):
    a = drawn(dtype, *shape) + (0 if pivot else 20 * np.eye(*shape))
    p, lower, upper = varlib.linalg.lu(varlib.tensor(a), pivot=pivot)
    np.testing.assert_allclose((p @ lower if pivot else lower) @ upper, a, atol=1e-12)
    assert lower.abs().max() < 1.5
    a[:, min(shape) - 2] = 0
    assert varlib.linalg.lu_factor_ex(varlib.tensor(a), pivot=pivot).info == min(shape) - 1


@pytest.mark.parametrize("upper", [True, False])
@pytest.mark.parametrize("unit", [True, False])
@pytest.mark.parametrize("columns", [1, 5])
def test_triangular_systems_by_halves(upper, unit, columns):
    a, b = drawn("complex128", 37, 37) / 9 + 2 * np.eye(37), drawn("complex128", 37, columns)
    x = varlib.linalg.solve_triangular(*map(varlib.tensor, (a, b)), upper=upper, unitriangular=unit)
    if unit:
        np.fill_diagonal(a, 1)
    np.testing.assert_allclose((np.triu if upper else np.tril)(a) @ x.numpy(), b, atol=1e-12)
