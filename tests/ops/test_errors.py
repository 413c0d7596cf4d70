"""Bad calls raise PyTorch's exception type, name the op and change nothing."""

import numpy as np
import pytest

import varlib

from .cases import for_each_op, make_case, smooth_cases, typical_cases
from .compare import assert_matches, checking, raises_from
from .dtypes import FLOAT32


@for_each_op(lambda op: op.bad)
def test_bad_arguments(op):
    for exception, sample in op.bad:
        case = make_case(op, sample, FLOAT32)
        forms = ["function", "method", "inplace"] if case.starts_with_tensor else ["function"]
        for form in filter(op.has, forms):
            with checking(case, form):
                tensors = case.tensors()
                with raises_from(op.name, exception):
                    case.run(tensors, getattr(op, form))
                assert_matches(tensors, case.arrays)


@for_each_op(lambda op: not op.has("property"))
def test_unknown_keyword(op):
    case = typical_cases(op)[0]
    tensors = case.tensors()
    with pytest.raises(TypeError, match=rf"^{op.name}(_?: |\(\) )"):  # the second is Python's own
        case.run(tensors, no_such_argument=1)


@for_each_op(lambda op: op.has("inplace") and op.gradient)
def test_a_leaf_that_requires_grad_is_written_only_under_no_grad(op):
    case = next(case for case in smooth_cases(op) if case.fits_in_place)
    tensors = case.tensors(requires_grad=True)
    with raises_from(op.name, RuntimeError):
        case.run(tensors, op.inplace)
    assert_matches(tensors, case.arrays)

    with varlib.no_grad():
        case.run(tensors, op.inplace)
    assert_matches(tensors[0], case.expected, op.tolerance)
    assert tensors[0].requires_grad
    assert tensors[0].grad_fn is None


@for_each_op(lambda op: op.has("out") and op.gradient)
def test_out_refuses_to_record_a_graph(op):
    case = smooth_cases(op)[0]
    ones = [np.ones_like(x) for x in case.expected]
    outs = tuple(map(varlib.tensor, ones))
    tensors = case.tensors(requires_grad=True)
    with raises_from(op.name, RuntimeError):
        case.run_into(outs, tensors)
    assert_matches(outs, ones)


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("stats", lambda: varlib.memory.stats("nowhere")),
        ("Parameter.__new__", lambda: varlib.nn.Parameter(varlib.arange(3))),
        ("Gamma.rsample", lambda: varlib.distributions.Gamma(-1, 1, False).sample()),
        ("_standard_gamma", lambda: varlib._standard_gamma(-varlib.ones(1))),
    ],
)
def test_a_private_op_goes_by_the_name_of_the_function_that_it_serves(name, mistake):
    with pytest.raises(RuntimeError, match=f"^{name}: "):
        mistake()
