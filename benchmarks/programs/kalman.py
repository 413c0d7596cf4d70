"""The likelihood of a track under a Kalman filter, and its gradient in the noise levels.

The state is a position and a velocity in the plane, and the position is observed.
"""

from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np

from . import Array, Jit, Program, eagerly

TIME_STEP = 0.5

Belief = tuple[Array, Array, Array]  # the mean, the covariance, and the cost so far


class Inputs(NamedTuple):
    transition: Array
    sensor: Array
    prior: Array
    origin: Array
    observations: Array


def inputs(length: int) -> tuple[Array, Inputs]:
    """Return the logs of the four process and two sensor variances, and everything else."""
    rng = np.random.default_rng(0)
    velocity = np.cumsum(rng.normal(0, 0.3, (length, 2)), axis=0)
    track = TIME_STEP * np.cumsum(velocity, axis=0) + rng.normal(0, 0.6, (length, 2))
    transition = np.eye(4) + TIME_STEP * np.eye(4, k=2)
    return np.full(6, -1.0), Inputs(transition, np.eye(2, 4), 10 * np.eye(4), np.zeros(4), track)


def covariances(lib: ModuleType, log_variances: Array) -> tuple[Array, Array]:
    variances = lib.exp(log_variances)
    return lib.diag(variances[:4]), lib.diag(variances[4:])


def update(
    lib: ModuleType, given: Inputs, noise: tuple[Array, Array], belief: Belief, z: Array
) -> Belief:
    A, H, (Q, R), (x, P, cost) = given.transition, given.sensor, noise, belief
    x, P = A @ x, A @ P @ A.T + Q
    innovation, HP = z - H @ x, H @ P
    S = HP @ H.T + R
    gain = lib.linalg.solve(S, HP).T
    surprise = innovation @ lib.linalg.solve(S, innovation) + lib.linalg.slogdet(S)[1]
    return x + gain @ innovation, P - gain @ HP, cost + 0.5 * surprise


def negative_log_likelihood(lib: ModuleType, log_variances: Array, given: Inputs) -> Array:
    noise, belief = covariances(lib, log_variances), (given.origin, given.prior, 0.0)
    for z in given.observations:
        belief = update(lib, given, noise, belief, z)
    return belief[2]


def scanned(log_variances: Array, given: Inputs) -> Array:
    """The same for JAX, with a loop that it need not unroll."""
    import jax
    import jax.numpy as jnp

    noise = covariances(jnp, log_variances)
    belief, _ = jax.lax.scan(
        lambda belief, z: (update(jnp, given, noise, belief, z), None),
        (given.origin, given.prior, 0.0),
        given.observations,
    )
    return belief[2]


def for_torch(lib: ModuleType, length: int, jit: Jit = eagerly) -> Program:
    start, arrays = inputs(length)
    log_variances, given = lib.tensor(start, requires_grad=True), Inputs(*map(lib.tensor, arrays))

    @jit
    def run() -> tuple[Array, Array]:
        cost = negative_log_likelihood(lib, log_variances, given)
        return cost.detach(), *lib.autograd.grad(cost, log_variances)

    return run


def for_autograd(length: int) -> Program:
    import autograd
    import autograd.numpy as anp

    return partial(autograd.value_and_grad(partial(negative_log_likelihood, anp)), *inputs(length))


def for_jax(length: int, jit: bool) -> Program:
    import jax
    import jax.numpy as jnp

    if jit:
        value_and_grad = jax.jit(jax.value_and_grad(scanned))
    else:
        value_and_grad = jax.value_and_grad(partial(negative_log_likelihood, jnp))
    arguments = jax.device_put(inputs(length))
    return lambda: jax.block_until_ready(value_and_grad(*arguments))
