"""Treating the dtypes alike, real and complex."""

from varlib import _varext
from varlib._varext import Variable


def name_of_dtype(dtype: _varext.dtype) -> str:
    """Without the package, which the alias changes."""
    return str(dtype).rpartition(".")[2]


def is_inexact(value: object) -> bool:
    """Whether it is a Variable of a dtype that has gradients."""
    return isinstance(value, Variable) and (value.is_floating_point() or value.is_complex())


def as_reals(x: Variable) -> Variable:
    """A view with each complex number as its two parts, or x itself if it is real."""
    return _varext.view_as_real(x) if x.is_complex() else x


def in_double_precision(x: Variable) -> Variable:
    return x.to(_varext.promote_types(x.dtype, _varext.float64))
