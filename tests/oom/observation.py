"""Describes Variables, and whatever holds them, as plain data that can be compared."""

import marshal

import numpy as np

import varlib
from varlib import Variable

PLAIN_TYPES = (type(None), bool, int, str)


def values(x):
    """As bytes, so that NaN equals itself. Reading them separates no lazy copy."""
    if x.is_meta:
        return None
    if x.numel() > 1000:
        return x.detach().cpu().add(False).numpy().tobytes()
    return marshal.dumps(x.tolist(), 2)


def tangent_values(x):
    """None stands for zeros."""
    tangent = varlib.autograd.forward_ad.unpack_dual(x).tangent
    return None if tangent is None or not (x.is_meta or tangent.any()) else values(tangent)


def graph(node, depth=3):
    if node is None or depth == 0:
        return None
    return node.name(), [graph(source, depth - 1) for source, _ in node.next_functions]


def describe(thing):
    if isinstance(thing, Variable):
        return {
            "values": values(thing),
            "layout": (tuple(thing.shape), thing.stride(), str(thing.dtype), str(thing.device)),
            "version": thing._version,
            "flags": (thing.requires_grad, thing.volatile, thing.retains_grad, thing._base is None),
            "graph": graph(thing.grad_fn),
            "grad": describe(thing.grad),
            "tangent": tangent_values(thing),
            "hooks": len(thing.backward_hooks or ()),
            "class and attributes": (type(thing).__name__, describe(vars(thing))),
        }
    if isinstance(thing, PLAIN_TYPES):
        return thing
    if isinstance(thing, tuple | list):
        return dict(enumerate(map(describe, thing)))
    if isinstance(thing, dict):
        return {
            key if isinstance(key, str) else position: describe(item)
            for position, (key, item) in enumerate(thing.items())
        }
    if isinstance(thing, float | np.ndarray | memoryview | np.generic):
        return repr(np.asarray(thing).tolist())
    if isinstance(thing, varlib.optim.Optimizer):
        return describe({"groups": thing.param_groups, "state": thing.state})
    if isinstance(thing, varlib.nn.Module):
        return describe(thing.state_dict(keep_vars=True))
    if isinstance(thing, varlib.Storage):
        return thing.nbytes()
    return type(thing).__name__


def variables_in(thing):
    if isinstance(thing, Variable):
        return [thing]
    if isinstance(thing, varlib.optim.Optimizer):
        thing = [thing.param_groups, thing.state]
    if isinstance(thing, dict):
        thing = list(thing.values())
    return [x for item in thing for x in variables_in(item)] if type(thing) in (list, tuple) else []


def later_gradients(thing):
    """What a backward pass from the Variables in `thing` gives the leaves of their graph."""
    outputs = [x for x in variables_in(thing) if x.grad_fn is not None]
    leaves = outputs and varlib._varext._graph_leaves(outputs)
    if not leaves:
        return None
    seeds = [varlib.ones_like(x) for x in outputs]
    try:
        grads = varlib.autograd.grad(outputs, leaves, seeds, retain_graph=True, allow_unused=True)
    except RuntimeError as error:  # freed, or overwritten by a later op
        return str(error)[:60]
    return [grad if grad is None else values(grad) for grad in grads]


def first_difference(actual, expected):
    """The keys that lead to it, or None."""
    if actual == expected:
        return None
    if type(actual) is type(expected) is dict and actual.keys() == expected.keys():
        key = next(key for key in actual if actual[key] != expected[key])
        return f"[{key!r}]{first_difference(actual[key], expected[key])}"
    return f" is {actual!r:.150}, not {expected!r:.150}"
