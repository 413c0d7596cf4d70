"""The activations of nn.functional."""

import numpy as np

from ..compare import CANCELLING
from ..dtypes import ALL_DTYPES, FLOATS, NUMBERS, UINT8, floating
from ..record import Op
from ..samples import Special, T, call
from .functions import ndtr
from .unary import FEW_SAMPLES, sigmoid

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def activation(name, reference, settings=(), samples=FEW_SAMPLES, **options):
    """Each of `settings` is a tuple of the arguments that follow the input."""
    samples = [*samples, *[call(T(67), *arguments) for arguments in settings]]
    options = {"dtypes": FLOATS, "tolerance": CANCELLING, **options}
    return Op(f"nn.functional.{name}", reference, samples, forms="function", **options)


def elu(x, alpha=1):
    return np.where(x > 0, x, alpha * np.expm1(x))


def softplus(x, beta=1, threshold=20):
    return np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta)


def gelu(x, approximate="none"):
    if approximate == "none":
        return x * ndtr(x)
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def glu(x, dim=-1):
    values, gates = np.split(x, 2, dim)
    return values * sigmoid(gates)


def hardsigmoid(x):
    return np.clip(x / 6 + 0.5, 0, 1)


def prelu(x, weight):
    slopes = weight.reshape((-1,) + (1,) * (x.ndim - 2) if x.ndim > 1 else ())
    return np.where(x > 0, x, x * slopes)


def hardshrink(x, lambd=0.5):
    return np.where(abs(x) <= lambd, 0, x)


OPS = [
    activation("relu", lambda x: np.maximum(x, 0), dtypes=NUMBERS),
    activation("relu6", lambda x: np.clip(x, 0, 6), dtypes=NUMBERS),
    activation("leaky_relu", lambda x, slope=0.01: np.where(x > 0, x, x * slope), [(-2,)]),
    activation(
        "threshold",
        lambda x, threshold, value: np.where(x <= threshold, value, x),
        samples=[call(T(3, 5), 1, 7), call(T(), 0, 1), call(T(0), 0, 1), call(Special(), 0, 2)],
        dtypes=NUMBERS,
    ),
    activation(
        "hardtanh",
        lambda x, low=-1, high=1: np.clip(x, low, high),
        samples=[call(T(67), 0, 2), *[sample.on(NUMBERS[1:]) for sample in FEW_SAMPLES]],
        dtypes=NUMBERS,
        bad=[(ValueError, call(T(3), 1, 0)), (RuntimeError, call(T(3, dtype=UINT8)))],
    ),
    activation("elu", elu, [(2.5,)]),
    activation(
        "celu",
        lambda x, alpha=1: alpha * elu(x / alpha),
        [(0.5,)],
        bad=[(RuntimeError, call(T(3), 0))],
    ),
    activation("selu", lambda x: SELU_SCALE * elu(x, SELU_ALPHA)),
    activation("softplus", softplus, [(2, 1.5), (-0.5,)]),
    activation("logsigmoid", lambda x: -np.logaddexp(0, -x)),
    activation("softsign", lambda x: x / (1 + abs(x)), dtypes=ALL_DTYPES, result=floating),
    activation("silu", lambda x: x * sigmoid(x)),
    activation("mish", lambda x: x * np.tanh(softplus(x))),
    activation("gelu", gelu, [("tanh",)], bad=[(RuntimeError, call(T(3), approximate="sigmoid"))]),
    activation(
        "glu",
        glu,
        samples=[call(T(3, 8)), call(T(2, 5), 0), call(T(2, 0))],
        bad=[(RuntimeError, call(T(3))), (RuntimeError, call(T())), (IndexError, call(T(2), 1))],
    ),
    activation("hardsigmoid", hardsigmoid),
    activation("hardswish", lambda x: x * hardsigmoid(x)),
    activation("hardshrink", hardshrink, [(1,)]),
    activation(
        "softshrink",
        lambda x, lambd=0.5: x - np.clip(x, -lambd, lambd),
        [(1,)],
        bad=[(RuntimeError, call(T(3), -1))],
    ),
    activation("tanhshrink", lambda x: x - np.tanh(x), dtypes=NUMBERS, result=floating),
    activation(
        "prelu",
        prelu,
        samples=[call(T(2, 3, 4), T(3)), call(T(5, 2), T(2)), call(T(7), T()), call(T(), T(1))],
        bad=[(RuntimeError, call(T(2, 3), T(2)))],
    ),
]
