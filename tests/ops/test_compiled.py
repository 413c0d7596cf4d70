"""Each op under `compile(fullgraph=True)`, in both tiers, on other values than the recorded."""

import operator
import warnings

import pytest

import varlib

from .cases import cases, for_each_op, make_case, seeded, smooth_cases, typical_cases
from .compare import Tolerance, assert_matches, checking, tensors_in
from .dtypes import FLOAT32, INT64
from .gradcheck import floating_results, random_weights
from .records.spectra import FFT_REPLAYS

# Machine code adds in another order, and its functions may round otherwise.
ROUNDING = Tolerance(relative=256, absolute=4096)
MOST_WARM_UP = 8  # calls

# The values decide a shape or a loop, so other values may need a recording of their own.
STEERED_BY_VALUES = "histc histogram matrix_exp linalg.matrix_exp"


@pytest.fixture(params=["tape", "native"], autouse=True)
def tier(request, monkeypatch):
    monkeypatch.setenv("VARLIB_COMPILE", request.param)


def plain_form(op):
    """The op as a program would call it, with nothing of the tests' own in between."""
    if op.has("function"):
        return operator.attrgetter(op.name)(varlib)
    if op.has("method"):
        return getattr(varlib.Tensor, op.name)
    if op.has("property"):
        return eval(f"lambda x: x.{op.name}")
    in_place = getattr(varlib.Tensor, op.name + "_")
    return lambda x, *args, **kwargs: in_place(x.clone(), *args, **kwargs)


def check(op, function, observe, chosen):
    """`observe(case, f)` must give the same for the plain function and the compiled one."""
    must_replay = FFT_REPLAYS or not op.name.startswith(("fft.", "stft"))
    for case in chosen:
        compiled = varlib.compile(function, fullgraph=must_replay)
        with checking(case), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for _ in range(MOST_WARM_UP):
                observe(case, compiled)
                if varlib.compiler.explain(compiled).replayed:
                    break
            else:
                assert not must_replay, varlib.compiler.explain(compiled)
            before = varlib.compiler.explain(compiled).replayed
            for seed in (1001, 1002):
                fresh = make_case(op, case.sample, case.dtype, seed)
                assert_matches(observe(fresh, compiled), observe(fresh, function), ROUNDING)
            if must_replay and op.name not in STEERED_BY_VALUES.split():
                assert varlib.compiler.explain(compiled).replayed == before + 2


@for_each_op()
def test_values(op):
    dtypes = [INT64, FLOAT32, op.dtypes[-1]]
    form = plain_form(op)

    def observe(case, function):
        return case.run(case.tensors(), function)

    check(op, lambda *args, **kwargs: form(*args, **kwargs), observe, cases(op, dtypes))


@for_each_op(lambda op: op.has("inplace"))
def test_in_place(op):
    form = getattr(varlib.Tensor, op.name + "_")

    def observe(case, function):
        tensors = case.tensors()
        if not case.fits_in_place or case.expected[0].dtype != case.arrays[0].dtype:
            return function()
        assert case.run(tensors, function) is tensors[0]
        return tensors[0], tensors[0]._version

    check(op, lambda *a, **kwargs: form(*a, **kwargs) if a else (), observe, typical_cases(op))


@for_each_op(lambda op: op.gradient)
def test_gradients_taken_afterwards(op):
    form = plain_form(op)

    def observe(case, function):
        tensors = case.tensors(requires_grad=True)
        results = [y for y in floating_results(case.run(tensors, function)) if y.requires_grad]
        if results:
            varlib.autograd.backward(
                results, [*map(varlib.tensor, random_weights(results, seeded(op)))]
            )
        return tensors_in([x.grad for x in tensors])

    check(op, lambda *a, **kwargs: form(*a, **kwargs), observe, smooth_cases(op))


@for_each_op(lambda op: op.gradient)
def test_gradients_taken_inside(op):
    form = plain_form(op)

    def step(*args, **kwargs):
        results = form(*args, **kwargs)
        results = results if isinstance(results, (tuple, list)) else [results]
        terms = [y.sin().sum() for y in results if y.requires_grad]
        if terms:
            sum(terms).backward()

    def observe(case, function):
        tensors = case.tensors(requires_grad=True)
        case.run(tensors, function)
        return tensors_in([x.grad for x in tensors])

    check(op, step, observe, smooth_cases(op))
