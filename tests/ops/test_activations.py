"""What the records of the activations leave out: `inplace=`, and the softmax family."""

import numpy as np
import pytest

import varlib
from varlib.nn import functional

from .compare import ROUNDED, assert_matches

POINTS = np.float64([[-4, -0.5, 0.25], [1.5, 7, -2]])
# The activations that take `inplace`, with their settings.
SETTINGS = {
    "celu": (0.5,),
    "elu": (2,),
    "hardsigmoid": (),
    "hardswish": (),
    "hardtanh": (-1, 2),
    "leaky_relu": (-0.5,),
    "mish": (),
    "relu": (),
    "relu6": (),
    "selu": (),
    "silu": (),
    "threshold": (1, 3),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_inplace_gives_the_same_values_and_gradients(name):
    function, settings = getattr(functional, name), SETTINGS[name]
    x = varlib.tensor(POINTS, requires_grad=True)
    expected = function(x, *settings)
    target = x.clone()
    assert function(target, *settings, inplace=True) is target
    assert_matches(target, expected)
    gradients = [varlib.autograd.grad(y.sum(), x) for y in (target, expected)]
    assert_matches(*gradients, ROUNDED)

    volatile = varlib.Variable(varlib.tensor(POINTS), volatile=True)
    assert function(volatile, *settings, inplace=True).volatile
    assert_matches(volatile, expected)

    with pytest.raises(RuntimeError, match=f"{name}: a leaf"):
        function(x, *settings, inplace=True)
    assert_matches(x, POINTS)


@pytest.mark.parametrize("name", [name for name in SETTINGS if hasattr(functional, name + "_")])
def test_the_name_with_an_underscore_is_in_place(name):
    x = varlib.tensor(POINTS)
    expected = getattr(functional, name)(x, *SETTINGS[name])
    assert getattr(functional, name + "_")(x, *SETTINGS[name]) is x
    assert_matches(x, expected)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("softmax", softmax),
        ("softmin", lambda x, axis: softmax(-x, axis)),
        ("log_softmax", lambda x, axis: np.log(softmax(x, axis))),
    ],
)
def test_softmax_family(name, reference):
    function, x = getattr(functional, name), varlib.tensor(POINTS)
    result = function(x.float(), dim=0, dtype=varlib.float64)
    np.testing.assert_allclose(result.numpy(), reference(POINTS, 0), rtol=1e-11)
    for tensor, dim in [(x, 1), (x.unsqueeze(2), 0)]:
        with pytest.warns(UserWarning, match="without dim"):
            assert_matches(function(tensor), function(tensor, dim))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.usefixtures("cpu_target")
def test_long_strided_operands_match_dense_ones(dtype):
    """These kernels take strided elements through buffers, a few hundred at a time."""
    points = np.linspace(-5, 5, 1500, dtype=dtype)
    expected = points.copy()
    expected[::2] = functional.elu(varlib.tensor(points[::2].copy()), 2).numpy()
    x = varlib.tensor(points)
    assert_matches(functional.elu(x[::2], 2), expected[::2])
    functional.elu(x[::2], 2, inplace=True)
    assert_matches(x, expected)
