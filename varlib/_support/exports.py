"""An ``__all__`` that would only repeat what a module imports or defines.

Hide these calls from type checkers, which would take the list for an empty one.
"""

from types import ModuleType


def gathered_names(namespace: dict[str, object], *submodules: str) -> list[str]:
    """All that has no underscore and is not a module, and the submodules that users import."""
    names = [name for name, value in namespace.items() if not isinstance(value, ModuleType)]
    return sorted([*(name for name in names if name[0] != "_"), *submodules])


def defined_names(namespace: dict[str, object]) -> list[str]:
    """Those of them that are the module's own classes and functions."""
    names, home = gathered_names(namespace), namespace["__name__"]
    return [name for name in names if getattr(namespace[name], "__module__", None) == home]
