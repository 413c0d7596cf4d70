"""Module: the base of layers and models."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MethodType
from typing import TYPE_CHECKING, Any, Self

from varlib import _varext
from varlib._support.dtypes import is_inexact
from varlib._varext import Variable, _distinct_members, _registry_with
from varlib.autograd import no_grad
from varlib.nn.modules import _global_hooks
from varlib.nn.modules._calling import call_with_hooks
from varlib.nn.modules._global_hooks import *  # noqa: F403
from varlib.nn.modules._hooks import CALL_HOOKS, HookMethods, OnFirstUse, Replacing
from varlib.nn.modules._loading import ASSIGN, IncompatibleKeys, hooks_of, load_member, load_state
from varlib.nn.modules._members import (
    NOT_PERSISTENT,
    REGISTRIES,
    add_registries,
    adopt_registries,
    check_member,
    find_member,
    forget,
    keep_mirror_in_step,
    minds_mirror,
    register,
    replace_registry,
)
from varlib.nn.parameter import Buffer, Parameter, is_lazy

__all__ = ["Module"]
__all__ += _global_hooks.__all__

_IncompatibleKeys = IncompatibleKeys
_EXTRA_STATE = "_extra_state"
_WATCHED = frozenset([*REGISTRIES, *CALL_HOOKS, "__class__", "__dict__"])  # when assigned


def _persistent_members(module: Module) -> dict[str, Variable]:
    left_out = module.__dict__.get(NOT_PERSISTENT, ())
    members = {**module._parameters, **module._buffers}
    return {k: value for k, value in members.items() if value is not None and k not in left_out}


def _speed_up_lookups(cls: Any) -> None:
    if cls.__getattr__ is find_member and cls.__getattribute__ is object.__getattribute__:
        _varext._skip_getattr(cls)  # which could only find what the mirror has


# With a plain class first, a subclass that puts a mixin before Module has the same layout as one
# that does not, so that `__class__` can be changed from one to the other.
class Module(HookMethods, _varext._ModuleBase):
    """A part of a model. Subclasses call ``super().__init__()`` first, and define ``forward``.

    A Parameter, Buffer or Module that is assigned to an attribute is registered under that name.
    """

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set = OnFirstUse(set)

    call_super_init = False  # whether __init__ goes on to the next class, with its arguments
    _version = 1  # of the layout in state dicts, which pass it to _load_from_state_dict

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__}() takes no arguments, but got {args or kwargs}")
        for registry in REGISTRIES if self.__dict__ else ():  # it may be initialized again
            replace_registry(self, registry, {})
        add_registries(self)
        super().__setattr__("training", True)
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _speed_up_lookups(cls)
        keep_mirror_in_step(cls)
        if cls._call_impl is not call_with_hooks:
            cls._may_have_hooks = True

    _call_impl = call_with_hooks

    if TYPE_CHECKING:
        forward: Callable[..., Any]

        def __getattr__(self, name: str) -> Any: ...

    else:
        __getattr__ = find_member

        def forward(self, *args: Any, **kwargs: Any) -> Any:
            """What calling the module computes."""
            raise NotImplementedError(f'{type(self).__name__} has no "forward" method')

    def compile(self, **options: Any) -> None:
        """Compile this module's calls in place, with the options of ``varlib.compile``."""
        from varlib.compiler import compile

        call: object = compile(MethodType(type(self)._call_impl, self), **options)
        if type(call) is _varext._CompiledFunction:  # unless it is disabled
            vars(self).update(_call_impl=call, _may_have_hooks=True)

    # Members.

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None holds the place of one that is left out."""
        register(self, "_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Variable | None, persistent: bool = True) -> None:
        """Add state that is not trained. Unless it is persistent, state dicts leave it out."""
        register(self, "_buffers", name, tensor, Variable)
        if not persistent:
            self._non_persistent_buffers_set.add(name)
        elif NOT_PERSISTENT in self.__dict__:
            self._non_persistent_buffers_set.discard(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule."""
        register(self, "_modules", name, module, Module)

    def register_module(self, name: str, module: Module | None) -> None:
        """Another name for ``add_module``."""
        self.add_module(name, module)

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = self.__dict__
        may_be_held = name in attributes or type(self).__getattr__ is not find_member
        held = _registry_with(self, name) if may_be_held else None
        if name in _WATCHED:
            _set_watched(self, name, value)
        elif held is None and (type(value) is Variable or not isinstance(value, _NEW_MEMBERS)):
            super().__setattr__(name, value)
        elif held == "_parameters" or (
            isinstance(value, Variable) and isinstance(value, Parameter)
        ):
            if may_be_held:
                _make_way(self, held, "_parameters", name, value, Parameter)
            self.register_parameter(name, value)
        elif isinstance(value, Module) or held == "_modules":
            if may_be_held:
                _make_way(self, held, "_modules", name, value, Module)
            register(self, "_modules", name, value, Module)
        elif isinstance(value, Buffer):
            _make_way(self, held, "_buffers", name, value, Variable)
            self.register_buffer(name, value, value.persistent)
        elif held is None:
            super().__setattr__(name, value)
        else:
            self.register_buffer(name, value, name not in attributes.get(NOT_PERSISTENT, ()))

    def __delattr__(self, name: str) -> None:
        if registry := _registry_with(self, name):
            forget(self, name, registry)
        else:
            super().__delattr__(name)

    @minds_mirror
    def __getstate__(self) -> Any:
        """A copy of the attributes, which a subclass may edit, paired with any slots."""
        state: Any = super().__getstate__()
        attributes, *slots = state if type(state) is tuple else [state]
        attributes = attributes and attributes.copy()
        if attributes and type(attributes.get("_call_impl")) is _varext._CompiledFunction:
            del attributes["_call_impl"]  # a copy is not compiled
        for hook in attributes.get("_forward_pre_hooks", {}).values() if attributes else ():
            # The next call computes it again, and its history could not be copied.
            if (name := getattr(hook, "_recomputes", None)) in attributes:
                attributes[name] = attributes[name].detach()
        return (attributes, *slots) if slots else attributes

    @minds_mirror
    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):
            state, slots = state
            for name, value in slots.items():
                object.__setattr__(self, name, value)
        vars(self).update(state)
        adopt_registries(self)

    def __dir__(self) -> list[str]:
        members = (name for registry in REGISTRIES for name in vars(self).get(registry, ()))
        return sorted(name for name in {*super().__dir__(), *members} if not name[0].isdigit())

    # Walking the tree.

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct submodules and their names, each once."""
        if modules := self._modules:
            seen = {id(None)}
            for name, module in modules.items():
                if (identity := id(module)) not in seen:
                    seen.add(identity)
                    yield name, module

    def children(self) -> Iterator[Module]:
        """The direct submodules, each once."""
        for _, module in self.named_children():
            yield module

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, with their dotted names."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, module in self._modules.items() if self._modules else ():
            if module is not None:
                path = f"{prefix}.{name}" if prefix else name
                yield from module.named_modules(memo, path, remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and all below it, each once."""
        options: dict[str, Any] = {} if remove_duplicate else {"remove_duplicate": False}
        return (module for _, module in self.named_modules(**options))

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        registry = _USUAL_GETTERS.get(get_members_fn)
        if registry and recurse and remove_duplicate:
            found = _distinct_members(self, registry, prefix and f"{prefix}.", _USUAL_WALK)
            if found is not None:
                yield from found
                return
        modules: Iterable[tuple[str, Module]] = [(prefix, self)]
        if recurse:
            modules = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
        seen = set()
        for path, module in modules:
            for name, value in get_members_fn(module):
                if value is not None and value not in seen:
                    if remove_duplicate:
                        seen.add(value)
                    yield (f"{path}.{name}" if path else name), value

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with their dotted names."""
        return self._named_members(_own_parameters, prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, each once."""
        found = None
        if (
            recurse
            and getattr(self.named_parameters, "__func__", None) is _USUAL_NAMING
            and type(self)._named_members is _USUAL_LISTING
        ):
            found = _distinct_members(self, "_parameters", None, _USUAL_WALK)
        if found is None:
            found = [value for _, value in self.named_parameters(recurse=recurse)]
        yield from found

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Variable]]:
        """The buffers, with their dotted names."""
        return self._named_members(_own_buffers, prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Variable]:
        """The buffers, each once."""
        return (value for _, value in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """The module with this dotted name."""
        module: Module = _member_at(self, target, Module, "submodule") if target else self
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a module under this dotted name, which with ``strict`` must be in use already."""
        if not target or not isinstance(module, Module):
            raise ValueError(f"set_submodule: cannot put a {type(module).__name__} at {target!r}")
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if strict or getattr(owner, name, None) is not None:
            _member_at(owner, name, Module, "submodule")
        setattr(owner, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with this dotted name."""
        parameter: Parameter = _member_at(self, target, Parameter, "parameter")
        return parameter

    def get_buffer(self, target: str) -> Variable:
        """The buffer with this dotted name."""
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if name not in owner._buffers:
            raise AttributeError(f"{type(owner).__name__} has no buffer {name!r}")
        buffer: Variable = getattr(owner, name)
        return buffer

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call ``fn`` on every module in the tree, children before their parent."""
        for module in self.children():
            module.apply(fn)
        fn(self)
        return self

    # Modes and gradients.

    def train(self, mode: bool = True) -> Self:
        """Set ``training`` throughout the tree."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: the mode must be a bool, not {mode!r}")
        if type(self).__setattr__ is _USUAL_SETTING:
            object.__setattr__(self, "training", mode)
        else:
            self.training = mode
        for module in self.children():
            module.train(mode)
        return self

    def eval(self) -> Self:
        """The same as ``train(False)``."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop each parameter's gradient, or fill it with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad.grad_fn = None
                parameter.grad.requires_grad_(False).zero_()

    # Conversions.

    def _apply(self, fn: Callable[[Variable], Variable], recurse: bool = True) -> Self:
        """Convert every member. Parameters stay the same objects, so optimizers keep working."""
        for module in self.children() if recurse else ():
            module._apply(fn)
        for parameter in {id(p): p for p in self._parameters.values() if p is not None}.values():
            with no_grad():
                data = fn(parameter)
                grad = None if parameter.grad is None else fn(parameter.grad)
            parameter.data = data
            if parameter.grad is not None and grad is not None:
                parameter.grad.data = grad
        for name, buffer in list(self._buffers.items()):
            if is_lazy(buffer):
                buffer.data = fn(buffer)
            elif buffer is not None:
                _varext._replace_member(self, name, fn(buffer))
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move every member to a device, or the floating and complex ones to a dtype, in place."""
        if kwargs.get("copy") or [flag for flag in args if isinstance(flag, bool)][1:] == [True]:
            raise RuntimeError("to: a Module is converted in place, and cannot take copy=True")
        if "tensor" in kwargs:
            args = (kwargs.pop("tensor"), *args)
        # Two probes of different dtypes tell whether the arguments name a dtype at all.
        single, double = (
            _varext.empty(0, dtype=dtype).to(*args, **kwargs)
            for dtype in (_varext.float32, _varext.float64)
        )
        if not is_inexact(single):
            raise TypeError(
                f"to: a Module takes only a floating point or complex dtype, not {single.dtype}"
            )
        names_dtype = single.dtype is double.dtype
        names_device = kwargs.get("device") is not None or (
            bool(args) and isinstance(args[0], str | int | _varext.device | Variable)
        )
        is_row_major = kwargs.get("memory_format") is _varext.contiguous_format

        def convert(x: Variable) -> Variable:
            dtype = single.dtype if names_dtype and is_inexact(x) else x.dtype
            moved = x.to(single.device if names_device else x.device, dtype)
            return moved.contiguous() if is_row_major and x.ndim in (4, 5) else moved

        return self._apply(convert)

    def to_empty(self, *, device: str | _varext.device | None, recurse: bool = True) -> Self:
        """Move to a device without copying the values, as after building on "meta"."""
        return self._apply(lambda x: _varext.empty_like(x, device=device), recurse)

    def type(self, dst_type: Any) -> Self:
        """Convert every member, even one of integers, as ``Variable.type`` does."""
        return self._apply(lambda x: x.type(dst_type))

    def share_memory(self) -> Self:
        """``share_memory_`` of every parameter and buffer, which raises on the CPU."""
        return self._apply(lambda x: x.share_memory_())

    def cpu(self) -> Self:
        """Move every member to the CPU."""
        return self._apply(lambda x: x.cpu())

    def cuda(self, device: int | str | _varext.device | None = None) -> Self:
        """Move every member to a CUDA device."""
        return self._apply(lambda x: x.cuda(device))

    def half(self) -> Self:
        """Convert the floating-point members to float16."""
        return self._apply(lambda x: x.half() if x.is_floating_point() else x)

    def bfloat16(self) -> Self:
        """Convert the floating-point members to bfloat16."""
        return self._apply(lambda x: x.bfloat16() if x.is_floating_point() else x)

    def float(self) -> Self:
        """Convert the floating-point members to float32."""
        return self._apply(lambda x: x.float() if x.is_floating_point() else x)

    def double(self) -> Self:
        """Convert the floating-point members to float64."""
        return self._apply(lambda x: x.double() if x.is_floating_point() else x)

    # State dicts.

    def get_extra_state(self) -> Any:
        """Override this and ``set_extra_state`` to keep other objects in the state dict."""
        raise RuntimeError(f"{type(self).__name__} does not override get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Take back what ``get_extra_state`` gave."""
        raise RuntimeError(f"{type(self).__name__} does not override set_extra_state")

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for name, value in _persistent_members(self).items():
            destination[prefix + name] = value if keep_vars or is_lazy(value) else value.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + _EXTRA_STATE] = self.get_extra_state()

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by dotted name. They share the module's memory.

        The dict's ``_metadata`` has each module's ``_version``.
        """
        if destination is None:
            destination = OrderedDict()
            destination._metadata = OrderedDict()  # type: ignore[attr-defined]
        local_metadata = {"version": self._version}
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = local_metadata
        for hook in hooks_of(self, "_state_dict_pre_hooks"):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, module in self._modules.items():
            if module is not None:
                module.state_dict(
                    destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
                )
        for hook in hooks_of(self, "_state_dict_hooks"):
            replaced = hook(self, destination, prefix, local_metadata)
            if replaced is not None and not isinstance(hook, Replacing):
                raise RuntimeError("state_dict: a post-hook must edit the dict and return None")
            destination = destination if replaced is None else replaced
        return destination

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own members. Subclasses override it to read older layouts."""
        reports = (missing_keys, unexpected_keys, error_msgs)
        for hook in hooks_of(self, "_load_state_dict_pre_hooks"):
            hook(self, state_dict, prefix, local_metadata, strict, *reports)
        names = list(_persistent_members(self))
        if type(self).set_extra_state is not Module.set_extra_state:
            names.append(_EXTRA_STATE)
        assign = local_metadata.get(ASSIGN, False)
        for name in names:
            key = prefix + name
            if key not in state_dict:
                missing_keys += [key] if strict else []
            elif name == _EXTRA_STATE:
                self.set_extra_state(state_dict[key])
            elif error := load_member(self, name, key, state_dict[key], assign):
                error_msgs.append(error)
        for key in state_dict if strict else ():
            name, dot, _ = key.removeprefix(prefix).partition(".")
            is_known = self._modules.get(name) is not None if dot else name in names
            if key.startswith(prefix) and not is_known:
                unexpected_keys.append(key)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy values into the members, or with ``assign`` adopt the Variables themselves.

        With ``strict`` the keys must match exactly. After an error the members are as they were.
        """
        return load_state(self, state_dict, strict, assign)

    # Text.

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The module's own settings, for ``repr``."""
        return ""

    def _child_lines(self) -> list[str]:
        return [f"({name}): {module!r}" for name, module in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr(), self._child_lines()
        if not children and "\n" not in settings:
            return f"{self._get_name()}({settings})"
        body = _addindent("\n".join([settings, *children] if settings else children), 2)
        return f"{self._get_name()}(\n  {body}\n)"


def _addindent(s_: str, numSpaces: int) -> str:
    """Indent all lines but the first. Subclasses that write their own repr import it."""
    return s_.replace("\n", "\n" + " " * numSpaces)


def _make_way(
    module: Module, held: str | None, registry: str, name: str, value: object, kind: type
) -> None:
    """Remove whatever else has the name of a new member, once that is known to be acceptable."""
    if held != registry:
        check_member(module, registry, name, value, kind)
        forget(module, name, held)


def _set_watched(module: Module, name: str, value: Any) -> None:
    if name in REGISTRIES:
        replace_registry(module, name, value)
        return
    object.__setattr__(module, name, value)
    if name in CALL_HOOKS:
        vars(module)["_may_have_hooks"] = True
    else:
        adopt_registries(module)


def _member_at(root: Module, target: str, kind: type, noun: str) -> Any:
    path, _, name = target.rpartition(".")
    owner = root.get_submodule(path)
    if not isinstance(member := getattr(owner, name, None), kind):
        raise AttributeError(f"{type(owner).__name__} has no {noun} {name!r}")
    return member


def _own_parameters(module: Module) -> Iterable[tuple[str, Any]]:
    return module._parameters.items()


def _own_buffers(module: Module) -> Iterable[tuple[str, Any]]:
    return module._buffers.items()


_speed_up_lookups(Module)
_NEW_MEMBERS = (Variable, Module)  # testing for a Parameter runs Python code

# C can walk a tree of modules only while they keep these.
_USUAL_WALK, _USUAL_NAMING = Module.named_modules, Module.named_parameters
_USUAL_LISTING, _USUAL_SETTING = Module._named_members, Module.__setattr__
_USUAL_GETTERS: dict[object, str] = {_own_parameters: "_parameters", _own_buffers: "_buffers"}
