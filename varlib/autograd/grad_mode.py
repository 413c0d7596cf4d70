"""Switching the recording of ops off and on, for the current thread."""

from __future__ import annotations

from varlib._support.setting_stack import PreviousSettings
from varlib._varext import _GradModeBlock, _swap_grad_mode, _swap_inference_mode

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from typing import Any, Self, TypeVar, overload

    Function = TypeVar("Function", bound=Callable[..., Any])
    Swap = Callable[[Any], Any]  # sets a mode and returns the previous one

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled"]


def _call_in_mode(
    swap: Swap, mode: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    previous = swap(mode)
    try:
        return function(*args, **kwargs)
    finally:
        swap(previous)


def _drive_in_mode(
    swap: Swap, mode: object, generator: Generator[Any, Any, Any]
) -> Generator[Any, Any, Any]:
    """Run the generator's own code in the mode, but not its consumer's between the steps."""
    resume: Callable[[Any], Any] = generator.send
    message: Any = None
    while True:
        try:
            value = _call_in_mode(swap, mode, resume, message)
        except StopIteration as stop:
            return stop.value
        try:
            resume, message = generator.send, (yield value)
        except GeneratorExit:
            _call_in_mode(swap, mode, generator.close)
            raise
        except BaseException as error:
            resume, message = generator.throw, error


def _decorate(swap: Swap, mode: object, function: Any) -> Any:
    import functools
    import inspect

    def call(*args: Any, **kwargs: Any) -> Any:
        previous = swap(mode)  # as _call_in_mode, without passing the arguments on twice
        try:
            return function(*args, **kwargs)
        finally:
            swap(previous)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from _drive_in_mode(swap, mode, function(*args, **kwargs)))

    return functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)


class _FixedMode(_GradModeBlock):
    """A context manager and a decorator, the latter with or without parentheses."""

    _mode: bool

    if TYPE_CHECKING:

        @overload
        def __new__(cls) -> Self: ...
        @overload
        def __new__(cls, function: Function) -> Function: ...  # type: ignore[misc]
        def __new__(cls, function: Any = None) -> Any: ...

    @classmethod
    def _decorate(cls, function: Function) -> Function:
        decorated: Function = _decorate(_swap_grad_mode, cls._mode, function)
        return decorated

    def __call__(self, function: Function) -> Function:
        return self._decorate(function)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has not been entered."""
        return type(self), (), vars(self) or None


class no_grad(_FixedMode):
    """Record no ops in this block or function."""

    _mode = False


class enable_grad(_FixedMode):
    """Record ops in this block or function, even inside ``no_grad``."""

    _mode = True


class set_grad_enabled:
    """Set the mode now. As a context manager or a decorator, only for that block or function."""

    def __init__(self, mode: bool) -> None:
        self._mode = mode
        self._previous = _swap_grad_mode(mode)

    def __enter__(self) -> None:
        _swap_grad_mode(self._mode)

    def __exit__(self, *exception: object) -> None:
        _swap_grad_mode(self._previous)

    def __call__(self, function: Function) -> Function:
        _swap_grad_mode(self._previous)
        decorated: Function = _decorate(_swap_grad_mode, self._mode, function)
        return decorated


def _swap_both_modes(modes: tuple[bool, bool]) -> tuple[bool, bool]:
    """Inference mode goes first, since it decides whether recording can be switched on."""
    return _swap_inference_mode(modes[0]), _swap_grad_mode(modes[1])


class inference_mode:
    """Record no ops in this block or function, not even under ``enable_grad``.

    ``inference_mode(False)`` leaves inference mode and records again.
    """

    _modes: tuple[bool, bool]
    _previous: PreviousSettings

    def __new__(cls, mode: bool | Callable[..., Any] = True) -> Any:
        if callable(mode):
            return _decorate(_swap_both_modes, (True, False), mode)
        if not isinstance(mode, bool):
            raise TypeError(f"inference_mode: expected a bool, not {type(mode).__name__}")
        self = object.__new__(cls)
        self._modes = (mode, not mode)
        self._previous = PreviousSettings()
        return self

    def __enter__(self) -> None:
        self._previous.push(_swap_both_modes(self._modes))

    def __exit__(self, *exception: object) -> None:
        _swap_both_modes(self._previous.pop())

    def __call__(self, function: Function) -> Function:
        decorated: Function = _decorate(_swap_both_modes, self._modes, function)
        return decorated
