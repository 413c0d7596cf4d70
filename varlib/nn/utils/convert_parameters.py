"""A model's parameters as one vector."""

from collections.abc import Iterable

import varlib
from varlib._functions import _tuple_from
from varlib._varext import Variable


def parameters_to_vector(parameters: Iterable[Variable]) -> Variable:
    """All the elements, end to end."""
    return varlib.cat([p.reshape(p.numel()) for p in parameters])


def vector_to_parameters(vec: Variable, parameters: Iterable[Variable]) -> None:
    """Make each parameter's data a piece of the vector, whose memory it then shares."""
    if not isinstance(vec, Variable):
        raise TypeError(f"vector_to_parameters: expected a Variable, not {type(vec).__name__}")
    listed = _tuple_from(parameters, "vector_to_parameters")
    sizes = [p.numel() for p in listed]
    if vec.ndim != 1 or len(vec) < sum(sizes):
        raise RuntimeError(
            f"vector_to_parameters: needs {sum(sizes)} elements, but got shape {list(vec.shape)}"
        )
    for parameter, piece in zip(listed, vec.detach()[: sum(sizes)].split(sizes), strict=True):
        parameter.data = piece.view_as(parameter)
