"""Hamiltonian Monte Carlo on the non-centred eight-schools model (data: Rubin 1981).

The result is the chain of positions. Random numbers are drawn beforehand, so that every library
follows the same chain.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np

from . import Array, Jit, Program, eagerly

EFFECTS = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0]
STANDARD_ERRORS = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0]
DIMENSIONS = 2 + len(EFFECTS)  # mu, log tau and one offset per school
STEP_SIZE = 0.15
LEAPFROG_STEPS = 10

State = tuple[Array, Array, Array]  # a position, and the potential and its gradient there
ValueAndGrad = Callable[[Array, "Inputs"], tuple[Array, Array]]


class Inputs(NamedTuple):
    effects: Array
    errors: Array
    inverse_mass: Array
    start: Array
    momenta: Array
    allowances: Array  # the rise in energy that each draw accepts: minus the log of a uniform


def inputs(draws: int) -> Inputs:
    rng = np.random.default_rng(0)
    inverse_mass = np.array([10.0] + [1.0] * (DIMENSIONS - 1))
    return Inputs(
        np.array(EFFECTS),
        np.array(STANDARD_ERRORS),
        inverse_mass,
        start=0.5 * rng.standard_normal(DIMENSIONS),
        momenta=rng.standard_normal((draws, DIMENSIONS)) / np.sqrt(inverse_mass),
        allowances=rng.exponential(size=draws),
    )


def potential(lib: ModuleType, q: Array, given: Inputs) -> Array:
    mu, log_tau, eta = q[0], q[1], q[2:]
    tau = lib.exp(log_tau)
    # mu ~ N(0, 5), tau ~ half-Cauchy(5) sampled on the log scale, eta ~ N(0, 1).
    log_prior = -0.5 * (mu / 5) ** 2 - lib.log1p((tau / 5) ** 2) + log_tau - 0.5 * lib.dot(eta, eta)
    log_likelihood = -0.5 * lib.sum(((given.effects - mu - tau * eta) / given.errors) ** 2)
    return -(log_prior + log_likelihood)


def energy(state: State, p: Array, given: Inputs) -> Array:
    return state[1] + 0.5 * (given.inverse_mass * p * p).sum()


def leapfrog(
    value_and_grad: ValueAndGrad, state: State, p: Array, given: Inputs
) -> tuple[State, Array]:
    q, _, gradient = state
    p = p - 0.5 * STEP_SIZE * gradient
    q = q + STEP_SIZE * given.inverse_mass * p
    value, gradient = value_and_grad(q, given)
    return (q, value, gradient), p - 0.5 * STEP_SIZE * gradient


def transition(
    value_and_grad: ValueAndGrad, given: Inputs, state: State, momentum: Array, allowance: Array
) -> State:
    proposal, p = state, momentum
    for _ in range(LEAPFROG_STEPS):
        proposal, p = leapfrog(value_and_grad, proposal, p, given)
    rise = energy(proposal, p, given) - energy(state, momentum, given)
    return proposal if rise < allowance else state


def sampler(
    lib: ModuleType, value_and_grad: ValueAndGrad, given: Inputs, jit: Jit = eagerly
) -> Program:
    move = jit(partial(transition, value_and_grad, given))

    def sample() -> Array:
        state, positions = (given.start, *value_and_grad(given.start, given)), []
        for momentum, allowance in zip(given.momenta, given.allowances, strict=True):
            state = move(state, momentum, allowance)
            positions.append(state[0])
        return lib.stack(positions)

    return sample


def for_torch(lib: ModuleType, draws: int, jit: Jit = eagerly) -> Program:
    def value_and_grad(q: Array, given: Inputs) -> tuple[Array, Array]:
        q = q.detach().requires_grad_()
        value = potential(lib, q, given)
        (gradient,) = lib.autograd.grad(value, q)
        return value.detach(), gradient

    return sampler(lib, value_and_grad, Inputs(*map(lib.tensor, inputs(draws))), jit)


def for_autograd(draws: int) -> Program:
    import autograd
    import autograd.numpy as anp

    return sampler(np, autograd.value_and_grad(partial(potential, anp)), inputs(draws))


def for_jax(draws: int, jit: bool) -> Program:
    import jax
    import jax.numpy as jnp

    value_and_grad = jax.value_and_grad(partial(potential, jnp))

    def scanned(given: Inputs) -> Array:
        def draw(state: State, randomness: tuple[Array, Array]) -> tuple[State, Array]:
            momentum, allowance = randomness
            (proposal, p), _ = jax.lax.scan(
                lambda carry, _: (leapfrog(value_and_grad, *carry, given), None),
                (state, momentum),
                length=LEAPFROG_STEPS,
            )
            accept = energy(proposal, p, given) - energy(state, momentum, given) < allowance
            state = jax.tree.map(partial(jnp.where, accept), proposal, state)
            return state, state[0]

        first = (given.start, *value_and_grad(given.start, given))
        return jax.lax.scan(draw, first, (given.momenta, given.allowances))[1]

    given = jax.device_put(inputs(draws))
    run = partial(jax.jit(scanned), given) if jit else sampler(jnp, value_and_grad, given)
    return lambda: run().block_until_ready()
