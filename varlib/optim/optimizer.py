"""What all optimizers share: parameter groups, state, state dicts and hooks."""

from __future__ import annotations

import copy
import functools
import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeAlias

from varlib._core.hooks import add_hook
from varlib._functions import _tuple_from
from varlib._support.absent import explain_absences
from varlib._support.mistakes import warn
from varlib._varext import Variable
from varlib.utils.hooks import RemovableHandle

__all__ = [
    "Optimizer",
    "register_optimizer_step_post_hook",
    "register_optimizer_step_pre_hook",
    "required",
]

Group: TypeAlias = dict[str, Any]
StateDict: TypeAlias = dict[str, Any]
ParamsT: TypeAlias = Iterable[Variable] | Iterable[Group] | Iterable[tuple[str, Variable]]
Hook: TypeAlias = Callable[..., Any]
Hooks: TypeAlias = OrderedDict[int, Hook]


class _Required:
    """As an optimizer's default, this stands for an option that every group must give."""

    def __repr__(self) -> str:
        return "<required parameter>"

    def __reduce__(self) -> str:
        return "required"


required: Any = _Required()

_global_hooks: dict[str, Hooks] = {}


def _add_hook(
    by_event: dict[str, Hooks], event: str, hook: Hook, prepend: bool = False
) -> RemovableHandle:
    return add_hook(by_event.setdefault(event, OrderedDict()), hook, prepend)


def _hooks_for(event: str, *sources: Mapping[str, Hooks]) -> list[Hook]:
    return [hook for source in sources if event in source for hook in source[event].values()]


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """As ``Optimizer.register_step_pre_hook``, for every optimizer."""
    return _add_hook(_global_hooks, "before step", hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """As ``Optimizer.register_step_post_hook``, for every optimizer."""
    return _add_hook(_global_hooks, "after step", hook)


def _step_between_hooks(optimizer: Optimizer, step: Hook, args: Any, kwargs: Any) -> Any:
    args = (optimizer, *args)
    for hook in _hooks_for("before step", _global_hooks, optimizer._hooks_by_event):
        replaced = hook(optimizer, args, kwargs)
        if replaced is None:
            continue
        if not (isinstance(replaced, tuple) and len(replaced) == 2):
            raise RuntimeError(f"step: a pre-hook must return None or (args, kwargs): {replaced!r}")
        args, kwargs = replaced
    optimizer._is_between_hooks = True  # so that super().step() does not call them again
    try:
        result = step(*args, **kwargs)
    finally:
        optimizer._is_between_hooks = False
    for hook in _hooks_for("after step", optimizer._hooks_by_event, _global_hooks):
        hook(optimizer, args, kwargs)
    return result


def _with_hooks(step: Hook) -> Hook:
    @functools.wraps(step)
    def hooked(self: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
        self._has_stepped = True
        if (self._hooks_by_event or _global_hooks) and not self._is_between_hooks:
            return _step_between_hooks(self, step, args, kwargs)
        return step(self, *args, **kwargs) if args or kwargs else step(self)

    hooked.calls_hooks = True  # type: ignore[attr-defined]
    return hooked


def _hook_steps(cls: type[Optimizer]) -> None:
    if not hasattr(cls.step, "calls_hooks") and cls.step is not Optimizer.step:
        cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]


def _state_for(parameter: Variable, value: Any) -> Any:
    """A copy of saved state, with its Variables on the parameter's device and of its dtype."""
    if isinstance(value, Variable):
        dtype = parameter.dtype if parameter.is_floating_point() else value.dtype
        return value.detach().to(device=parameter.device, dtype=dtype).clone()
    if isinstance(value, dict):
        return {
            key: copy.deepcopy(item) if key == "step" else _state_for(parameter, item)
            for key, item in value.items()
        }
    if type(value) in (list, tuple):
        return type(value)(_state_for(parameter, item) for item in value)
    return copy.deepcopy(value)


def _hooks_attribute(event: str) -> Any:
    """PyTorch's name for the dict of an event's hooks, which wrappers of an optimizer share."""

    def get(self: Optimizer) -> Hooks:
        hooks: Hooks = vars(self).setdefault("_hooks_by_event", {}).setdefault(event, OrderedDict())
        return hooks

    def put(self: Optimizer, hooks: Hooks) -> None:
        vars(self).setdefault("_hooks_by_event", {})[event] = hooks

    return property(get, put)


class Optimizer:
    """The base of all optimizers. A subclass passes its default options and defines ``step``.

    ``params`` holds Variables, ``(name, Variable)`` pairs, or dicts. Each dict is a group: its
    ``"params"``, and the options in which they differ from ``defaults``.
    """

    defaults: dict[str, Any]
    param_groups: list[Group]
    state: defaultdict[Variable, Any]

    # Set on the class, so that they serve after unpickling and in wrappers that skip __init__.
    _hooks_by_event: Mapping[str, Hooks] = MappingProxyType({})
    _is_between_hooks = False
    _has_stepped = False
    _taken: set[Variable] | None = None  # during __init__, the parameters of the groups so far

    _optimizer_step_pre_hooks = _hooks_attribute("before step")
    _optimizer_step_post_hooks = _hooks_attribute("after step")
    _optimizer_state_dict_pre_hooks = _hooks_attribute("before saving")
    _optimizer_state_dict_post_hooks = _hooks_attribute("after saving")
    _optimizer_load_state_dict_pre_hooks = _hooks_attribute("before loading")
    _optimizer_load_state_dict_post_hooks = _hooks_attribute("after loading")

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _hook_steps(cls)

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        name = type(self).__name__
        if isinstance(params, Variable):
            raise TypeError(f"{name}: params must be an iterable of Variables, not one Variable")
        items = list(_tuple_from(params, name))
        if not items:
            raise ValueError(f"{name}: got an empty parameter list")
        _hook_steps(type(self))  # the class may have been given another step since it was made
        self.defaults = defaults
        self.state = defaultdict(dict)
        self.param_groups = []
        self._taken = set()
        try:
            for group in items if isinstance(items[0], dict) else [{"params": items}]:
                self.add_param_group(group)
        finally:
            del self._taken

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once. Returns the loss, if a ``closure`` computes one."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or else fill them with zeros."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if set_to_none:
                    parameter.grad = None
                elif (grad := parameter.grad) is not None:
                    grad.grad_fn = None
                    grad.requires_grad_(False).zero_()

    # Groups

    def add_param_group(self, param_group: Group) -> None:
        """Add more parameters, with options of their own. The dict itself becomes the group."""
        name = type(self).__name__
        if not isinstance(param_group, dict):
            raise TypeError(f"{name}: a group must be a dict, not {type(param_group).__name__}")
        members = self._members_of_group(param_group["params"])
        group = {**self.defaults, **param_group, **members}
        for option, value in group.items():
            if value is required:
                raise ValueError(f"{name}: a parameter group lacks the required option {option!r}")
        if self.param_groups and ("param_names" in group) != (
            "param_names" in self.param_groups[0]
        ):
            raise ValueError(f"{name}: either all groups have named parameters or none does")
        self._check_options(group)

        distinct = set(group["params"])
        taken = self._taken
        if taken is None:  # the user may have edited the groups
            taken = {parameter for other in self.param_groups for parameter in other["params"]}
        if not distinct.isdisjoint(taken):
            raise ValueError(f"{name}: some parameters appear in more than one parameter group")
        if len(distinct) < len(group["params"]):
            warn(f"{name}: a group has duplicate parameters, which each step updates twice")
        param_group.update(members)
        param_group.update(group)
        self.param_groups.append(param_group)
        taken |= distinct

    def _members_of_group(self, params: Any) -> Group:
        """A new group's "params", and its "param_names" if they have names."""
        name = type(self).__name__
        if isinstance(params, (set, frozenset)):
            raise TypeError(f"{name}: a set's order changes from run to run, so use a list")
        items = [params] if isinstance(params, Variable) else list(_tuple_from(params, name))
        names = [item[0] for item in items if isinstance(item, tuple)]
        if 0 < len(names) < len(items):
            raise ValueError(f"{name}: either all parameters have names or none does")
        parameters = [item[1] for item in items] if names else items
        for parameter in parameters:
            if not isinstance(parameter, Variable):
                raise TypeError(
                    f"{name}: can only optimize Variables, not {type(parameter).__name__}"
                )
            if not (parameter.is_leaf or getattr(parameter, "retains_grad", False)):
                raise ValueError(f"{name}: can't optimize a non-leaf Variable; detach() it first")
        return {"params": parameters, "param_names": names} if names else {"params": parameters}

    def _check_options(self, group: Group) -> None:
        """Raise if the optimizer cannot work with the options of a group that is about to join."""

    # Saving and loading

    def state_dict(self) -> StateDict:
        """The state and the groups, with each parameter replaced by its position. Not a copy."""
        for hook in _hooks_for("before saving", self._hooks_by_event):
            hook(self)
        positions: dict[Any, int] = {}
        counter = itertools.count()
        groups = [
            {
                **{key: value for key, value in group.items() if key != "params"},
                "params": [positions.setdefault(p, next(counter)) for p in group["params"]],
            }
            for group in self.param_groups
        ]
        state = {
            positions[key] if isinstance(key, Variable) else key: value
            for key, value in self.state.items()
        }
        return self._through_hooks("after saving", {"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Take a copy of the state and the options in a result of ``state_dict``."""
        state_dict = self._through_hooks("before loading", dict(state_dict))
        groups = copy.deepcopy(list(state_dict["param_groups"]))
        saved_sizes = [len(group["params"]) for group in groups]
        sizes = [len(group["params"]) for group in self.param_groups]
        if saved_sizes != sizes:
            raise ValueError(
                f"load_state_dict: the saved parameter groups have sizes {saved_sizes}, which "
                f"doesn't match the optimizer's {sizes}"
            )
        by_position: dict[Any, Variable] = {}
        for group, current in zip(groups, self.param_groups, strict=True):
            by_position.update(zip(group["params"], current["params"], strict=True))
            group["params"] = current["params"]
            if "param_names" in current:
                group.setdefault("param_names", current["param_names"])
            self._check_options({**self.defaults, **group})

        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            if key in by_position:
                state[by_position[key]] = _state_for(by_position[key], value)
            else:
                state[key] = value
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in _hooks_for("after loading", self._hooks_by_event):
            hook(self)

    def __getstate__(self) -> dict[str, Any]:
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def __repr__(self) -> str:
        blocks = [
            f"\nParameter Group {index}\n"
            + "".join(f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params")
            for index, group in enumerate(self.param_groups)
        ]
        return f"{type(self).__name__} ({''.join(blocks)})"

    # Private methods of PyTorch's that subclasses call.

    def _patch_step_function(self) -> None:
        _hook_steps(type(self))

    @staticmethod
    def profile_hook_step(func: Hook) -> Hook:
        """A `step` that runs between the step hooks. Every subclass's own is made so already."""
        return _with_hooks(func)

    def _accelerator_graph_capture_health_check(self) -> None:
        """Raises during the capture of a CUDA graph, and varlib captures none."""

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check

    def _optimizer_step_code(self) -> None:
        """Marks the end of a step for PyTorch's profiler."""

    # Hooks

    def _add_hook(self, event: str, hook: Hook, prepend: bool = False) -> RemovableHandle:
        return _add_hook(vars(self).setdefault("_hooks_by_event", {}), event, hook, prepend)

    def _through_hooks(self, event: str, state_dict: StateDict) -> StateDict:
        for hook in _hooks_for(event, self._hooks_by_event):
            replaced = hook(self, state_dict)
            state_dict = state_dict if replaced is None else replaced
        return state_dict

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call ``hook(optimizer, args, kwargs)`` before each step. It may return a new pair."""
        return self._add_hook("before step", hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call ``hook(optimizer, args, kwargs)`` after each step."""
        return self._add_hook("after step", hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call ``hook(optimizer)`` at the start of ``state_dict``."""
        return self._add_hook("before saving", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call ``hook(optimizer, state_dict)`` on each state dict. It may return another."""
        return self._add_hook("after saving", hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call ``hook(optimizer, state_dict)`` before loading. It may return another to load."""
        return self._add_hook("before loading", hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call ``hook(optimizer)`` after loading."""
        return self._add_hook("after loading", hook, prepend)


if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
