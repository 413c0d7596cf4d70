"""Small helpers that PyTorch keeps in ``_C``, ``_utils``, ``_tensor_str`` and at its top level."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

import varlib
from varlib._varext import Variable, _level_of, _swap_grad_mode
from varlib.compiler._tracing import Frozen

_TensorMeta = type(Variable)
_is_tracing = Frozen.is_running


class SymInt:
    """A size in a symbolic trace. varlib's sizes are always ints, so nothing is an instance."""


class SymFloat:
    """As `SymInt`, for floats."""


class SymBool:
    """As `SymInt`, for bools."""


class MaskedTensor:
    """Libraries test for it. varlib has no masked tensors, so nothing is an instance."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("MaskedTensor: varlib lacks masked tensors")


def _get_tracing_state() -> bool | None:
    """Something true while ``jit.trace`` is running a function, and otherwise None."""
    return _is_tracing() or None


def _are_functorch_transforms_active() -> bool:
    """Whether the caller runs within a transform of ``func``. Those keep no state to ask."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") != "varlib.func":
        frame = frame.f_back
    return frame is not None


def is_batchedtensor(tensor: Variable) -> bool:
    return _level_of(tensor) is not None


def _has_compatible_shallow_copy_type(tensor: Variable, source: Variable) -> bool:
    """Whether ``tensor.data = source`` is possible, as it is for all dense tensors."""
    return True


def _set_grad_enabled(enabled: bool) -> None:
    _swap_grad_mode(enabled)


def _get_default_device() -> str:
    return varlib.get_default_device().type


def _log_api_usage_once(event: str) -> None:
    """varlib keeps no log of its use."""


def _assert(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _check(cond: bool, message: Callable[[], object] | None = None) -> None:
    if not cond:
        raise RuntimeError(message() if message else "_check: the condition is false")


def is_storage(obj: object) -> bool:
    return isinstance(obj, varlib.Storage)


def typename(obj: Any) -> str:
    """A tensor's ``type()``, or the dotted name of a class, a function or an object's class."""
    if isinstance(obj, Variable):
        return str(obj.type())
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    module = getattr(named, "__module__", None)
    return named.__qualname__ if module in (None, "builtins") else f"{module}.{named.__qualname__}"


def _flatten_dense_tensors(tensors: Sequence[Variable]) -> Variable:
    flat = [tensor.contiguous().view(-1) for tensor in tensors]
    return flat[0] if len(flat) == 1 else varlib.cat(flat)


def _unflatten_dense_tensors(flat: Variable, tensors: Sequence[Variable]) -> tuple[Variable, ...]:
    """Views of `flat`, shaped like the tensors."""
    pieces = flat.split([tensor.numel() for tensor in tensors])
    return tuple(piece.view(like.shape) for piece, like in zip(pieces, tensors, strict=True))


def get_printoptions() -> dict[str, Any]:
    from varlib._core import printing

    return dict(vars(printing.options))


@contextlib.contextmanager
def printoptions(**options: Any) -> Iterator[None]:
    """``set_printoptions`` for a block."""
    previous = get_printoptions()
    varlib.set_printoptions(**options)
    try:
        yield
    finally:
        varlib.set_printoptions(**previous)
