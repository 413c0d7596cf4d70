"""Derivatives where a formula meets 0 / 0: coincident points, repeated values, empty batches."""

import numpy as np
import pytest

import varlib
from varlib import linalg
from varlib.autograd import grad
from varlib.autograd.functional import hessian
from varlib.nn import functional as F


def float64(values, **options):
    return varlib.tensor(np.float64(values), **options)


# Lengths of a point in the plane.
LENGTHS = {
    "norm": varlib.norm,
    "norms of rows": lambda x: varlib.stack([x, x.detach() + 1]).norm(dim=1)[0],
    "hypot": lambda x: x[0].hypot(x[1]),
    "std": lambda x: varlib.cat([x, -x]).std(correction=2),
    "pdist": lambda x: F.pdist(varlib.stack([x, x * 0]))[0],
    "cdist": lambda x: varlib.cdist(x[None], x.new_zeros(1, 2))[0, 0],
    "cdist by a product": lambda x: varlib.cdist(
        x[None], x.new_zeros(1, 2), compute_mode="use_mm_for_euclid_dist"
    )[0, 0],
}
# Functions of a length, and their second derivatives at 0.
PROFILES = [
    (lambda d: d**2, 2),
    (lambda d: (-(d / 2) * (d / 2)).exp(), -0.5),
    (lambda d: (1 + 3 * d) * (-3 * d).exp(), -9),
    (lambda d: d.clamp_min(1) ** 2, 0),
    (lambda d: d, 0),
]


@pytest.mark.parametrize("name", LENGTHS)
def test_curvature_of_a_smooth_function_of_a_length_of_zero(name, device):
    for profile, curvature in PROFILES:
        found = hessian(lambda x, f=profile: f(LENGTHS[name](x)), float64([0, 0], device=device))
        np.testing.assert_allclose(found.tolist(), curvature * np.eye(2), atol=1e-12)


@pytest.mark.parametrize("name", LENGTHS)
@pytest.mark.parametrize("mode", [varlib.enable_grad, varlib.no_grad, varlib.inference_mode])
def test_that_curvature_by_forward_mode(name, mode):
    for profile, curvature in PROFILES:
        found = mode()(varlib.func.hessian(lambda x, f=profile: f(LENGTHS[name](x))))(
            float64([0, 0])
        )
        np.testing.assert_allclose(found.tolist(), curvature * np.eye(2), atol=1e-12)


def test_that_curvature_is_differentiable():
    x, rate = float64([0, 0], requires_grad=True), float64(3, requires_grad=True)
    (slope,) = grad((rate * x.norm()) ** 2, x, create_graph=True)
    (curvature,) = grad(slope[0], x, create_graph=True)
    assert curvature.tolist() == [18, 0] and grad(curvature[0], rate)[0].item() == 12


def test_mixed_derivative_of_a_zeroth_power():
    found = hessian(lambda v: v[0] ** v[1], float64([4, 0]))
    assert found[0, 1].item() == found[1, 0].item() == 0.25


def test_embedding_scales_its_second_derivative_once():
    weight = float64([[1], [2]], requires_grad=True)
    rows = F.embedding(varlib.tensor([0, 0, 1]), weight, scale_grad_by_freq=True)
    (first,) = grad(rows.square().sum(), weight, create_graph=True)
    assert first.tolist() == [[2], [4]] and grad(first.sum(), weight)[0].tolist() == [[2], [2]]


def with_singular_values(values, rows, columns, turned):
    a = np.zeros((rows, columns))
    np.fill_diagonal(a, values)
    if not turned:
        return a
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.standard_normal((n, n)))[0] for n in a.shape)
    return left @ a @ (left if turned == "alike" else right).T


def truncation(a):
    u, s, vh = linalg.svd(a)
    return s[0] * u[:, :1] @ vh[:1]


def polar_factor(a):
    u, _, vh = linalg.svd(a, False)
    return u @ vh


def null_projection(a):
    vectors = linalg.svd(a).Vh[len(a) :]
    return vectors.T @ vectors


def top_eigenpair(a):
    values, vectors = linalg.eigh(a + a.T)
    return values[-1] * vectors[:, -1] ** 2 + values.sum()


def low_eigenspace(a):
    vectors = linalg.eigh(a + a.T).eigenvectors[:, :2]
    return vectors @ vectors.T


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("function", "values", "shape"),
    [
        (truncation, [3, 1, 1], (3, 3)),
        (truncation, [3, 0, 0], (4, 3)),
        (truncation, [3, 2, 0], (3, 5)),
        (polar_factor, [2, 2, 2], (4, 3)),
        (null_projection, [2, 1], (2, 4)),
        (top_eigenpair, [3, 1, 1], (3, 3)),
        (low_eigenspace, [3, 1, 1], (3, 3)),
    ],
)
def test_vectors_that_the_loss_does_not_tell_apart(function, values, shape, turned):
    is_symmetric = function in (top_eigenpair, low_eigenspace)
    a = with_singular_values(values, *shape, turned and ("alike" if is_symmetric else "apart"))
    assert varlib.autograd.gradcheck(function, float64(a, requires_grad=True))


@pytest.mark.parametrize("diagonal", [[3, 1, 1], [3, 0, 0]])
def test_a_limit_that_the_gradients_do_not_reveal_is_not_taken_for_zero(diagonal):
    a = float64(np.diag(diagonal), requires_grad=True)
    values, vectors = linalg.eigh(a)
    assert grad((vectors * values @ vectors.T).sum(), a)[0].isnan().any()


# Each takes an input with no samples, and a weight and a bias for its three channels.
LAYERS = {
    "batch_norm": lambda x, *p: F.batch_norm(x[..., 0], None, None, *p, training=True),
    "batch_norm of sequences": lambda x, *p: F.batch_norm(x, None, None, *p, training=True),
    "batch_norm of no shape": lambda x, *p: F.batch_norm(x.flatten(), None, None, *p, True),
    "instance_norm": lambda x, *p: F.instance_norm(x, None, None, *p),
    "instance_norm of no positions": lambda x, *p: F.instance_norm(
        x.transpose(0, 2), None, None, *p
    ),
    "group_norm": lambda x, *p: F.group_norm(x, 3, *p),
    "layer_norm": lambda x, *p: F.layer_norm(x.mT, [3], *p),
    "mse_loss": lambda x, w, b: F.mse_loss(x.mT * w, x.mT + b),
    "cross_entropy": lambda x, w, b: F.cross_entropy(
        x[..., 0] * w + b, x[:, 0, 0].long(), label_smoothing=0.1
    ),
}


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_an_empty_batch_gives_zero_gradients(name, create_graph, device):
    inputs = [varlib.ones(shape, device=device, requires_grad=True) for shape in ((0, 3, 2), 3, 3)]
    gradients = grad(LAYERS[name](*inputs).sum(), inputs, create_graph=create_graph)
    assert [g.tolist() for g in gradients] == [[], [0, 0, 0], [0, 0, 0]]
