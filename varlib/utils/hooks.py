"""The handle that registering a hook gives."""

from __future__ import annotations

import itertools
from typing import Any

__all__ = ["RemovableHandle"]

_keys = itertools.count()


class RemovableHandle:
    """Removes a hook, by ``remove()`` or at the end of a ``with`` block.

    The hook is kept in ``hooks_dict`` under the handle's ``id``, which is new unless ``key`` gives
    it. ``extra_dict`` is a dict, or a list of them, that has more under that key.
    """

    _extras: tuple[dict[Any, Any], ...] = ()

    def __init__(
        self, hooks_dict: dict[Any, Any], key: int | None = None, *, extra_dict: Any = None
    ) -> None:
        self._hooks: dict[Any, Any] | None = hooks_dict
        self.id = next(_keys) if key is None else key
        while key is None and self.id in hooks_dict:  # unpickled hooks bring other keys
            self.id = next(_keys)
        if extra_dict is not None:
            self._extras = (extra_dict,) if isinstance(extra_dict, dict) else tuple(extra_dict)

    def remove(self) -> None:
        """Remove the hook. Doing so again does nothing."""
        if self._hooks is not None:
            for hooks in self._hooks, *self._extras:
                hooks.pop(self.id, None)
            self._hooks = None

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
