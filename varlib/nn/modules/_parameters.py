"""Making the parameters of layers."""

import math
from collections.abc import Iterable
from typing import TypeAlias

from varlib import _varext
from varlib._support.mistakes import warn
from varlib.nn import init
from varlib.nn.modules.module import Module
from varlib.nn.parameter import Parameter

DeviceOption: TypeAlias = str | _varext.device | None
DTypeOption: TypeAlias = _varext.dtype | None


def new_parameter(shape: Iterable[int], device: DeviceOption, dtype: DTypeOption) -> Parameter:
    """Its elements are for ``reset_parameters`` to fill."""
    return Parameter(_varext.empty(tuple(shape), device=device, dtype=dtype))


def add_parameter(
    layer: Module,
    name: str,
    shape: Iterable[int] | None,
    device: DeviceOption,
    dtype: DTypeOption,
) -> None:
    """Assign a new parameter, in sight of a subclass's __setattr__, or hold its place."""
    if shape is None:
        layer.register_parameter(name, None)
    else:
        setattr(layer, name, new_parameter(shape, device, dtype))


def draw_for_fan_in(fan_in: int, parameters: Iterable[Parameter | None]) -> None:
    """Uniform within 1 / sqrt(fan_in) of zero, which is how most layers start."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0
    for parameter in parameters:
        if parameter is not None:
            init.uniform_(parameter, -bound, bound)


def draw_weight_and_bias(weight: Parameter, bias: Parameter | None) -> None:
    if not weight.numel():
        warn(f"a layer's weight of shape {list(weight.shape)} has no elements to initialize")
    draw_for_fan_in(math.prod(weight.shape[1:]), [weight, bias])
