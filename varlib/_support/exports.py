"""What a module exports: an ``__all__`` that would only repeat it, and overridable functions.

Hide these calls from type checkers, which would take the list for an empty one.
"""

from types import FunctionType, ModuleType

from varlib._varext import _Overridable


def gathered_names(namespace: dict[str, object], *submodules: str) -> list[str]:
    """All that has no underscore and is not a module, and the submodules that users import."""
    names = [name for name, value in namespace.items() if not isinstance(value, ModuleType)]
    return sorted([*(name for name in names if name[0] != "_"), *submodules])


def defined_names(namespace: dict[str, object]) -> list[str]:
    """Those of them that are the module's own classes and functions."""
    names, home = gathered_names(namespace), namespace["__name__"]
    return [name for name in names if getattr(namespace[name], "__module__", None) == home]


def adopt(package: str, *classes: type) -> None:
    """Give classes from a package's private files PyTorch's module, which their pickles name."""
    for cls in classes:
        cls.__module__ = package


def make_overridable(namespace: dict[str, object], names: list[str]) -> None:
    """Let ``__torch_function__`` take the calls of those that are plain Python functions.

    Each becomes this module's, since a pickle finds it by its module and its name.
    """
    for name in names:
        if type(function := namespace[name]) is FunctionType:
            function.__module__, function.__qualname__ = str(namespace["__name__"]), name
            namespace[name] = _Overridable(function)
