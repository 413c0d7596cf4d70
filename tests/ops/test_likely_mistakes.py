"""Calls that are probably not what was meant warn or raise, and their neighbours are silent."""

import warnings

import pytest

import varlib
from varlib import ones
from varlib.nn import functional as F

# The mistake, a phrase of its warning, and a similar call that is fine.
MISTAKES = {
    "var": (lambda: ones(1).var(), "degrees of freedom", lambda: ones(1).var(correction=0)),
    "std": (lambda: ones(3, 1).std(1), "degrees of freedom", lambda: ones(3, 1).std(0)),
    "cov": (lambda: ones(2, 1).cov(), "degrees of freedom", lambda: ones(2, 2).cov()),
    "weighted cov": (
        lambda: ones(2).cov(aweights=varlib.tensor([1.0, 0])),
        "degrees of freedom",
        lambda: ones(2).cov(aweights=ones(2)),
    ),
    "corrcoef": (lambda: ones(2, 1).corrcoef(), "degrees of freedom", lambda: ones(2).corrcoef()),
    "cross": (
        lambda: ones(3, 3).cross(ones(3, 3)),
        "takes dim 0",
        lambda: ones(2, 3).cross(ones(2, 3)),
    ),
    "meshgrid": (
        lambda: varlib.meshgrid(ones(2), ones(2)),
        "indexing",
        lambda: varlib.cartesian_prod(ones(2), ones(2)),
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_likely_mistake_warns_at_the_callers_line(name):
    mistake, phrase, fine = MISTAKES[name]
    with pytest.warns(UserWarning, match=phrase) as caught:
        mistake()
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fine()
        with pytest.raises(UserWarning):
            mistake()


def test_group_norm_refuses_a_single_value():
    with pytest.raises(ValueError, match="only 1 value"):
        F.group_norm(ones(1, 3), 3)


def test_addr_refuses_to_truncate_a_factor():
    x = ones(1, dtype=varlib.int64)
    with pytest.raises(RuntimeError, match="whole beta and alpha"):
        varlib.addr(x, x, x, alpha=0.5)


def test_cross_takes_the_first_dimension_of_size_three():
    a, b = varlib.eye(3), varlib.arange(9.0).view(3, 3)
    with pytest.warns(UserWarning):
        assert varlib.equal(a.cross(b), a.cross(b, 0))
