"""``autograd.Variable``, the constructor that always starts a new graph."""

from __future__ import annotations

from varlib import _varext

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from typing import Any

__all__ = ["Variable"]


class _AnyVariable(type):
    """Makes every Variable an instance of ``autograd.Variable``, though not of its subclasses."""

    def __instancecheck__(cls, value: object) -> bool:
        return cls.__subclasscheck__(type(value))

    def __subclasscheck__(cls, other: type) -> bool:
        return type.__subclasscheck__(_varext.Variable if cls is Variable else cls, other)


class Variable(_varext.Variable, metaclass=_AnyVariable):
    """As ``varlib.Variable``, but even a Variable given alone becomes a new leaf."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) + len(kwargs) == 1 and kwargs.keys() <= {"data"}:
            kwargs["requires_grad"] = False
        if cls is Variable:
            return _varext.Variable(*args, **kwargs)
        return super().__new__(cls, *args, **kwargs)
