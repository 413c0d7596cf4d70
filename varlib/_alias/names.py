"""The tensor classes have PyTorch's names under the alias, and keep their own in what is stored."""

import copyreg
import sys
from typing import Any

from varlib._support.absent import explanation
from varlib._varext import Variable, _take_torch_names

_ABSENT_METHODS = (
    "as_strided_ chalf coalesce dequantize hardshrink int_repr prelu resize resize_as sparse_mask "
    "to_mkldnn to_sparse to_sparse_bsc to_sparse_bsr to_sparse_coo to_sparse_csc to_sparse_csr"
)

_own_names: dict[int, tuple[str, str]] = {}  # by the id of a renamed class


def own_name(value: Any) -> tuple[str, str]:
    """The module and the qualified name that a class or a function has without the alias."""
    return _own_names.get(id(value)) or (value.__module__, value.__qualname__)


def _reduce_class(cls: type) -> Any:
    if id(cls) not in _own_names:
        return cls.__qualname__  # as for any class
    from pkgutil import resolve_name

    return resolve_name, (":".join(own_name(cls)),)


def forget_recordings() -> None:
    """A library has patched Tensor, whose methods the guards of ``compile`` take to be fixed."""
    if reset := getattr(sys.modules.get("varlib.compiler"), "reset", None):
        reset()


class _Absent:
    """A method that is not there. Python's own error would put the blame on ``torch.Tensor``."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type | None = None) -> object:
        if instance is None:  # for code that fetches all that dir() lists
            return self
        raise AttributeError(f"varlib lacks Tensor.{self.name}{explanation(self.name)}")


def rename_types() -> None:
    from varlib.nn.parameter import Buffer, Parameter

    _own_names.update({id(cls): own_name(cls) for cls in (Variable, Parameter, Buffer)})
    _take_torch_names(Buffer)
    type(Parameter).__bases__ = (type(Variable),)
    Parameter.__module__ = Buffer.__module__ = "torch.nn.parameter"
    for cls in Variable, Parameter:
        copyreg.pickle(type(cls), _reduce_class)
    for name in _ABSENT_METHODS.split():
        setattr(Variable, name, _Absent(name))
