"""One Adam step of an 8-16-2 classifier on the next batch. The result is the loss.

The labels are random and too many to learn. Otherwise the faster library, which takes more steps
while it is timed, would drive its gradients into subnormal numbers.
"""

import itertools
from collections.abc import Callable, Iterable
from functools import partial
from types import ModuleType

import numpy as np

from . import Array, Jit, Program, eagerly

INPUTS, HIDDEN, CLASSES, BATCHES = 8, 16, 2, 64
RATE, BETA1, BETA2, EPSILON = 1e-2, 0.9, 0.999, 1e-8

Batch = tuple[Array, Array]
State = tuple[Array, list[Array], list[Array], list[Array]]  # steps, parameters and two moments


def inputs(batch_size: int) -> tuple[list[Array], list[Batch]]:
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    shapes = [(HIDDEN, INPUTS), (HIDDEN,), (CLASSES, HIDDEN), (CLASSES,)]
    batches = [
        (normal((batch_size, INPUTS)), normal((batch_size, CLASSES)).argmax(axis=1))
        for _ in range(BATCHES)
    ]
    return [0.3 * normal(shape) for shape in shapes], batches


def for_torch(lib: ModuleType, batch_size: int, jit: Jit = eagerly) -> Program:
    nn, (parameters, arrays) = lib.nn, inputs(batch_size)
    net = nn.Sequential(nn.Linear(INPUTS, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, CLASSES))
    net.load_state_dict(dict(zip(net.state_dict(), map(lib.tensor, parameters), strict=True)))
    adam = lib.optim.Adam(net.parameters(), RATE, (BETA1, BETA2), EPSILON, fused=True)
    batches = itertools.cycle([(lib.tensor(x), lib.tensor(labels)) for x, labels in arrays])

    @jit
    def step(x: Array, labels: Array) -> Array:
        adam.zero_grad()
        loss = nn.functional.cross_entropy(net(x), labels)
        loss.backward()
        adam.step()
        return loss.detach()

    return lambda: step(*next(batches))


def cross_entropy(lib: ModuleType, log_softmax: Callable, parameters: list, batch: Batch) -> Array:
    (w1, b1, w2, b2), (x, labels) = parameters, batch
    log_probabilities = log_softmax(lib.tanh(x @ w1.T + b1) @ w2.T + b2)
    return -lib.mean(log_probabilities[np.arange(len(labels)), labels])


def adam_step(value_and_grad: Callable, state: State, batch: Batch) -> tuple[State, Array]:
    steps, parameters, means, squares = state
    loss, gradients = value_and_grad(parameters, batch)
    steps = steps + 1
    means = [BETA1 * m + (1 - BETA1) * g for m, g in zip(means, gradients, strict=True)]
    squares = [BETA2 * v + (1 - BETA2) * g * g for v, g in zip(squares, gradients, strict=True)]
    rate, correction = RATE / (1 - BETA1**steps), 1 - BETA2**steps
    parameters = [
        p - rate * m / ((v / correction) ** 0.5 + EPSILON)
        for p, m, v in zip(parameters, means, squares, strict=True)
    ]
    return (steps, parameters, means, squares), loss


def trainer(update: Callable, parameters: list[Array], batches: Iterable[Batch]) -> Program:
    state = (0.0, parameters, [0 * p for p in parameters], [0 * p for p in parameters])
    batches = itertools.cycle(batches)

    def step() -> Array:
        nonlocal state
        state, loss = update(state, next(batches))
        return loss

    return step


def for_autograd(batch_size: int) -> Program:
    import autograd
    import autograd.numpy as anp

    def log_softmax(logits: Array) -> Array:
        shifted = logits - autograd.tracer.getval(logits).max(axis=1, keepdims=True)
        return shifted - anp.log(anp.sum(anp.exp(shifted), axis=1, keepdims=True))

    value_and_grad = autograd.value_and_grad(partial(cross_entropy, anp, log_softmax))
    return trainer(partial(adam_step, value_and_grad), *inputs(batch_size))


def for_jax(batch_size: int, jit: bool) -> Program:
    import jax

    value_and_grad = jax.value_and_grad(partial(cross_entropy, jax.numpy, jax.nn.log_softmax))
    update = partial(adam_step, value_and_grad)
    if jit:
        update = jax.jit(update, donate_argnums=0)

    def update_and_wait(state: State, batch: Batch) -> tuple[State, Array]:
        state, loss = update(state, batch)
        state[1][-1].block_until_ready()  # computed last; waiting on every array costs more
        return state, loss

    return trainer(update_and_wait, *jax.device_put(inputs(batch_size)))
