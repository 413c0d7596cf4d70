"""Which results share memory with their inputs, and writes to operands that overlap."""

import numpy as np
import pytest

import varlib

from .cases import for_each_op, make_case, typical_cases
from .compare import assert_matches, checking, raises_from, read, tensors_in
from .layouts import expanded
from .samples import T, call


@for_each_op()
def test_views_share_memory_and_version_and_other_results_do_not(op):
    for case in typical_cases(op):
        with checking(case):
            tensors = case.tensors()
            results = tensors_in(case.run(tensors))
            for tensor in tensors:
                versions = [result._version for result in results]
                tensor.zero_()
                for result, version in zip(results, versions, strict=True):
                    is_view = op.view and result.dtype == tensor.dtype
                    assert (result._version != version) == is_view
                    shares = np.shares_memory(result.numpy(), tensor.numpy())
                    assert shares == (is_view and 0 not in result.shape)
            if not op.view and results:
                assert_matches(results, case.expected, op.tolerance)


def is_inplace_binary(op):
    return op.has("inplace") and [type(x) for x in op.samples[0].args] == [T, T]


# From one square matrix, a target and an operand that overlaps it.
OVERLAPS = {
    "itself": lambda x: (x, x),
    "its transpose": lambda x: (x, x.t()),
    "its first row": lambda x: (x, x[0]),
    "its first element": lambda x: (x, x[0, 0]),
    "the rows before": lambda x: (x[1:], x[:-1]),
    "the rows after": lambda x: (x[:-1], x[1:]),
    "the elements before": lambda x: (x.view(-1)[1:], x.view(-1)[:-1]),
}


@for_each_op(is_inplace_binary)
def test_overlapping_operands_give_the_out_of_place_result(op):
    sample = call(T(9, 9), T(9, 9), **op.samples[0].kwargs)
    case = make_case(op, sample, op.dtypes[-1])
    for name, overlap in OVERLAPS.items():
        with checking(case, name):
            target, other = overlap(varlib.tensor(case.arrays[0]))
            separate = case.with_arrays([read(target), read(other)])
            case.run([target, other], op.inplace)
            assert_matches(target, separate.expected[0].astype(op.dtypes[-1]), op.tolerance)


@for_each_op(lambda op: op.has("inplace"))
def test_writing_to_a_tensor_that_overlaps_itself_raises(op):
    case = next(c for c in typical_cases(op) if c.fits_in_place and c.arrays[0].size > 1)
    target = expanded(case.arrays[0], -1)
    before = read(target)
    with raises_from(op.name, RuntimeError):
        case.run([target, *case.tensors()[1:]], op.inplace)
    assert_matches(target, before)


def test_interleaved_strides_can_be_written_only_if_they_never_meet():
    x = varlib.zeros(13)
    x.as_strided((3, 2), (2, 3)).add_(1)
    assert x.nonzero().flatten().tolist() == [0, 2, 3, 4, 5, 7]
    with pytest.raises(RuntimeError):
        x.as_strided((4, 3), (2, 3)).add_(1)
    assert x.sum() == 6
