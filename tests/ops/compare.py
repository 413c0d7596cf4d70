"""Assertions about results and errors."""

import contextlib
from typing import NamedTuple

import numpy as np
import pytest

import varlib


class Tolerance(NamedTuple):
    """Bounds in units of the dtype's epsilon, and whether -0.0 differs from 0.0."""

    relative: float = 0
    absolute: float = 0
    signed_zeros: bool = False


EXACT = Tolerance(signed_zeros=True)
EQUAL = Tolerance()
ROUNDED = Tolerance(relative=4, signed_zeros=True)
CANCELLING = Tolerance(relative=4, absolute=16)  # A few roundings of terms that may cancel.
ACCUMULATED = Tolerance(relative=32, absolute=1024)  # Hundreds of terms, added in any order.


def varlib_dtype(dtype):
    return getattr(varlib, dtype.name)


def read(value):
    """A NumPy copy of a tensor, an array or a number."""
    return np.array(value.detach().numpy() if isinstance(value, varlib.Tensor) else value)


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def tensors_in(result):
    return [x for x in as_tuple(result) if isinstance(x, varlib.Tensor)]


def assert_matches(actual, expected, tolerance=EXACT):
    """Compare the shape, dtype and values of a result, or of each in a tuple of results."""
    actual, expected = as_tuple(actual), as_tuple(expected)
    assert len(actual) == len(expected), f"{len(actual)} results, expected {len(expected)}"
    for got, wanted in zip(map(read, actual), map(read, expected), strict=True):
        assert got.shape == wanted.shape, f"shape {got.shape}, expected {wanted.shape}"
        assert got.dtype == wanted.dtype, f"dtype {got.dtype}, expected {wanted.dtype}"
        if got.tobytes() == wanted.tobytes():
            continue
        wrong = ~_agree(got, wanted, tolerance)
        assert not wrong.any(), (
            f"{wrong.sum()} of {wrong.size} values differ, the first at "
            f"{np.argwhere(wrong)[0].tolist()}: {got[wrong][0]!r}, expected {wanted[wrong][0]!r}"
        )


def _agree(got, wanted, tolerance):
    if wanted.dtype.kind == "c":
        return _agree(got.real, wanted.real, tolerance) & _agree(got.imag, wanted.imag, tolerance)
    if wanted.dtype.kind != "f":
        # As bytes, two bools differ if one of them is neither 0 nor 1.
        raw = f"u{wanted.itemsize}"
        return got.view(raw) == wanted.view(raw)
    info = np.finfo(wanted.dtype)
    with np.errstate(all="ignore"):
        scale = np.maximum(np.abs(wanted), info.tiny)
        bound = info.eps * tolerance.relative * scale + info.eps * tolerance.absolute
        agree = np.where(np.isfinite(wanted), np.abs(got - wanted) <= bound, got == wanted)
    if tolerance.signed_zeros:
        agree &= (wanted != 0) | (np.signbit(got) == np.signbit(wanted))
    return agree | (np.isnan(got) & np.isnan(wanted))


@contextlib.contextmanager
def checking(*subjects):
    """Say which round of a loop failed."""
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        where = ", ".join(map(str, subjects))
        raise AssertionError(f"{where}: {type(error).__name__}: {error}") from error


def raises_from(name, exception):
    """Expect an exception whose message starts with the name of the op or of its in-place form."""
    return pytest.raises(exception, match=rf"^{name}_?: ")
