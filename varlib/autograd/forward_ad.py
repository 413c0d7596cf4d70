"""Forward mode without a transform: within a level, ops carry the tangents of dual Variables."""

from __future__ import annotations

from collections import namedtuple

from varlib._varext import (
    Variable,
    _enter_dual_level,
    _exit_dual_level,
    _in_forward_mode,
    _make_dual,
    _unpack_dual,
)

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NamedTuple

__all__ = [
    "UnpackedDualTensor",
    "dual_level",
    "enter_dual_level",
    "exit_dual_level",
    "make_dual",
    "unpack_dual",
]


if TYPE_CHECKING:

    class UnpackedDualTensor(NamedTuple):
        primal: Variable
        tangent: Variable | None

else:
    UnpackedDualTensor = namedtuple("UnpackedDualTensor", ["primal", "tangent"])
    UnpackedDualTensor.__doc__ = "A Variable without its tangent, and that tangent."
    UnpackedDualTensor.primal.__doc__ = "The values, with no tangent in the dual level."
    UnpackedDualTensor.tangent.__doc__ = "The tangent, or None."


def _check_level(name: str, level: int | None) -> None:
    if level is not None and (level != 0 or not _in_forward_mode()):
        raise RuntimeError(f"{name}: level {level!r} is not open")


def enter_dual_level() -> int:
    """Open this thread's dual level, and give its number, which is 0. It cannot be nested."""
    _enter_dual_level()
    return 0


def exit_dual_level(*, level: int | None = None) -> None:
    """Close the dual level, which deletes all its tangents."""
    _check_level("exit_dual_level", level)
    _exit_dual_level()


class dual_level:
    """A block, or a decorator, in which Variables can have tangents. They end with it."""

    def __enter__(self) -> int:
        return enter_dual_level()

    def __exit__(self, *exception: object) -> None:
        exit_dual_level()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        import functools

        @functools.wraps(function)
        def decorated(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return decorated


def make_dual(tensor: Variable, tangent: Variable, *, level: int | None = None) -> Variable:
    """A Variable that shares the memory and the history of `tensor`, and has this tangent."""
    _check_level("make_dual", level)
    return _make_dual(tensor, tangent)


def unpack_dual(tensor: Variable, *, level: int | None = None) -> UnpackedDualTensor:
    """The primal, which shares the memory and the history of `tensor`, and the tangent or None."""
    _check_level("unpack_dual", level)
    return UnpackedDualTensor(*_unpack_dual(tensor))
