"""What goes with the Fourier transforms: their frequencies and windows."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import (
    FUNCTION,
    KEEPS_HALVES,
    OUT,
    Device,
    Ints,
    Tensor,
    composed,
    dtype,
)
from varlib._varext import layout

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from typing import Any


def _as_asked(
    values: Tensor,
    dtype: dtype | None,
    device: Device | None,
    requires_grad: bool,
    pin_memory: bool,
) -> Tensor:
    """Values that were worked out in float64, as the options of a factory describe."""
    if dtype is not None and not dtype.is_floating_point:
        raise RuntimeError(f"expected a floating point dtype, not {dtype}")
    result = ops.empty(values.shape, dtype=dtype, device=device, pin_memory=pin_memory)
    return result.copy_(values).requires_grad_(requires_grad)


def _check_length(n: int) -> None:
    if n < 0:
        raise RuntimeError(f"the length must not be negative, but is {n}")


# Frequencies


def _frequencies(n: int, d: float, first: int, count: int) -> Tensor:
    _check_length(n)
    return ops.arange(first, first + count, dtype=ops.float64, device="cpu") / (n * d)


@composed(FUNCTION | OUT | KEEPS_HALVES, namespace="fft")
def fftfreq(
    n: int,
    d: float = 1.0,
    *,
    dtype: dtype | None = None,
    device: Device | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    layout: layout | None = None,
) -> Tensor:
    """The frequency of each element of an fft of n points that are `d` apart: 0, the positive ones,
    and then the negative ones."""
    values = ifftshift(_frequencies(n, d, -(n // 2), n))
    return _as_asked(values, dtype, device, requires_grad, pin_memory)


@composed(FUNCTION | OUT | KEEPS_HALVES, namespace="fft")
def rfftfreq(
    n: int,
    d: float = 1.0,
    *,
    dtype: dtype | None = None,
    device: Device | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    layout: layout | None = None,
) -> Tensor:
    """The frequency of each element of an rfft of n points that are `d` apart."""
    values = _frequencies(n, d, 0, n // 2 + 1)
    return _as_asked(values, dtype, device, requires_grad, pin_memory)


def _rolled_by_half(x: Tensor, dims: Ints | None, sign: int) -> Tensor:
    dims = tuple(range(x.ndim)) if dims is None else dims
    return x.roll([sign * (x.size(d) // 2) for d in dims], dims)


@composed(FUNCTION | KEEPS_HALVES, namespace="fft")
def fftshift(input: Tensor, dim: Ints | None = None) -> Tensor:
    """Moves the frequency 0 to the middle of the given dimensions, or of all."""
    return _rolled_by_half(input, dim, 1)


@composed(FUNCTION | KEEPS_HALVES, namespace="fft")
def ifftshift(input: Tensor, dim: Ints | None = None) -> Tensor:
    """The inverse of fftshift."""
    return _rolled_by_half(input, dim, -1)


# Windows, which unlike those of varlib.signal are periodic by default


def _window(name: str, length: int, periodic: bool, **options: Any) -> Tensor:
    from varlib.signal import windows

    _check_length(length)
    make = getattr(windows, name)
    values: Tensor = make(length, sym=not periodic, dtype=ops.float64, device="cpu", **options)
    return values


@composed(FUNCTION | KEEPS_HALVES)
def bartlett_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: dtype | None = None,
    device: Device | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    layout: layout | None = None,
) -> Tensor:
    """signal.windows.bartlett, by default periodic."""
    values = _window("bartlett", window_length, periodic)
    return _as_asked(values, dtype, device, requires_grad, pin_memory)


@composed(FUNCTION | KEEPS_HALVES)
def blackman_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: dtype | None = None,
    device: Device | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    layout: layout | None = None,
) -> Tensor:
    """signal.windows.blackman, by default periodic."""
    values = _window("blackman", window_length, periodic)
    return _as_asked(values, dtype, device, requires_grad, pin_memory)


@composed(FUNCTION | KEEPS_HALVES)
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: dtype | None = None,
    device: Device | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    layout: layout | None = None,
) -> Tensor:
    """signal.windows.general_cosine with the weights alpha and beta, by default periodic."""
    values = _window("general_cosine", window_length, periodic, a=(alpha, beta))
    return _as_asked(values, dtype, device, requires_grad, pin_memory)


@composed(FUNCTION | KEEPS_HALVES)
def hann_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: dtype | None = None,
    device: Device | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    layout: layout | None = None,
) -> Tensor:
    """signal.windows.hann, by default periodic."""
    values = _window("hann", window_length, periodic)
    return _as_asked(values, dtype, device, requires_grad, pin_memory)


@composed(FUNCTION | KEEPS_HALVES)
def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    dtype: dtype | None = None,
    device: Device | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    layout: layout | None = None,
) -> Tensor:
    """signal.windows.kaiser, by default periodic."""
    values = _window("kaiser", window_length, periodic, beta=abs(beta))
    return _as_asked(values, dtype, device, requires_grad, pin_memory)
