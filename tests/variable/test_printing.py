"""`repr` of a Variable. The expected text is PyTorch 2.13's, but for `varlib.` and `volatile`."""

from math import inf, nan

import pytest

import varlib
from varlib._core import printing


def lines(*rows):
    return "\n".join(rows)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (3, "tensor(3)"),
        (1.5, "tensor(1.5000)"),
        (True, "tensor(True)"),
        ([1, -20, 300], "tensor([  1, -20, 300])"),
        ([2**63 - 1], "tensor([9223372036854775807])"),
        ([True, False], "tensor([ True, False])"),
        ([1.0, 1000.0], "tensor([   1., 1000.])"),
        ([1.0, 1001.0], "tensor([1.0000e+00, 1.0010e+03])"),
        ([1e8], "tensor([100000000.])"),
        ([1e9], "tensor([1.0000e+09])"),
        ([0.5, -12.25], "tensor([  0.5000, -12.2500])"),
        ([2e-4], "tensor([0.0002])"),
        ([1e-5, 0.0], "tensor([1.0000e-05, 0.0000e+00])"),
        ([-0.0, 0.0], "tensor([-0., 0.])"),
        ([1.0, nan], "tensor([1., nan])"),
        ([nan, inf, -inf], "tensor([nan, inf, -inf])"),
        ([0.5, 0.0, -inf], "tensor([0.5000, 0.0000,   -inf])"),
        ([1e9, -inf], "tensor([1.0000e+09,       -inf])"),
    ],
)
def test_notation_suits_the_values(data, expected):
    assert repr(varlib.tensor(data)) == expected


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (varlib.bool, "tensor([True])"),
        (varlib.uint8, "tensor([1], dtype=varlib.uint8)"),
        (varlib.int8, "tensor([1], dtype=varlib.int8)"),
        (varlib.int16, "tensor([1], dtype=varlib.int16)"),
        (varlib.int32, "tensor([1], dtype=varlib.int32)"),
        (varlib.int64, "tensor([1])"),
        (varlib.float32, "tensor([1.])"),
        (varlib.float64, "tensor([1.], dtype=varlib.float64)"),
    ],
)
def test_dtype_is_named_unless_the_elements_imply_it(dtype, expected):
    assert repr(varlib.ones(1, dtype=dtype)) == expected


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((0,), varlib.float32, "tensor([])"),
        ((0, 3), varlib.float32, "tensor([], size=(0, 3))"),
        ((0,), varlib.int64, "tensor([], dtype=varlib.int64)"),
        ((2, 0), varlib.bool, "tensor([], size=(2, 0), dtype=varlib.bool)"),
    ],
)
def test_empty(shape, dtype, expected):
    assert repr(varlib.empty(shape, dtype=dtype)) == expected


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((2, 3), varlib.float32, "tensor(..., device='meta', size=(2, 3))"),
        ((0,), varlib.float32, "tensor(..., device='meta', size=(0,))"),
        ((), varlib.int64, "tensor(..., device='meta', size=(), dtype=varlib.int64)"),
    ],
)
def test_meta(shape, dtype, expected):
    assert repr(varlib.empty(shape, dtype=dtype, device="meta")) == expected


def test_str_is_repr():
    assert str(varlib.tensor([1, 2])) == "tensor([1, 2])"


def test_each_further_dimension_adds_a_blank_line():
    assert repr(varlib.arange(8).view(2, 2, 2, 1)) == lines(
        "tensor([[[[0],",
        "          [1]],",
        "",
        "         [[2],",
        "          [3]]],",
        "",
        "",
        "        [[[4],",
        "          [5]],",
        "",
        "         [[6],",
        "          [7]]]])",
    )


def test_long_rows_wrap():
    assert repr(varlib.arange(30.0)) == lines(
        "tensor([ 0.,  1.,  2.,  3.,  4.,  5.,  6.,  7.,  8.,  9., 10., 11., 12., 13.,",
        "        14., 15., 16., 17., 18., 19., 20., 21., 22., 23., 24., 25., 26., 27.,",
        "        28., 29.])",
    )


def test_summary_starts_above_a_thousand_elements():
    assert "..." not in repr(varlib.arange(1000))
    assert repr(varlib.arange(1001)) == "tensor([   0,    1,    2,  ...,  998,  999, 1000])"


def test_summary_keeps_short_dimensions_whole():
    assert repr(varlib.arange(2000).view(2, 1000).T) == lines(
        "tensor([[   0, 1000],",
        "        [   1, 1001],",
        "        [   2, 1002],",
        "        ...,",
        "        [ 997, 1997],",
        "        [ 998, 1998],",
        "        [ 999, 1999]])",
    )


def test_hidden_elements_do_not_choose_the_notation():
    x = varlib.ones(2000)
    x[1000] = 1e-9
    assert repr(x) == "tensor([1., 1., 1.,  ..., 1., 1., 1.])"


def test_summary_reads_only_the_edges():
    too_large_to_read = varlib.ones(1, 1).expand(10**8, 10**8)
    assert repr(too_large_to_read) == lines(
        "tensor([[1., 1., 1.,  ..., 1., 1., 1.],",
        "        [1., 1., 1.,  ..., 1., 1., 1.],",
        "        [1., 1., 1.,  ..., 1., 1., 1.],",
        "        ...,",
        "        [1., 1., 1.,  ..., 1., 1., 1.],",
        "        [1., 1., 1.,  ..., 1., 1., 1.],",
        "        [1., 1., 1.,  ..., 1., 1., 1.]])",
    )


def test_leaf_shows_requires_grad_and_result_shows_grad_fn():
    x = varlib.ones(2, requires_grad=True)
    assert repr(x) == "tensor([1., 1.], requires_grad=True)"
    assert repr(x * x) == "tensor([1., 1.], grad_fn=<MulBackward0>)"


def test_invalidated_view_still_prints():
    base = varlib.ones(4, requires_grad=True) * 1
    view = base[3]
    base.data = base.data[:2]
    base *= 2
    assert repr(view) == "tensor(1., grad_fn=<AsStridedBackward0>)"


def test_volatile():
    x = varlib.ones(2)
    x.volatile = True
    assert repr(x) == "tensor([1., 1.], volatile=True)"


def test_suffixes_move_to_a_new_line_when_they_do_not_fit():
    assert repr(varlib.ones(12, dtype=varlib.float64, requires_grad=True)) == lines(
        "tensor([1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1.], dtype=varlib.float64,",
        "       requires_grad=True)",
    )
    assert repr(varlib.ones(13, dtype=varlib.float64, requires_grad=True)) == lines(
        "tensor([1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1.],",
        "       dtype=varlib.float64, requires_grad=True)",
    )


def test_longer_module_name_does_not_move_a_line_break():
    just_fits = varlib.full((13,), 10, dtype=varlib.int32)
    assert repr(just_fits) == (
        "tensor([10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10], dtype=varlib.int32)"
    )


def test_subclass_name_is_the_prefix():
    class Grid(varlib.Variable):
        pass

    assert repr(Grid(varlib.eye(2))) == lines(
        "Grid([[1., 0.],",
        "      [0., 1.]])",
    )


def test_options(monkeypatch):
    options = printing.PrintOptions(precision=1, threshold=5, edgeitems=2, linewidth=24)
    monkeypatch.setattr(printing, "options", options)
    assert repr(varlib.arange(6) / 2) == lines(
        "tensor([0.0, 0.5,  ...,",
        "        2.0, 2.5])",
    )


@pytest.mark.parametrize("data", [1.0, [1.0]])
def test_a_format_must_be_a_string(data):
    with pytest.raises(TypeError, match="must be str"):
        varlib.tensor(data).__format__(0)


def test_complex_parts_each_have_their_notation():
    assert repr(varlib.tensor([1 + 0.5j, -20 - 1j])) == "tensor([  1.+0.5000j, -20.-1.0000j])"
    wide = varlib.tensor(1e-6j, dtype=varlib.complex128)
    assert repr(wide) == "tensor(0.+1.0000e-06j, dtype=varlib.complex128)"


def test_halves_name_their_dtype():
    assert repr(varlib.tensor([0.1]).bfloat16()) == "tensor([0.1001], dtype=varlib.bfloat16)"


def test_named_results():
    assert repr(varlib.tensor([1, 3]).max(0)) == (
        "varlib.return_types.max(\nvalues=tensor(3),\nindices=tensor(1))"
    )
    assert str(varlib.linalg.qr(varlib.eye(1))).startswith("varlib.return_types.linalg_qr(\nQ=")
