"""The windows. Each is a formula of the points' distances from the centre, in float64."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable

from varlib import _varext as ops
from varlib._functions import special_i0e
from varlib._varext import Variable

# A window's values, from each point's distance to the centre and that of the first point.
_Shape = Callable[[Variable, float], Variable]


def _window(
    name: str,
    M: int,
    sym: bool,
    shape: _Shape,
    dtype: ops.dtype | None,
    layout: ops.layout,
    device: ops.device | str | None,
    requires_grad: bool,
) -> Variable:
    if operator.index(M) < 0:
        raise ValueError(f"{name}: the length must not be negative, but is {M}")
    if dtype not in (None, ops.float32, ops.float64):
        raise ValueError(f"{name}: expected float32 or float64, not {dtype}")
    window = ops.empty(M, dtype=dtype, layout=layout, device=device)
    radius = (M - 1 if sym or M == 1 else M) / 2
    offsets = ops.arange(M, dtype=ops.float64, device=window.device) - radius
    return window.copy_(shape(offsets, radius)).requires_grad_(requires_grad)


def _of_fraction(formula: Callable[[Variable], Variable]) -> _Shape:
    """For a formula of the way from the first point (-1) to the last (1). A lone point is 1."""
    return lambda offsets, radius: formula(offsets / radius) if radius > 0 else offsets * 0 + 1


def _cosines(*weights: float) -> _Shape:
    def formula(x: Variable) -> Variable:
        return sum((w * (x * (k * math.pi)).cos() for k, w in enumerate(weights)), x * 0)

    return _of_fraction(formula)


def bartlett(
    M: int,
    *,
    sym: bool = True,
    dtype: ops.dtype | None = None,
    layout: ops.layout = ops.strided,
    device: ops.device | str | None = None,
    requires_grad: bool = False,
) -> Variable:
    """A triangle, which is 0 at both ends."""
    shape = _of_fraction(lambda x: 1 - x.abs())
    return _window("bartlett", M, sym, shape, dtype, layout, device, requires_grad)


def blackman(
    M: int,
    *,
    sym: bool = True,
    dtype: ops.dtype | None = None,
    layout: ops.layout = ops.strided,
    device: ops.device | str | None = None,
    requires_grad: bool = False,
) -> Variable:
    """general_cosine with the weights 0.42, 0.5 and 0.08."""
    shape = _cosines(0.42, 0.5, 0.08)
    return _window("blackman", M, sym, shape, dtype, layout, device, requires_grad)


def cosine(
    M: int,
    *,
    sym: bool = True,
    dtype: ops.dtype | None = None,
    layout: ops.layout = ops.strided,
    device: ops.device | str | None = None,
    requires_grad: bool = False,
) -> Variable:
    """Half a period of a sine, whose zeros lie half a step beyond the ends."""

    def shape(offsets: Variable, radius: float) -> Variable:
        return (offsets * (math.pi / (2 * radius + 1 or 1))).cos()

    return _window("cosine", M, sym, shape, dtype, layout, device, requires_grad)


def exponential(
    M: int,
    *,
    center: float | None = None,
    tau: float = 1.0,
    sym: bool = True,
    dtype: ops.dtype | None = None,
    layout: ops.layout = ops.strided,
    device: ops.device | str | None = None,
    requires_grad: bool = False,
) -> Variable:
    """exp(-abs(n - center) / tau). Only a periodic window may have its centre moved."""
    if tau <= 0:
        raise ValueError(f"exponential: tau must be positive, not {tau}")
    if sym and center is not None:
        raise ValueError("exponential: a symmetric window takes no center")

    def shape(offsets: Variable, radius: float) -> Variable:
        return ((offsets if center is None else offsets + (radius - center)).abs() / -tau).exp()

    return _window("exponential", M, sym, shape, dtype, layout, device, requires_grad)


def gaussian(
    M: int,
    *,
    std: float = 1.0,
    sym: bool = True,
    dtype: ops.dtype | None = None,
    layout: ops.layout = ops.strided,
    device: ops.device | str | None = None,
    requires_grad: bool = False,
) -> Variable:
    """A bell of height 1, whose standard deviation is `std` points."""
    if std <= 0:
        raise ValueError(f"gaussian: std must be positive, not {std}")

    def shape(offsets: Variable, _: float) -> Variable:
        return ((offsets / std).square() / -2).exp()

    return _window("gaussian", M, sym, shape, dtype, layout, device, requires_grad)


def general_cosine(
    M: int,
    *,
    a: Iterable[float],
    sym: bool = True,
    dtype: ops.dtype | None = None,
    layout: ops.layout = ops.strided,
    device: ops.device | str | None = None,
    requires_grad: bool = False,
) -> Variable:
    """The sum of a[k] * cos(k * x), as x goes from -pi to pi."""
    if not isinstance(a, Iterable):
        raise TypeError(f"general_cosine: the weights must be a sequence, not {a!r}")
    if not (weights := tuple(a)):
        raise ValueError("general_cosine: there must be at least one weight")
    shape = _cosines(*weights)
    return _window("general_cosine", M, sym, shape, dtype, layout, device, requires_grad)


def general_hamming(
    M: int,
    *,
    alpha: float = 0.54,
    sym: bool = True,
    dtype: ops.dtype | None = None,
    layout: ops.layout = ops.strided,
    device: ops.device | str | None = None,
    requires_grad: bool = False,
) -> Variable:
    """general_cosine with the weights alpha and 1 - alpha."""
    shape = _cosines(alpha, 1 - alpha)
    return _window("general_hamming", M, sym, shape, dtype, layout, device, requires_grad)


def hamming(
    M: int,
    *,
    sym: bool = True,
    dtype: ops.dtype | None = None,
    layout: ops.layout = ops.strided,
    device: ops.device | str | None = None,
    requires_grad: bool = False,
) -> Variable:
    """general_cosine with the weights 0.54 and 0.46."""
    return _window("hamming", M, sym, _cosines(0.54, 0.46), dtype, layout, device, requires_grad)


def hann(
    M: int,
    *,
    sym: bool = True,
    dtype: ops.dtype | None = None,
    layout: ops.layout = ops.strided,
    device: ops.device | str | None = None,
    requires_grad: bool = False,
) -> Variable:
    """One period of a raised cosine, which is 0 at both ends."""
    return _window("hann", M, sym, _cosines(0.5, 0.5), dtype, layout, device, requires_grad)


def kaiser(
    M: int,
    *,
    beta: float = 12.0,
    sym: bool = True,
    dtype: ops.dtype | None = None,
    layout: ops.layout = ops.strided,
    device: ops.device | str | None = None,
    requires_grad: bool = False,
) -> Variable:
    """i0(beta * sqrt(1 - x ** 2)) / i0(beta), as x goes from -1 to 1."""
    if beta < 0:
        raise ValueError(f"kaiser: beta must not be negative, but is {beta}")

    def formula(x: Variable) -> Variable:  # by the scaled function, which cannot overflow
        y = (1 - x.square()).sqrt() * beta
        return special_i0e(y) / special_i0e(y.new_full((), beta)) * (y - beta).exp()

    return _window("kaiser", M, sym, _of_fraction(formula), dtype, layout, device, requires_grad)


def nuttall(
    M: int,
    *,
    sym: bool = True,
    dtype: ops.dtype | None = None,
    layout: ops.layout = ops.strided,
    device: ops.device | str | None = None,
    requires_grad: bool = False,
) -> Variable:
    """Nuttall's window of four cosines, whose side lobes are lowest."""
    shape = _cosines(0.3635819, 0.4891775, 0.1365995, 0.0106411)
    return _window("nuttall", M, sym, shape, dtype, layout, device, requires_grad)
