"""Linear algebra beyond the records: singular matrices, symmetric gradients and large sizes."""

import itertools
import pickle

import numpy as np
import pytest

import varlib
from varlib import linalg

from .cases import normal, seeded
from .compare import Tolerance, as_tuple, assert_matches
from .gradcheck import check_first_order, check_second_order
from .layouts import laid_out, stepped, transposed
from .records.matrices import Dominant, Regular, cholesky_inverse, solve, solve_triangular
from .samples import ANY

SOLVED = Tolerance(relative=256, absolute=4096)
# Orders for the plain loops, and for the blocked algorithms or LAPACK.
SMALL, LARGE = 4, 99


def made(kind, *shape):
    return kind(*shape).make(seeded(kind.__name__, shape), np.dtype("float64"), ANY)


def check_gradients(function, *arrays):
    for check in (check_first_order, check_second_order):
        check(lambda tensors: function(*tensors), list(arrays), seeded(len(arrays)))


def gradient_of(function, values):
    x = varlib.tensor(values, dtype=varlib.float64, requires_grad=True)
    return varlib.autograd.grad(function(x).sum(), x, create_graph=True)[0], x


# Ops that read one triangle.


def symmetric_part(x):
    return (x + x.mT) / 2


@pytest.mark.parametrize("upper", [False, True])
def test_gradients_of_the_cholesky_family(upper):
    a, b = made(Dominant, 2, 4, 4), normal(4, 3)
    triangle = varlib.triu if upper else varlib.tril
    check_gradients(lambda a: linalg.cholesky(symmetric_part(a), upper=upper), a)
    check_gradients(lambda a, b: varlib.cholesky_solve(b, triangle(a), upper), a, b)
    check_gradients(lambda a: varlib.cholesky_inverse(triangle(a), upper), a)


def test_the_gradient_of_cholesky_is_symmetric():
    gradient, _ = gradient_of(linalg.cholesky, made(Dominant, 5, 5))
    assert_matches(gradient, gradient.mT, SOLVED)


# Singular and indefinite matrices.


@pytest.mark.parametrize("n", [SMALL, LARGE])
@pytest.mark.parametrize(
    ("name", "complaint"),
    [("solve", "singular: pivot 3"), ("inv", "singular: pivot 3"), ("cholesky", "of order 3")],
)
def test_a_bad_matrix_is_named(name, complaint, n):
    a = varlib.eye(n).repeat(2, 1, 2, 1, 1)
    a[1, 0, 0, 2, 2] = 0
    right = [varlib.ones(3, 1, n, 1)] if name == "solve" else []  # broadcasts the batch
    with pytest.raises(linalg.LinAlgError, match=f"linalg.{name}: batch element 2 .*{complaint}"):
        getattr(linalg, name)(a, *right)
    extended = getattr(linalg, f"{name}_ex")
    assert extended(a, *right).info.tolist() == [[[0, 0]], [[3, 0]]]
    with pytest.raises(linalg.LinAlgError, match=complaint):
        extended(a, *right, check_errors=True)


@pytest.mark.parametrize("n", [SMALL, LARGE])
def test_nan_is_not_positive_definite(n):
    a = varlib.eye(n)
    a[2, 1] = float("nan")
    with pytest.raises(linalg.LinAlgError, match="order 3"):
        linalg.cholesky(a)


def test_the_error_is_a_runtime_error_and_crosses_processes():
    error = pickle.loads(pickle.dumps(linalg.LinAlgError("singular")))
    assert type(error) is linalg.LinAlgError
    assert isinstance(error, RuntimeError)


def test_a_tiny_leading_element_is_not_the_pivot():
    a = varlib.tensor([[1e-30, 1], [1, 1]], dtype=varlib.float64)
    assert linalg.solve(a, varlib.tensor([1, 2], dtype=varlib.float64)).tolist() == [1, 1]


def leibniz_determinant(a):
    """A polynomial in the elements, whose derivatives cannot go wrong."""
    total = 0
    for order in itertools.permutations(range(len(a))):
        inversions = sum(i > j for i, j in itertools.combinations(order, 2))
        elements = varlib.stack([a[row, column] for row, column in enumerate(order)])
        total = total + (-1) ** inversions * elements[0] * elements[1] * elements[2]
    return total


@pytest.mark.parametrize(
    "values",
    [
        [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
        [[0, 2, 3], [0, 5, 6], [0, 8, 1]],
        [[1, 2, 3], [2, 4, 6], [3, 6, 9]],
        [[0, 0, 0], [0, 0, 0], [0, 0, 0]],
    ],
)
def test_det_has_three_derivatives_at_a_singular_matrix(values):
    def derivatives(function):
        first, x = gradient_of(function, values)
        found = [first]
        for weights in map(varlib.tensor, normal(2, 3, 3)):
            found += varlib.autograd.grad(found[-1], x, weights, create_graph=True)
        return found

    assert_matches(derivatives(linalg.det), derivatives(leibniz_determinant), SOLVED)


def test_slogdet_does_not_overflow():
    sign, logabsdet = result = linalg.slogdet(varlib.eye(41, dtype=varlib.float64) * -1e20)
    assert (sign.item(), logabsdet.item()) == (-1, pytest.approx(41 * np.log(1e20)))
    assert (result.sign, result.logabsdet) == (sign, logabsdet)


# Large matrices.


@pytest.mark.parametrize(("layout", "dtype"), [(transposed, "float32"), (stepped, "float64")])
def test_large_matrices(layout, dtype):
    def check(function, reference, *arrays, **options):
        arrays = [x.astype(dtype) for x in arrays]
        expected = reference(*[x.astype("float64") for x in arrays], **options)
        actual = function(*[laid_out(x, layout) for x in arrays], **options)
        assert_matches(actual, tuple(np.asarray(x, dtype) for x in as_tuple(expected)), SOLVED)

    a, dominant = made(Regular, 2, LARGE, LARGE), made(Dominant, 2, LARGE, LARGE)
    for b in (normal(LARGE), normal(LARGE, 3), normal(2, LARGE), normal(3, 2, LARGE, 2)):
        check(linalg.solve, solve, a, b)
    check(linalg.solve, solve, a[0], normal(3, 2, LARGE, 2))
    check(linalg.inv, np.linalg.inv, a)
    check(linalg.det, np.linalg.det, a / 2)
    check(linalg.slogdet, np.linalg.slogdet, a[0])
    check(linalg.cholesky, np.linalg.cholesky, dominant)
    b = normal(LARGE, 5)
    for upper, unit in itertools.product([False, True], repeat=2):
        check(
            linalg.solve_triangular, solve_triangular, dominant, b, upper=upper, unitriangular=unit
        )
    check(varlib.cholesky_solve, lambda b, factor: cholesky_inverse(factor) @ b, b, dominant)


def test_gradients_of_large_matrices():
    def likelihood(tensors):
        a, b = symmetric_part(tensors[0]), tensors[1]
        white = linalg.solve_triangular(linalg.cholesky(a), b, upper=False)
        return white, linalg.solve(a, b), a.logdet(), (a / 2.3).det()

    check_first_order(likelihood, [made(Dominant, LARGE, LARGE), normal(LARGE, 2)], seeded())


# eigh, svd and what follows from them.


def test_gradients_of_symmetric_decompositions():
    a = made(Dominant, 2, 4, 4)
    check_gradients(lambda a: linalg.eigh(symmetric_part(a)), a)
    check_gradients(lambda a: linalg.eigvalsh(symmetric_part(a)), a)
    check_gradients(lambda a: linalg.pinv(symmetric_part(a), hermitian=True), a)


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (linalg.eigvalsh, np.eye(3)),
        (lambda a: linalg.svd(a).S, np.eye(3)),
        (linalg.pinv, -np.ones((3, 3))),
    ],
)
def test_repeated_values_spoil_only_the_gradients_of_vectors(function, slope):
    assert_matches(gradient_of(function, np.eye(3))[0], slope, SOLVED)


def test_pinv_of_low_rank():
    left, right = normal(5, 2), normal(2, 4)
    a = varlib.tensor(left @ right)
    assert linalg.matrix_rank(a) == 2
    assert_matches(linalg.pinv(a), np.linalg.pinv(right) @ np.linalg.pinv(left), SOLVED)
    check_gradients(lambda left, right: linalg.pinv(left @ right), left, right)


def test_tolerances_of_rank():
    a = varlib.tensor([100, -1, 1e-6]).diag()
    assert linalg.matrix_rank(a) == linalg.matrix_rank(a, hermitian=True) == 2
    assert linalg.matrix_rank(a, atol=1e-7) == 3  # which turns the default rtol off
    assert linalg.matrix_rank(a, atol=1e-7, rtol=0.1) == 1
    assert linalg.matrix_rank(a.expand(2, 3, 3), varlib.tensor([0.5, 2])).tolist() == [2, 1]


@pytest.mark.parametrize("shape", [(1, 1), (2, 8, 8), (3, 7), (30, 2), (64, 64), (40, 64), (65, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_factors_have_the_signs_of_numpy_at_every_size(shape, dtype):
    if dtype is np.float32:  # from order 24 it has single precision, and NumPy never does
        shape = (*shape[:-2], min(shape[-2], 23), shape[-1])
    a = normal(*shape).astype(dtype)
    square = a[..., : min(shape[-2:]), : min(shape[-2:])]
    cases = [("svd", a, full) for full in (True, False)]
    cases += [("qr", a, mode) for mode in ("reduced", "complete")]
    cases += [("eigh", square, triangle) for triangle in "LU"]
    for name, x, option in cases:
        found = getattr(linalg, name)(varlib.tensor(x.swapaxes(-1, -2).copy()).mT, option)
        for ours, theirs in zip(found, getattr(np.linalg, name)(x, option), strict=True):
            np.testing.assert_allclose(ours.numpy(), theirs, 1e-6, 1e-6)
            assert ours.shape == theirs.shape


def test_svd_names_a_matrix_that_is_not_finite():
    a = varlib.ones(3, 3, 3)
    a[1, 0, 0] = float("inf")
    with pytest.raises(linalg.LinAlgError, match=r"linalg\.svdvals: batch element 1"):
        linalg.svdvals(a)


@pytest.mark.parametrize("mode", ["r", "complete"])
def test_qr_refuses_a_gradient_that_does_not_exist(mode):
    with pytest.raises(RuntimeError, match="has no derivative"):
        gradient_of(lambda a: linalg.qr(a, mode).R, normal(3, 2))


def test_gradients_of_lstsq():
    a, b = made(Regular, 2, 5, 3), normal(2, 5, 2)
    check_gradients(lambda a, b: linalg.lstsq(a, b, driver="gelsd")[:2], a, b)


def test_lstsq_fits_an_ill_conditioned_polynomial():
    powers = varlib.tensor(np.vander(np.linspace(0, 1, 40), 12))
    values = powers.sum(1)
    assert (powers @ linalg.lstsq(powers, values).solution - values).abs().max() < 1e-13


# Norms and distances.


@pytest.mark.parametrize("p", [2, 1, 3, 0.5, -1, float("inf")])
def test_a_norm_has_gradient_zero_at_zero(p):
    values = [[0, 0], [0, -2]]
    expected = [[0, 0], [0, 0 if p < 0 else pytest.approx(-1)]]
    gradient, x = gradient_of(lambda x: x.norm(p, 1), values)
    assert gradient.tolist() == expected
    assert varlib.autograd.grad(x.norm(p, 1).sum(), x)[0].tolist() == expected
    if gradient.requires_grad:
        assert varlib.autograd.grad(gradient.sum(), x)[0].isfinite().all()


def test_a_float32_norm_survives_squares_that_float32_cannot_hold():
    norms = varlib.tensor([[3e30, 4e30], [3e-30, 4e-30]]).norm(dim=1)
    assert norms.tolist() == pytest.approx([5e30, 5e-30], rel=1e-6, abs=0)


@pytest.mark.parametrize("mode", ["use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"])
def test_points_that_coincide_add_nothing_to_the_gradient_of_cdist(mode):
    gradient, _ = gradient_of(lambda x: varlib.cdist(x, x, compute_mode=mode), [[0, 0], [3, 4]])
    assert_matches(gradient, np.array([[-1.2, -1.6], [1.2, 1.6]]), SOLVED)


def test_weighted_covariance():
    x, counts, weights = normal(3, 5), np.array([1, 2, 0, 3, 1]), np.linspace(0.5, 2, 5)
    given = {"fweights": varlib.tensor(counts), "aweights": varlib.tensor(weights)}
    expected = np.cov(x, fweights=counts, aweights=weights)
    assert_matches(varlib.cov(varlib.tensor(x), **given), expected, SOLVED)
    for name, good in given.items():
        for bad in (-good, good[1:], good * 0, good.bool()):
            with pytest.raises(RuntimeError, match=r"cov: .*weights"):
                varlib.cov(varlib.tensor(x), **{name: bad})


# einsum and matrix_exp.


def test_einsum_agrees_with_numpy_on_random_equations():
    rng = seeded("einsum")
    sizes = dict(zip("abcDE", (2, 3, 1, 4, 2), strict=True))
    for _ in range(300):
        words = [
            "".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 7))
        ]
        used = rng.permutation(sorted(set("".join(words))))
        output = "->" + "".join(used[: rng.integers(len(used) + 1)])
        equation = ",".join(words) + (output if rng.random() < 0.7 else "")
        arrays = [rng.integers(-3, 4, [sizes[letter] for letter in word]) for word in words]
        actual = varlib.einsum(equation, *map(varlib.tensor, arrays))
        assert actual.tolist() == np.einsum(equation, *arrays).tolist(), equation


def test_einsum_promotes_where_it_sums_no_products():
    scale = varlib.tensor(2, dtype=varlib.float64)
    assert varlib.einsum(",i", scale, varlib.ones(2)).dtype == varlib.float64


def test_einsum_of_one_operand_is_a_view():
    x = varlib.zeros(2, 2)
    varlib.einsum("ii->i", x).fill_(1)
    assert x.tolist() == [[1, 0], [0, 1]]
    assert varlib.einsum("ij", x)._base is x


def test_einsum_avoids_a_large_intermediate():
    """From the left, the first product would have 10**20 elements, more than any shape can."""
    tall, vector = varlib.ones(10**10, 1, device="meta"), varlib.ones(10**10, device="meta")
    assert varlib.einsum("ij,kj,k->i", tall, tall, vector).shape == (10**10,)


def test_matrix_exp_scales_each_matrix_by_its_own_norm():
    angles = np.array([0, 1e-9, 1, 100])[:, None, None]
    turn = np.array([[0.0, -1], [1, 0]])
    expected = np.cos(angles) * np.eye(2) + np.sin(angles) * turn
    assert_matches(linalg.matrix_exp(varlib.tensor(angles * turn)), expected, SOLVED)
    assert not linalg.matrix_exp(varlib.full((2, 2), float("inf"))).isfinite().any()


@pytest.mark.usefixtures("cpu_target")
def test_matrices_that_numpy_might_take_batch_under_vmap():
    a = made(Regular, 2, LARGE, LARGE)
    results = varlib.vmap(lambda x: linalg.inv(x @ x))(varlib.tensor(a))
    assert_matches(results, np.linalg.inv(a @ a), SOLVED)
