"""Products, solvers and factorizations of complex matrices, and eig, against NumPy.

A gradient is checked through the real and imaginary parts, and so is a real function's.
"""

import numpy as np
import pytest

import varlib
from varlib import linalg

from .cases import seeded
from .compare import as_tuple
from .gradcheck import check_first_order, check_second_order


def normal(*shape, key=0):
    rng = seeded(shape, key)
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def regular(*shape):
    return normal(*shape) / shape[-1] + 2j * np.roll(np.eye(*shape[-2:]), 1, 0)


def adjoint(x):
    return np.swapaxes(x, -1, -2).conj()


def definite(*shape):
    x = regular(*shape)
    return x @ adjoint(x) + np.diag(np.arange(shape[-1]))


def assert_close(results, expected, tolerance=1e-10):
    for result, want in zip(as_tuple(results), as_tuple(expected), strict=True):
        assert result.is_complex() == np.iscomplexobj(want)
        want = np.asarray(want)
        limit = tolerance * np.abs(want).max(initial=1)
        np.testing.assert_allclose(result.detach().cpu().numpy(), want, rtol=0, atol=limit)


def as_real(x):
    return varlib.view_as_real(x) if x.is_complex() else x


def check_derivatives(function, *arrays):
    """Both modes to second order, and a batch against its samples."""

    def of_parts(*parts):
        results = as_tuple(function(*map(varlib.view_as_complex, parts)))
        return varlib.cat([as_real(result).flatten() for result in results])

    parts = [np.stack([x.real, x.imag], -1) for x in arrays]
    for check in (check_first_order, check_second_order):
        check(lambda tensors: of_parts(*tensors), parts, seeded(len(arrays)))
    primals = tuple(map(varlib.tensor, parts))
    tangents = tuple(varlib.tensor(normal(*x.shape, key=1).real) for x in parts)
    by_reverse = varlib.autograd.functional.jvp(of_parts, primals, tangents)[1]
    assert_close(varlib.func.jvp(of_parts, primals, tangents)[1], by_reverse.numpy(), 1e-9)
    batched = varlib.vmap(of_parts)(*(varlib.stack([0.9 * x, x]) for x in primals))
    assert_close(batched[1], of_parts(*primals).numpy())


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


A, B, V = regular(2, 3, 3), normal(3, 2), normal(3)
TALL, WIDE = regular(4, 2), regular(2, 4)
FUNCTIONS = {
    "vdot": (varlib.vdot, np.vdot, V, V[::-1] + 1),
    "vecdot": (linalg.vecdot, lambda a, b: (a.conj() * b).sum(-1), A, V),
    "cross": (linalg.cross, np.cross, A[0], A[1]),
    "linear": (varlib.nn.functional.linear, lambda x, w, b: x @ w.T + b, A, B.T, V[:2]),
    "addmm": (
        lambda c, a, b: varlib.addmm(c, a, b, beta=1 + 2j, alpha=3j),
        lambda c, a, b: (1 + 2j) * c + 3j * a @ b,
        *(B, A[0], B),
    ),
    "einsum": (
        lambda a, b: varlib.einsum("bij,jk->ki", a, b),
        lambda a, b: np.einsum("bij,jk->ki", a, b),
        *(A, B),
    ),
    "solve": (linalg.solve, lambda a, b: np.linalg.inv(a) @ b, A, B),
    "solve_triangular": (
        lambda a, b: linalg.solve_triangular(a, b, upper=True),
        lambda a, b: np.linalg.inv(np.triu(a)) @ b,
        *(definite(3, 3), B),
    ),
    "inv": (linalg.inv, np.linalg.inv, A),
    "det": (linalg.det, np.linalg.det, A),
    "det of a singular matrix": (linalg.det, np.linalg.det, A[0] * [1, 0, 1]),
    "slogdet": (linalg.slogdet, lambda a: tuple(np.linalg.slogdet(a)), A),
    "logdet": (varlib.logdet, lambda a: np.log(np.linalg.det(a)), A),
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
    "lu": (lambda a: linalg.multi_dot(list(linalg.lu(a))), np.asarray, WIDE),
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
    **{
        f"{name} of a {kind} matrix": (function, reference, a)
        for kind, a in [("tall", TALL + normal(4, 2)), ("wide", WIDE + normal(2, 4))]
        for name, function, reference in [
            (
                "svd",
                lambda a: (lambda u, s, vh: (u @ vh, s))(*linalg.svd(a, False)),
                lambda a: (lambda u, s, vh: (u @ vh, s))(*np.linalg.svd(a, False)),
            ),
            ("qr", linalg.qr, lambda a: tuple(np.linalg.qr(a))),
            ("pinv", linalg.pinv, np.linalg.pinv),
        ]
    },
    "lstsq": (
        lambda a, b: linalg.lstsq(a, b).solution,
        lambda a, b: np.linalg.pinv(a) @ b,
        *(TALL, normal(4)),
    ),
    "householder_product": (
        lambda a, tau: linalg.householder_product(a, tau),
        lambda *_: np.linalg.qr(TALL)[0],
        *(np.linalg.qr(TALL, "raw")[0].T, np.linalg.qr(TALL, "raw")[1]),
    ),
    "matrix_exp": (
        lambda a: linalg.matrix_exp(a) @ linalg.matrix_exp(-a / 2) @ linalg.matrix_exp(-a / 2) @ a,
        np.asarray,
        A[0],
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
    "cond": (linalg.cond, np.linalg.cond, normal(3, 3)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_derivatives(name):
    function, reference, *arrays = FUNCTIONS[name]
    expected = reference(*arrays)
    assert_close(function(*map(varlib.tensor, arrays)), expected)
    single = as_tuple(function(*(varlib.tensor(x).cfloat() for x in arrays)))
    assert {x.dtype.to_real() for x in single} == {varlib.float32}
    assert_close(single, expected, 2e-5)
    check_derivatives(function, *arrays)


@pytest.mark.usefixtures("nvrtc")
def test_a_device_works_through_the_cpu():
    a, b = varlib.tensor(A).cuda(), varlib.tensor(B).cuda()
    results = (a @ b, linalg.solve(a, b), linalg.eigvals(a), varlib.fft.fft(b))
    assert all(x.is_cuda for x in results)
    assert_close(results, (A @ B, np.linalg.inv(A) @ B, np.linalg.eigvals(A), np.fft.fft(B)))


@pytest.mark.parametrize("name", ["addmm", "solve", "slogdet", "lu_solve", "eig"])
def test_a_compiled_function_replays(name):
    function, reference, *arrays = FUNCTIONS[name]
    compiled = varlib.compile(function, fullgraph=True)
    for scale in (1, 0.9, 0.8, 0.7, 0.6):
        scaled = [scale * x for x in arrays]
        results = compiled(*(varlib.tensor(x, requires_grad=True) for x in scaled))
        assert_close(results, reference(*scaled))


# Larger matrices, which NumPy takes, except under vmap.


def test_large_matrices_agree_with_their_batches():
    a = definite(70, 70)
    x = varlib.tensor(a)
    for name in "inv cholesky slogdet eigvalsh svdvals".split():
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
