"""Every family and transform under `compile`, `vmap` and forward mode."""

import pytest

import varlib
from varlib.testing import assert_close

from .cases import CASES, input_for, transform_cases

TRANSFORMS = transform_cases(varlib)


def assert_replays(function, *args):
    compiled = varlib.compile(function)
    for seed in range(5):
        varlib.manual_seed(seed)
        found = compiled(*args)
    varlib.manual_seed(seed)
    assert_close(found, function(*args))
    assert varlib.compiler.explain(compiled).replayed, varlib.compiler.explain(compiled)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_family_replays(case):
    given = case.build(varlib).sample()

    def step(leaves):
        d = case.build(varlib, leaves)
        d = d.expand((2, *d.batch_shape))
        if case.family == "VonMises":  # whose number of rejections differs from call to call
            return d.log_prob(given)
        return d.log_prob(d.rsample() if d.has_rsample else d.sample())

    assert_replays(step, case.leaves(varlib))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_family_under_vmap_and_jvp(case):
    every = [case.leaves(varlib, factor=factor) for factor in (1, 0.9)]
    x = case.build(varlib, every[0]).sample()
    moving = {name: leaf for name, leaf in every[0].items() if leaf.requires_grad}

    def build(leaves):
        return case.build(varlib, every[0] | leaves)

    def density(leaves):
        return build(leaves).log_prob(x).sum()

    stacked = {name: varlib.stack([leaves[name] for leaves in every]) for name in moving}
    assert_close(varlib.vmap(density)(stacked), varlib.stack([density(one) for one in every]))
    draws = varlib.vmap(lambda leaves: build(leaves).sample(), randomness="different")(stacked)
    assert build(every[1]).log_prob(draws[1]).isfinite().all()

    slopes = varlib.func.grad(density)(moving)
    expected = sum((slopes[name] * moving[name]).sum() for name in moving)
    assert_close(varlib.func.jvp(density, (moving,), (moving,))[1], expected)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_that_outlives_the_call(name):
    transform, shape = TRANSFORMS[name]

    def there_and_back(x):
        y = transform(x)
        return transform.inv(y), transform.log_abs_det_jacobian(x, y) if transform.bijective else y

    x = input_for(varlib, transform, shape)
    assert_replays(there_and_back, x)
    assert_close(
        [both[1] for both in varlib.vmap(there_and_back)(varlib.stack([x, x]))], there_and_back(x)
    )
