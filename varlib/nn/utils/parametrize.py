"""Computing a module's parameter from others, each time that it is read.

The module gets a class of its own, in which that name is a property.
"""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from varlib._varext import Variable
from varlib.autograd import no_grad
from varlib.nn.modules.container import ModuleDict, ModuleList
from varlib.nn.modules.module import Module
from varlib.nn.parameter import Parameter
from varlib.nn.utils._members import AnyModule, register_member

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]


class _Cache(threading.local):
    values: dict[Module, Variable] | None = None


_cache = _Cache()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Within this block, each parametrized Variable is computed only once."""
    outer = _cache.values
    _cache.values = {} if outer is None else outer
    try:
        yield
    finally:
        _cache.values = outer


def _check_like(result: object, original: Variable, what: str) -> None:
    if not isinstance(result, Variable):
        raise ValueError(f"{what} must return a Variable, not a {type(result).__name__}")
    if (result.shape, result.dtype) != (original.shape, original.dtype):
        raise ValueError(
            f"{what} turns {original.dtype} of {list(original.shape)} into {result.dtype} of "
            f"{list(result.shape)}, which needs unsafe=True"
        )


def _inverse(step: Any, value: Any) -> Any:
    """A step that has no inverse is taken to be the identity."""
    with contextlib.suppress(NotImplementedError):
        value = step.right_inverse(value) if hasattr(step, "right_inverse") else value
    return value


def _parts(value: Any) -> list[Variable]:
    parts = list(value) if isinstance(value, Sequence) else [value]
    if not all(isinstance(part, Variable) for part in parts):
        raise ValueError(f"right_inverse must return one Variable or several, not {value!r:.60}")
    return parts


class ParametrizationList(ModuleList):
    """The parametrizations of one Variable, in order, and what the first one is given.

    That is ``original``, or else ``original0``, ``original1`` and so on.
    """

    def __init__(self, modules: Sequence[Module], original: Variable, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("ParametrizationList: needs at least one module")
        super().__init__(modules)
        before = value = original.detach()
        with no_grad():
            for step in reversed(self):
                value = _inverse(step, value)
        parts = _parts(value)
        self.unsafe, self.is_tensor, self.ntensors = unsafe, isinstance(value, Variable), len(parts)
        if self.is_tensor and value.dtype != original.dtype:
            raise ValueError(f"right_inverse turns {original.dtype} into {value.dtype}")
        if self.is_tensor:
            original.data = value  # it stays the object that an optimizer may hold
            register_member(self, "original", original)
        for i, part in enumerate(() if self.is_tensor else parts):
            part = Parameter(part) if isinstance(original, Parameter) else part
            register_member(self, f"original{i}", part.requires_grad_(original.requires_grad))
        try:
            if not unsafe:
                _check_like(self(), before, "a parametrization")
        except BaseException:
            original.data = before
            raise

    def _originals(self) -> list[Variable]:
        if self.is_tensor:
            return [self.original]
        return [getattr(self, f"original{i}") for i in range(self.ntensors)]

    @no_grad()
    def right_inverse(self, value: Variable) -> None:
        """Set the originals so that they give this value."""
        for step in reversed(self):
            if not hasattr(step, "right_inverse"):
                raise RuntimeError(
                    f"{type(step).__name__} has no right_inverse, so it cannot be set"
                )
            value = step.right_inverse(value)
        parts, originals = _parts(value), self._originals()
        if (found := [x.dtype for x in parts]) != (wanted := [x.dtype for x in originals]):
            raise ValueError(f"right_inverse must return Variables of {wanted}, not {found}")
        for original, part in zip(originals, parts, strict=True):
            original.data = part

    def forward(self) -> Variable:
        first, *rest = self
        value: Variable = first(*self._originals())
        for step in rest:
            value = step(value)
        return value


def _property(name: str) -> property:
    def get(module: Any) -> Variable:
        steps, values = module.parametrizations[name], _cache.values
        if values is None:
            value: Variable = steps()
            return value
        if steps not in values:
            values[steps] = steps()
        return values[steps]

    return property(get, lambda module, value: module.parametrizations[name].right_inverse(value))


def _refuse_pickling(module: Module) -> Any:
    raise RuntimeError(f"a {type(module).__name__} cannot be pickled; save its state_dict()")


def _deep_copy(module: Any, memo: dict[int, Any]) -> Any:
    twin = memo[id(module)] = object.__new__(type(module))
    twin.__setstate__(
        copy.deepcopy(type_before_parametrizations(module).__getstate__(module), memo)
    )
    return twin


def _give_class(module: Module, base: Any) -> None:
    """A new class each time, since copies of the module share the old one."""
    if not is_parametrized(module):
        module.__class__ = base
        return
    members: dict[str, Any] = {name: _property(name) for name in module.parametrizations}
    members["__getstate__"] = _refuse_pickling
    members["__deepcopy__"] = getattr(base, "__deepcopy__", _deep_copy)
    module.__class__ = type(base)(f"Parametrized{base.__name__}", (base,), members)


def register_parametrization(
    module: AnyModule, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> AnyModule:
    """From now on, reading that parameter or buffer gives ``parametrization(original)``.

    Its ``right_inverse`` method, if any, makes the first original and serves assignments. Unless
    ``unsafe``, the result must have the shape and the dtype that the Variable had.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            value = getattr(module, tensor_name)
            _check_like(result := parametrization(value), value, "a parametrization")
            _check_like(_inverse(parametrization, result), value, "right_inverse")
        steps = module.parametrizations[tensor_name].append(parametrization)
        steps.unsafe |= unsafe
        return module
    original = {**module._parameters, **module._buffers}.get(tensor_name)
    if original is None:
        raise ValueError(f"{module._get_name()} has no parameter or buffer {tensor_name!r}")
    base = type_before_parametrizations(module)
    steps = ParametrizationList([parametrization], original, unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = steps
    _give_class(module, base)
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that Variable of the module is parametrized, or by default any."""
    found = getattr(module, "parametrizations", None)
    if not isinstance(found, ModuleDict):
        return False
    return len(found) > 0 if tensor_name is None else tensor_name in found


def type_before_parametrizations(module: Module) -> Any:
    """The class that the module was made with."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def remove_parametrizations(
    module: AnyModule, tensor_name: str, leave_parametrized: bool = True
) -> AnyModule:
    """Make it an ordinary member again, with its present value or else that of its original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{tensor_name!r} of {module._get_name()} is not parametrized")
    steps, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if steps.is_tensor:
        member = steps.original
        if leave_parametrized:
            member.data = getattr(module, tensor_name).detach()
    elif leave_parametrized:
        member, model = getattr(module, tensor_name).detach(), steps.original0
        member = Parameter(member, model.requires_grad) if isinstance(model, Parameter) else member
    else:
        raise ValueError(f"{tensor_name!r} has several originals, so it must stay parametrized")
    del module.parametrizations[tensor_name]
    if not module.parametrizations:
        del module.parametrizations
    _give_class(module, base)
    register_member(module, tensor_name, member)
    return module
