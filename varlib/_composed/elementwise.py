"""The elementwise ops that are rarely in an inner loop."""

from __future__ import annotations

import math

from varlib import _varext as ops
from varlib._composed.compose import (
    ALL_FORMS,
    FUNCTION,
    KEEPS_HALVES,
    METHOD,
    PLAIN,
    WITH_OUT,
    AnyNumber,
    Operand,
    Tensor,
    composed,
    dtype,
)
from varlib._composed.operands import check_one_dtype, inexact


def _check_real(x: Tensor) -> None:
    if x.is_complex():
        raise NotImplementedError(f"not implemented for dtype {str(x.dtype).rpartition('.')[2]}")


@composed(PLAIN | KEEPS_HALVES)
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Tensor:
    """Whether abs(input - other) <= atol + rtol * abs(other). An infinity is close to itself."""
    check_one_dtype(input, other)
    if not (rtol >= 0 and atol >= 0):
        raise RuntimeError(f"rtol and atol must be at least 0, but are {rtol} and {atol}")
    close = input == other
    if equal_nan:
        close |= input.isnan() & other.isnan()
    if rtol or atol:
        a, b = inexact(input.detach()), inexact(other.detach())
        error = (a - b).abs()
        close |= error.isfinite() & (error <= atol + rtol * b.abs())
    return close


@composed(PLAIN | KEEPS_HALVES)
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether isclose holds for every pair of elements."""
    return not (~isclose(input, other, rtol, atol, equal_nan)).sum()


@composed(ALL_FORMS)
def deg2rad(input: Tensor) -> Tensor:
    """Each angle in degrees, in radians."""
    _check_real(input)
    return input * (math.pi / 180)


@composed(ALL_FORMS)
def rad2deg(input: Tensor) -> Tensor:
    """Each angle in radians, in degrees."""
    _check_real(input)
    return input * (180 / math.pi)


def _widest(*operands: Operand) -> dtype:
    for x in operands:
        if x.is_complex() if isinstance(x, Tensor) else isinstance(x, complex):
            return ops.complex128
    return ops.float64


@composed(WITH_OUT)
def float_power(input: Operand, exponent: Operand) -> Tensor:
    """input ** exponent, in float64 or complex128."""
    wide = _widest(input, exponent)
    base = input.to(wide) if isinstance(input, Tensor) else ops.tensor(input, dtype=wide)
    return base ** (exponent.to(wide) if isinstance(exponent, Tensor) else exponent)


@composed(METHOD | KEEPS_HALVES)
def float_power_(input: Tensor, exponent: Operand) -> Tensor:
    """pow_, for float64 and complex128 only."""
    if input.dtype != (wide := _widest(input, exponent)):
        raise RuntimeError(f"the result is {wide}, but the target is {input.dtype}")
    return input.pow_(exponent)


@composed(ALL_FORMS)
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension p, for each element."""
    if p < 1:
        raise RuntimeError(f"p must be at least 1, not {p}")
    x = inexact(input)
    halves = ops.arange(p, dtype=x.dtype, device=x.device) / 2
    return (x.unsqueeze(-1) - halves).lgamma().sum(-1) + p * (p - 1) / 4 * math.log(math.pi)


@composed(FUNCTION | KEEPS_HALVES)
def rsub(input: Tensor, other: Operand, alpha: AnyNumber = 1) -> Tensor:
    """other - alpha * input."""
    return ops.sub(other, input, alpha=alpha)


@composed(PLAIN | KEEPS_HALVES)
def positive(input: Tensor) -> Tensor:
    """input itself, as for +input."""
    if input.dtype == ops.bool:
        raise RuntimeError("not implemented for dtype bool")
    return input


@composed(METHOD | KEEPS_HALVES, names="__div__")
def _divide(input: Tensor, other: Operand) -> Tensor:
    """input / other, under Python 2's name."""
    return input / other


@composed(METHOD | KEEPS_HALVES, names="__rdiv__")
def _divide_reflected(input: Tensor, other: Operand) -> Tensor:
    """other / input, under Python 2's name."""
    return other / input
