"""Operands of different dtypes: the result's dtype, its values, casts and gradients."""

import itertools
import operator

import numpy as np
import pytest

import varlib

from .compare import EQUAL, ROUNDED, assert_matches, checking, raises_from, varlib_dtype
from .dtypes import (
    ALL_DTYPES,
    BOOL,
    EXACT_DTYPES,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT8,
    INT16,
    INT32,
    INT64,
    INTEGERS,
    UINT8,
    can_cast,
    floating,
    promote,
    result_type,
)

DTYPE_PAIRS = list(itertools.product(ALL_DTYPES, repeat=2))
VECTORS = [(np.arange(67) % 9 + 1).astype(dtype) for dtype in ALL_DTYPES]
SCALARS = [np.array(3).astype(dtype) for dtype in ALL_DTYPES]
OPERANDS = [*VECTORS, *SCALARS, True, 3, 2.5]


def is_array(operand):
    return isinstance(operand, np.ndarray)


def to_varlib(operand):
    return varlib.tensor(operand) if is_array(operand) else operand


def describe(operand):
    return f"{operand.dtype}{list(operand.shape)}" if is_array(operand) else repr(operand)


def cast(operand, dtype):
    return np.asarray(operand).astype(dtype)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (np.ones(1, UINT8), np.ones(1, INT8), INT16),
        (np.ones(1, INT64), np.ones(1, FLOAT32), FLOAT32),
        (np.ones(1, INT8), np.ones((), INT64), INT8),
        (np.ones(1, FLOAT32), np.ones((), FLOAT64), FLOAT32),
        (np.ones(1, INT32), np.ones((), FLOAT64), FLOAT64),
        (np.ones((), INT16), 1, INT16),
        (np.ones(1, BOOL), 1, INT64),
        (np.ones(1, INT64), 1.0, FLOAT32),
    ],
)
def test_landmarks_of_the_rule(a, b, expected):
    assert result_type(a, b) == expected
    assert (to_varlib(a) + to_varlib(b)).dtype == varlib_dtype(expected)


@pytest.mark.parametrize("name", ["add", "mul", "truediv", "lt", "eq"])
@pytest.mark.usefixtures("cpu_target")
def test_every_pair_of_operands(name):
    function = getattr(operator, name)
    for a, b in itertools.product(OPERANDS, repeat=2):
        if is_array(a) or is_array(b):
            with checking(describe(a), describe(b)):
                dtype = floating(result_type(a, b)) if name == "truediv" else result_type(a, b)
                expected = function(cast(a, dtype), cast(b, dtype))
                assert_matches(function(to_varlib(a), to_varlib(b)), expected, ROUNDED)


def test_where_promotes_its_choices():
    condition = np.arange(67) % 2 == 0
    for a, b in itertools.product(OPERANDS, repeat=2):
        with checking(describe(a), describe(b)):
            expected = cast(np.where(condition, a, b), result_type(a, b))
            assert_matches(varlib.where(*map(to_varlib, (condition, a, b))), expected)


@pytest.mark.parametrize(("name", "reference"), [("cat", np.concatenate), ("stack", np.stack)])
def test_joining_promotes(name, reference):
    for a, b in itertools.product(VECTORS, repeat=2):
        with checking(a.dtype, b.dtype):
            dtype, tensors = promote(a.dtype, b.dtype), [varlib.tensor(a), varlib.tensor(b)]
            assert_matches(getattr(varlib, name)(tensors), cast(reference([a, b]), dtype))


def test_inplace_keeps_its_dtype_and_refuses_a_higher_category():
    for a, b in itertools.product(VECTORS + SCALARS, OPERANDS):
        if np.ndim(b) > a.ndim:
            continue
        with checking(describe(a), describe(b)):
            target, dtype = varlib.tensor(a), result_type(a, b)
            if can_cast(dtype, a.dtype):
                target.mul_(to_varlib(b))
                assert_matches(target, cast(cast(a, dtype) * cast(b, dtype), a.dtype))
            else:
                with raises_from("mul", RuntimeError):
                    target.mul_(to_varlib(b))
                assert_matches(target, a)


def test_out_is_cast_to_and_refuses_a_higher_category():
    for a, before in itertools.product(VECTORS, repeat=2):
        with checking(a.dtype, f"out is {before.dtype}"):
            x, out = varlib.tensor(a), varlib.tensor(before)
            if can_cast(a.dtype, before.dtype):
                assert_matches(varlib.mul(x, x, out=out), cast(a * a, before.dtype))
            else:
                with raises_from("mul", RuntimeError):
                    varlib.mul(x, x, out=out)
                assert_matches(out, before)


def test_arithmetic_is_done_in_the_promoted_dtype():
    unsigned, signed = varlib.tensor(np.uint8([200])), varlib.tensor(np.int8([-100]))
    assert (unsigned * signed).tolist() == [-20000]
    assert (unsigned > signed).tolist() == [True]
    assert (unsigned + unsigned).tolist() == [144]
    assert (varlib.tensor([2**62]) + 1).tolist() == [2**62 + 1]
    assert (varlib.tensor([2**53 + 1]) == 2**53).tolist() == [False]
    assert (varlib.tensor(np.float64([1])) * 0.1).tolist() == [0.1]
    assert (varlib.tensor([0.1]) == 0.1).tolist() == [True]
    # The sum is 1 + 2**-24 + 2**-50. With the operand rounded first, it would tie and round down.
    target = varlib.ones(1).add_(varlib.tensor(np.float64([2**-24 + 2**-50])))
    assert target.tolist() == [1 + 2**-23]


def test_numpy_scalars_count_as_python_numbers():
    x = varlib.tensor(np.float32([1, 2]))
    assert_matches(x * np.float64(2), np.float32([2, 4]))
    assert_matches(varlib.tensor(np.int8([1, 2])) + np.int64(1), np.int8([2, 3]))


def test_an_integer_beyond_64_bits_is_refused():
    with pytest.raises((OverflowError, RuntimeError)):
        varlib.tensor([1]) + 2**70


def test_sub_refuses_any_bool_operand():
    flags, numbers = varlib.tensor([True]), varlib.tensor([1.0])
    for a, b in [(flags, numbers), (numbers, flags), (flags, 1), (numbers, True)]:
        with checking(a, b), raises_from("sub", RuntimeError):
            varlib.sub(a, b)


@pytest.mark.usefixtures("cpu_target")
def test_conversions_between_all_dtypes():
    for source, target in DTYPE_PAIRS:
        # Integers wrap around. Floats are truncated, and are kept in range.
        low, high = (0 if target == UINT8 else -99, 99) if source in FLOATS else (-70000, 70000)
        values = np.append(np.linspace(low, high, 64), [0, 0.5, 256 if source in INTEGERS else 1])
        array = cast(values if source in FLOATS else cast(values, INT64), source)
        with checking(source, target):
            expected = cast(array, target)
            assert_matches(varlib.tensor(array).to(varlib_dtype(target)), expected)
            copy = varlib.ones(67, dtype=varlib_dtype(target)).copy_(varlib.tensor(array))
            assert_matches(copy, expected)


def test_to_returns_the_tensor_itself_unless_it_must_copy():
    x = varlib.ones(3)
    assert x.to(varlib.float32) is x
    assert x.float() is x
    assert x.to(varlib.float32, copy=True).data_ptr() != x.data_ptr()
    assert x.to(varlib.tensor([1])).dtype == varlib.int64


MIXED = {
    "add": (lambda x, y: x + y, [1, 1], [1, 1]),
    "mul": (lambda x, y: x * y, [3, 4], [1, 2]),
    "mul_": (lambda x, y: x.clone().mul_(y), [3, 4], [1, 2]),
    "copy_": (lambda x, y: x.clone().copy_(y) + x, [1, 1], [1, 1]),
    "maximum": (lambda x, y: x.maximum(y), [0, 0], [1, 1]),
    "where": (lambda x, y: varlib.where(x > 1, x, y), [0, 1], [1, 0]),
    "cat": (lambda x, y: varlib.cat([x, y]), [1, 1], [1, 1]),
    "to": (lambda x, y: x.to(y.dtype) * y, [3, 4], [1, 2]),
    "float and double": (lambda x, y: x.float() * y.double(), [3, 4], [1, 2]),
    "sum": (lambda x, y: x.sum(dtype=y.dtype) * y, [7, 7], [3, 3]),
}


@pytest.mark.parametrize("name", MIXED)
@pytest.mark.parametrize("dtypes", [FLOATS, FLOATS[::-1]], ids=["narrow first", "wide first"])
def test_a_gradient_has_the_dtype_of_its_input(name, dtypes):
    function, *expected = MIXED[name]
    inputs = [
        varlib.tensor(np.array(x, dtype), requires_grad=True)
        for x, dtype in zip([[1, 2], [3, 4]], dtypes, strict=True)
    ]
    gradients = varlib.autograd.grad(function(*inputs).sum(), inputs)
    assert_matches(gradients, list(map(np.array, expected, dtypes)), EQUAL)


def test_an_integer_operand_passes_the_gradient_to_a_floating_one():
    for dtype in EXACT_DTYPES:
        with checking(dtype):
            x = varlib.ones(2, requires_grad=True)
            (x * varlib.tensor(np.array([0, 1], dtype))).sum().backward()
            assert_matches(x.grad, np.float32([0, 1]))
            assert not x.to(varlib_dtype(dtype)).requires_grad


@pytest.mark.parametrize("dtype", [INT8, INT16, INT32, INT64], ids=str)
def test_the_lowest_integer_divided_by_minus_one_wraps_around(dtype):
    """The quotient does not fit, and the CPU's division instruction would trap."""
    lowest = np.full(3, np.iinfo(dtype).min, dtype)
    x, minus_one = varlib.tensor(lowest), varlib.tensor(np.full(3, -1, dtype))
    assert_matches(x // minus_one, lowest)
    assert_matches(x % minus_one, np.zeros(3, dtype))
    assert_matches(x.div(minus_one, rounding_mode="trunc"), lowest)


def test_negative_integer_powers_are_truncated():
    bases, exponents = varlib.tensor([1, -1, -1, 2]), varlib.tensor([-3, -3, -2, -1])
    assert (bases**exponents).tolist() == [1, -1, 1, 0]


@pytest.mark.parametrize("size", [1, 3, 10_000])
def test_one_large_integer_is_rounded_once_to_float32(size):
    """Through float64 it would first land on a tie, and then go down to 2 ** 60."""
    large = 2**60 + 2**36 + 1
    for operand in large, varlib.tensor(large), varlib.tensor([large]):
        for result in varlib.zeros(size) + operand, varlib.zeros(size).add_(operand):
            assert set(result.tolist()) == {2**60 + 2**37}
