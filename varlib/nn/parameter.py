"""The Variables that a model learns, and those that it only keeps."""

from typing import Any, Self

import varlib
from varlib._varext import Variable, _disabled_torch_function_impl
from varlib.overrides import DisableTorchFunctionSubclass

__all__ = [
    "Buffer",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "UninitializedTensorMixin",
    "is_lazy",
]


def _is_kept_by_ops(x: Variable) -> bool:
    kind = type(x)
    return kind is not Variable and kind.__torch_function__ is not _disabled_torch_function_impl


class _ParameterMeta(type):
    """An instance of another subclass counts as a Parameter once it is marked as one."""

    def __instancecheck__(cls, value: object) -> bool:
        if type(value) is Variable:
            return False
        is_marked = cls is Parameter and isinstance(value, Variable) and "_is_param" in vars(value)
        return is_marked or type.__instancecheck__(cls, value)


class Parameter(Variable, metaclass=_ParameterMeta):
    """A leaf over the memory of `data` that requires grad unless told otherwise.

    Ops on it give plain Variables. Pickling and copying keep its class and its attributes.
    If `data` is of a subclass that ops keep, the result is too, and still counts as a Parameter.
    """

    __torch_function__ = _disabled_torch_function_impl

    def __new__(cls, data: Variable | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = varlib.empty(0)
        if not isinstance(data, Variable):
            raise TypeError(f"Parameter: data must be a Variable, not {type(data).__name__}")
        parameter: Self
        if cls is Parameter and _is_kept_by_ops(data):
            parameter = data.detach().requires_grad_(requires_grad)  # type: ignore[assignment]
            if type(parameter) is not type(data):
                kind = type(data).__name__
                raise RuntimeError(f"Parameter: the detach() of a {kind} must give a {kind}")
            vars(parameter)["_is_param"] = True
        else:
            parameter = Variable._make_subclass(cls, data, requires_grad)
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


# What may be done to a Variable that has no shape yet. Its attributes are read through __get__.
_SHAPELESS = (
    "__get__ __set__ __hash__ size copy_ is_complex is_floating_point requires_grad_ to cpu cuda "
    "half bfloat16 float double"
)


class UninitializedTensorMixin:
    """A Variable that has a dtype and a device, and waits for a shape. Ops on it raise."""

    cls_to_become: type

    def materialize(self: Any, shape: Any, device: Any = None, dtype: Any = None) -> None:
        """Become an ordinary parameter or buffer of this shape, whose elements are not set."""
        data = varlib.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become
        self.data = data

    @property
    def shape(self) -> Any:
        """Raises, since there is none yet."""
        raise RuntimeError(f"{self!r} has no shape until its module is first called")

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", func)
        if name not in _SHAPELESS.split():
            raise ValueError(f"{name}: an {cls.__name__} has no values until its module is called")
        with DisableTorchFunctionSubclass():
            return func(*args, **kwargs or {})

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce_ex__(self: Any, protocol: object) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype), vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        cls, args, state = self.__reduce_ex__(None)
        twin = cls(*args)
        twin.__setstate__(state)
        return twin


class UninitializedParameter(UninitializedTensorMixin, Parameter):  # type: ignore[misc]
    """A Parameter of a lazy module, which gets its shape from ``materialize``."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Self:
        return super().__new__(cls, varlib.empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin, Buffer):  # type: ignore[misc]
    """A Buffer of a lazy module, which gets its shape from ``materialize``."""

    cls_to_become = Buffer

    def __new__(
        cls,
        requires_grad: bool = False,
        device: Any = None,
        dtype: Any = None,
        persistent: bool = True,
    ) -> Self:
        data = varlib.empty(0, device=device, dtype=dtype, requires_grad=requires_grad)
        return super().__new__(cls, data, persistent=persistent)


def is_lazy(param: object) -> bool:
    """Whether it is a parameter or a buffer that has no shape yet."""
    return isinstance(param, UninitializedTensorMixin)
