"""The classes and functions that the user allows a checkpoint to name, and so to run."""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from varlib._alias.names import own_name
from varlib._support import moved
from varlib.serialization._elements import CheckpointError

Entry = Callable[..., Any] | tuple[Callable[..., Any], str]

# What was added for good, and what each open block has added. All threads see both.
_added: list[Entry] = []
blocks: dict[object, list[Entry]] = {}
_NEVER = {"os", "posix", "nt", "sys"}
# These hold nothing but bounds, and probabilistic libraries save them beside their parameters.
_CONSTRAINTS = "varlib.distributions.constraints"


def full_name(value: Any) -> str:
    return ".".join(own_name(value))


def _named(entry: Entry) -> tuple[str, Any]:
    match entry:
        case tuple((value, str(name))):
            return name, value
        case _ if callable(entry) and hasattr(entry, "__qualname__"):
            return full_name(entry), entry
    raise TypeError(
        f"safe_globals: expected a class, a function, or one paired with a name, not {entry!r:.80}"
    )


def checked(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if _named(entry)]


def add_safe_globals(safe_globals: Iterable[Entry]) -> None:
    """Allow checkpoints to hold and call these classes and functions, from now on.

    An item can also be a pair of one and the dotted name that it has in files.
    """
    _added.extend(checked(safe_globals))


def get_safe_globals() -> list[Entry]:
    """What ``add_safe_globals`` and the open ``safe_globals`` blocks allow."""
    found: list[Entry] = []
    for entries in (_added, *blocks.values()):
        for entry in entries:
            if entry not in found:
                found.append(entry)
    return found


def clear_safe_globals() -> None:
    """Withdraw all that has been allowed."""
    _added.clear()
    blocks.clear()


def _is_constraint(value: object) -> bool:
    return (
        isinstance(value, type)
        and value.__module__ == _CONSTRAINTS
        and not issubclass(value, property)
    )


class Allowed:
    """What is allowed as one call of ``save`` or ``load`` begins."""

    def __init__(self) -> None:
        self.by_name = {
            name: value
            for name, value in map(_named, get_safe_globals())
            if name.rpartition(".")[0] not in _NEVER
        }
        self._names = {id(value): name for name, value in self.by_name.items()}

    def __contains__(self, value: object) -> bool:
        return self.name_of(value) is not None

    def name_of(self, value: object) -> str | None:
        return self._names.get(id(value)) or (full_name(value) if _is_constraint(value) else None)

    def named(self, name: str) -> Any:
        """What is allowed under a present name, or None."""
        module, _, last = name.rpartition(".")
        if module != _CONSTRAINTS or name in self.by_name:
            return self.by_name.get(name)
        value = vars(import_module(module)).get(last)
        return value if _is_constraint(value) else None

    def present_name(self, name: str) -> str:
        """The name under which to allow what a file names, which varlib may have moved since."""
        module, _, last = name.rpartition(".")
        value = None if name in self.by_name else moved.find(module, last)
        return name if value is None else self.name_of(value) or full_name(value)

    def find(self, name: str) -> Any:
        name = self.present_name(name)
        if (value := self.named(name)) is not None:
            return value
        if name.rpartition(".")[0] in _NEVER:
            advice = "which no checkpoint may use"
        elif name.startswith("torch."):
            advice = "which varlib does not load; save a state_dict() of dense tensors"
        else:
            advice = (
                "and load runs no code that you have not allowed, whatever weights_only says. If "
                "you trust that, pass it to varlib.serialization.safe_globals"
            )
        raise CheckpointError(f"it needs {name:.200}, {advice}")
