"""Another name for an op has its forms and passes its records."""

import math
import operator
from dataclasses import replace

import pytest

import varlib

from .cases import typical_cases
from .compare import assert_matches, checking
from .records import OPS

ALIASES = {
    "absolute": "abs",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "clip": "clamp",
    "divide": "div",
    "fix": "trunc",
    "greater": "gt",
    "greater_equal": "ge",
    "less": "lt",
    "less_equal": "le",
    "multiply": "mul",
    "negative": "neg",
    "not_equal": "ne",
    "subtract": "sub",
}

SPECIAL = {
    "expit": "sigmoid",
    "gammaln": "lgamma",
    "psi": "digamma",
    "multigammaln": "mvlgamma",
    "gammainc": "igamma",
    "gammaincc": "igammac",
    "modified_bessel_i0": "i0",
    "modified_bessel_i1": "special.i1",
}


@pytest.mark.parametrize("alias", ALIASES)
def test_alias(alias):
    records = [op for op in OPS if op.name == ALIASES[alias]]
    assert records
    for op in records:
        renamed = replace(op, name=alias)
        for case in typical_cases(op):
            forms = [renamed.function]
            if case.fits_in_place:
                forms += [renamed.method, renamed.inplace]
            for form in forms:
                with checking(case, form.__name__):
                    result = case.run(case.tensors(), form)
                    expected = case.run(case.tensors(), getattr(op, form.__name__))
                    assert_matches(result, expected)


def test_special_has_the_top_level_functions_under_its_own_names():
    shared = [name for name in vars(varlib.special) if name in varlib._functions.__all__]
    assert "erfinv" in shared
    for name, original in {**dict(zip(shared, shared, strict=True)), **SPECIAL}.items():
        assert operator.attrgetter(f"special.{name}")(varlib) is operator.attrgetter(original)(
            varlib
        )


def test_python_2_division():
    x = varlib.tensor([2, 8])
    assert x.__div__(4).tolist() == [0.5, 2]
    assert x.__rdiv__(4).tolist() == [2, 0.5]


def test_constants():
    assert (varlib.pi, varlib.e, varlib.inf) == (math.pi, math.e, math.inf)
    assert math.isnan(varlib.nan)
