"""Limiting the size of gradients."""

from collections.abc import Iterable
from types import GeneratorType

import varlib
from varlib._support.mistakes import warn
from varlib._varext import Variable
from varlib.autograd import no_grad


def _gradients(parameters: Variable | Iterable[Variable], op: str) -> list[Variable]:
    listed = [parameters] if isinstance(parameters, Variable) else parameters
    gradients = [p.grad for p in listed]
    if not gradients and isinstance(parameters, GeneratorType):
        warn(f"{op}: `parameters` is an empty generator, perhaps used up, so nothing is clipped")
    return [gradient for gradient in gradients if gradient is not None]


def clip_grad_norm_(
    parameters: Variable | Iterable[Variable],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Variable:
    """Scale the gradients so that their joint norm is at most ``max_norm``. Returns the old norm.

    ``foreach`` changes no result.
    """
    gradients, order = _gradients(parameters, "clip_grad_norm_"), float(norm_type)
    if not gradients:
        return varlib.tensor(0.0)
    vector_norm = varlib.linalg.vector_norm
    with no_grad():
        norms = [vector_norm(g, order) for g in gradients]
        devices = {g.device for g in gradients}
        if len(devices) > 1:
            norms = [norm.to(norms[0].device) for norm in norms]
        total: Variable = vector_norm(varlib.stack(norms), order)
        if error_if_nonfinite and not total.isfinite():
            raise RuntimeError(f"clip_grad_norm_: the norm of order {order} is {total.item()}")
        scale = (float(max_norm) / (total + 1e-6)).clamp(max=1.0)
        for gradient in gradients:
            gradient.mul_(scale.to(gradient.device) if len(devices) > 1 else scale)
    return total


def clip_grad_value_(
    parameters: Variable | Iterable[Variable], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamp each element of the gradients to within ``clip_value`` of zero."""
    with no_grad():
        for gradient in _gradients(parameters, "clip_grad_value_"):
            gradient.clamp_(-float(clip_value), float(clip_value))
