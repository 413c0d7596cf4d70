"""The ``__all__`` of a package that only gathers names from its parts."""

from types import ModuleType


def gathered_names(namespace: dict[str, object], *submodules: str) -> list[str]:
    """All that has no underscore and is not a module, and the submodules that users import.

    Hide the call from type checkers, which would take the list for an empty one.
    """
    names = [name for name, value in namespace.items() if not isinstance(value, ModuleType)]
    return sorted([*(name for name in names if name[0] != "_"), *submodules])
