"""The value and gradient of a chain of multiplications and additions on four floats."""

from types import ModuleType

import numpy as np

from . import Array, Jit, Program, eagerly


def inputs(ops: int) -> list[np.ndarray]:
    start, noise = np.random.default_rng(0).standard_normal((2, 4), dtype=np.float32)
    return [start, 1 + noise / ops]  # near enough to 1 that no length of chain overflows


def chain(y: Array, b: Array, ops: int) -> Array:
    for _ in range(ops // 2):
        y = y * b + b
    return y.sum()


def for_torch(lib: ModuleType, ops: int, jit: Jit = eagerly) -> Program:
    w, b = map(lib.tensor, inputs(ops))
    w.requires_grad_()

    @jit
    def run() -> tuple[Array, Array]:
        w.grad = None
        total = chain(w, b, ops)
        total.backward()
        return total.detach(), w.grad

    return run


def for_autograd(ops: int) -> Program:
    import autograd

    w, b = inputs(ops)
    value_and_grad = autograd.value_and_grad(chain)
    return lambda: value_and_grad(w, b, ops)


def for_jax(ops: int, jit: bool) -> Program:
    import jax

    w, b = jax.device_put(inputs(ops))

    def scanned(w: Array, b: Array) -> Array:
        return jax.lax.scan(lambda y, _: (y * b + b, None), w, length=ops // 2)[0].sum()

    if jit:
        value_and_grad = jax.jit(jax.value_and_grad(scanned))
    else:
        value_and_grad = jax.value_and_grad(lambda w, b: chain(w, b, ops))
    return lambda: jax.block_until_ready(value_and_grad(w, b))
