"""The cost of a cart-pole's path under a small policy network, and its gradient in the weights.

The dynamics are those of Barto, Sutton and Anderson (1983), without friction.
"""

from functools import partial
from types import ModuleType

import numpy as np

from . import Array, Jit, Program, eagerly

GRAVITY, POLE_SHARE, HALF_LENGTH, TIME_STEP, HIDDEN = 9.8, 0.1 / 1.1, 0.5, 0.02, 8


def inputs() -> list[np.ndarray]:
    """Return the weights of the two layers, and the first state."""
    normal = np.random.default_rng(0).standard_normal
    return [0.3 * normal((HIDDEN, 4)), 0.3 * normal(HIDDEN), 0.05 * normal(4)]


def advance(lib: ModuleType, first: Array, second: Array, state: Array) -> Array:
    speed, angle, spin = state[1], state[2], state[3]
    sine, cosine = lib.sin(angle), lib.cos(angle)
    push = lib.dot(second, lib.tanh(first @ state)) + POLE_SHARE * HALF_LENGTH * spin**2 * sine
    turn = (GRAVITY * sine - cosine * push) / (HALF_LENGTH * (4 / 3 - POLE_SHARE * cosine**2))
    rates = [speed, push - POLE_SHARE * HALF_LENGTH * turn * cosine, spin, turn]
    return state + TIME_STEP * lib.stack(rates)


def cost(lib: ModuleType, steps: int, first: Array, second: Array, state: Array) -> Array:
    total = 0.0
    for _ in range(steps):
        state = advance(lib, first, second, state)
        total = total + lib.dot(state, state)
    return total


def for_torch(lib: ModuleType, steps: int, jit: Jit = eagerly) -> Program:
    first, second, start = map(lib.tensor, inputs())
    weights = first.requires_grad_(), second.requires_grad_()
    return jit(lambda: lib.autograd.grad(cost(lib, steps, *weights, start), weights))


def for_autograd(steps: int) -> Program:
    import autograd
    import autograd.numpy as anp

    return partial(autograd.grad(partial(cost, anp, steps), (0, 1)), *inputs())


def for_jax(steps: int, jit: bool) -> Program:
    import jax
    import jax.numpy as jnp

    def scanned(first: Array, second: Array, start: Array) -> Array:
        def step(state: Array, _: None) -> tuple[Array, Array]:
            state = advance(jnp, first, second, state)
            return state, jnp.dot(state, state)

        return jax.lax.scan(step, start, length=steps)[1].sum()

    gradient = jax.grad(scanned if jit else partial(cost, jnp, steps), (0, 1))
    run, arguments = jax.jit(gradient) if jit else gradient, jax.device_put(inputs())
    return lambda: jax.block_until_ready(run(*arguments))
