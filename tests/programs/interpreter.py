"""Runs statements on one library, and describes what they leave without disturbing it."""

import functools
import re

import numpy as np

from programs.vocabulary import vocabulary

FIELDS = "shape", "dtype", "values", "requires_grad", "is_leaf", "strides", "memory"


@functools.lru_cache(maxsize=4096)
def _compiled(statement):
    return compile(statement, "<program>", "exec")


@functools.cache
def _dtype_name(dtype):
    return str(dtype).partition(".")[2]


@functools.lru_cache(maxsize=4096)
def _strides_that_matter(shape, strides):
    return () if 0 in shape else tuple(s for s, n in zip(strides, shape, strict=True) if n > 1)


def _values(x):
    """numpy() on the tensor itself would end the sharing of a lazy clone."""
    return x.tolist() if x.numel() < 200 else (x.detach() * 1).numpy()


def is_pass(statement):
    return "backward(" in statement or "autograd.grad(" in statement


def names_in(statement):
    return re.findall(r"(?<!')v\d+", statement)  # a quoted one is the key of a kept gradient


def offsets_of(x):
    """Where each element lies in memory, counted from the first."""
    offsets = np.zeros((), int)
    for size, stride in zip(x.shape, x.stride(), strict=True):
        offsets = offsets[..., None] + np.arange(size) * stride
    return offsets


def overlaps_itself(x):
    return len(np.unique(offsets_of(x))) < x.numel()


class Interpreter:
    def __init__(self, library):
        self.variables = {}
        self.kept = {}  # the gradients that hooks hold on to, which nothing may change afterwards
        self.words = vocabulary(library) | {"keep": self.kept.__setitem__}

    def run(self, statement):
        """The exception that it raises, or None."""
        try:
            exec(_compiled(statement), self.words, self.variables)
        except Exception as error:
            return error.with_traceback(None)
        finally:
            for name in [name for name, x in self.variables.items() if x is None]:
                del self.variables[name]
        return None

    def forget_gradients(self):
        for x in self.variables.values():
            x.grad = None
        self.kept.clear()

    def describe(self):
        """The FIELDS of each variable and gradient. `memory` is the first name for its storage."""
        descriptions, storages = {}, {}

        def add(name, x):
            shape, storage = tuple(x.shape), x.untyped_storage()
            memory = None if 0 in shape else storages.setdefault(id(storage), (name, storage))[0]
            strides, is_leaf = _strides_that_matter(shape, x.stride()), x.is_leaf
            if x.retains_grad:  # PyTorch's is_leaf has renewed a view's history, so do so in both
                is_leaf = x.grad_fn is None
            description = shape, _dtype_name(x.dtype), _values(x), x.requires_grad, is_leaf
            descriptions[name] = (*description, strides, memory)
            return is_leaf

        owners = [(name, x) for name, x in self.variables.items() if add(name, x) or x.retains_grad]
        for name, x in owners:
            if (grad := x.grad) is not None:
                add(f"{name}.grad", grad)
        for name, x in self.kept.items():
            if x is not None:
                descriptions[f"kept {name}"] = tuple(x.shape), _dtype_name(x.dtype), _values(x)
        return descriptions
