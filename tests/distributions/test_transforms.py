"""Transforms invert, stay in their codomains and know their Jacobians."""

import copy
import gc
import pickle
import weakref

import pytest

import varlib
from varlib import distributions as dist
from varlib.distributions import biject_to, constraints, transform_to
from varlib.distributions.utils import tril_matrix_to_vec, vec_to_tril_matrix
from varlib.testing import assert_close

from .cases import CASES, input_for, transform_cases

TRANSFORMS = transform_cases(varlib)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_the_inverse(name):
    transform, shape = TRANSFORMS[name]
    x = input_for(varlib, transform, shape)
    y = transform(x)
    assert (y.shape, x.shape) == (transform.forward_shape(shape), transform.inverse_shape(y.shape))
    assert name == "cat of vectors" or transform.codomain.check(y).all()
    assert_close(transform(transform.inv(y)), y)
    if transform.bijective:
        assert_close(transform.inv(y), x)
    inverse = transform.inv
    assert inverse.inv is transform and transform.inv is inverse
    for twin in copy.deepcopy(inverse), pickle.loads(pickle.dumps(inverse)):
        assert_close(twin.inv(x), y)


@pytest.mark.parametrize("name", [name for name, (t, _) in TRANSFORMS.items() if t.bijective])
def test_the_jacobian(name):
    transform, shape = TRANSFORMS[name]

    def free_part(x):
        y = transform(x)
        return tril_matrix_to_vec(y, -1) if name == "correlation" else y[..., : x.shape[-1]]

    x = input_for(varlib, transform, shape)
    jacobian = varlib.func.jacrev(transform if name == "reshape" else free_part)(x)
    found = transform.log_abs_det_jacobian(x, transform(x))
    assert found.shape == shape[: len(shape) - transform.domain.event_dim]
    assert_close(found.sum(), jacobian.reshape(x.numel(), -1).slogdet().logabsdet)
    assert_close(transform.inv.log_abs_det_jacobian(transform(x), x), -found)


def test_a_cache_inverts_what_rounding_has_lost():
    x = varlib.tensor([30.0])
    plain = dist.ComposeTransform([dist.AffineTransform(0, 2), dist.TanhTransform()])
    cached = plain.with_cache()
    assert plain.inv(plain(x)).isinf() and cached.inv(cached(x)) is x
    with pytest.raises(ValueError, match="cache_size"):
        dist.ExpTransform(2)


def test_an_inverse_makes_no_cycle():
    gc.disable()
    try:
        for make in dist.ExpTransform, lambda: dist.ComposeTransform([dist.ExpTransform()]):
            inverse = make().inv
            original = weakref.ref(inverse.inv)
            del inverse
            assert original() is None
    finally:
        gc.enable()


def test_an_affine_jacobian_counts_every_element_of_an_event():
    transform, x = dist.AffineTransform(0, varlib.tensor([2.0]), event_dim=1), varlib.zeros(3)
    assert_close(transform.log_abs_det_jacobian(x, transform(x)).exp(), varlib.tensor(8.0))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_registries_reach_every_continuous_set(case):
    d = case.build(varlib)
    sets = {**d.arg_constraints, "value": d.support}
    for name, constraint in sets.items():
        if not constraint.is_discrete and case.family not in (
            "MixtureSameFamily",
            "GeneralizedPareto",
        ):
            value = d.sample() if name == "value" else getattr(d, name)
            transform = transform_to(constraint)
            free = transform.inv(value)
            assert_close(transform(free), value)
            assert constraint.check(transform(varlib.randn_like(free))).all()


def test_registering():
    registry = dist.constraint_registry.ConstraintRegistry()
    registry.register(constraints.positive)(lambda c: dist.SoftplusTransform())
    assert registry(constraints.greater_than(3)) == dist.SoftplusTransform()
    with pytest.raises(TypeError, match="Constraint"):
        registry.register(int, lambda c: None)
    with pytest.raises(NotImplementedError, match="LowerCholesky"):
        biject_to(constraints.lower_cholesky)


@pytest.mark.parametrize("diag", range(-3, 4))
def test_triangles_and_vectors(diag):
    matrices = varlib.rand(2, 4, 4)
    assert varlib.equal(
        vec_to_tril_matrix(tril_matrix_to_vec(matrices, diag), diag), matrices.tril(diag)
    )
    with pytest.raises(ValueError, match="fill a triangle"):
        vec_to_tril_matrix(varlib.ones(2), diag)


@pytest.mark.parametrize(
    "case", [c for c in CASES if isinstance(c.build(varlib), dist.TransformedDistribution)], ids=str
)
def test_a_family_is_its_base_after_its_transforms(case):
    d = case.build(varlib)
    plain = dist.TransformedDistribution(d.base_dist, d.transforms)
    x = d.sample((3,))
    varlib.manual_seed(0)
    assert_close(plain.sample((3,)), x)
    if not case.family.startswith("Half"):
        assert_close(plain.log_prob(x), d.log_prob(x))
    assert d.expand((2, *d.batch_shape)).base_dist.batch_shape == (2, *d.batch_shape)


def test_the_base_is_expanded_and_regrouped():
    maps = [dist.AffineTransform(varlib.zeros(4, 3), 1), dist.StickBreakingTransform()]
    d = dist.TransformedDistribution(dist.Normal(varlib.zeros(3), 1), maps)
    assert (d.batch_shape, d.event_shape, d.base_dist.event_shape) == ((4,), (4,), (3,))
    with pytest.raises(ValueError, match="need 1 dimensions"):
        dist.TransformedDistribution(dist.Normal(0, 1), maps)
    with pytest.raises(ValueError, match="a Transform"):
        dist.TransformedDistribution(dist.Normal(0, 1), varlib.exp)


def test_registries_are_pickled_by_name_and_copied_apart():
    assert pickle.loads(pickle.dumps([biject_to, transform_to])) == [biject_to, transform_to]
    twin = copy.deepcopy(biject_to)
    twin.register(constraints.positive, lambda _: "replaced")
    assert twin(constraints.positive) == "replaced" != biject_to(constraints.positive)
