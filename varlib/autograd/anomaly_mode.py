"""Finding the forward line behind a NaN gradient or a failed backward pass."""

from __future__ import annotations

import os
import sys

from varlib._support.mistakes import warn
from varlib._varext import Node, Variable, _all_samples, _anomaly_mode, _set_anomaly_mode

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

__all__ = [
    "detect_anomaly",
    "is_anomaly_check_nan_enabled",
    "is_anomaly_enabled",
    "set_detect_anomaly",
]

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_ORIGIN = "traceback_"  # the key in a node's metadata, as in PyTorch


def is_anomaly_enabled() -> bool:
    """Whether anomaly detection is on."""
    return _anomaly_mode()[0]


def is_anomaly_check_nan_enabled() -> bool:
    """Whether anomaly detection, when on, raises at a NaN gradient."""
    return _anomaly_mode()[1]


def _swap_mode(mode: tuple[bool, bool]) -> tuple[bool, bool]:
    previous = _anomaly_mode()
    _set_anomaly_mode(*mode)
    return previous


class detect_anomaly:
    """In this block or function, each op remembers its line, and a NaN gradient raises.

    The mode applies to all threads, and makes every op many times slower.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._mode = (True, check_nan)
        self._previous: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        self._previous.append(_swap_mode(self._mode))

    def __exit__(self, *exception: object) -> None:
        _swap_mode(self._previous.pop())

    def __call__(self, function: Callable[..., Any]) -> Any:
        from varlib.autograd.grad_mode import _decorate

        return _decorate(_swap_mode, self._mode, function)


class set_detect_anomaly:
    """Switch anomaly detection now. As a context manager, only for that block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._previous = _swap_mode((mode, check_nan))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _swap_mode(self._previous)


# src/autograd/watch.c calls the rest.


def _note_origin(node: Node) -> None:
    import traceback

    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    node.metadata[_ORIGIN] = traceback.format_stack(frame)


def _check_no_nan(node: Node, position: int, grad: Variable) -> None:
    if grad.is_meta or not _all_samples(grad.detach()).cpu().isnan().any():
        return
    message = f"Function '{node.name()}' returned nan values in its {position}th output."
    if origin := node.metadata.get(_ORIGIN):
        message += f" Its forward op ran at\n{origin[-1].rstrip()}"
    raise RuntimeError(message)


def _explain_failure(node: Node) -> None:
    if origin := node.metadata.get(_ORIGIN):
        detail = f"Its forward op was reached through:\n{''.join(origin)}"
    else:
        detail = "No forward line is known: run the forward pass under detect_anomaly too."
    warn(f"Error detected in {node.name()}. {detail}")
