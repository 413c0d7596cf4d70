"""Finding and replacing a module's parameters and buffers, as its utilities all do."""

from typing import TypeVar

from varlib._varext import Variable
from varlib.nn.modules.module import Module
from varlib.nn.parameter import Parameter

AnyModule = TypeVar("AnyModule", bound=Module)


def weight_of(module: Module, name: str) -> Variable:
    weight = getattr(module, name, None)
    if not isinstance(weight, Variable):
        raise ValueError(f"{module._get_name()} has no parameter or buffer {name!r}")
    return weight


def register_member(module: Module, name: str, value: Variable) -> None:
    if isinstance(value, Parameter):
        module.register_parameter(name, value)
    else:
        module.register_buffer(name, value)
