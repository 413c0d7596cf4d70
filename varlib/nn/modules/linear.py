"""Linear layers, and the layer that only passes its input on."""

from typing import Any

from varlib._support.moved import keep_old_names
from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.modules._parameters import (
    DeviceOption,
    DTypeOption,
    add_parameter,
    draw_for_fan_in,
    draw_weight_and_bias,
    new_parameter,
)
from varlib.nn.modules._settings import settings
from varlib.nn.modules.lazy import LazyLayer
from varlib.nn.modules.module import Module
from varlib.nn.parameter import UninitializedParameter

__all__ = ["Bilinear", "Identity", "LazyLinear", "Linear"]


class Linear(Module):
    """``input @ weight.T + bias``, over the last dimension."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = new_parameter((out_features, in_features), device, dtype)
        add_parameter(self, "bias", [out_features] if bias else None, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly from within 1 / sqrt(in_features) of zero."""
        draw_weight_and_bias(self.weight, self.bias)

    def forward(self, input: Variable) -> Variable:
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}"
        )


class NonDynamicallyQuantizableLinear(Linear):
    """PyTorch's class for the last map of attention, which ``type(m) is Linear`` passes over."""


class LazyLinear(LazyLayer, Linear):
    """A Linear that takes ``in_features`` from its first input."""

    cls_to_become, _unknown = Linear, "in_features"

    def __init__(
        self,
        out_features: int,
        bias: bool = True,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__(0, out_features, False, device, dtype)
        for name in ("weight", "bias") if bias else ("weight",):
            setattr(self, name, UninitializedParameter(device=device, dtype=dtype))

    def _size_from(self, input: Variable) -> int:
        return input.shape[-1]

    def _shape_of(self, name: str) -> tuple[int, ...]:
        return (self.out_features, self.in_features) if name == "weight" else (self.out_features,)


class Bilinear(Module):
    """``input1 @ weight[k] @ input2 + bias[k]`` for each output k, over the last dimension."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        self.weight = new_parameter((out_features, in1_features, in2_features), device, dtype)
        add_parameter(self, "bias", [out_features] if bias else None, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly from within 1 / sqrt(in1_features) of zero."""
        draw_for_fan_in(self.weight.shape[1], [self.weight, self.bias])

    def forward(self, input1: Variable, input2: Variable) -> Variable:
        return functional.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = settings(self, "in1_features", "in2_features", "out_features")
        return f"{sizes}, bias={self.bias is not None}"


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


keep_old_names(__name__)
