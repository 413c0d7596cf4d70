"""The vocabulary of a checkpoint's metadata. docs/checkpoints.md describes the format."""

from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import numpy as np

from varlib import _tensor_types, _varext
from varlib._support.dtypes import name_of_dtype
from varlib._varext import Size, Variable
from varlib.nn.parameter import Buffer, Parameter
from varlib.serialization._elements import TYPE_NAMES

FORMAT_VERSION = 2
VERSION_KEY, TREE_KEY, STORAGES_KEY = "varlib.format", "varlib.tree", "varlib.storages"

SEQUENCES: dict[str, Any] = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "size": Size,
    "deque": deque,
}
MAPPINGS: dict[str, Any] = {
    "dict": dict,
    "ordered_dict": OrderedDict,
    "counter": Counter,
    "default_dict": defaultdict,
}
VARIABLES: dict[str, Any] = {"variable": Variable, "parameter": Parameter, "buffer": Buffer}
DTYPES = {name_of_dtype(dtype): dtype for dtype in TYPE_NAMES}

#: What a file can hold without permission, such as the factory of a defaultdict, but never call.
HARMLESS: dict[str, Any] = {
    **{f"builtins.{kind.__name__}": kind for kind in (bool, int, float, complex, str, bytes)},
    **{
        f"builtins.{kind.__name__}": kind for kind in (list, tuple, set, frozenset, dict, bytearray)
    },
    **{f"collections.{kind.__name__}": kind for kind in (OrderedDict, Counter, defaultdict, deque)},
    **{
        f"varlib.{kind.__name__}": kind
        for kind in (Size, _varext.device, *_tensor_types.BY_DTYPE.values())
    },
    "varlib.Variable": Variable,
    "varlib.nn.Parameter": Parameter,
    "varlib.strided": _varext.strided,
}


def stored_type(dtype: np.dtype[Any]) -> str:
    """float16 and the unsigned types that varlib lacks, as in NumPy's generators, go as bits."""
    is_kept = dtype.name in DTYPES and dtype != np.float16
    return dtype.name if is_kept else f"int{8 * dtype.itemsize}"
