"""Labels for profilers, which nothing reads."""

from __future__ import annotations

import contextlib


def label(message: str = "") -> None:
    """A mark for NVIDIA's profilers, which varlib does not send."""


class record_function(contextlib.ContextDecorator):
    """A label for a block or a function, which no profiler is there to read."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def __enter__(self) -> record_function:
        return self

    def __exit__(self, *exception: object) -> None:
        """Nothing was started."""


def profile(enabled: bool = True, **options: object) -> contextlib.nullcontext[None]:
    if enabled:
        raise NotImplementedError("profile: varlib lacks a profiler. cProfile shows its ops")
    return contextlib.nullcontext()
