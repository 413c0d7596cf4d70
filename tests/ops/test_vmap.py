"""Each op under `vmap`, against a loop over the samples."""

import warnings

import numpy as np
import pytest

import varlib
from varlib.func import vmap

from .cases import cases, for_each_op, make_case, smooth_cases, typical_cases
from .compare import Tolerance, assert_matches, checking, tensors_in
from .dtypes import FLOAT32, INT64
from .gradcheck import floating_results
from .test_compiled import plain_form

# A widened product or sum may add in another order.
ROUNDING = Tolerance(relative=256, absolute=16384)

# The values decide the shape of the result, or the result is no tensor.
CANNOT_BE_BATCHED = (
    "allclose equal unique unique_consecutive bincount bincount.weights masked_select "
    "nonzero nonzero.tuple where.indices repeat_interleave.counts"
)


def can_be_batched(op):
    return repr(op) not in CANNOT_BE_BATCHED.split()


def samples_like(case, count=3):
    return [make_case(case.op, case.sample, case.dtype, 2000 + i).tensors() for i in range(count)]


def choices_of_mapped(count):
    """All of the tensors, and each alone."""
    return {(True,) * count, *(tuple(i == j for j in range(count)) for i in range(count))} - {()}


def looped(function, in_dims):
    def loop(*args):
        size = next(len(x) for x, dim in zip(args, in_dims, strict=True) if dim is not None)
        results = [
            function(*[x if dim is None else x[i] for x, dim in zip(args, in_dims, strict=True)])
            for i in range(size)
        ]
        return [varlib.stack(parts) for parts in zip(*results, strict=True)]

    return loop


def check(chosen, function, observe=lambda mapped, batches: mapped(*batches)):
    """`function(case, tensors)` gives a list of tensors."""
    for case in chosen:
        for is_mapped in choices_of_mapped(len(case.arrays)):
            in_dims = tuple(0 if flag else None for flag in is_mapped)
            columns = list(zip(*samples_like(case), strict=True))

            def observed(transform, case=case, in_dims=in_dims, columns=columns):
                pairs = zip(columns, in_dims, strict=True)
                batches = [xs[0].clone() if dim is None else varlib.stack(xs) for xs, dim in pairs]
                return observe(transform(lambda *xs: function(case, xs), in_dims), batches)

            with checking(case), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                assert_matches(observed(vmap), observed(looped), ROUNDING)


def results_of(case, tensors):
    return tensors_in(case.run(tensors))


@for_each_op(can_be_batched)
def test_values(op):
    check(cases(op, [INT64, FLOAT32, op.dtypes[-1]]), results_of)


@for_each_op(lambda op: not can_be_batched(op))
def test_what_cannot_be_batched_says_why(op):
    with pytest.raises(AssertionError, match=r"RuntimeError: .*vmap cannot"):
        check(typical_cases(op), results_of)


@for_each_op(lambda op: op.has("inplace") and can_be_batched(op))
def test_in_place(op):
    form = getattr(varlib.Tensor, op.name + "_")
    fitting = [
        case
        for case in typical_cases(op)
        if case.fits_in_place and case.expected[0].dtype == case.arrays[0].dtype
    ]
    check(fitting, lambda case, xs: [case.run([xs[0].clone(), *xs[1:]], form)])


@for_each_op(can_be_batched)
def test_nested(op):
    for case in typical_cases(op):
        if not case.arrays:
            continue
        columns = zip(*samples_like(case, 6), strict=True)
        batches = [varlib.stack(xs).unflatten(0, (2, 3)) for xs in columns]
        # The last tensor varies only over the outer level.
        batches[-1] = batches[-1][:, 0] if len(batches) > 1 else batches[-1]
        outer = (0,) * len(batches)
        inner = (*outer[1:], None if len(batches) > 1 else 0)

        def function(*xs, case=case):
            return results_of(case, xs)

        with checking(case), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            actual = vmap(vmap(function, inner), outer)(*batches)
            assert_matches(actual, looped(looped(function, inner), outer)(*batches), ROUNDING)


def gradients(results, inputs, create_graph=False):
    terms = [y.sin().sum() for y in floating_results(results) if y.requires_grad]
    wanted = [x for x in inputs if x.requires_grad]
    if not terms:
        return [varlib.zeros_like(x) for x in wanted]
    return varlib.autograd.grad(terms, wanted, create_graph=create_graph, materialize_grads=True)


def as_leaves(tensors):
    return [x.detach().requires_grad_(x.is_floating_point()) for x in tensors]


@for_each_op(lambda op: op.gradient and can_be_batched(op))
def test_gradients_of_each_sample(op):
    def function(case, tensors):
        leaves = as_leaves(tensors)
        return list(gradients(case.run(leaves), leaves))

    check(smooth_cases(op), function)


@for_each_op(lambda op: op.gradient and can_be_batched(op))
def test_gradients_taken_afterwards(op):
    def observe(mapped, batches):
        leaves = as_leaves(batches)
        return list(gradients(mapped(*leaves), leaves))

    check(smooth_cases(op), results_of, observe)


@for_each_op(can_be_batched)
@pytest.mark.parametrize("tier", ["tape", "native"])
def test_compiled(op, tier, monkeypatch):
    monkeypatch.setenv("VARLIB_COMPILE", tier)
    form = plain_form(op)
    for case in typical_cases(op)[:3]:
        if not case.arrays or any(isinstance(x, list) for x in case.args):
            continue
        in_dims = tuple(0 if isinstance(x, np.ndarray) else None for x in case.args)
        mapped = vmap(form, in_dims)
        compiled = varlib.compile(mapped)
        with checking(case), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for count in range(5):
                samples = samples_like(case, 3 + count)[count:]
                batches = [varlib.stack(xs) for xs in zip(*samples, strict=True)]
                actual = case.run(batches, compiled)
            assert_matches(actual, case.run(batches, mapped), ROUNDING)
