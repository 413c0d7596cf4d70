"""Modules that take the shapes of their parameters from their first input."""

from __future__ import annotations

from typing import Any

from varlib._varext import Variable
from varlib.autograd import no_grad
from varlib.nn.parameter import is_lazy

__all__ = ["LazyModuleMixin"]


def _unset_members(module: Any) -> dict[str, Any]:
    members = {**module._parameters, **module._buffers}
    return {name: value for name, value in members.items() if is_lazy(value)}


def _shape_for_loading(module: Any, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name, member in _unset_members(module).items():
        value = state.get(prefix + name)
        if isinstance(value, Variable) and not is_lazy(value):
            member.materialize(value.shape)


def _finish(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    module.initialize_parameters(*args, **kwargs)
    if unset := list(_unset_members(module)):
        raise RuntimeError(f"{module._get_name()}: initialize_parameters left {unset} unset")
    for name in "_initialize_hook", "_load_hook":
        vars(module).pop(name).remove()
    if module.cls_to_become is not None:
        module.__class__ = module.cls_to_become


class LazyModuleMixin:
    """Goes before Module among the bases of a class that has uninitialized members.

    The first call runs ``initialize_parameters``, and turns the module into a ``cls_to_become``.
    Loading a state dict gives the members its shapes.
    """

    cls_to_become: type | None = None

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self.register_load_state_dict_pre_hook(_shape_for_loading)
        self._initialize_hook = self.register_forward_pre_hook(_finish, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Call ``materialize`` on each uninitialized member, given the arguments of ``forward``."""
        raise NotImplementedError(f"{type(self).__name__} has no initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether any of the module's own parameters and buffers still lacks a shape."""
        return bool(_unset_members(self))


class LazyLayer(LazyModuleMixin):
    """A built-in layer that lacks one size, which is 0 in the attribute `_unknown` until then."""

    _unknown: str

    def _size_from(self, input: Variable) -> int:
        raise NotImplementedError

    def _shape_of(self, name: str) -> tuple[int, ...]:
        raise NotImplementedError

    def reset_parameters(self: Any) -> None:
        """As in the finished layer, once the members have shapes."""
        if getattr(self, self._unknown) and not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    @no_grad()
    def initialize_parameters(self: Any, input: Variable, *args: Any, **kwargs: Any) -> None:
        """Give the members the shapes that suit this input, and their first values."""
        setattr(self, self._unknown, self._size_from(input))
        unset = _unset_members(self)
        for name, member in unset.items():
            member.materialize(self._shape_of(name))
        if unset:
            self.reset_parameters()
