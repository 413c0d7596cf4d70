"""Registering hooks on one Module."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from varlib._core.hooks import add_hook
from varlib.nn.modules._calling import LastOpHook, WrappedHook, forward_hook
from varlib.utils.hooks import RemovableHandle

CALL_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


class OnFirstUse:
    """A container that a module gets when it is first used, so that most modules pay for none."""

    def __init__(self, make: Callable[[], object] = OrderedDict) -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, module: object, owner: type) -> Any:
        if module is None:
            return self
        if self._name in CALL_HOOKS:
            vars(module)["_may_have_hooks"] = True
        return vars(module).setdefault(self._name, self._make())


class Replacing(WrappedHook):
    """A hook after ``state_dict`` that may return another dict."""


class WithoutModule(WrappedHook):
    """A hook that is not told which module calls it."""

    def __call__(self, *args: Any) -> Any:
        return self.function(*args[1:])


def add_backward_hook(
    hooks: dict[int, Any], hook: Callable[..., Any], prepend: bool = False
) -> RemovableHandle:
    if any(isinstance(old, LastOpHook) != isinstance(hook, LastOpHook) for old in hooks.values()):
        raise RuntimeError("backward hook: full hooks and the older kind cannot be mixed")
    return add_hook(hooks, hook, prepend)


class HookMethods:
    """The part of Module that keeps hooks. Each method returns a handle with ``remove()``."""

    _may_have_hooks = False  # whether a call goes through _call_impl
    _forward_pre_hooks = OnFirstUse()
    _forward_hooks = OnFirstUse()
    _backward_pre_hooks = OnFirstUse()
    _backward_hooks = OnFirstUse()
    _state_dict_pre_hooks = OnFirstUse()
    _state_dict_hooks = OnFirstUse()
    _load_state_dict_pre_hooks = OnFirstUse()
    _load_state_dict_post_hooks = OnFirstUse()

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call ``hook(module, args)`` before ``forward``. It may return new arguments."""
        return add_hook(self._forward_pre_hooks, forward_hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call ``hook(module, args, output)`` after ``forward``. It may return a new output."""
        return add_hook(self._forward_hooks, forward_hook(hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call ``hook(module, grad_output)``, which may return new gradients for the outputs."""
        return add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call ``hook(module, grad_input, grad_output)``, which may return a new grad_input."""
        return add_backward_hook(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """The older form of a backward hook, which sees only the module's last op."""
        return add_backward_hook(self._backward_hooks, LastOpHook(hook))

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call ``hook(module, prefix, keep_vars)`` before ``state_dict``."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call ``hook(module, state_dict, prefix, local_metadata)`` after ``state_dict``."""
        return add_hook(self._state_dict_hooks, hook)

    def _register_state_dict_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        return add_hook(self._state_dict_hooks, Replacing(hook))

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call ``hook(module, ...)`` with the arguments of ``_load_from_state_dict``, before it."""
        return add_hook(self._load_state_dict_pre_hooks, hook)

    def _register_load_state_dict_pre_hook(
        self, hook: Callable[..., Any], with_module: bool = False
    ) -> RemovableHandle:
        return add_hook(
            self._load_state_dict_pre_hooks, hook if with_module else WithoutModule(hook)
        )

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call ``hook(module, incompatible_keys)`` after loading. It may edit the two lists."""
        return add_hook(self._load_state_dict_post_hooks, hook)
