"""What a ``with`` block that changes a thread's setting must put back."""

from __future__ import annotations

from _thread import get_ident

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from typing import Any


class PreviousSettings:
    """A stack for each thread, since one context manager may be entered by several at once."""

    def __init__(self) -> None:
        self._stacks: dict[int, list[Any]] = {}

    def push(self, setting: object) -> None:
        self._stacks.setdefault(get_ident(), []).append(setting)

    def pop(self) -> Any:
        thread = get_ident()
        if thread not in self._stacks:  # as when a generator is finished by another thread
            if not self._stacks:
                raise IndexError("the block was left without having been entered")
            thread = [*self._stacks][-1]
        stack = self._stacks[thread]
        if len(stack) == 1:
            del self._stacks[thread]
        return stack.pop()
