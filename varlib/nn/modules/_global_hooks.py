"""Hooks for all modules at once. They run before a module's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from varlib._core.hooks import add_hook
from varlib.nn.modules._calling import GLOBAL_HOOKS, LastOpHook, forward_hook
from varlib.nn.modules._hooks import HookMethods, add_backward_hook
from varlib.nn.modules._members import REGISTRATION_HOOKS
from varlib.utils.hooks import RemovableHandle

__all__ = [
    "register_module_backward_hook",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]


class _CallHookHandle(RemovableHandle):
    """While there is a global hook, all calls of modules take the way that looks for hooks.

    The flag belongs to a class, so that compile's guards see it change.
    """

    def __init__(self, handle: RemovableHandle) -> None:
        vars(self).update(vars(handle))
        HookMethods._may_have_hooks = True

    def remove(self) -> None:
        super().remove()
        HookMethods._may_have_hooks = any(GLOBAL_HOOKS.values())


def register_module_forward_pre_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """``Module.register_forward_pre_hook``, for every module."""
    return _CallHookHandle(add_hook(GLOBAL_HOOKS["forward_pre"], hook))


def register_module_forward_hook(
    hook: Callable[..., Any], *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """``Module.register_forward_hook``, for every module."""
    hook = forward_hook(hook, with_kwargs, always_call)
    return _CallHookHandle(add_hook(GLOBAL_HOOKS["forward"], hook))


def register_module_full_backward_pre_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """``Module.register_full_backward_pre_hook``, for every module."""
    return _CallHookHandle(add_hook(GLOBAL_HOOKS["backward_pre"], hook))


def register_module_full_backward_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """``Module.register_full_backward_hook``, for every module."""
    return _CallHookHandle(add_backward_hook(GLOBAL_HOOKS["backward"], hook))


def register_module_backward_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """``Module.register_backward_hook``, for every module."""
    return _CallHookHandle(add_backward_hook(GLOBAL_HOOKS["backward"], LastOpHook(hook)))


def register_module_parameter_registration_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """Call ``hook(module, name, parameter)`` as one is registered. It may return another."""
    return add_hook(REGISTRATION_HOOKS["_parameters"], hook)


def register_module_buffer_registration_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """Call ``hook(module, name, buffer)`` as one is registered. It may return another."""
    return add_hook(REGISTRATION_HOOKS["_buffers"], hook)


def register_module_module_registration_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """Call ``hook(module, name, submodule)`` as one is registered. It may return another."""
    return add_hook(REGISTRATION_HOOKS["_modules"], hook)
