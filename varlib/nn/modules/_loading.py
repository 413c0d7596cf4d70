"""Loading a state dict into a Module."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from varlib._support.mistakes import warn
from varlib._varext import Variable, _all_members, _replace_member
from varlib.autograd import no_grad
from varlib.nn.modules._members import find_member
from varlib.nn.parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from varlib.nn.modules.module import Module

ASSIGN = "assign_to_params_buffers"


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return (
            f"IncompatibleKeys(missing_keys={self.missing_keys}, "
            f"unexpected_keys={self.unexpected_keys})"
        )


def hooks_of(module: Module, name: str) -> list[Callable[..., Any]]:
    """Those in the dict of that name, which a module that never had one lacks."""
    return list(module.__dict__[name].values()) if name in module.__dict__ else []


def load_member(module: Module, name: str, key: str, value: object, assign: bool) -> str | None:
    """Load one parameter or buffer, or say what is wrong with the value."""
    member = find_member(module, name)  # a subclass's __getattr__ may give something else
    if not isinstance(value, Variable):
        return f"{key} must be a Variable, but the state dict has a {type(value).__name__}."
    if is_lazy(value) or is_lazy(member):
        return None if is_lazy(value) and is_lazy(member) else f"{key} has no shape on one side."
    if member.ndim == 0 and value.shape == (1,):
        value = value[0]
    if value.shape != member.shape:
        return (
            f"size mismatch for {key}: the state dict has shape {list(value.shape)}, "
            f"and the model has {list(member.shape)}."
        )
    if member.is_meta and not value.is_meta and not assign:
        warn(f"load_state_dict: {key} is on the meta device and keeps no values; pass assign=True")
    try:
        if not assign:
            member.copy_(value)
        elif isinstance(member, Parameter):
            kept = value if isinstance(value, Parameter) else Parameter(value, False)
            setattr(module, name, kept.requires_grad_(member.requires_grad))
        else:
            setattr(module, name, value)
    except MemoryError:  # OutOfMemoryError is a RuntimeError too
        raise
    except RuntimeError as error:
        return f"{key} cannot be loaded: {error}"
    return None


def _remember(root: Module) -> Callable[[], None]:
    """A function that puts every member back as it is now. Lazy clones make that cheap."""
    members = [
        (module, name, value, value.detach().clone())
        for module, name, value in _all_members(root).values()
        if value is not None and not is_lazy(value)
    ]
    versions = [value._version for _, _, value, _ in members]

    def restore() -> None:
        for (module, name, value, old), version in zip(members, versions, strict=True):
            _replace_member(module, name, value)
            if value._version != version and value.shape == old.shape:
                value.copy_(old)

    return restore


def _visit(
    module: Module,
    state: dict[str, Any],
    prefix: str,
    metadata: Mapping[str, Mapping[str, Any]],
    assign: bool,
    keys: IncompatibleKeys,
    errors: list[str],
) -> None:
    local_metadata = dict(metadata.get(prefix[:-1], {}))
    local_metadata.pop(ASSIGN, None)  # which PyTorch leaves in a state dict that it has assigned
    if assign:
        local_metadata[ASSIGN] = True
    module._load_from_state_dict(state, prefix, local_metadata, True, *keys, errors)
    by_child: dict[str, list[str]] = {}
    for key in state:
        by_child.setdefault(key[len(prefix) :].partition(".")[0], []).append(key)
    for name, child in module._modules.items():
        if child is not None:
            start = f"{prefix}{name}."
            candidates = by_child.get(name.partition(".")[0], [])
            part = {key: state[key] for key in candidates if key.startswith(start)}
            _visit(child, part, start, metadata, assign, keys, errors)
    for hook in hooks_of(module, "_load_state_dict_post_hooks"):
        if hook(module, keys) is not None:
            raise AssertionError("load_state_dict: a post-hook must edit the keys and return None")


def _describe(kind: str, keys: list[str]) -> list[str]:
    listed = ", ".join(f'"{key}"' for key in keys)
    return [f"{kind} key(s) in state_dict: {listed}."] if keys else []


@no_grad()
def load_state(
    root: Module, state: Mapping[str, Any], strict: bool, assign: bool
) -> IncompatibleKeys:
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise TypeError(f"load_state_dict: expected a dict with str keys, not {state!r:.60}")
    keys, restore = IncompatibleKeys([], []), _remember(root)
    errors: list[str] = []
    editable: Any = OrderedDict(state)
    if (metadata := getattr(state, "_metadata", None)) is not None:
        editable._metadata = metadata
    try:
        _visit(root, editable, "", metadata or {}, assign, keys, errors)
        if strict:
            errors[:0] = _describe("Missing", keys[0]) + _describe("Unexpected", keys[1])
        if errors:
            heading = f"Error(s) in loading state_dict for {type(root).__name__}:"
            raise RuntimeError("\n\t".join([heading, *errors]))
    except BaseException:
        restore()
        raise
    return keys
