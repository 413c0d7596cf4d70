"""Copying and pickling what a Variable has besides its elements and flags.

Those *extras* are the gradient, the hooks and the attributes. They are applied after the new
Variable exists, so they may refer back to it.
"""

import copy
from collections import OrderedDict
from types import MemberDescriptorType
from typing import Any

from varlib._core.hook_trials import picklable_hooks
from varlib._varext import Variable, _rebuild_over, _unpickle, _unpickle_extras

Extras = dict[str, Any]


# The name of each kind of hooks among the extras, and the attribute that holds them.
_HOOKS = {"hooks": "backward_hooks", "post_accumulate_hooks": "_post_accumulate_grad_hooks"}
_PART_TYPES = {"state": object, "grad": Variable, "attributes": dict, "slots": dict}
_PART_TYPES |= dict.fromkeys(_HOOKS, list)


def _overrides(variable: Variable, method: str) -> bool:
    return getattr(type(variable), method) is not getattr(Variable, method)


def _slot_values(variable: Variable) -> dict[str, Any]:
    if type(variable) is Variable:
        return {}
    state = object.__getstate__(variable)
    return state[1] if isinstance(state, tuple) else {}


def _usable_grad(variable: Variable) -> Variable | None:
    """The gradient as a leaf, unless it is left from before the data was replaced."""
    grad = variable.grad if variable.is_leaf or variable.retains_grad else None
    if grad is None or (grad.shape, grad.device) != (variable.shape, variable.device):
        return None
    if grad.is_leaf and grad.dtype == variable.dtype:
        return grad
    return grad.detach().to(variable.dtype)


def _extras(variable: Variable) -> Extras:
    extras: Extras = {"grad": _usable_grad(variable)}
    for name, attribute in _HOOKS.items():
        extras[name] = list((getattr(variable, attribute) or {}).items()) or None
    if _overrides(variable, "__getstate__"):
        state: object = variable.__getstate__()
        # As for any class, a dict stands for the attributes. Other states build on Variable's own,
        # and so have the gradient and the hooks in them if the subclass wants those kept.
        if state is not None and not isinstance(state, dict):
            extras |= {"state": state, "grad": None, "hooks": None}
        else:
            extras["state" if _overrides(variable, "__setstate__") else "attributes"] = state
    else:
        extras["attributes"] = dict(vars(variable)) or None
        extras["slots"] = _slot_values(variable) or None
    return {name: value for name, value in extras.items() if value is not None}


def _restore_extras(variable: Variable, extras: Extras) -> None:
    if "state" in extras:
        variable.__setstate__(extras["state"])
    if "grad" in extras:
        variable.grad = extras["grad"]
    for name, attribute in _HOOKS.items():
        if name in extras:
            setattr(variable, attribute, OrderedDict(extras[name]))
    if "attributes" in extras:
        vars(variable).update(extras["attributes"])
    for name, value in extras.get("slots", {}).items():
        object.__setattr__(variable, name, value)


def shallow_copy(variable: Variable) -> Variable:
    twin = _rebuild_over(variable, variable.untyped_storage())
    _restore_extras(twin, _extras(variable))
    return twin


def deep_copy(variable: Variable, memo: dict[int, Any]) -> Variable:
    # The memo maps each Storage to one lazy clone, which keeps all aliasing.
    twin = _rebuild_over(variable, copy.deepcopy(variable.untyped_storage(), memo))
    memo[id(variable)] = twin
    extras = {name: part for name, part in _extras(variable).items() if name not in _HOOKS}
    if not extras:
        return twin
    if variable.backward_hooks is not None:  # a subclass's own state can contain them
        memo.setdefault(id(variable.backward_hooks), None)
    _restore_extras(twin, copy.deepcopy(extras, memo))
    return twin


def reduce_with_extras(variable: Variable, record: object) -> tuple[Any, ...]:
    extras = _extras(variable)
    for name in _HOOKS:
        if name in extras and (hooks := picklable_hooks(variable, extras.pop(name))):
            extras[name] = hooks
    if not extras:
        return _unpickle, record
    if _overrides(variable, "__reduce_ex__") or _overrides(variable, "__reduce__"):
        return load_whole, (record, extras)  # the subclass expects a pair, as PyTorch gives
    return _unpickle, record, extras, None, None, _unpickle_extras


def load_whole(record: tuple[Any, ...], extras: Extras) -> object:
    """Pickles name this function."""
    variable: Any = _unpickle(*record)
    load_extras(variable, extras)
    return variable


def _fault_in(variable: Variable, extras: Extras) -> str | None:
    if not isinstance(variable, Variable) or not isinstance(extras, dict):
        return f"a {type(variable).__name__} cannot take extras from a {type(extras).__name__}"
    for name, part in extras.items():
        if name not in _PART_TYPES:
            return f"unknown extra {name!r}"
        if not isinstance(part, _PART_TYPES[name]):
            return f"{name} must be a {_PART_TYPES[name].__name__}, not {type(part).__name__}"
    if not all(_is_hook_entry(pair) for name in _HOOKS for pair in extras.get(name, [])):
        return "hooks must be (key, hook) pairs, with keys that can be hashed"
    for name in extras.get("slots", {}):
        if not _can_be_slot(type(variable), name):
            return f"a {type(variable).__name__} cannot have the slot {name!r:.80}"
    if extras.get("grad") is variable:
        return "a Variable cannot be its own gradient"
    if "grad" in extras and _kind_of(extras["grad"]) != _kind_of(variable):
        return f"the gradient is {_kind_of(extras['grad'])}, but the data is {_kind_of(variable)}"
    return None


def _is_hook_entry(pair: object) -> bool:
    if not isinstance(pair, tuple) or len(pair) != 2:
        return False
    try:
        hash(pair[0])
    except TypeError:
        return False
    return True


def _can_be_slot(cls: type, name: object) -> bool:
    """A slot that the class has since dropped becomes an ordinary attribute."""
    return isinstance(name, str) and (
        not hasattr(Variable, name) or isinstance(getattr(cls, name), MemberDescriptorType)
    )


def _kind_of(variable: Variable) -> str:
    return f"{variable.dtype} of shape {list(variable.shape)} on {variable.device}"


def load_extras(variable: Variable, extras: Extras) -> None:
    """The body of ``varlib._unpickle_extras``."""
    if fault := _fault_in(variable, extras):
        raise RuntimeError(f"unpickle: {fault}")
    _restore_extras(variable, extras)
