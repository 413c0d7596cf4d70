"""The steps of src/ops/nn/recurrent.c in plain ops, for every case that its kernels do not take."""

from __future__ import annotations

from collections.abc import Callable

from varlib._varext import Variable, grad, is_grad_enabled
from varlib.autograd import enable_grad


def lstm_cell(gates: Variable, cell: Variable) -> Variable:
    admit, forget, candidate, _ = gates.chunk(4, -1)
    return forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()


def lstm_hidden(gates: Variable, cell: Variable) -> Variable:
    return gates.chunk(4, -1)[3].sigmoid() * cell.tanh()


def gru_step(from_input: Variable, from_hidden: Variable, hidden: Variable) -> Variable:
    x, h = from_input.chunk(3, -1), from_hidden.chunk(3, -1)
    reset, update = (x[0] + h[0]).sigmoid(), (x[1] + h[1]).sigmoid()
    candidate = (x[2] + reset * h[2]).tanh()
    return candidate + update * (hidden - candidate)


def differentiate(
    step: Callable[..., Variable], inputs: tuple[Variable, ...], seed: Variable, wanted: int
) -> Variable | None:
    """The gradient of one input of a step, given that of its result."""
    is_recording = is_grad_enabled()
    with enable_grad():
        # A copy has an identity of its own, even where the other inputs were computed from it.
        x = inputs[wanted].clone()
        x = x if x.requires_grad else x.requires_grad_()
        result = step(*inputs[:wanted], x, *inputs[wanted + 1 :])
    return grad(result, x, seed, create_graph=is_recording)[0]
