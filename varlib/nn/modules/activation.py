"""Activation functions, as layers."""

from __future__ import annotations

from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.modules._parameters import DeviceOption, DTypeOption, new_parameter
from varlib.nn.modules.module import Module

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "PReLU",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softmin",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Tanh",
    "Tanhshrink",
    "Threshold",
]


class _Activation(Module):
    """A layer whose repr lists the settings that it names, and `inplace` if that is on."""

    _shown: tuple[str, ...] = ()
    inplace = False

    def extra_repr(self) -> str:
        names = [*self._shown, "inplace"] if self.inplace else self._shown
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


class ReLU(_Activation):
    """max(x, 0)."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Variable) -> Variable:
        return functional.relu(input, self.inplace)


class LeakyReLU(_Activation):
    """x, times ``negative_slope`` where it is negative."""

    _shown = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: Variable) -> Variable:
        return functional.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(_Activation):
    """x, or alpha (exp(x) - 1) where it is negative."""

    _shown = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Variable) -> Variable:
        return functional.elu(input, self.alpha, self.inplace)


class CELU(_Activation):
    """x, or alpha (exp(x / alpha) - 1) where it is negative."""

    _shown = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Variable) -> Variable:
        return functional.celu(input, self.alpha, self.inplace)


class SELU(_Activation):
    """The ELU that is scaled to keep a mean of 0 and a variance of 1."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Variable) -> Variable:
        return functional.selu(input, self.inplace)


class GELU(_Activation):
    """x times the normal distribution function of x."""

    _shown = ("approximate",)

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Variable) -> Variable:
        return functional.gelu(input, approximate=self.approximate)


class SiLU(_Activation):
    """x sigmoid(x)."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Variable) -> Variable:
        return functional.silu(input, self.inplace)


class Mish(_Activation):
    """x tanh(softplus(x))."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Variable) -> Variable:
        return functional.mish(input, self.inplace)


class Hardtanh(_Activation):
    """x, held between two values."""

    _shown: tuple[str, ...] = ("min_val", "max_val")

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        if max_val <= min_val:
            raise AssertionError(f"Hardtanh: max_val {max_val} must be above min_val {min_val}")
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, input: Variable) -> Variable:
        return functional.hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(Hardtanh):
    """x, held between 0 and 6."""

    _shown = ()
    min_val, max_val = 0.0, 6.0  # version 1 pickles lack them

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


class Threshold(_Activation):
    """x where it is above the threshold, and ``value`` elsewhere."""

    _shown = ("threshold", "value")

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__()
        self.threshold, self.value, self.inplace = threshold, value, inplace

    def forward(self, input: Variable) -> Variable:
        return functional.threshold(input, self.threshold, self.value, self.inplace)


class Softplus(_Activation):
    """log(1 + exp(beta x)) / beta."""

    _shown = ("beta", "threshold")

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Variable) -> Variable:
        return functional.softplus(input, self.beta, self.threshold)


class Softsign(_Activation):
    """x / (1 + abs(x))."""

    def forward(self, input: Variable) -> Variable:
        return functional.softsign(input)


class LogSigmoid(_Activation):
    """log(sigmoid(x))."""

    def forward(self, input: Variable) -> Variable:
        return functional.logsigmoid(input)


class Sigmoid(_Activation):
    """1 / (1 + exp(-x))."""

    def forward(self, input: Variable) -> Variable:
        return input.sigmoid()


class Tanh(_Activation):
    """The hyperbolic tangent."""

    def forward(self, input: Variable) -> Variable:
        return input.tanh()


class Softmax(_Activation):
    """exp(x), scaled to add up to 1 along ``dim``."""

    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Variable) -> Variable:
        return functional.softmax(input, self.dim)


class Softmin(_Activation):
    """The softmax of -x."""

    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Variable) -> Variable:
        return functional.softmin(input, self.dim)


class LogSoftmax(_Activation):
    """The logarithm of the softmax."""

    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Variable) -> Variable:
        return functional.log_softmax(input, self.dim)


class GLU(_Activation):
    """The first half along ``dim``, times the sigmoid of the second."""

    _shown = ("dim",)

    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Variable) -> Variable:
        return functional.glu(input, self.dim)


class Hardsigmoid(Module):
    """x / 6 + 1 / 2, held between 0 and 1."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Variable) -> Variable:
        return functional.hardsigmoid(input, self.inplace)


class Hardswish(Module):
    """x hardsigmoid(x)."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Variable) -> Variable:
        return functional.hardswish(input, self.inplace)


class _Shrink(Module):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def extra_repr(self) -> str:
        return str(self.lambd)


class Hardshrink(_Shrink):
    """x, or 0 where it is within ``lambd`` of 0."""

    def forward(self, input: Variable) -> Variable:
        return functional.hardshrink(input, self.lambd)


class Softshrink(_Shrink):
    """x, moved towards 0 by up to ``lambd``."""

    def forward(self, input: Variable) -> Variable:
        return functional.softshrink(input, self.lambd)


class Tanhshrink(_Activation):
    """x - tanh(x)."""

    def forward(self, input: Variable) -> Variable:
        return functional.tanhshrink(input)


class PReLU(_Activation):
    """x, times a learned slope where it is negative: one slope, or one for each channel."""

    _shown = ("num_parameters",)

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = new_parameter([num_parameters], device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set every slope to ``init``."""
        self.weight.detach().fill_(self.init)

    def forward(self, input: Variable) -> Variable:
        return functional.prelu(input, self.weight)
