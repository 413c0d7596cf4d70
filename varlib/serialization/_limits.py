"""The limits on nesting, shapes and repeated work that every reader applies."""

import itertools
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from varlib.serialization._elements import CheckpointError

MAX_DEPTH, _MAX_DIMS = 100, 64
_MAX_JSON_DEPTH = 4 * MAX_DEPTH + 3  # an object takes up to four levels

_LEAST_BUDGET, _BUDGET_PER_BYTE = 8_000_000, 256
_HASHING, _COPYING = 1, 6  # a copy counts for more, since it stays in memory
_LONG_TEXT = 1000

_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_NO_STRUCTURE = bytes(set(range(256)) - {*_STEPS, ord('"')})


def is_shape(sizes: Sequence[Any]) -> bool:
    """Check this before multiplying sizes: a long run of huge ones would take quadratic time."""
    return len(sizes) <= _MAX_DIMS and all(type(n) is int and 0 <= n < 2**63 for n in sizes)


def too_deep(part: str) -> CheckpointError:
    return CheckpointError(f"{part} is damaged: it nests more than {MAX_DEPTH} deep")


def parse_json(text: bytes, part: str) -> Any:
    """Under a raised recursion limit, the json module would overflow the C stack."""
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NO_STRUCTURE)
    brackets = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    if max(itertools.accumulate(map(_STEPS.__getitem__, brackets)), default=0) > _MAX_JSON_DEPTH:
        raise too_deep(part)
    return json.loads(text.decode())


class Budget:
    """A file can name one large value many times, to have it copied or hashed each time.

    So that work is counted, in bytes gone through, against a budget in proportion to the file.
    """

    def __init__(self, part: str, length: int) -> None:
        self._part, self._left = part, _LEAST_BUDGET + _BUDGET_PER_BYTE * length

    def _charge(self, rate: int, values: Iterable[Any]) -> None:
        self._left -= rate * sum(map(sys.getsizeof, values))
        if self._left < 0:
            raise CheckpointError(f"{self._part} has values that it repeats far too often")

    def copy(self, *values: Any) -> None:
        self._charge(_COPYING, values)

    def keys(self, keys: list[Any]) -> list[Any]:
        """Hashing goes through all of a tuple each time, and does not guard the C stack."""
        level = [key for key in keys if type(key) is not str or len(key) > _LONG_TEXT]
        for _ in range(MAX_DEPTH + 1):
            if not level:
                return keys
            self._charge(_HASHING, level)
            level = [item for key in level if isinstance(key, tuple | frozenset) for item in key]
        raise CheckpointError(f"{self._part} has a key that nests more than {MAX_DEPTH} deep")


class Nesting:
    """Numbers a tree's values in the order in which they begin, and bounds their depth.

    A value counts in full wherever it is referred to. Otherwise references could build a chain of
    any length, and Python overflows the C stack when it frees a long one of deques.
    """

    def __init__(self, refusal: Callable[[], Exception]) -> None:
        self._refusal = refusal
        self._heights: list[int] = []
        self._open: list[tuple[int, int]] = []
        self._deepest = 0

    def _reach(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._refusal()
        if depth > self._deepest:
            self._deepest = depth

    def begin(self, has_items: bool) -> int:
        number, depth = len(self._heights), len(self._open)
        self._open.append((number, self._deepest))
        self._heights.append(0)
        self._deepest = 0
        self._reach(depth + has_items)  # an item such as a number does not begin by itself
        return number

    def end(self) -> None:
        number, deepest_before = self._open.pop()
        self._heights[number] = self._deepest - len(self._open)
        self._reach(deepest_before)

    def refer_to(self, number: int) -> None:
        self._reach(len(self._open) + self._heights[number])
