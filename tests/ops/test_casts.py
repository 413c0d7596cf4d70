"""Casts to and from the halves and the complex dtypes, on the CPU and on a device."""

import warnings

import numpy as np
import pytest

import varlib

HALVES = [varlib.float16, varlib.bfloat16]
COMPLEX = [varlib.complex64, varlib.complex128]
OTHERS = [varlib.bool, varlib.uint8, varlib.int32, varlib.int64, varlib.float32, varlib.float64]


def test_every_float16_survives_widening():
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
    back = varlib.tensor(values).half().float().numpy()
    np.testing.assert_array_equal(back, values)
    numbers = ~np.isnan(values)
    assert (np.signbit(back) == np.signbit(values))[numbers].all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float16_is_rounded_once_around_every_tie(dtype):
    steps = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(dtype)
    ties = np.append(steps[:-1] + np.diff(steps) / 2, dtype(65520))
    values = np.concatenate([ties, np.nextafter(ties, dtype(0)), np.nextafter(ties, dtype(1e6))])
    with np.errstate(over="ignore"):
        expected = values.astype(np.float16).astype(np.float64)
    np.testing.assert_array_equal(varlib.tensor(-values).half().double().numpy(), -expected)


@pytest.mark.parametrize(
    ("value", "source", "expected"),
    [
        (1 + 2**-8, varlib.float32, 1),
        (1 + 3 * 2**-8, varlib.float32, 1 + 2**-6),
        (1 + 2**-8 + 2**-40, varlib.float64, 1 + 2**-7),
        (1e39, varlib.float64, float("inf")),
        (2**62 + 2**54 + 1, varlib.int64, 2**62 + 2**55),
        (-(2**62) - 2**54 - 1, varlib.int64, -(2**62) - 2**55),
        (2**62 + 2**54, varlib.int64, 2**62),
    ],
)
def test_bfloat16_is_rounded_once(value, source, expected):
    x = varlib.tensor([value] * 2, dtype=source)
    assert x.bfloat16().tolist() == [expected] * 2
    assert varlib.empty(2, dtype=varlib.bfloat16).copy_(x[0]).tolist() == [expected] * 2


@pytest.mark.filterwarnings("ignore:.*imaginary")
@pytest.mark.parametrize("dtype", HALVES + COMPLEX, ids=str)
def test_small_integers_survive_every_cast(dtype, device):
    x = varlib.tensor([[0, 1, 0], [1, 1, 0]], dtype=dtype, device=device).t()
    for other in HALVES + COMPLEX + OTHERS:
        there = x.to(other)
        assert there.dtype == other
        assert there.tolist() == there.to(dtype).tolist() == [[0, 1], [1, 1], [0, 0]]


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_a_large_transposed_copy_keeps_both_parts(dtype):
    rows = [[complex(r, c) for c in range(130)] for r in range(140)]
    assert varlib.tensor(rows, dtype=dtype).t().contiguous().tolist() == np.array(rows).T.tolist()


def test_an_imaginary_number_is_true():
    assert varlib.tensor([1j, 0j]).bool().tolist() == [True, False]
    assert varlib.tensor(1j)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (varlib.float16, varlib.bfloat16, varlib.float32),
        (varlib.float16, varlib.int64, varlib.float16),
        (varlib.float16, varlib.complex64, varlib.complex64),
        (varlib.float64, varlib.complex64, varlib.complex128),
        (varlib.float32, varlib.complex128, varlib.complex128),
        (varlib.int64, varlib.complex64, varlib.complex64),
    ],
)
def test_promotion(a, b, expected):
    assert varlib.promote_types(a, b) == varlib.promote_types(b, a) == expected


def test_a_complex_number_keeps_the_precision_of_a_real_operand():
    wide = varlib.tensor(1j, dtype=varlib.complex128)
    assert varlib.result_type(varlib.ones(1).double(), 1j) == varlib.complex128
    assert varlib.result_type(varlib.ones(1), wide) == varlib.complex64
    assert varlib.result_type(varlib.ones(1).long(), 1j) == varlib.complex64
    assert varlib.result_type(varlib.ones(1).long(), wide) == varlib.complex128


@pytest.mark.parametrize("dtype", [varlib.bfloat16, varlib.float32, varlib.float64, *COMPLEX])
def test_what_int32_cannot_hold_becomes_no_good_index(dtype):
    x = varlib.tensor([np.nan, np.inf, 2.0**32, -(2.0**31), -2.5] * 9).to(dtype)
    with warnings.catch_warnings(action="ignore"):  # of the imaginary parts
        assert x.int().tolist() == [*[-(2**31)] * 4, -2] * 9
