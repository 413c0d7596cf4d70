"""Likely mistakes get the warnings that PyTorch gives, and correct uses get none."""

import copy

import pytest
from support import run_python

import varlib
from variable.helpers import leaf
from varlib.utils.checkpoint import checkpoint_sequential

pytestmark = pytest.mark.filterwarnings("error")


def test_reading_the_grad_of_a_result():
    w = leaf([1.0])
    y = w * 2
    y.backward(retain_graph=True)
    w.grad = None
    with pytest.warns(UserWarning, match="not a leaf"):
        assert y.grad is None
    y.retain_grad()
    assert y.grad is None and w.grad is None and w.detach().grad is None


def test_copying_a_variable_out_of_its_graph():
    w = leaf([1.0])
    for make in varlib.tensor, w.new_tensor:
        with pytest.warns(UserWarning, match="cuts the copy from the graph"):
            assert not make(w).requires_grad
        make(w.detach())
        varlib.no_grad(make)(w)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("math.exp(w), float(w)", "became a Python number"),
        ("varlib.tensor([w, w])", "became a Python number"),
        ("varlib.ones(2, 2, 2).T, varlib.ones(2).T", "reverses all the dimensions"),
    ],
)
def test_warnings_that_are_given_once(mistake, words):
    output = run_python(f"""
        import math, warnings, varlib
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *rest: print(message)
        w = varlib.ones((), requires_grad=True)
        w.item(), int(w), format(w, ".1f"), float(w.detach()), varlib.eye(2).T
        with varlib.no_grad():
            float(w)
        print("quiet so far")
        {mistake}
    """)
    quiet, warning = output.splitlines()
    assert quiet == "quiet so far" and words in warning


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: varlib.nn.KLDivLoss()(varlib.zeros(2), varlib.ones(2)),
        lambda: varlib.nn.Dropout2d()(varlib.ones(2, 2, 2)),
        lambda: varlib.autograd.gradgradcheck(lambda x: x * 0, varlib.ones(1, requires_grad=True)),
        lambda: checkpoint_sequential([abs, abs], 2, leaf([1.0])),
    ],
)
def test_a_warning_points_at_the_users_line(mistake):
    with pytest.warns(UserWarning) as caught:
        mistake()
    assert {warning.filename for warning in caught} == {__file__}


def test_copying_a_result_does_not_read_its_grad():
    assert copy.copy(leaf([1.0]) * 2).grad is None
