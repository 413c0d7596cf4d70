"""Learning rates, which a recording reads afresh from the very dicts that it was made with."""

from __future__ import annotations

from typing import Any

from varlib._varext import _read_attributes
from varlib.compiler import _purity, _steps as steps
from varlib.compiler._state import State

_BLIND_TO_RATES = ("Optimizer.zero_grad", "_FusedOptimizer.step")


def _position_of_rate(step: steps.Step) -> int | None:
    size = len(step.values) // 2
    keys = enumerate(step.values[:size], size)
    return next((i for i, key in keys if type(key) is str and key == "lr"), None)


def free_learning_rates(state: State, optimizers: list[Any]) -> None:
    """A rate needs no guard if only a built-in optimizer's step can have read it."""
    takes_steps = ("attribute", "_fused_step") in state.usage.facts
    is_private = all(
        _purity.is_own(code) and code.co_qualname in _BLIND_TO_RATES
        for code in state.usage.codes.values()
        if "param_groups" in code.co_names or "param_groups" in code.co_consts
    )
    shared, private = set(state.same), set()
    for optimizer in optimizers if is_private else ():
        groups = _read_attributes(optimizer).get("param_groups")
        if type(groups) is list and state.slots.get(id(groups)) not in (None, *shared):
            private |= {state.slots.get(id(group)) for group in groups} - shared
    for step in state.steps:
        if step.kind == steps.ENTRIES and (index := _position_of_rate(step)) is not None:
            if takes_steps:
                group = state.objects[step.slot]
                state.same += step.slot, state.pinned_slot(group, state.origins[step.slot])
            if step.slot in private and issubclass(type(step.values[index]), float):
                step.expected[index] = steps.FLOAT
                state.groups.append(state.objects[step.slot])
