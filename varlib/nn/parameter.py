"""The Variables that a model learns, and those that it only keeps."""

from typing import Self

import varlib
from varlib._varext import Variable, _disabled_torch_function_impl

__all__ = ["Buffer", "Parameter"]


class Parameter(Variable):
    """A leaf over the memory of `data` that requires grad unless told otherwise.

    Ops on it give plain Variables. Pickling and copying keep its class and its attributes.
    """

    __torch_function__ = _disabled_torch_function_impl

    def __new__(cls, data: Variable | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = varlib.empty(0)
        if not isinstance(data, Variable):
            raise TypeError(f"Parameter: data must be a Variable, not {type(data).__name__}")
        parameter: Self = Variable._make_subclass(cls, data, requires_grad)
        return parameter

    def __init__(self, *args: object, **kwargs: object) -> None:
        """``__new__`` has done everything, whatever a subclass passes on."""

    def __repr__(self) -> str:
        return f"Parameter containing:\n{self.detach().requires_grad_(self.requires_grad)!r}"


class Buffer(Variable):
    """A leaf over the memory of `data` that becomes a buffer of the Module it is assigned to."""

    __torch_function__ = _disabled_torch_function_impl
    persistent: bool

    def __new__(cls, data: Variable | None = None, *, persistent: bool = True) -> Self:
        if data is None:
            data = varlib.empty(0)
        if not isinstance(data, Variable):
            raise TypeError(f"Buffer: data must be a Variable, not {type(data).__name__}")
        buffer: Self = Variable._make_subclass(cls, data, data.requires_grad)
        buffer.persistent = persistent
        return buffer

    def __init__(self, *args: object, **kwargs: object) -> None:
        """``__new__`` has done everything."""
