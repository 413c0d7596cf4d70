"""What is known about code that cannot be watched: C functions and C types.

A function is pure here if it reads and writes nothing but its arguments, whose state is guarded.
Whatever is not listed is taken to be impure.
"""

from __future__ import annotations

import collections
import functools
import os
import sys
import types
import weakref
from typing import Any

from varlib import _varext

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These reach attributes by names that the code does not show.
REFLECTIVE_FUNCTIONS = _names("getattr hasattr setattr delattr vars dir attrgetter methodcaller")
REFLECTIVE_ATTRIBUTES = REFLECTIVE_FUNCTIONS | _names(
    "__dict__ __getattribute__ __setattr__ __delattr__ __getstate__ __reduce__ __reduce_ex__ "
    "__dir__ format format_map"
)
# Their results depend on addresses or on the thread, though varlib uses them only to tell apart.
FOR_VARLIB_ALONE = _names("id hash get_ident")
# Attributes that lead to state that no guard covers.
WAYS_TO_GLOBALS = _names("__globals__ __closure__ __builtins__ gi_frame tb_frame")
UNGUARDED_ATTRIBUTES = WAYS_TO_GLOBALS | _names(
    "__subclasses__ _base _version output_nr next_functions backward_hooks _backward_hooks "
    "_post_accumulate_grad_hooks ctypes"
)
# Those that C code looks up, in varlib or in Python itself.
IMPLICIT_ATTRIBUTES = _names(
    "forward _call_impl _may_have_hooks _mode _decorate apply _apply_in_full _make keys "
    "_range_flags _holds lower_bound upper_bound base_constraint reinterpreted_batch_ndims"
)
MODULE_REGISTRIES = _names(
    "_parameters _buffers _modules _non_persistent_buffers_set named_modules"
)
GENERATOR_METHODS = _names("manual_seed initial_seed get_state set_state clone_state")

_PURE_FUNCTIONS: dict[str, frozenset[str] | None] = {  # by module; None for all
    **dict.fromkeys(["math", "cmath", "_operator", "itertools", "_functools", "_bisect", "_heapq"]),
    "builtins": REFLECTIVE_FUNCTIONS
    | _names(
        "abs all any ascii bin callable chr divmod format hex isinstance issubclass iter len max "
        "min next oct ord pow repr round sorted sum"
    ),
    "_collections": _names("_count_elements"),
    "varlib._varext": _names(
        "is_grad_enabled is_inference_mode_enabled _swap_grad_mode _swap_inference_mode "
        "_anomaly_mode _apply_class _apply_function _broadcast_all "
        "_plain_common_shape _surely_within _call_in_turn _distinct_members _all_members "
        "_push_forward _new_leaf _without_history _has_tangent _in_forward_mode _make_dual "
        "_unpack_dual _enter_dual_level _exit_dual_level _meets_origin "
        "_call_in_level _call_batching_rule _any_overrides "
        "_default_device _disabled_torch_function_impl "
        "_has_ties _find_stand_ins _put_values _put_originals _note_changes _replace_member "
        "_registry_with _surely_meets _first_outside"
    ),
    **dict.fromkeys(
        ["numpy._core._multiarray_umath", "numpy.core._multiarray_umath"],
        _names("array asarray ascontiguousarray arange zeros"),
    ),
}

_PURE_METHODS: dict[type, frozenset[str]] = {
    _varext.Variable: _names(
        "__new__ dim numel ndimension nelement element_size is_contiguous is_floating_point item "
        "__complex__ __format__"
    ),
    _varext.Context: _names(
        "save_for_backward save_for_forward mark_dirty mark_non_differentiable "
        "set_materialize_grads _input_stand_ins _in_pruned_pass"
    ),
    _varext.Node: frozenset(),
    _varext.Generator: frozenset(),
    _varext.Storage: frozenset(),
}
_IMPURE_METHODS = _names("__subclasses__ tofile dump setflags resize")

_HARMLESS_MODULES = _names("builtins itertools _operator operator varlib varlib._varext")
_HARMLESS_CLASSES = (
    collections.OrderedDict,
    collections.defaultdict,
    collections.deque,
    functools.partial,
    types.SimpleNamespace,
    types.GenericAlias,
    weakref.ref,
)
_NUMPY_CLASSES = _names("ndarray generic dtype ufunc _ArrayFunctionDispatcher")

# Python functions that depend on nothing that a program changes, and are neither walked nor
# guarded. They would otherwise count as reflection, or lead into the import system.
_BENIGN_MODULES = _names("abc typing numpy.lib._twodim_base_impl numpy.lib.twodim_base") | {
    f"numpy.{package}.{module}"
    for package in ("core", "_core")
    for module in _names("_methods fromnumeric function_base multiarray numeric shape_base")
}
_BENIGN_FUNCTIONS = {
    "functools": _names("wraps update_wrapper _unwrap_partial _unwrap_partialmethod"),
    "importlib._bootstrap": _names("_handle_fromlist"),
    "inspect": _names("isgeneratorfunction _has_code_flag ismethod isfunction"),
    "collections.abc": _names("__subclasshook__ _check_methods"),
}


def is_own(code: types.CodeType) -> bool:
    """Whether it is varlib's, and so is trusted not to hide what it depends on."""
    return code.co_filename.startswith(_PACKAGE)


def is_benign(code: types.CodeType, namespace: dict[str, Any]) -> bool:
    module = namespace.get("__name__")
    return type(module) is str and (
        module in _BENIGN_MODULES or code.co_name in _BENIGN_FUNCTIONS.get(module, ())
    )


def is_benign_class(cls: type) -> bool:
    """A class that `type` makes can take its metaclass's module for its own."""
    module = cls.__module__ in ("abc", "typing") and sys.modules[cls.__module__]
    return vars(module).get(cls.__name__) is cls if module else False


def is_numpy(cls: type, *names: str) -> bool:
    """Whether it derives from one of these classes, without importing NumPy."""
    return any(base.__name__ in names and base.__module__[:5] == "numpy" for base in cls.__mro__)


def is_harmless_class(cls: type) -> bool:
    """Whether new instances of a class written in C keep to themselves."""
    if issubclass(cls, (BaseException, tuple, _varext.Variable)) or cls in _HARMLESS_CLASSES:
        return True
    return cls.__module__ in _HARMLESS_MODULES or is_numpy(cls, *_NUMPY_CLASSES)


def is_pure(owner: object, name: str) -> bool:
    """For a C function of a module, or a method of a class."""
    if owner is None:  # static methods, such as str.maketrans, and some of NumPy's functions
        return name == "maketrans"
    if not isinstance(owner, type):
        names = _PURE_FUNCTIONS.get(vars(owner).get("__name__", ""), ())
        return names is None or name in names
    for cls in owner.__mro__:
        if cls in _PURE_METHODS:
            return name in _PURE_METHODS[cls] or name in ("__init_subclass__", "__getstate__")
        if not _varext._is_python_class(cls) and not is_harmless_class(cls):
            return False
    return name not in _IMPURE_METHODS


def qualified(owner: object, name: str) -> str:
    prefix = getattr(owner, "__name__", "builtins")
    return name if prefix == "builtins" else f"{prefix}.{name}".lstrip("_")
