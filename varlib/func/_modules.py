"""Preparing an ensemble of modules for ``vmap`` over ``functional_call``."""

from collections.abc import Iterable

from varlib._varext import Variable, stack
from varlib.nn import Module

Members = dict[str, Variable]


def _stacked(groups: list[Members]) -> Members:
    for group in groups:
        if names := group.keys() ^ groups[0].keys():
            raise KeyError(f"stack_module_state: not every model has {sorted(names)}")
    return {name: stack([group[name] for group in groups]) for name in groups[0]}


def stack_module_state(models: Iterable[Module]) -> tuple[Members, Members]:
    """The models' parameters and their buffers by name, stacked along a new first dimension.

    The parameters are new leaves, which an optimizer can train.
    """
    models = list(models)
    if not models:
        raise RuntimeError("stack_module_state: there must be at least one model")
    if len({model.training for model in models}) > 1:
        raise RuntimeError("stack_module_state: some of the models are training and some are not")
    if len({type(model) for model in models}) > 1:
        raise RuntimeError("stack_module_state: the models must be of one class")
    groups: list[Members] = [dict(model.named_parameters()) for model in models]
    parameters = _stacked(groups)
    for name, stacked in parameters.items():
        wanted = groups[0][name].requires_grad
        if any(group[name].requires_grad != wanted for group in groups):
            raise RuntimeError(f"stack_module_state: {name!r} requires grad in only some models")
        parameters[name] = stacked.detach().requires_grad_(wanted)
    return parameters, _stacked([dict(model.named_buffers()) for model in models])
