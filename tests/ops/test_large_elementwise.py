"""Large elementwise work converts its operands in tiles, and writes straight to `out`."""

import numpy as np
import pytest

import varlib

# Each has more elements than are ever converted by a copy.
SHAPES = [(70_001,), (35_003, 2), (100, 701), (3, 40, 600)]


def numbers(shape, dtype):
    values = np.random.default_rng(0).integers(-9, 10, shape, np.int8)
    return varlib.tensor(values).to(dtype)


def extra_bytes(function):
    """The most memory that the call needs beyond its result."""
    varlib.memory.reset_peak_stats()
    result = function()
    stats = varlib.memory.stats()
    del result
    return stats["allocated_bytes.all.peak"] - stats["allocated_bytes.all.current"]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", [varlib.float32, varlib.bfloat16, varlib.complex128], ids=str)
def test_mixed_dtypes_give_what_converted_operands_do(shape, dtype):
    x, whole = numbers(shape, dtype), numbers(shape, varlib.int64).flip(0)
    wide = varlib.promote_types(dtype, varlib.float32)
    padded = numbers((*shape[:-1], shape[-1] + 1), varlib.int16)
    row = whole[(0,) * (len(shape) - 1)]
    for other in whole, whole > 0, padded[..., 1:], row, row.expand(shape), whole[..., :1]:
        expected = (x.to(wide) + 2 * other.to(wide)).to(dtype)
        assert varlib.equal(x.add(other, alpha=2), expected)
    mask = whole > 0
    assert np.array_equal(x.where(mask, row).to(wide), np.where(mask, x.to(wide), row))
    assert np.array_equal(x == whole, x.to(wide).numpy() == whole.numpy())
    assert varlib.equal(x.clone().masked_fill_(mask, 3), x.where(~mask, 3))


def test_conversions_and_out_need_no_copies():
    x, mask = varlib.ones(400, 400), varlib.ones(400, dtype=varlib.bool).expand(400, 400)
    half, out = x.half(), varlib.empty_like(x)
    for function in (
        lambda: x.masked_fill_(mask, 2),
        lambda: varlib.where(mask, x, 0),
        lambda: half * half,
        lambda: varlib.add(x, x, out=out),
        lambda: x.fill_diagonal_(0),
        lambda: x.sinc(),
    ):
        assert extra_bytes(function) < x.nbytes / 4


def test_a_large_out_is_written_as_a_small_one_is():
    x = varlib.arange(20_001.0)
    out = varlib.zeros(20_000)
    clone = out.clone()
    assert varlib.mul(x[1:], 2, out=out) is out and out._version == 1
    assert varlib.equal(out, x[1:] * 2) and not clone.any()
    expected = x[:-1] + 1
    assert varlib.equal(varlib.add(x[:-1], 1, out=x[1:]), expected)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        varlib.floor_divide(x.long(), 0, out=(kept := varlib.ones(20_001, dtype=varlib.int64)))
    assert kept.all()
    assert varlib.add(1, varlib.Variable(expected, volatile=True), out=out).volatile


def test_arange_across_its_runs():
    assert np.array_equal(varlib.arange(-3, 7e4, 0.5), np.arange(-3, 7e4, 0.5))


@pytest.mark.parametrize(
    "dtype", [varlib.bool, varlib.int8, varlib.float16, varlib.complex64], ids=str
)
def test_a_long_fill_converts_as_a_short_one_does(dtype):
    long, short = (varlib.empty(n, dtype=dtype).fill_(-2.7) for n in (300, 1))
    assert long.tolist() == short.tolist() * 300
