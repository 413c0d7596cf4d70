"""Programs that are one transformed function, with the same text for every library.

Each takes the library of arrays, the one of transforms and a size. It returns the function, and
its arguments as NumPy arrays.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np

from . import Array, Jit, Program, eagerly, kalman, network

Problem = tuple[Callable, list[Array]]
Builder = Callable[[ModuleType, ModuleType, int], Problem]

FILTER_STEPS = 20


def jacobian(lib: ModuleType, func: ModuleType, count: int) -> Problem:
    """Of the residuals of Rat43's growth curve, in its four parameters."""

    def residuals(b: Array, time: Array, weight: Array) -> Array:
        return b[0] / (1 + lib.exp(b[1] - b[2] * time)) ** (1 / b[3]) - weight

    start = np.array([700, 5, 0.75, 1.3])
    return func.jacfwd(residuals), [start, np.linspace(1, 15, count), np.linspace(16, 720, count)]


def hessian(lib: ModuleType, func: ModuleType, order: int) -> Problem:
    """Of Rosenbrock's function."""

    def rosenbrock(x: Array) -> Array:
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    return func.hessian(rosenbrock), [np.linspace(-1, 1, order)]


def per_sample_gradients(lib: ModuleType, func: ModuleType, count: int) -> Problem:
    """Of the squared error of an 8-16-2 network, for its two weights and two biases."""

    def loss(parameters: tuple[Array, ...], x: Array, target: Array) -> Array:
        w1, b1, w2, b2 = parameters
        return ((w2 @ lib.tanh(w1 @ x + b1) + b2 - target) ** 2).sum()

    gradients = func.vmap(func.grad(loss), (None, 0, 0))
    parameters, ((x, labels), *_) = network.inputs(count)
    targets = np.eye(network.CLASSES, dtype=np.float32)[labels]
    return lambda x, targets, *rest: gradients(rest, x, targets), [x, targets, *parameters]


def kalman_filters(
    lib: ModuleType, func: ModuleType, count: int, is_traced: bool = False
) -> Problem:
    """The likelihoods of tracks, each with noise levels of its own, so that no work is shared."""
    start, given = kalman.inputs(FILTER_STEPS)
    normal = np.random.default_rng(0).normal
    tracks = given.observations + normal(0, 0.3, (count, *given.observations.shape))

    def cost(log_variances: Array, track: Array, model: tuple[Array, ...]) -> Array:
        inputs = kalman.Inputs(*model, track)
        if is_traced:
            return kalman.scanned(log_variances, inputs)
        return kalman.negative_log_likelihood(lib, log_variances, inputs)

    costs = func.vmap(cost, (0, 0, None))
    arrays = [start + normal(0, 0.3, (count, len(start))), tracks, *given[:-1]]
    return lambda log_variances, tracks, *model: costs(log_variances, tracks, model), arrays


def for_torch(build: Builder, lib: ModuleType, size: int, jit: Jit = eagerly) -> Program:
    function, arrays = build(lib, lib.func, size)
    return partial(jit(function), *map(lib.tensor, arrays))


def for_jax(build: Builder, size: int, jit: bool) -> Program:
    import jax

    if jit and build is kalman_filters:
        build = partial(kalman_filters, is_traced=True)
    function, arrays = build(jax.numpy, jax, size)
    function, arguments = jax.jit(function) if jit else function, jax.device_put(arrays)
    return lambda: jax.block_until_ready(function(*arguments))
