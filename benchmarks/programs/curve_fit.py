"""A Levenberg-Marquardt fit of a growth curve to NIST's Rat43 data. The result is the estimate."""

from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np

from . import Array, Jit, Program, eagerly

WEIGHTS = [16.08, 33.83, 65.80, 97.20, 191.55, 326.20, 386.87, 520.53,
           590.03, 651.92, 724.93, 699.56, 689.96, 637.56, 717.41]  # fmt: skip
START = [100.0, 10.0, 1.0, 1.0]
INPUTS = [np.array(START), np.array(1.0), np.arange(1.0, len(WEIGHTS) + 1), np.array(WEIGHTS)]
EASING, STIFFENING = 1 / 5, 4.0  # of the damping, after a good step and after a bad one

Jacobian = Callable[[Array, Array, Array], Array]


def residuals(lib: ModuleType, b: Array, t: Array, y: Array) -> Array:
    return b[0] / (1 + lib.exp(b[1] - b[2] * t)) ** (1 / b[3]) - y


def propose(
    lib: ModuleType, jacobian: Jacobian, b: Array, damping: Array, t: Array, y: Array
) -> tuple[Array, Array]:
    """Return the next estimate to try, and whether it is better."""
    r, J = residuals(lib, b, t, y), jacobian(b, t, y)
    JtJ = J.T @ J
    trial = b - lib.linalg.solve(JtJ + damping * lib.diag(JtJ.diagonal()), J.T @ r)
    r_trial = residuals(lib, trial, t, y)
    # Near the optimum the cost is flat to rounding, so a tie counts as progress.
    return trial, r_trial @ r_trial <= (r @ r) * (1 + 1e-10)


def iterate(
    lib: ModuleType, jacobian: Jacobian, b: Array, damping: Array, t: Array, y: Array
) -> tuple[Array, Array]:
    trial, better = propose(lib, jacobian, b, damping, t, y)
    return lib.where(better, trial, b), lib.where(better, damping * EASING, damping * STIFFENING)


def fit(step: Callable, iterations: int, b: Array, damping: Array, t: Array, y: Array) -> Array:
    for _ in range(iterations):
        b, damping = step(b, damping, t, y)
    return b


def for_torch(lib: ModuleType, iterations: int, jit: Jit = eagerly) -> Program:
    def jacobian(b: Array, t: Array, y: Array) -> Array:
        return lib.autograd.functional.jacobian(lambda b: residuals(lib, b, t, y), b)

    return partial(fit, jit(partial(iterate, lib, jacobian)), iterations, *map(lib.tensor, INPUTS))


def for_autograd(iterations: int) -> Program:
    import autograd
    import autograd.numpy as anp

    # A bad trial may overflow, which only NumPy warns of.
    quiet_fit = np.errstate(all="ignore")(fit)
    step = partial(iterate, np, autograd.jacobian(partial(residuals, anp)))
    return partial(quiet_fit, step, iterations, *INPUTS)


def for_jax(iterations: int, jit: bool) -> Program:
    import jax
    import jax.numpy as jnp

    jacobian = jax.jacfwd(partial(residuals, jnp))  # the cheaper mode for a tall Jacobian

    step = partial(iterate, jnp, jacobian)

    def scanned(b: Array, damping: Array, t: Array, y: Array) -> Array:
        return jax.lax.fori_loop(0, iterations, lambda _, s: step(*s, t, y), (b, damping))[0]

    run = jax.jit(scanned) if jit else partial(fit, step, iterations)
    arguments = jax.device_put(INPUTS)
    return lambda: run(*arguments).block_until_ready()
