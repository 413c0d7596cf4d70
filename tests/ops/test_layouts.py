"""Results do not depend on how operands lie in memory."""

import numpy as np
import pytest

import varlib

from .cases import cases, for_each_op, out_cases
from .compare import assert_matches, checking, raises_from, read
from .dtypes import BOOL, FLOAT32, FLOAT64, INT16, INT32, can_cast
from .layouts import LAYOUTS, expanded, laid_out, stepped, transposed

ONE_OF_EACH_WIDTH = (BOOL, INT16, FLOAT32, FLOAT64)


@for_each_op(lambda op: op.strided)
@pytest.mark.usefixtures("cpu_target")
def test_strided_operands(op):
    for case in cases(op, ONE_OF_EACH_WIDTH):
        for layout in LAYOUTS:
            with checking(case, layout.__name__):
                tensors = [laid_out(x, layout) for x in case.arrays]
                assert_matches(case.run(tensors), case.expected, op.tolerance)
                assert_matches(tensors, case.arrays)


@for_each_op(lambda op: op.strided)
def test_one_odd_operand_among_contiguous_ones(op):
    for case in cases(op, [FLOAT32 if FLOAT32 in op.dtypes else INT32]):
        for i, array in enumerate(case.arrays):
            layouts = {
                "transposed": laid_out(array, transposed),
                "stepped": laid_out(array, stepped),
                "expanded along the first dimension": expanded(array, 0),
                "expanded along the last dimension": expanded(array, -1),
            }
            for name, odd in layouts.items():
                if op.full_rank and name.startswith("expanded"):
                    continue
                with checking(case, f"tensor {i} {name}"):
                    tensors, contiguous = case.tensors(), case.tensors()
                    tensors[i], contiguous[i] = odd, varlib.tensor(read(odd).copy(order="C"))
                    assert_matches(case.run(tensors), case.run(contiguous), op.tolerance)


@for_each_op(lambda op: op.has("inplace"))
@pytest.mark.usefixtures("cpu_target")
def test_inplace_writes_the_elements_of_a_strided_tensor_and_no_others(op):
    for case in cases(op, (INT16, FLOAT32)):
        first = case.arrays[0]
        if not (case.fits_in_place and can_cast(case.expected[0].dtype, first.dtype)):
            continue
        for layout in LAYOUTS:
            with checking(case, layout.__name__):
                memory = layout(first)
                surroundings = memory.base.copy()
                case.run([varlib.from_numpy(memory), *case.tensors()[1:]], op.inplace)
                assert_matches(memory, case.expected[0].astype(first.dtype), op.tolerance)
                memory[...] = first
                assert_matches(memory.base, surroundings)


@for_each_op(lambda op: op.has("out"))
def test_out_may_be_strided(op):
    for case in out_cases(op, (INT16, FLOAT32)):
        for layout in (transposed, stepped):
            with checking(case, layout.__name__):
                memories = [layout(np.ones_like(x)) for x in case.expected]
                case.run_into([varlib.from_numpy(x) for x in memories])
                assert_matches(memories, case.expected, op.tolerance)


def test_view_keeps_strides_that_allow_it_and_refuses_others():
    array = np.arange(24.0).reshape(2, 3, 4)
    assert_matches(laid_out(array, stepped).view(6, 4), array.reshape(6, 4))
    assert_matches(laid_out(array, transposed).view(2, 3, 2, 2), array.reshape(2, 3, 2, 2))
    with raises_from("view", RuntimeError):
        laid_out(array, transposed).view(6, 4)


def test_contiguous_gives_row_major_strides():
    array = np.arange(24.0).reshape(2, 3, 4)
    for layout in LAYOUTS:
        with checking(layout.__name__):
            result = laid_out(array, layout).contiguous()
            assert result.is_contiguous()
            assert result.stride() == (12, 4, 1)


@pytest.mark.parametrize(
    "equation", ["oi,bi->bo", "i,j->ji", "bij,bjk->bki", "hd,bnd->bnh", "vw,nctv->nctw"]
)
def test_einsum_is_contiguous_where_pytorchs_is(equation):
    operands = [varlib.ones([2] * len(term)) for term in equation.split("->")[0].split(",")]
    assert varlib.einsum(equation, *operands).is_contiguous()
