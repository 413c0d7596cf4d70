"""The older home of ``varlib.func.functional_call``."""

import contextlib
from collections.abc import Iterator
from typing import Any

from varlib._varext import Variable, _put_originals, _put_values
from varlib.nn import _functional_call
from varlib.nn.modules.module import Module

__all__ = ["functional_call"]


def functional_call(
    module: Module,
    parameters_and_buffers: dict[str, Variable],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """The same as ``varlib.func.functional_call``."""
    return _functional_call.functional_call(
        module, parameters_and_buffers, args, kwargs, tie_weights=tie_weights, strict=strict
    )


@contextlib.contextmanager
def _reparametrize_module(
    module: Module,
    parameters_and_buffers: dict[str, Variable],
    tie_weights: bool = False,
    strict: bool = False,
) -> Iterator[None]:
    """The stand-ins of ``functional_call``, for the length of a block."""
    stand_ins = _functional_call.find_stand_ins(module, parameters_and_buffers, tie_weights, strict)
    try:
        _put_values(stand_ins)
        yield
    finally:
        _put_originals(stand_ins)
