"""Every op that takes complex input, through its record: see complex_cases.py."""

import zlib

import numpy as np
import pytest
from gpu.extent import TAKES_ALL

import varlib

from .compare import assert_matches, checking
from .complex_cases import (
    COMPLEX64,
    assert_near,
    check_compiled,
    check_derivatives,
    check_on_device,
    check_vmap,
    complex_case,
    complex_cases,
    complex_ops,
)
from .layouts import laid_out, stepped, transposed
from .test_compiled import plain_form
from .test_vmap import can_be_batched

COMPLEX_OPS = complex_ops()
ON_CUDA_ONE_IN = 40
# A loss may not depend on their vectors' phases. test_complex_linalg.py has some that do not.
HAVE_FREE_PHASES = {"svd", "linalg.svd"}

pytestmark = pytest.mark.filterwarnings("ignore")


def for_each(condition=lambda op: True):
    return pytest.mark.parametrize("op", [*filter(condition, COMPLEX_OPS)], ids=repr)


def is_differentiable(op):
    return bool(op.gradient) and op.name not in HAVE_FREE_PHASES


def few_cases(op):
    """The first that has elements, and the record's complex samples."""
    found = complex_cases(op)
    first = next((x for x in found if all(array.size for array in x.arrays)), found[0])
    return [x for x in found if x is first or x.sample in op.complex_samples]


def samples_like(case):
    return [complex_case(case.op, case.sample, seed=seed).arrays for seed in (1001, 1002)]


def test_the_ops_that_must_take_complex_input_do():
    names = (
        "add sub mul div pow neg abs angle sgn conj reciprocal square sqrt rsqrt exp exp2 expm1 "
        "log log2 log10 log1p logaddexp sin cos tan asin acos atan sinh cosh tanh asinh acosh "
        "atanh sigmoid sinc lerp addcmul addcdiv eq ne isclose isnan isinf isfinite where "
        "masked_fill nan_to_num float_power sum mean reshape transpose cat clone"
    )
    assert set(names.split()) - {op.name for op in COMPLEX_OPS} == set()


def check_forms(op, case):
    if op.operator:
        assert_near(case.run(case.tensors(), op.operator), case.expected)
    if op.has("inplace") and case.fits_in_place and case.expected[0].dtype == case.arrays[0].dtype:
        tensors = case.tensors()
        case.run(tensors, op.inplace)
        assert_near(tensors[0], case.expected)
    if op.has("out") and case.starts_with_tensor:
        outs = [varlib.tensor(np.ones_like(x)) for x in case.expected]
        case.run_into(outs)
        assert_near(outs, case.expected)
    for layout in (transposed, stepped) if op.strided else ():
        assert_near(case.run([laid_out(x, layout) for x in case.arrays]), case.expected)


@for_each()
def test_values_forms_and_transforms(op):
    for case in complex_cases(op):
        with checking(case):
            tensors = case.tensors()
            assert_near(case.run(tensors), case.expected)
            assert_matches(tensors, case.arrays)
    form, has_gradient = plain_form(op), is_differentiable(op)
    for case in few_cases(op):
        with checking(case):
            narrow = complex_case(op, case.sample, COMPLEX64)
            assert_near(narrow.run(narrow.tensors()), narrow.expected)
            check_forms(op, case)
            samples = samples_like(case)
            if can_be_batched(op):
                check_vmap(case.run, samples, has_gradient)
            check_compiled(lambda *a, **kwargs: form(*a, **kwargs), case.run, samples, has_gradient)


@for_each(is_differentiable)
def test_derivatives(op):
    few = few_cases(op)
    for case in complex_cases(op) if TAKES_ALL else few:
        if all(np.isfinite(x).all() for x in case.expected):
            with checking(case):
                check_derivatives(case.run, case.arrays)
    case = few[0]
    if op.elementwise and len(case.arrays) > 1 and op.name in ("add", "sub", "mul", "div", "pow"):
        for i, x in enumerate(case.arrays):
            with checking(case, f"tensor {i} real and negative"):
                arrays = [-np.abs(x) if y is x else y for y in case.arrays]
                check_derivatives(case.run, arrays, second_order=False)


@for_each(lambda op: TAKES_ALL or zlib.crc32(repr(op).encode()) % ON_CUDA_ONE_IN == 0)
@pytest.mark.usefixtures("nvrtc")
def test_on_a_device(op):
    for case in few_cases(op):
        with checking(case):
            check_on_device(case.run, case.arrays, is_differentiable(op))
