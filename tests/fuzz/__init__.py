"""A seeded fuzzer for the parsers that varlib has of its own. `make fuzz` runs it.

A target is a function of a `random.Random`. It makes one input, gives it to varlib, and returns
whether that was accepted. Any exception that it lets out is a fault.
"""

import random
import warnings

from fuzz import checkpoints, equations, indices, names, pickled_state, torch_files, views

# Each target, and how many inputs `make fuzz` gives it.
TARGETS = {
    "pickle": (pickled_state.try_record, 20_000),
    "state": (pickled_state.try_state, 20_000),
    "checkpoint": (checkpoints.try_checkpoint, 10_000),
    "views": (views.try_views, 10_000),
    "torch": (torch_files.try_torch_file, 10_000),
    "old-torch": (torch_files.try_old_torch_file, 10_000),
    "index": (indices.try_index, 50_000),
    "einsum": (equations.try_equation, 15_000),
    "device": (names.try_device, 10_000),
    "buffer": (names.try_buffer, 10_000),
}


def try_seed(target, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return TARGETS[target][0](random.Random(f"{target} {seed}"))
