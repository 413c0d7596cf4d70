"""Registering and removing hooks on gradients. The backward pass calls them from C."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from varlib._varext import Variable
from varlib.utils.hooks import RemovableHandle


def _check_callable(hook: object) -> None:
    if not callable(hook):
        raise TypeError(f"register_hook: the hook must be callable, not {type(hook).__name__}")


def add_hook(
    hooks: dict[Any, Any], hook: Callable[..., object], prepend: bool = False
) -> RemovableHandle:
    """To prepend, ``hooks`` must be an OrderedDict."""
    _check_callable(hook)
    handle = RemovableHandle(hooks)  # first, so that no hook is left without one
    hooks[handle.id] = hook
    if prepend and isinstance(hooks, OrderedDict):
        hooks.move_to_end(handle.id, last=False)
    return handle


def register_hook(variable: Variable, hook: Callable[[Variable], object]) -> RemovableHandle:
    _check_callable(hook)
    if not variable.requires_grad:
        raise RuntimeError("register_hook: the Variable does not require grad")
    hooks = variable.backward_hooks
    if hooks is None:
        hooks = variable.backward_hooks = OrderedDict()
    return add_hook(hooks, hook)
