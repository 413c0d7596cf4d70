"""Tracing and scripting, for programs written for ``torch.jit``. Prefer ``compile``."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from varlib._support.absent import explain_absences
from varlib._support.mistakes import warn
from varlib._varext import Variable, _CompiledFunction, _ModuleBase
from varlib.compiler import compile
from varlib.compiler._policy import compiled_function
from varlib.compiler._tracing import Frozen, TracingPolicy

__all__ = [
    "TracerWarning",
    "annotate",
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "script",
    "trace",
    "unused",
]

T = TypeVar("T")


class TracerWarning(Warning):
    """A trace depends on more than the shapes of its example."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)


def _warn_of_values(traced: _CompiledFunction) -> None:
    guards = traced._replays[0].recording.describe()["value_guards"]
    for filename, line in {guard[1:3]: None for guard in guards if guard[3] or guard[0] == "truth"}:
        message = (
            "trace: a tensor's value steers Python here. It is checked at each call, and the "
            "function is traced again when it differs"
        )
        warnings.warn_explicit(message, TracerWarning, filename or "<unknown>", line)


def trace(
    func: Callable[..., Any],
    example_inputs: Any = None,
    optimize: bool | None = None,
    check_trace: bool = True,
    check_inputs: Any = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    example_kwarg_inputs: dict[str, Any] | None = None,
) -> Any:
    """A function or module that repeats what this one does to tensors, given the example.

    Python state is fixed as it is now, but the elements of parameters and other tensors stay live.
    Inputs of another shape are traced when they come, so the options for checking have no effect.
    """
    if not callable(func):
        raise TypeError(f"trace: expected a function or a module, not {type(func).__name__}")
    if (example_inputs is None) == (example_kwarg_inputs is None):
        raise RuntimeError("trace: give either example_inputs or example_kwarg_inputs")
    is_one = isinstance(example_inputs, (Variable, dict))
    args = (example_inputs,) if is_one else tuple(example_inputs or ())
    traced = compiled_function(Frozen(func), policy := TracingPolicy(fullgraph=False))
    if reason := policy.trace(traced, (args, example_kwarg_inputs or {})):
        warn(f"trace: the function will run eagerly, since {reason}", TracerWarning)
    elif traced._replays:
        _warn_of_values(traced)
    if not isinstance(func, _ModuleBase):
        return traced
    from varlib.compiler._module import CompiledModule

    return CompiledModule(func, traced)


def script(obj: T, optimize: bool | None = None, example_inputs: Any = None) -> T:
    """``compile(obj)`` for a function or a module, and anything else as it is."""
    plain: Any = obj
    scripted: T = compile(plain) if callable(plain) and not isinstance(plain, type) else obj
    return scripted


def is_scripting() -> bool:
    """Always false, since a scripted function is still run by Python."""
    return False


def is_tracing() -> bool:
    """Whether this thread is running a function for ``trace``."""
    return Frozen.is_running()


def annotate(the_type: object, the_value: T) -> T:
    """The value. Its type matters only to PyTorch's compiler."""
    return the_value


def export(fn: T) -> T:
    """The method as it is, since every method of a scripted module can be called."""
    return fn


def unused(fn: T) -> T:
    """The function as it is."""
    return fn


def ignore(drop: Any = False) -> Any:
    """A decorator, with or without parentheses, that leaves a function as it is."""
    return drop if callable(drop) else unused


if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
