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


def _total_norm(
    tensors: list[Variable], order: float, error_if_nonfinite: bool, op: str
) -> Variable:
    if not tensors:
        return varlib.tensor(0.0)
    vector_norm = varlib.linalg.vector_norm
    norms = [vector_norm(x, order) for x in tensors]
    if len({x.device for x in tensors}) > 1:
        norms = [norm.to(norms[0].device) for norm in norms]
    total: Variable = vector_norm(varlib.stack(norms), order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"{op}: the total norm of order {order} is non-finite: {total.item()}")
    return total


def _scale(gradients: list[Variable], max_norm: float, total: Variable) -> None:
    scale = (float(max_norm) / (total + 1e-6)).clamp(max=1.0)
    device = scale.device
    for gradient in gradients:
        gradient.mul_(scale if gradient.device == device else scale.to(gradient.device))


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
    gradients = _gradients(parameters, "clip_grad_norm_")
    with no_grad():
        total = _total_norm(gradients, float(norm_type), error_if_nonfinite, "clip_grad_norm_")
        _scale(gradients, max_norm, total)
    return total


@no_grad()
def get_total_norm(
    tensors: Variable | Iterable[Variable],
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Variable:
    """The norm of all their elements together: the first half of ``clip_grad_norm_``."""
    listed = [tensors] if isinstance(tensors, Variable) else list(tensors)
    return _total_norm(listed, float(norm_type), error_if_nonfinite, "get_total_norm")


@no_grad()
def clip_grads_with_norm_(
    parameters: Variable | Iterable[Variable],
    max_norm: float,
    total_norm: Variable,
    foreach: bool | None = None,
) -> None:
    """The second half of ``clip_grad_norm_``, given the norm."""
    _scale(_gradients(parameters, "clip_grads_with_norm_"), max_norm, total_norm)


def clip_grad_value_(
    parameters: Variable | Iterable[Variable], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamp each element of the gradients to within ``clip_value`` of zero."""
    with no_grad():
        for gradient in _gradients(parameters, "clip_grad_value_"):
            gradient.clamp_(-float(clip_value), float(clip_value))
