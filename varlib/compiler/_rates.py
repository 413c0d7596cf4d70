"""Learning rates and cycled momenta, which a recording reads afresh from the very dicts that it was
made with."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from varlib._varext import _read_attributes
from varlib.compiler import _purity, _steps as steps
from varlib.compiler._state import State

_BLIND_TO_RATES = ("Optimizer.zero_grad", "_FusedOptimizer.step")


def _positions(step: steps.Step) -> dict[str, int]:
    """Of the values in a dict's step, by key."""
    size = len(step.values) // 2
    return {key: i for i, key in enumerate(step.values[:size], size) if type(key) is str}


def _scheduled(step: steps.Step, positions: dict[str, int]) -> Iterator[tuple[str, int]]:
    """The keys of a group that a scheduler changes, each with what is left of its guard."""
    values = {key: step.values[i] for key, i in positions.items()}
    if issubclass(type(values["lr"]), float):
        yield "lr", steps.FLOAT
    if "max_momentum" not in values:  # which CyclicLR and OneCycleLR leave there
        return
    momentum, betas = values.get("momentum"), values.get("betas")
    if type(momentum) is float and momentum > 0:
        yield "momentum", steps.FLOAT
    if type(betas) is tuple and [*map(type, betas)] == [float, float]:
        yield "betas", steps.ANY  # the replay checks its form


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
        if step.kind == steps.ENTRIES and "lr" in (positions := _positions(step)):
            if takes_steps:
                group = state.objects[step.slot]
                state.same += step.slot, state.pinned_slot(group, state.origins[step.slot])
            for key, guard in _scheduled(step, positions) if step.slot in private else ():
                step.expected[positions[key]] = guard
                state.free_options += state.objects[step.slot], key
