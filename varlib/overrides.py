"""``__torch_function__``: how subclasses, other objects and modes take over varlib's functions."""

import contextlib
import functools
import importlib
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ParamSpec, Self, TypeVar

from varlib import _varext
from varlib._varext import (
    Variable,
    _any_overrides,
    _enable_overrides,
    _enabled_overrides,
    _function_modes,
    _pop_mode,
    _push_mode,
)

__all__ = [
    "BaseTorchFunctionMode",
    "DisableTorchFunction",
    "DisableTorchFunctionSubclass",
    "TorchFunctionMode",
    "get_default_nowrap_functions",
    "get_overridable_functions",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "redispatch_function",
    "resolve_name",
    "wrap_torch_function",
]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = Callable[..., Any]

# Which overrides a thread has enabled, as in src/bindings/call/overriding.c.
_ALL_ENABLED, _ONLY_MODES, _ALL_DISABLED = range(3)


def has_torch_function(relevant_args: Iterable[object], /) -> bool:
    """Whether a mode, or the `__torch_function__` of one of these, would take a call."""
    return _any_overrides(*relevant_args)


def has_torch_function_unary(arg: object, /) -> bool:
    """`has_torch_function` for one argument."""
    return _any_overrides(arg)


def has_torch_function_variadic(*args: object) -> bool:
    """`has_torch_function` for arguments that are not in a sequence."""
    return _any_overrides(*args)


def handle_torch_function(
    public_api: Function, relevant_args: Iterable[object], *args: Any, **kwargs: Any
) -> Any:
    """Hands a call of `public_api` to the current mode, and then to the `relevant_args`.

    The first result other than NotImplemented is returned. If there is none, it raises TypeError.
    """
    return _varext._call_overrides(public_api, tuple(relevant_args), args, kwargs)


def wrap_torch_function(
    dispatcher: Callable[Arguments, Iterable[object]],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """A decorator that lets `__torch_function__` take over a function of your own.

    `dispatcher` takes the function's arguments, and gives those that may override it.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def public(*args: Any, **kwargs: Any) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if _any_overrides(*relevant):
                return _varext._call_overrides(public, relevant, args, kwargs)
            return function(*args, **kwargs)

        return public

    return decorate


def redispatch_function(
    func: Function, types: Iterable[type], args: Iterable[Any], kwargs: dict[str, Any] | None
) -> Any:
    """Runs `func` itself from within an override. The ops that it calls can still be overridden."""
    _varext._skip_one_override(True)
    try:
        return func(*args, **kwargs or {})
    finally:
        _varext._skip_one_override(False)


def is_tensor_like(inp: object) -> bool:
    """Whether it is a Variable, or anything else that has a `__torch_function__`."""
    return hasattr(inp, "__torch_function__")


# Modes and switches.


def _get_current_function_mode_stack() -> list["TorchFunctionMode"]:
    modes, rest = [], _function_modes()
    while rest:
        modes.append(rest[0])
        rest = rest[1] if len(rest) > 1 else None
    return modes[::-1]


def _get_current_function_mode() -> "TorchFunctionMode | None":
    modes = _get_current_function_mode_stack()
    return modes[-1] if modes else None


@contextlib.contextmanager
def _pop_mode_temporarily() -> Iterator["TorchFunctionMode"]:
    mode = _pop_mode()
    try:
        yield mode
    finally:
        _push_mode(mode)


def _is_torch_function_enabled() -> bool:
    return _enabled_overrides() == _ALL_ENABLED


def _is_torch_function_mode_enabled() -> bool:
    return _enabled_overrides() != _ALL_DISABLED and bool(_function_modes())


class TorchFunctionMode:
    """Within `with mode:`, its `__torch_function__` gets every call that this thread makes.

    The mode is off while that runs, so it can call `func`. Inner modes come first.
    """

    def __torch_function__(
        self,
        func: Function,
        types: tuple[type, ...],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define __torch_function__")

    def __enter__(self) -> Self:
        """Makes this the innermost mode."""
        _push_mode(self)
        return self

    def __exit__(self, *exception: object) -> None:
        """Ends the innermost mode."""
        _pop_mode()


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that makes each call as it is."""

    def __torch_function__(
        self,
        func: Function,
        types: tuple[type, ...],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return func(*args, **kwargs or {})


class DisableTorchFunctionSubclass:
    """A block in which no argument's `__torch_function__` is called. Modes stay on."""

    _leaves_enabled = _ONLY_MODES

    def __init__(self) -> None:
        self._earlier: list[int] = []

    def __enter__(self) -> None:
        """Disables the overrides for this thread."""
        enabled = _enabled_overrides()
        self._earlier.append(enabled)
        _enable_overrides(max(enabled, self._leaves_enabled))

    def __exit__(self, *exception: object) -> None:
        """Puts back the earlier setting."""
        _enable_overrides(self._earlier.pop())


class DisableTorchFunction(DisableTorchFunctionSubclass):
    """A block in which no `__torch_function__` is called, not even a mode's."""

    _leaves_enabled = _ALL_DISABLED


# The functions that overrides are given.

_NAMESPACES = ("", ".functional", ".nn.functional", ".linalg", ".fft", ".special")
_FUNCTION_TYPES = (_varext.OpFunction, _varext._Overridable)
_METHOD_TYPES = (_varext.OpMethod, types.MethodDescriptorType, types.WrapperDescriptorType)


def _public_functions() -> Iterator[tuple[object, str, Function]]:
    """The owner, the path below the package and the function, for each."""
    for namespace in _NAMESPACES:
        module = importlib.import_module(f"varlib{namespace}")
        for name in module.__all__:
            value = vars(module).get(name)  # the lazy names of the top level are in the others
            if isinstance(value, _FUNCTION_TYPES) and getattr(value, "_is_overridable", True):
                yield module, f"{namespace}.{name}", value
    for name, value in vars(Variable).items():
        if isinstance(value, _METHOD_TYPES):
            yield Variable, f".Tensor.{name}", value
        elif isinstance(value, types.GetSetDescriptorType):
            for access in ("__get__", "__set__"):
                yield value, f".Tensor.{name}.{access}", getattr(value, access)


@functools.cache
def _paths() -> dict[Function, str]:
    """A function that has several is known by the one in its repr, or else by the first."""
    paths: dict[Function, str] = {}
    for _, path, function in _public_functions():
        if function not in paths or repr(function).endswith(f"varlib{path}>"):
            paths[function] = path
    return paths


def get_overridable_functions() -> dict[Any, list[Function]]:
    """What `__torch_function__` can be given, by the module, class or attribute that has it."""
    functions: dict[Any, list[Function]] = {}
    for owner, _, function in _public_functions():
        functions.setdefault(owner, []).append(function)
    return functions


def resolve_name(f: Function) -> str | None:
    """The full name of a function that `__torch_function__` was given, as PyTorch spells it."""
    return f"torch{path}" if (path := _paths().get(f)) else None


def is_tensor_method_or_property(func: Function) -> bool:
    """Whether it is a method of Variable or reads an attribute, and so takes the Variable first."""
    return _paths().get(func, "").startswith(".Tensor.") or func.__name__ == "__get__"


def get_default_nowrap_functions() -> set[Function]:
    """The getters, such as that of `grad`, whose result keeps its own class for a subclass."""
    return set(_varext._unwrapped_getters)
