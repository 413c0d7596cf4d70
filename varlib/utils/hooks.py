"""The handle that registering a hook gives."""

from __future__ import annotations

from typing import Any

__all__ = ["RemovableHandle"]


class RemovableHandle:
    """Removes a hook, by ``remove()`` or at the end of a ``with`` block."""

    def __init__(self, hooks: dict[Any, Any], key: int) -> None:
        self._hooks: dict[Any, Any] | None = hooks
        self.id = key

    def remove(self) -> None:
        """Remove the hook. Doing so again does nothing."""
        if self._hooks is not None:
            self._hooks.pop(self.id, None)
            self._hooks = None

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
