"""Recording a function's kernels once, and replaying them while nothing that it reads changes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from varlib._support.absent import explain_absences
from varlib._varext import _CompiledFunction, _ModuleBase
from varlib.compiler._explanation import Explanation, Reason, Recording
from varlib.compiler._policy import Policy, all_compiled, compiled_function, name_of
from varlib.compiler._usage import run_eagerly

__all__ = [
    "Explanation",
    "compile",
    "disable",
    "explain",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "reset",
]

Function = TypeVar("Function", bound=Callable[..., Any])

_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


@overload
def compile(
    model: Function,
    *,
    fullgraph: bool = ...,
    dynamic: bool | None = ...,
    backend: object = ...,
    mode: str | None = ...,
    options: dict[str, Any] | None = ...,
    disable: bool = ...,
) -> Function: ...
@overload
def compile(
    model: None = None,
    *,
    fullgraph: bool = ...,
    dynamic: bool | None = ...,
    backend: object = ...,
    mode: str | None = ...,
    options: dict[str, Any] | None = ...,
    disable: bool = ...,
) -> Callable[[Function], Function]: ...
def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: object = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """A function or module that acts as this one does, and replays its kernels where it can.

    A call that cannot be replayed runs eagerly, or with ``fullgraph`` raises ``RuntimeError``.
    ``dynamic``, ``backend``, ``mode`` and ``options`` have no effect.
    """
    if mode is not None and mode not in _MODES:
        raise RuntimeError(f"compile: mode must be one of {', '.join(_MODES)}, not {mode!r}")
    if mode is not None and options is not None:
        raise RuntimeError("compile: give mode or options, not both")
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, disable=disable)
    if not callable(model):
        raise TypeError(f"compile: expected a function or a module, not {type(model).__name__}")
    if disable:
        return model
    compiled = compiled_function(model, Policy(bool(fullgraph)))
    if not isinstance(model, _ModuleBase):
        return compiled
    from varlib.compiler._module import CompiledModule

    return CompiledModule(model, compiled)


def explain(compiled: Callable[..., Any]) -> Explanation:
    """What has become of the calls of a compiled function, method or module."""
    found: Any = compiled.__func__ if isinstance(compiled, MethodType) else compiled
    if isinstance(found, _ModuleBase):
        is_wrapper = type(found.__call__) is _CompiledFunction
        found = found.__call__ if is_wrapper else vars(found).get("_call_impl")
    if type(found) is not _CompiledFunction:
        raise TypeError(f"explain: {name_of(compiled)} has not been compiled")
    reasons = [Reason._make((*key, calls)) for key, calls in found._policy.reasons.items()]
    recordings = []
    for replay in list(found._replays):
        facts = replay.recording.describe()
        sizes = facts["steps"], facts["scalar_ops"], facts["nbytes"]
        recordings.append(
            Recording("native" if facts["is_native"] else "tape", replay.hits, *sizes)
        )
    return Explanation(name_of(compiled), found._replayed, found._eager, reasons, recordings)


def reset() -> None:
    """Drop every recording, and all that compiled functions have learnt and counted."""
    for compiled in list(all_compiled):
        compiled._policy.reset(compiled)


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Decorate a function that must really run each time. A compiled call of it runs eagerly."""
    if fn is None:
        return disable
    if not callable(fn):
        raise TypeError(f"disable: expected a function, not {type(fn).__name__}")
    if isinstance(fn, type):
        fn.__call__ = disable(fn.__call__)  # type: ignore[method-assign]
        return fn
    if isinstance(fn, _ModuleBase):
        from varlib.compiler._module import CompiledModule

        return CompiledModule(fn, functools.partial(run_eagerly, fn))

    @functools.wraps(fn)
    def disabled(*args: Any, **kwargs: Any) -> Any:
        return run_eagerly(fn, *args, **kwargs)

    return disabled


def is_compiling() -> bool:
    """Always false, since a compiled function does just what the plain one does."""
    return False


def is_dynamo_compiling() -> bool:
    """Always false."""
    return False


def is_exporting() -> bool:
    """Always false."""
    return False


if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
