"""The op records, run through PyTorch too: same values, derivatives and exception types."""

import contextlib
import functools
import operator
import re
import warnings

import numpy as np
import torch
from ops.cases import cases, for_each_op, make_case, seeded, smooth_cases
from ops.compare import as_tuple, checking
from ops.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, INT64
from ops.records import OPS
from ops.samples import Special, leaves

import varlib

# PyTorch leaves open the signs of vectors and the order among ties; opinfo.py allows for that.
UNSPECIFIED = {"linalg.eigh", "linalg.svd", "svd", "sort", "topk", "kthvalue"}
# Deliberate differences, which docs/pytorch.md lists.
OTHER_VALUE = {"searchsorted"}
OTHER_GRADIENT = {"nn.functional.cosine_similarity", "unique", "unique_consecutive", "bincount"}
OTHER_GRADIENT |= {"as_strided_scatter"}
# PyTorch refuses draws that require grad, so test_nn_library.py compares these.
OTHER_GRADIENT |= {"nn.functional.fractional_max_pool2d", "nn.functional.fractional_max_pool3d"}
OTHER_GRADIENT |= {op.name for op in OPS if re.search("bessel|airy|polynomial", op.name)}
# Calls that varlib refuses, with what PyTorch raises instead, or None where it accepts them.
OTHER_EXCEPTION = {
    "clamp_max(uint8[3], -1)": None,
    "clamp_min(uint8[3], -1)": None,
    "embedding(float32[4, 3], int64[1], sparse=True)": None,
    "gather(float32[2, 4], 1, int64[2, 2], sparse_grad=True)": None,
    "index_add(float32[3], 0, int64[2], float32[2])": IndexError,
    "linalg.ldl_solve(float32[3, 3], int32[3], float32[3, 1])": None,
    "nn.functional.ctc_loss(float32[2, 1, 3], int64[1, 1], (2,), (1,))": None,
    "nn.functional.avg_pool2d(float32[4, 4], 2)": IndexError,
    "nn.functional.group_norm(float32[2, 4], 0)": ZeroDivisionError,
    "nn.functional.max_pool2d.indices(float32[1, 2, 2], 2, padding=1, dilation=3)": None,
    "take_along_dim(float32[2, 3], int64[1, 1], 1)": None,
}
# PyTorch's narrow integers overflow in its intermediate results; NumPy is the reference for those.
DTYPES = (BOOL, INT64, *FLOATS)


class Refused(Exception):
    """varlib takes some dtypes and spellings, and has some derivatives, that PyTorch does not."""


def unless_refused(function, *args):
    try:
        return function(*args)
    except (RuntimeError, TypeError) as error:
        raise Refused from error


def run(library, case, requires_grad=False):
    """The case's inputs and results in one library."""
    inputs = [
        library.tensor(x, requires_grad=requires_grad and x.dtype.kind in "fc") for x in case.arrays
    ]

    def convert(x):
        return getattr(library, x.name) if isinstance(x, np.dtype) else x

    op, args = case.op, list(map(convert, case._args_with(inputs)))
    kwargs = {key: convert(value) for key, value in case.sample.kwargs.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if op.has("function"):
            results = operator.attrgetter(op.name)(library)(*args, **kwargs)
        elif op.has("property"):
            results = getattr(args[0], op.name)
        elif op.has("method"):
            results = getattr(args[0], op.name)(*args[1:], **kwargs)
        else:
            results = getattr(args[0].clone(), op.name + "_")(*args[1:], **kwargs)
    return inputs, as_tuple(results)


def read(value):
    return np.array(value.numpy(force=True) if hasattr(value, "numpy") else value)


def assert_same(ours, theirs):
    for got, wanted in zip(map(read, ours), map(read, theirs), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        tolerance = {FLOAT32: 1e-4, FLOAT64: 1e-7}.get(wanted.real.dtype, 0)
        if not tolerance:
            np.testing.assert_array_equal(got, wanted)
            continue
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale)


def projected_gradients(library, results, inputs, key):
    """The gradients of a fixed random combination of the results."""
    inputs = [x for x in inputs if x.requires_grad]
    total = library.zeros((), dtype=library.float64)
    for i, y in enumerate(results):
        weights = np.asarray(seeded(key, i).uniform(0.5, 1.5, tuple(y.shape)))
        total = total + (y * library.tensor(weights)).sum()
    if not total.requires_grad:
        return [library.zeros_like(x) for x in inputs]
    return library.autograd.grad(total, inputs, create_graph=True, materialize_grads=True)


def is_safe_for_pytorch(case):
    """Integers at their limits can kill it, by overflowing a size or dividing by -1."""
    return not any(
        x.dtype == INT64 and (np.abs(x.astype(float)) > 2**31).any() for x in case.arrays
    )


def pytorch_has(op):
    if op.variant == "unpivoted":  # only on CUDA
        return False
    if not op.has("function"):
        return hasattr(torch.Tensor, op.name) or hasattr(torch.Tensor, op.name + "_")
    *modules, name = op.name.split(".")
    return hasattr(functools.reduce(getattr, modules, torch), name)


def test_records_say_which_ops_pytorch_lacks():
    wrong = {
        op: f"needs in_pytorch={not op.in_pytorch}"
        for op in OPS
        if op.in_pytorch != pytorch_has(op)
    }
    assert wrong == {}


@for_each_op(lambda op: op.in_pytorch and op.name not in UNSPECIFIED | OTHER_VALUE)
def test_values(op):
    compared = 0
    for case in cases(op, DTYPES):
        has_special_values = any(isinstance(x, Special) for x in leaves(case.sample.args))
        if has_special_values or not is_safe_for_pytorch(case):
            continue
        with checking(case), contextlib.suppress(Refused):
            theirs = unless_refused(run, torch, case)[1]
            assert_same(run(varlib, case)[1], theirs)
            compared += 1
    assert compared > 0


@for_each_op(
    lambda op: op.in_pytorch and op.gradient and op.name not in UNSPECIFIED | OTHER_GRADIENT
)
def test_first_and_second_derivatives(op):
    compared = 0
    for case in smooth_cases(op):
        our_inputs, ours = run(varlib, case, requires_grad=True)
        with checking(case), contextlib.suppress(Refused):
            their_inputs, theirs = unless_refused(run, torch, case, True)
            for order in (1, 2):
                theirs = unless_refused(projected_gradients, torch, theirs, their_inputs, order)
                ours = projected_gradients(varlib, ours, our_inputs, order)
                assert_same(ours, theirs)
                compared += 1
    assert compared > 0


def raised_by_pytorch(case):
    """The class of exception that a handler would name, or None."""
    try:
        run(torch, case)
    except Exception as error:
        return RuntimeError if isinstance(error, RuntimeError) else type(error)
    return None


def test_handlers_written_for_pytorch_catch_our_errors():
    """ops/test_errors.py shows that varlib raises what the records say."""
    agreeing, others = 0, {}
    for op in OPS:
        for ours, sample in op.bad:
            case = make_case(op, sample, FLOAT32)
            if op.in_pytorch and is_safe_for_pytorch(case):
                theirs = raised_by_pytorch(case)
                if theirs and issubclass(ours, theirs):
                    agreeing += 1
                else:
                    others[repr(case)] = theirs
    assert others == OTHER_EXCEPTION
    assert agreeing > 800
