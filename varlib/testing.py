"""Assertions for tests of code that uses Variables."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import varlib
from varlib import Variable
from varlib._support.absent import explain_absences
from varlib._support.dtypes import in_double_precision, is_inexact

__all__ = ["assert_close", "make_tensor"]

# Relative and absolute. Other dtypes must match exactly.
_DEFAULT_TOLERANCES = {
    varlib.float16: (1e-3, 1e-5),
    varlib.bfloat16: (1.6e-2, 1e-5),
    **dict.fromkeys([varlib.float32, varlib.complex64], (1.3e-6, 1e-5)),
    **dict.fromkeys([varlib.float64, varlib.complex128], (1e-7, 1e-7)),
}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless |actual - expected| <= atol + rtol * |expected| throughout.

    The two are Variables, NumPy arrays, numbers or None, or sequences or mappings of those. Give
    both tolerances or neither; by default they depend on the dtype. Layouts always match, since
    there is only one. `msg` replaces the message or, as a function, rewrites it.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    tolerances = None if rtol is None or atol is None else (rtol, atol)
    if tolerances and not all(tolerance >= 0 for tolerance in tolerances):
        raise ValueError(f"assert_close: rtol and atol must be at least 0, not {tolerances}")
    rules = _Rules(allow_subclasses, tolerances, equal_nan, check_device, check_dtype, check_stride)
    if problem := rules.compare(actual, expected, ""):
        raise AssertionError(problem if msg is None else msg(problem) if callable(msg) else msg)


def _kind(value: object) -> str | None:
    """Only values of one kind can be compared."""
    numpy = sys.modules.get("numpy")
    if isinstance(value, Variable):
        return "Variable"
    if numpy and isinstance(value, numpy.ndarray):
        return "array"
    is_numpy_number = numpy and isinstance(value, numpy.number | numpy.bool_)
    if is_numpy_number or isinstance(value, int | float | complex):
        return "number"
    if isinstance(value, Mapping):
        return "mapping"
    if isinstance(value, Sequence) and not isinstance(value, str):
        return "sequence"
    return "None" if value is None else None


def _as_variable(value: Any) -> Variable:
    if isinstance(value, Variable):
        return value.detach()
    if isinstance(value, complex):
        return varlib.tensor(value, dtype=varlib.complex128)
    return varlib.tensor(value, dtype=varlib.float64 if isinstance(value, float) else None)


@dataclass
class _Rules:
    """Each comparison gives a description of the first problem, or None."""

    allow_subclasses: bool
    tolerances: tuple[float, float] | None
    equal_nan: bool
    check_device: bool
    check_dtype: bool
    check_stride: bool

    def compare(self, actual: Any, expected: Any, path: str) -> str | None:
        kind, at = _kind(actual), f"At {path}: " if path else ""
        must_be_same_type = kind == "Variable" and not self.allow_subclasses
        if (
            kind is None
            or kind != _kind(expected)
            or (must_be_same_type and type(actual) is not type(expected))
        ):
            names = f"{type(actual).__name__} with {type(expected).__name__}"
            raise TypeError(f"assert_close: {at}cannot compare {names}")
        if kind == "None":
            return None
        if kind == "sequence":
            if len(actual) != len(expected):
                return f"{at}The length is {len(actual)}, but {len(expected)} was expected."
            keys: Any = range(len(actual))
        elif kind == "mapping":
            if actual.keys() != expected.keys():
                return f"{at}The keys are {list(actual)}, but {list(expected)} were expected."
            keys = actual.keys()
        else:
            a, b = _as_variable(actual), _as_variable(expected)
            problem = self.compare_attributes(a, b) or self.compare_values(a, b)
            return problem and at + problem
        problems = (self.compare(actual[key], expected[key], f"{path}[{key!r}]") for key in keys)
        return next(filter(None, problems), None)

    def compare_attributes(self, actual: Variable, expected: Variable) -> str | None:
        for checked, name, found, wanted in [
            (True, "shape", tuple(actual.shape), tuple(expected.shape)),
            (self.check_stride, "stride", actual.stride(), expected.stride()),
            (self.check_device, "device", actual.device, expected.device),
            (self.check_dtype, "dtype", actual.dtype, expected.dtype),
        ]:
            if checked and found != wanted:
                return f"The {name} is {found}, but {wanted} was expected."
        return None

    def compare_values(self, actual: Variable, expected: Variable) -> str | None:
        if actual.is_meta or expected.is_meta:
            return None
        defaults = [_DEFAULT_TOLERANCES.get(x.dtype, (0.0, 0.0)) for x in (actual, expected)]
        rtol, atol = self.tolerances or max(defaults)
        actual, expected = actual.cpu().flatten(), (original := expected.cpu()).flatten()
        size, distance = in_double_precision(expected).abs(), _distance(actual, expected)
        close = (distance == 0) | (distance.isfinite() & (distance <= atol + rtol * size))
        if self.equal_nan:
            close |= actual.isnan() & expected.isnan()
        if close.all():
            return None

        def describe_worst(name: str, errors: Variable, allowed: float) -> str:
            at = int(errors.masked_fill(close, -1).argmax())
            return (
                f"Greatest {name} difference: {errors[at].item():g} at index "
                f"{_unravel(at, original.shape)} (up to {allowed:g} allowed), where the value is "
                f"{actual[at].item()!r} and {expected[at].item()!r} was expected"
            )

        count, total = int((~close).sum()), close.numel()
        lines = [
            f"The values are not {'close' if rtol or atol else 'equal'}.",
            f"Mismatched elements: {count} / {total} ({count / total:.1%})",
            describe_worst("absolute", distance, atol),
            describe_worst("relative", distance / size, rtol),
        ]
        return "\n".join(lines)


def _distance(a: Variable, b: Variable) -> Variable:
    """|a - b| as float64, which is 0 exactly where they are equal, infinities included."""
    if is_inexact(a) or is_inexact(b):
        a, b = in_double_precision(a), in_double_precision(b)
        return (a - b).abs().masked_fill(a == b, 0)
    # Converting first would lose the low bits of large integers, and subtracting first could wrap.
    a, b = a.long(), b.long()
    low_bits = (a & 0xFFFF) - (b & 0xFFFF)
    return (((a // 0x10000) - (b // 0x10000)).double() * 0x10000 + low_bits).abs()


def _unravel(index: int, shape: Sequence[int]) -> tuple[int, ...]:
    position = []
    for size in reversed(shape):
        index, remainder = divmod(index, size)
        position.append(remainder)
    return tuple(reversed(position))


def make_tensor(
    *shape: Any,
    dtype: varlib.dtype,
    device: Any,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: varlib.memory_format | None = None,
) -> Variable:
    """Uniform random numbers in [low, high), which are by default those of one digit."""
    is_exact = not (dtype.is_floating_point or dtype.is_complex)
    low = -9 if low is None else low
    high = 9 + is_exact if high is None else high
    if not low < high or (is_exact and requires_grad):
        fault = f"{dtype} cannot require grad" if low < high else f"[{low}, {high}) is empty"
        raise ValueError(f"make_tensor: {fault}")
    size = list(shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape)
    has_gaps = noncontiguous and math.prod(size) > 1
    if has_gaps:
        size[-1] *= 2
    x = varlib.empty(size, dtype=dtype, device=device, memory_format=memory_format)
    least: complex = 1
    if dtype == varlib.bool:
        x.random_(*(math.ceil(min(max(bound, 0), 2)) for bound in (low, high)))
    elif is_exact:
        whole = varlib.iinfo(dtype)
        end = whole.max + (dtype != varlib.int64)
        x.random_(*(math.ceil(min(max(bound, whole.min), end)) for bound in (low, high)))
    else:
        real = varlib.finfo(dtype)
        x.uniform_(*(min(max(bound, real.min), real.max) for bound in (low, high)))
        least = complex(real.tiny, real.tiny) if dtype.is_complex else real.tiny
    if exclude_zero:
        x[x == 0] = least
    return (x[..., 1::2].detach() if has_gaps else x).requires_grad_(requires_grad)


if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
