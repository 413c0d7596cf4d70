"""float16 and bfloat16: every op gives its float32 result, rounded."""

import numpy as np

import varlib

from .cases import cases, for_each_op
from .compare import as_tuple, checking
from .dtypes import FLOAT32

HALVES = (varlib.float16, varlib.bfloat16)
# Their results depend on the format, and have tests of their own.
BY_FORMAT = {"nextafter", "nan_to_num", "bincount", "float", "half", "bfloat16", "frexp"}
ROUNDINGS = {"diff": 2}  # one for each order


def operands(case, dtype, requires_grad=False):
    """The case's tensors as halves, and the same values as float32."""
    halves = [x.to(dtype) if x.dtype is varlib.float32 else x for x in case.tensors()]
    floats = [x.float() if x.dtype is dtype else x.clone() for x in halves]
    for x in (*halves, *floats):
        x.requires_grad = requires_grad and x.is_floating_point()
    return halves, floats


def half_cases(op):
    """The samples take turns with the two dtypes."""
    for i, case in enumerate(cases(op, [FLOAT32])):
        arguments = (*case.args, *case.sample.kwargs.values())
        names_dtype = any(isinstance(x, np.dtype) for x in arguments)
        if not names_dtype and {x.dtype for x in case.arrays if x.dtype.kind == "f"} == {FLOAT32}:
            yield case, HALVES[i % 2]


def assert_rounded(results, exact, dtype, roundings=0):
    for result, wide in zip(as_tuple(results), as_tuple(exact), strict=True):
        if not isinstance(wide, varlib.Tensor):
            assert result == wide
            continue
        expected = wide.detach().to(dtype) if wide.dtype is varlib.float32 else wide.detach()
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        found, wanted = (x.detach().cpu().cdouble().numpy() for x in (result, expected))
        size = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(found, wanted, 0, roundings * varlib.finfo(dtype).eps * size)


def views_among(results, tensors):
    storages = [x.untyped_storage() for x in tensors]
    return [varlib.is_tensor(y) and y.untyped_storage() in storages for y in as_tuple(results)]


def computes_on_floats(op):
    return FLOAT32 in op.dtypes and op.name not in BY_FORMAT


@for_each_op(computes_on_floats)
def test_results_are_those_of_float32_rounded(op):
    for case, dtype in half_cases(op):
        with checking(case):
            halves, floats = operands(case, dtype)
            results, exact = case.run(halves), case.run(floats)
            assert_rounded(results, exact, dtype, ROUNDINGS.get(op.name, 0))
            assert views_among(results, halves) == views_among(exact, floats)
            if op.has("inplace") and case.fits_in_place:
                assert case.run(halves, op.inplace) is halves[0]
                assert_rounded(halves[0], case.run(floats, op.inplace), dtype)


@for_each_op(lambda op: computes_on_floats(op) and op.gradient)
def test_gradients_are_near_those_of_float32(op):
    for case, dtype in half_cases(op):
        if not (case.sample.is_random and case.expected):
            continue
        with checking(case):
            gradients = []
            for tensors in operands(case, dtype, requires_grad=True):
                results = [y for y in as_tuple(case.run(tensors)) if y.requires_grad]
                varlib.autograd.backward(results, [varlib.ones_like(y) for y in results])
                gradients.append(tuple(x.grad for x in tensors if x.grad is not None))
            assert_rounded(*gradients, dtype, roundings=8)
