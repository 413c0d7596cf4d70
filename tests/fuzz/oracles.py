"""What must hold for any refusal, and for anything that varlib has accepted."""

import io
import math
import pickle
import re
from collections import Counter, OrderedDict, defaultdict, deque
from types import SimpleNamespace

import numpy as np

import varlib
from varlib.serialization import CheckpointError, _tags, safe_globals

REFUSED = object()

MAX_MESSAGE = 1000
FEW_ELEMENTS = 5000
LEAF_TYPES = {type(None), bool, int, float, complex, str, bytes, bytearray}
LEAF_TYPES |= {varlib.dtype, varlib.device, varlib.Generator}
CONTAINER_TYPES = {list, tuple, set, frozenset, deque, varlib.Size, SimpleNamespace}
CONTAINER_TYPES |= {dict, OrderedDict, Counter, defaultdict}


def attempt(action, errors, prefix=""):
    """The result, or REFUSED after exactly one of the errors, whose message has the prefix."""
    try:
        return action()
    except Exception as error:
        if type(error) not in errors:
            raise
        is_not_unicode = type(error) is UnicodeEncodeError  # Python's own, as for any str argument
        assert is_not_unicode or re.match(prefix + ".", str(error)), f"{error!r} lacks {prefix!r}"
        return REFUSED


def saved(state):
    with safe_globals([SimpleNamespace]):
        varlib.save(state, stream := io.BytesIO())
    return stream.getvalue()


def loaded(data, map_location=None):
    with safe_globals([SimpleNamespace]):
        return varlib.load(io.BytesIO(data), map_location)


def attempt_to_load(data, map_location):
    try:
        return loaded(data, map_location)
    except RuntimeError as error:
        message = str(error)
        lacks_device = map_location is None and message.startswith("load: cannot put a Variable")
        assert lacks_device or isinstance(error, CheckpointError)
        assert message.startswith("load: ") and len(message) < MAX_MESSAGE
        # These would be slips in the reader, however politely it wrapped them.
        slips = KeyError, IndexError, AttributeError, RecursionError, varlib.OutOfMemoryError
        assert not isinstance(error.__cause__, slips)
        return REFUSED


def is_small(x):
    """An expanded or empty Variable can have any shape, in a few bytes."""
    return math.prod(max(size, 1) for size in x.shape) <= FEW_ELEMENTS


def describe_variable(x):
    values = repr(x.tolist()) if is_small(x) and not x.is_meta else None
    return type(x), x.dtype, x.shape, x.requires_grad, x.volatile, values


def check_variable(x):
    """It lies within its storage, and can be read, printed and pickled."""
    last = x.storage_offset() + sum((n - 1) * s for n, s in zip(x.shape, x.stride(), strict=True))
    assert min([x.storage_offset(), *x.shape, *x.stride()]) >= 0
    assert x.numel() == 0 or (last + 1) * x.element_size() <= x.untyped_storage().nbytes()
    assert not (x.requires_grad and (x.volatile or not x.is_floating_point()))
    if math.prod(min(size, 7) for size in x.shape) <= FEW_ELEMENTS:
        assert repr(x)
    corner = x.detach()[tuple(slice(-2 if d < 8 else -1, None) for d in range(x.ndim))]
    assert describe_variable(corner.clone()) == describe_variable(corner)
    if is_small(x):
        assert describe_variable(pickle.loads(pickle.dumps(x))) == describe_variable(x)


def parts_of(value):
    """What a container or a Variable refers to."""
    parts = []
    if isinstance(value, dict):
        parts += [part for pair in value.items() for part in pair]
    elif isinstance(value, list | tuple | set | frozenset | deque):
        parts += value
    if isinstance(value, deque | defaultdict):
        parts.append(value.maxlen if type(value) is deque else value.default_factory)
    if isinstance(value, dict | SimpleNamespace | varlib.Variable):
        parts += [part for pair in getattr(value, "__dict__", {}).items() for part in pair]
    return parts


def describe(value, seen=None):
    """Something to compare with ==, which tells one mutable object from two equal ones."""
    seen = {} if seen is None else seen
    if isinstance(value, list | dict | set | deque | SimpleNamespace | varlib.Variable):
        if id(value) in seen:
            return "again", seen[id(value)]
        seen[id(value)] = len(seen)
    if isinstance(value, varlib.Generator):
        return varlib.Generator, value.get_state().tolist()
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype.name, value.shape, repr(value.tolist())
    if isinstance(value, set | frozenset):
        return type(value), sorted(repr(describe(item, dict(seen))) for item in value)
    parts = [describe(part, seen) for part in parts_of(value)]
    if isinstance(value, varlib.Variable):
        return describe_variable(value), parts
    if type(value) in CONTAINER_TYPES:
        return type(value), parts
    return type(value), hex(value) if type(value) is int else repr(value)


def check_part(value):
    """Whether `save` must take it."""
    if isinstance(value, varlib.Variable):
        check_variable(value)
        return is_small(value) and not value.is_meta
    if isinstance(value, np.ndarray | np.generic):
        assert value.dtype.kind in "biuf" and value.dtype.isnative
        return is_small(value)
    if type(value) is varlib.Storage:
        return False
    is_named = any(value is known for known in (SimpleNamespace, *_tags.HARMLESS.values()))
    assert is_named or type(value) in LEAF_TYPES | CONTAINER_TYPES
    return type(value) is not int or abs(value) < 10**999


def check_state(state):
    """It is plain data, and comes back the same from a checkpoint unless one cannot hold it."""
    waiting, seen, can_be_saved = [(state, 0)], set(), True
    while waiting:
        value, depth = waiting.pop()
        can_be_saved &= check_part(value) and depth <= 30
        if parts := parts_of(value):
            if id(value) in seen:  # a tuple may contain itself, or stand for a huge tree
                can_be_saved &= not isinstance(value, tuple | frozenset) and len(seen) < 50
                continue
            seen.add(id(value))
            waiting += [(part, depth + 1) for part in parts]
    if can_be_saved:
        assert describe(loaded(saved(state))) == describe(state)
