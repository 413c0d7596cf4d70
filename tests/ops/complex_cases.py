"""Complex calls made from the records, and checks of any function that involves complex tensors.

An op needs no mark: whichever takes complex input is tested with it. Derivatives are checked as
those of a real function, between the parts of the inputs and those of the results.
"""

import functools
import warnings

import numpy as np

import varlib

from .cases import Case, seeded
from .compare import as_tuple, assert_matches, read, tensors_in
from .dtypes import FLOAT64
from .gradcheck import check_first_order, check_second_order
from .records import OPS
from .samples import Given, T, leaves
from .test_jvp import Problem

COMPLEX64, COMPLEX128 = np.dtype("complex64"), np.dtype("complex128")


class ComplexCase(Case):
    @functools.cached_property
    def expected(self):
        """A result is real if the record's rule or the reference says so."""
        wide = [x.astype(COMPLEX128) if x.dtype.kind == "c" else x for x in self.arrays]
        with np.errstate(all="ignore"):
            results = as_tuple(self.op.reference(*self._args_with(wide), **self.sample.kwargs))
        rules = self.op.result
        rules = rules if isinstance(rules, tuple) else [rules] * len(results)

        def cast(x, rule):
            dtype = rule(np.finfo(self.dtype).dtype)
            if dtype.kind == "f" and x.dtype.kind == "c":
                dtype = np.promote_types(dtype, COMPLEX64)
            return (x.real if dtype.kind in "iu" else x).astype(dtype)

        return tuple(map(cast, map(np.asarray, results), rules))


def _is_of_tested_dtype(argument):
    return isinstance(argument, T) and not isinstance(argument, Given) and argument.dtype is None


def complex_case(op, sample, dtype=COMPLEX128, seed=0):
    rng, last = seeded(op, seed), len(op.domains) - 1

    def make(argument, domain):
        if isinstance(argument, list):
            return [make(item, domain) for item in argument]
        if _is_of_tested_dtype(argument):
            return np.asarray(argument.make_complex(rng, domain), dtype)
        if not isinstance(argument, T):
            return argument
        values = argument.make(rng, FLOAT64, domain)
        return values.astype(np.finfo(dtype).dtype) if values.dtype == FLOAT64 else values

    args = [make(x, op.domains[min(i, last)]) for i, x in enumerate(sample.args)]
    return ComplexCase(op, sample, args, dtype)


def _suits_complex(sample):
    arguments = [*leaves(sample.args), *sample.kwargs.values()]
    return (
        sample.is_random
        and FLOAT64 in sample.dtypes
        and any(map(_is_of_tested_dtype, arguments))
        and not any(isinstance(x, np.dtype) for x in arguments)
    )


def refuses(case):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            case.run(case.tensors())
    except (RuntimeError, TypeError):
        return True
    return False


def candidates(op):
    """The record's random samples with complex tensors, and then its complex samples."""
    samples = [*filter(_suits_complex, op.samples)] if FLOAT64 in op.dtypes else []
    return [complex_case(op, x, seed=i) for i, x in enumerate([*samples, *op.complex_samples])]


@functools.cache
def complex_cases(op):
    """Those that the op takes. It has to take all of the record's complex samples."""
    found = candidates(op)
    if not op.complex_samples and (not found or refuses(found[0])):
        return []
    return [x for x in found if x.sample in op.complex_samples or not refuses(x)]


def complex_ops():
    return [op for op in OPS if complex_cases(op)]


def assert_near(actual, expected, epsilons=256):
    """As assert_matches, with errors measured against the largest value, and either part's too."""
    actual, expected = as_tuple(actual), as_tuple(expected)
    for got, wanted in zip(map(read, actual), map(read, expected), strict=True):
        if wanted.dtype.kind not in "fc":
            assert_matches(got, wanted)
            continue
        assert got.shape == wanted.shape, f"shape {got.shape}, expected {wanted.shape}"
        assert got.dtype == wanted.dtype or not got.size, f"{got.dtype}, expected {wanted.dtype}"
        bound = epsilons * np.finfo(wanted.dtype).eps * max(np.abs(wanted).max(initial=0), 1)
        if not np.abs(got - wanted).max(initial=0) <= bound:
            np.testing.assert_allclose(got, wanted, rtol=0, atol=bound if bound < np.inf else 0)


class AsReal:
    """A function of a list of tensors, with pairs of reals for all that is complex.

    It has what `test_jvp.Problem` asks of a case.
    """

    def __init__(self, function, arrays):
        self.function, self.are_complex = function, [x.dtype.kind == "c" for x in arrays]
        self.arrays = [np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x for x in arrays]

    def __repr__(self):  # the seed of its random directions
        return repr([x.shape for x in self.arrays])

    def tensors(self, requires_grad=False):
        return [
            varlib.tensor(x, requires_grad=requires_grad and x.dtype == FLOAT64)
            for x in self.arrays
        ]

    def run(self, tensors, form=None):
        pairs = zip(tensors, self.are_complex, strict=True)
        inputs = [varlib.view_as_complex(x) if is_complex else x for x, is_complex in pairs]
        results = tensors_in(self.function(inputs))
        return [varlib.view_as_real(y) if y.is_complex() else y for y in results]


def check_derivatives(function, arrays, second_order=True):
    """Reverse mode against differences, and forward mode against that."""
    real = AsReal(function, arrays)
    check_first_order(real.run, real.arrays, seeded(real))
    Problem(real).check_first_order()
    if second_order:
        check_second_order(real.run, real.arrays, seeded(real))
        Problem(real).check_second_order()


def with_gradients(results, inputs):
    """The results, and the gradients of a real loss that depends on both parts of each."""
    results = tensors_in(results)
    terms = [(y * (0.6 + 0.8j)).real.sin().sum() for y in results if y.requires_grad]
    wanted = [x for x in inputs if x.requires_grad]
    gradients = varlib.autograd.grad(terms, wanted, materialize_grads=True) if terms else ()
    return [*[y.detach() for y in results], *gradients]


def as_leaves(tensors, are_wanted=True):
    return [
        x.detach().requires_grad_(are_wanted and (x.is_floating_point() or x.is_complex()))
        for x in tensors
    ]


def check_vmap(function, samples, has_gradient=True):
    """`samples` has a list of arrays for each. Gradients are taken inside."""

    def each(*tensors):
        inputs = as_leaves(tensors, has_gradient)
        return with_gradients(function(inputs), inputs)

    rows = [[*map(varlib.tensor, arrays)] for arrays in samples]
    looped = [varlib.stack(parts) for parts in zip(*[each(*row) for row in rows], strict=True)]
    assert_near(varlib.vmap(each)(*map(varlib.stack, zip(*rows, strict=True))), looped, 4096)


def check_compiled(function, call, samples, has_gradient=True):
    """`call(tensors, function)` runs it, on the last sample only once it has seen the first.

    Gradients are taken afterwards. Returns whether the last call was a replay.
    """

    def observe(function, arrays):
        inputs = as_leaves(map(varlib.tensor, arrays), has_gradient)
        return with_gradients(call(inputs, function), inputs)

    compiled = varlib.compile(function)
    for _ in range(8):
        observe(compiled, samples[0])
        if before := varlib.compiler.explain(compiled).replayed:
            break
    assert_near(observe(compiled, samples[-1]), observe(function, samples[-1]), 4096)
    return varlib.compiler.explain(compiled).replayed > before


def check_transforms(function, arrays):
    """Derivatives, vmap and compile, for a function that takes a tensor for each array.

    Returns whether it replayed.
    """
    samples = [arrays, [x * 2 for x in arrays]]
    check_derivatives(lambda tensors: function(*tensors), arrays)
    check_vmap(lambda tensors: function(*tensors), samples)
    return check_compiled(function, lambda tensors, run: run(*tensors), samples)


def check_on_device(function, arrays, has_gradient=True):
    def observe(device):
        inputs = as_leaves([varlib.tensor(x, device=device) for x in arrays], has_gradient)
        return [y.cpu() for y in with_gradients(function(inputs), inputs)]

    assert_near(observe("cuda"), observe("cpu"), 4096)
