"""The parts of distributions that are written in C agree with their plain definitions."""

from fractions import Fraction
from math import inf, log, nan, pi
from types import MappingProxyType

import pytest

import varlib
from varlib.autograd import grad, gradcheck, gradgradcheck
from varlib.distributions import Categorical, Distribution, Normal, constraints
from varlib.distributions.utils import broadcast_all, lazy_property
from varlib.testing import assert_close

RANGES = [
    constraints.real,
    constraints.boolean,
    constraints.positive,
    constraints.nonnegative,
    constraints.unit_interval,
    constraints.positive_integer,
    constraints.greater_than(0.1),
    constraints.greater_than(varlib.tensor(0.5)),
    constraints.less_than(1),
    constraints.independent(constraints.positive, 0),
    constraints.interval(-1, 0.1),
    constraints.interval(2, 1),
    constraints.half_open_interval(1, 1),
    constraints.half_open_interval(0, 2),
    constraints.integer_interval(0, 2),
]


@pytest.mark.parametrize("constraint", RANGES, ids=repr)
def test_the_quick_check_agrees_with_check(constraint):
    numbers = [-inf, -1, -0.0, 1e-50, 0.1, 0.5, 1, 1.5, 2, 3, 1e30, inf, nan]
    values = [
        varlib.tensor([1, x], dtype=dtype)
        for x in numbers
        for dtype in (varlib.float32, varlib.float64)
    ]
    values += [varlib.tensor([1, n]) for n in (-1, 0, 1, 2, 3)]
    for value in values:
        for view in value[1], value, value.expand(3, 2).T, value.repeat(2, 2)[:, 1::2]:
            assert constraint._holds(view) == bool(constraint.check(view).all()), view


def test_a_subclass_of_a_range_keeps_its_own_check():
    class BelowTen:
        def check(self, value):
            return super().check(value) & (value < 10)

    class Mixed(BelowTen, constraints.greater_than):
        pass

    class Direct(constraints.greater_than):
        def check(self, value):
            return value > 2 * self.lower_bound

    assert not Mixed(0)._holds(varlib.tensor(11.0))
    assert not Direct(1)._holds(varlib.tensor(1.5))


def test_broadcast_all():
    row = varlib.ones(3, dtype=varlib.float64, requires_grad=True)
    results = broadcast_all(Fraction(1, 2), varlib.tensor([[1], [2]]), row)
    assert [x.shape for x in results] == [(2, 3)] * 3
    assert [x.dtype for x in results] == [varlib.float64, varlib.int64, varlib.float64]
    assert results[0][1, 2] == 0.5 and grad(results[2].sum(), row)[0].tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match=r"\[2\] and \[3\]"):
        broadcast_all(varlib.ones(2), row)
    with pytest.raises(ValueError, match="str"):
        broadcast_all(row, "1")


def test_numbers_alone_go_to_the_default_device():
    row = varlib.ones(2)
    with varlib.device("meta"):
        assert [broadcast_all(1, x)[0].device.type for x in (2, row)] == ["meta", "cpu"]


def test_normal_log_prob():
    def log_prob(value, loc, scale):
        return Normal(loc, scale).log_prob(value)

    inputs = [varlib.rand(shape, dtype=varlib.float64) + 0.5 for shape in [(2, 3), (3,), ()]]
    value, loc, scale = (x.requires_grad_() for x in inputs)
    expected = -(((value - loc) / scale) ** 2) / 2 - scale.log() - log(2 * pi) / 2
    assert_close(log_prob(*inputs), expected)
    assert gradcheck(log_prob, inputs) and gradgradcheck(log_prob, inputs)

    total, slopes = log_prob(*inputs).sum(), grad(expected.sum(), inputs)
    value.detach().zero_(), loc.detach().zero_()
    assert_close(grad(total, inputs, retain_graph=True), slopes)
    assert_close(grad(total, inputs, create_graph=True), slopes)


def test_categorical_entropy_with_an_impossible_class():
    def entropy(x):
        return Categorical(logits=varlib.cat([x, x.new_tensor([-inf])])).entropy()

    x = varlib.tensor([0.3, -1, 2], dtype=varlib.float64, requires_grad=True)
    expected = -(x.softmax(0) * x.log_softmax(0)).sum()
    assert_close(entropy(x), expected)
    assert_close(grad(entropy(x), x, create_graph=True), grad(expected, x))
    assert gradcheck(entropy, [x]) and gradgradcheck(entropy, [x])


def test_parameters_are_checked_wherever_they_are_kept():
    class Kept(Distribution):
        arg_constraints = MappingProxyType(
            {"lazy": constraints.positive, "computed": constraints.real_vector}
        )
        computed = property(lambda self: self.given.log())
        lazy = lazy_property(lambda self: pytest.fail("a check must not compute it"))

        def __init__(self, given, **stored):
            vars(self).update(given=varlib.tensor(given), **stored)
            super().__init__()

    Kept([1.0])
    with pytest.raises(ValueError, match="computed must lie in"):
        Kept([-1.0])
    with pytest.raises(ValueError, match="computed must lie in"):
        Kept(1.0)
    with pytest.raises(ValueError, match="lazy must lie in"):
        Kept([1.0], lazy=varlib.tensor(0.0))
