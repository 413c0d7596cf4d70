"""The ways in which libraries extend the families."""

import pytest

import varlib
from varlib import distributions as dist, nn
from varlib.distributions import constraints
from varlib.distributions.utils import lazy_property

from .cases import CASES


class Tagged(dist.Normal):
    def __init__(self, loc, tag):
        self.tag = tag
        super().__init__(loc, 1)

    def expand(self, batch_shape, _instance=None):
        new = self._get_checked_instance(Tagged, _instance)
        new.tag = self.tag.expand(batch_shape)
        return super().expand(batch_shape, new)


def test_expand_fills_in_a_given_instance():
    wide = Tagged(0, varlib.tensor(7)).expand((3,))
    assert (type(wide), wide.tag.shape, wide.scale.shape) == (Tagged, (3,), (3,))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_expand_refuses_a_subclass_with_attributes_that_it_cannot_know(case):
    d = case.build(varlib)
    d.__class__ = plain = type("Plain", (type(d),), {})
    assert type(d.expand(d.batch_shape)) is plain
    d.__class__ = type("Own", (plain,), {"__init__": lambda self: None})
    with pytest.raises(NotImplementedError, match="Own has an __init__"):
        d.expand(d.batch_shape)


def test_expand_drops_what_a_users_family_has_cached():
    class Point(dist.Distribution):
        arg_constraints = {"at": constraints.real}

        def __init__(self, at):
            self.at = at
            super().__init__(at.shape)

        @lazy_property
        def twice(self):
            return 2 * self.at

    d = Point(varlib.tensor(1.0))
    assert (d.twice.shape, d.expand((3,)).twice.shape) == ((), (3,))


@pytest.mark.parametrize("family", [dist.Normal, dist.LogNormal, dist.Gumbel])
def test_sample_and_rsample_can_each_be_wrapped(family):
    class Shifted(family):
        def sample(self, shape=()):
            return super().sample(shape) + 100

        def rsample(self, shape=()):
            return super().rsample(shape) + 100

    assert 99 < Shifted(0, 0.01).sample() < 102


def test_a_subclass_can_skip_its_familys_constructor():
    class Own(dist.LogNormal):
        def __init__(self, base):
            super(dist.LogNormal, self).__init__(base, dist.ExpTransform())

    base = Tagged(3, varlib.tensor(7))
    wide = Own(base).expand((2,), object.__new__(Own))
    assert type(wide.base_dist) is Tagged and wide.loc.tolist() == [3, 3]


@pytest.mark.parametrize("d", [dist.LogNormal(0, 1), dist.HalfCauchy(1)], ids=str)
def test_parameters_follow_those_of_the_base(d):
    before = d.log_prob(varlib.tensor(1.0))
    d.base_dist.scale = varlib.tensor(9.0)
    assert d.scale == 9 and d.log_prob(varlib.tensor(1.0)) < before


def test_a_module_that_is_mixed_in_gets_constructed():
    class Learnt(dist.Transform, nn.Module):
        pass

    class Prior(dist.Normal, nn.Module):
        pass

    for mixed in Learnt(), Prior(0, 1):
        mixed.weight = nn.Parameter(varlib.ones(1))
        assert list(mixed.state_dict()) == ["weight"]


def test_dependent_constraints():
    assert constraints.is_dependent(dist.Uniform.support) and dist.Uniform.support.event_dim == 0
    assert not constraints.is_dependent(dist.Uniform(0, 1).support)
    assert constraints.dependent(is_discrete=True).is_discrete
    with pytest.raises(NotImplementedError, match="event_dim"):
        constraints.dependent.event_dim  # noqa: B018
    with pytest.raises(ValueError, match="cannot be checked"):
        constraints.dependent.check(varlib.ones(1))
