"""Annotations and hints for PyTorch's compilers. varlib's always runs the Python itself."""

from __future__ import annotations

import typing
from collections.abc import Callable
from concurrent.futures import Future
from types import SimpleNamespace, UnionType
from typing import Any, Final as Final, TypeVar

from varlib import jit
from varlib._varext import _CompiledFunction
from varlib.nn import Module

T = TypeVar("T")

ScriptFunction = _CompiledFunction

#: Settings of Dynamo, which choose only speed and reporting. Any may be assigned.
config = SimpleNamespace(verbose=False, suppress_errors=False, cache_size_limit=8)


class ScriptModule(Module):
    """A base for modules that PyTorch would script. Here they run as written."""


class Library:
    """For imports and annotations. Making one raises."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("Library: varlib lacks a registry of ops. Use autograd.Function")


def _unchanged(target: T) -> T:
    return target


allow_in_graph = assume_constant_result = interface = wrap = _unchanged
script_method = script_if_tracing = _script_if_tracing = _copy_to_script_wrapper = _unchanged


def _hint(*args: object, **kwargs: object) -> None:
    """Advice that chooses only speed."""


graph_break = mark_dynamic = mark_static = maybe_mark_dynamic = cudagraph_mark_step_begin = _hint
set_fusion_strategy = _jit_set_profiling_executor = _jit_set_profiling_mode = _hint


def Attribute(value: T, type: object) -> T:
    """The value, which is what the attribute of a scripted module holds."""
    return value


def is_instance(obj: Any, target_type: Any) -> bool:
    """``isinstance`` that looks into lists, tuples and dicts, for types such as ``list[int]``."""
    origin, arguments = typing.get_origin(target_type), typing.get_args(target_type)
    if isinstance(target_type, tuple) or origin in (typing.Union, UnionType):
        return any(is_instance(obj, choice) for choice in arguments or target_type)
    if not isinstance(obj, origin or target_type):
        return False
    if origin is dict:
        return all(is_instance(item, tuple[arguments]) for item in obj.items())  # type: ignore[valid-type]
    if origin is tuple and ... not in arguments:
        return len(obj) == len(arguments) and all(map(is_instance, obj, arguments))
    return not arguments or all(is_instance(item, arguments[0]) for item in obj)


class _Finished(Future[Any]):
    wait = value = Future.result


def fork(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Future[Any]:
    """Call the function at once, as PyTorch does outside a script."""
    future = _Finished()
    future.set_result(func(*args, **kwargs))
    return future


def wait(future: Future[T]) -> T:
    return future.result()


def trace_module(mod: Module, inputs: dict[str, Any], **options: Any) -> Module:
    """A module that shares the state of `mod`, and whose named methods are traced on examples."""
    if not isinstance(mod, Module) or not isinstance(inputs, dict):
        raise AttributeError("trace_module: expected a module, and a dict of example inputs")
    by_keyword = options.pop("example_inputs_is_kwarg", False)
    traced = object.__new__(type(mod))
    vars(traced).update(vars(mod))
    for name, example in inputs.items():
        given = {"example_kwarg_inputs" if by_keyword else "example_inputs": example}
        vars(traced)[name] = jit.trace(getattr(mod, name), **given, **options)
    return traced
