"""Derivatives of each op against finite differences, and along every path that computes them."""

import re
from functools import partial

import pytest

import varlib
from varlib._functions import _jacobians_at_once
from varlib.autograd._derivatives import jacobian_blocks

from .cases import for_each_op, seeded, smooth_cases, typical_cases
from .compare import Tolerance, assert_matches, checking, read, tensors_in
from .dtypes import FLOAT32, FLOAT64
from .gradcheck import (
    check_first_order,
    check_second_order,
    floating_results,
    gradients_of,
    pull_back,
    random_weights,
)
from .layouts import expanded, laid_out, stepped, transposed

REORDERED = Tolerance(relative=1024, absolute=4096)

for_each_differentiable_op = for_each_op(lambda op: op.gradient)


def plain_gradients(case):
    return gradients_of(case.run, case.tensors(requires_grad=True), seeded(case))


@for_each_differentiable_op
@pytest.mark.usefixtures("cpu_target")
def test_first_derivatives(op):
    for case in smooth_cases(op):
        with checking(case):
            check_first_order(case.run, case.arrays, seeded(case))


@for_each_differentiable_op
def test_each_input_alone_may_require_a_gradient(op):
    """A node saves only what the wanted gradients use."""
    for case in smooth_cases(op):
        for i, array in enumerate(case.arrays):
            if array.dtype == FLOAT64:
                with checking(case, f"tensor {i}"):
                    check_first_order(case.run, case.arrays, seeded(case), wrt=[i])


@for_each_differentiable_op
def test_second_derivatives(op):
    for case in smooth_cases(op):
        with checking(case):
            check_second_order(case.run, case.arrays, seeded(case))


@for_each_differentiable_op
def test_recording_the_backward_pass_does_not_change_gradients(op):
    for case in smooth_cases(op):
        with checking(case):
            tensors = case.tensors(requires_grad=True)
            recorded = gradients_of(case.run, tensors, seeded(case), create_graph=True)
            assert_matches(recorded, plain_gradients(case), REORDERED)


@for_each_differentiable_op
@pytest.mark.usefixtures("cpu_target")
def test_float32_gradients_follow_float64(op):
    for case in smooth_cases(op):
        with checking(case):
            arrays = [x.astype(FLOAT32) if x.dtype == FLOAT64 else x for x in case.arrays]
            tensors = case.with_arrays(arrays).tensors(requires_grad=True)
            expected = [read(x).astype(FLOAT32) for x in plain_gradients(case)]
            assert_matches(gradients_of(case.run, tensors, seeded(case)), expected, REORDERED)


@for_each_op(lambda op: op.gradient and op.strided)
def test_gradients_of_strided_inputs(op):
    for case in smooth_cases(op):
        expected = plain_gradients(case)
        for layout in (transposed, stepped):
            with checking(case, layout.__name__):
                tensors = [
                    laid_out(x, layout).requires_grad_(x.dtype == FLOAT64) for x in case.arrays
                ]
                assert_matches(gradients_of(case.run, tensors, seeded(case)), expected, REORDERED)


@for_each_differentiable_op
def test_the_incoming_gradient_may_be_strided_and_is_not_written(op):
    """The gradient of `sum`, which ends most graphs, arrives expanded."""
    arrangements = {
        "transposed": lambda x: laid_out(x, transposed),
        "expanded": lambda x: expanded(x, -1),
    }

    def gradients(case, weights):
        tensors = case.tensors(requires_grad=True)
        return pull_back(case.run(tensors), [x for x in tensors if x.requires_grad], weights)

    for case in smooth_cases(op):
        for name, arrange in arrangements.items():
            with checking(case, name):
                weights = [
                    arrange(x) for x in random_weights(case.run(case.tensors()), seeded(case))
                ]
                values = [read(x).copy(order="C") for x in weights]
                contiguous = [varlib.tensor(x) for x in values]
                assert_matches(gradients(case, weights), gradients(case, contiguous), REORDERED)
                assert_matches(weights, values)
                assert_matches(contiguous, values)


@for_each_op(lambda op: op.gradient and op.has("inplace"))
def test_inplace_has_the_gradients_of_out_of_place(op):
    def on_a_copy(tensor, *args, **kwargs):
        target = tensor.clone()
        op.inplace(target, *args, **kwargs)
        return target

    for case in smooth_cases(op):
        if case.fits_in_place:
            with checking(case):
                function = partial(case.run, form=on_a_copy)
                gradients = gradients_of(function, case.tensors(requires_grad=True), seeded(case))
                assert_matches(gradients, plain_gradients(case), REORDERED)
                check_second_order(function, case.arrays, seeded(case))


@for_each_op(lambda op: op.gradient and not op.view)
def test_a_later_write_never_gives_a_wrong_gradient(op):
    """Overwrite each input and result: the backward pass must either not need it, or refuse."""
    for case in smooth_cases(op):
        expected = plain_gradients(case)
        for i in range(len(case.arrays) + len(case.expected)):
            with checking(case, f"wrote to tensor {i} of the inputs and results"):
                tensors = case.tensors(requires_grad=True)
                result = case.run(tensors)
                weights = map(varlib.tensor, random_weights(result, seeded(case)))
                [*tensors, *tensors_in(result)][i].detach().zero_()
                try:
                    gradients = pull_back(result, [x for x in tensors if x.requires_grad], weights)
                except RuntimeError as error:
                    assert re.search("in-?place|in place", str(error)), error
                else:
                    assert_matches(gradients, expected, REORDERED)


@for_each_op(lambda op: op.gradient is not None)
def test_which_results_require_a_gradient(op):
    for case in typical_cases(op):
        with checking(case):
            tensors = case.tensors(requires_grad=True)
            result = case.run(tensors)
            recorded = op.gradient and any(x.requires_grad for x in tensors)
            wanted = floating_results(result) if recorded else []
            assert [id(x) for x in tensors_in(result) if x.requires_grad] == list(map(id, wanted))
            assert not any(x.requires_grad for x in tensors_in(case.run(case.tensors())))


@for_each_differentiable_op
def test_no_grad_records_nothing(op):
    for case in smooth_cases(op):
        tensors = case.tensors(requires_grad=True)
        with checking(case), varlib.no_grad():
            assert all(x.grad_fn is None for x in tensors_in(case.run(tensors)))


@for_each_differentiable_op
def test_a_jacobian_in_one_pass_has_the_rows_of_a_loop(op):
    for case in smooth_cases(op)[:2]:
        tensors = case.tensors(requires_grad=True)
        inputs = [x for x in tensors if x.requires_grad]
        for result in floating_results(case.run(tensors)):
            if blocks := _jacobians_at_once(result, inputs):
                rows = jacobian_blocks(result, inputs, False)
                with checking(case):
                    assert [x is None for x in blocks] == [x is None for x in rows]
                    for found, wanted in zip(blocks, rows, strict=True):
                        if found is not None:
                            assert_matches(found, read(wanted), REORDERED)
