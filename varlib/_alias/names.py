"""The tensor classes have PyTorch's names under the alias, and keep their own in what is stored."""

import copyreg
import sys
from typing import Any

from varlib._varext import Variable, _take_torch_names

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


def rename_types() -> None:
    from varlib.nn.parameter import Buffer, Parameter

    _own_names.update({id(cls): own_name(cls) for cls in (Variable, Parameter, Buffer)})
    _take_torch_names(Parameter, Buffer)
    Parameter.__module__ = Buffer.__module__ = "torch.nn.parameter"
    copyreg.pickle(type(Variable), _reduce_class)
