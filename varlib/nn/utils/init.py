"""Making a module without drawing its first values."""

from collections.abc import Callable
from typing import Any

from varlib.nn.utils._members import AnyModule

__all__ = ["skip_init"]


def skip_init(module_cls: Callable[..., AnyModule], *args: Any, **kwargs: Any) -> AnyModule:
    """A module whose members' elements are not set. Its constructor must take ``device``."""
    device = kwargs.pop("device", "cpu")
    return module_cls(*args, device="meta", **kwargs).to_empty(device=device)
