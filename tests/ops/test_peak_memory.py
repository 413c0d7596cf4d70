"""No op needs much more memory than its inputs and results, forward or backward."""

import contextlib
import copy
import math
from dataclasses import replace

import numpy as np
import pytest

import varlib
import varlib.nn

from .cases import for_each_op, make_case
from .compare import as_tuple
from .dtypes import FLOAT64
from .layouts import expanded
from .samples import T, leaves

GROWTH = 10  # of each dimension, as far as MOST_ELEMENTS allows
MOST_ELEMENTS = 16_000
SLACK_BYTES = 16_384
# In multiples of the bytes of the inputs and results. A backward pass also makes the gradients.
ALLOWANCE = {"forward": 6, "backward": 10}
# LAPACK's routines get room for their blocks, which for small matrices is more than those take.
WORKSPACE_BYTES = 256_000
WITH_WORKSPACE = {"eigh", "eigvalsh", "lstsq", "matrix_rank", "pinv", "qr", "svd"}
# An expanded operand counts as the elements behind it. PyTorch too writes it out for these ops, or
# an intermediate result of its size, so there it counts in full.
WRITTEN_OUT = {
    *("adaptive_avg_pool2d", "allclose", "cross_entropy", "fold", "gaussian_nll_loss"),
    *("hinge_embedding_loss", "histogram", "interpolate", "isclose", "kl_div", "matrix_norm"),
    *("median.all", "mvlgamma", "nanmedian.all", "nanquantile", "pairwise_distance", "quantile"),
    *("soft_margin_loss", "tensordot", "trapezoid", "trapz"),
}
# Reductions copy such an operand a part at a time, which shows only once it is larger than a part.
PART_BYTES = 3_000_000
SEVERAL_PARTS = 800_000
# The arguments of these name the sizes, or must match a factorization.
OF_ONE_SIZE = {
    *("affine_grid", "broadcast_to", "fractional_max_pool2d", "fractional_max_pool3d"),
    *("ldl_solve", "lu_solve", "tensorinv", "tensorsolve"),
}


@pytest.fixture(autouse=True)
def _one_thread():
    """Each thread has a workspace of its own, so the peaks would depend on the machine."""
    threads = varlib.get_num_threads()
    varlib.set_num_threads(1)
    yield
    varlib.set_num_threads(threads)


def last_name(op):
    return op.name.rpartition(".")[2]


def is_written_out(op):
    return repr(op).removeprefix("nn.functional.").removeprefix("linalg.") in WRITTEN_OUT


def is_sized(argument):
    return isinstance(argument, T) and hasattr(argument, "shape")


def with_longer_dimensions(sample):
    def grown(x, factor):
        return tuple(size * factor if size > 1 else size for size in x.shape)

    def fits(factor):
        sized = filter(is_sized, leaves(sample.args))
        return all(math.prod(grown(x, factor)) <= MOST_ELEMENTS for x in sized)

    def enlarge(x):
        if isinstance(x, list):
            return [enlarge(item) for item in x]
        if is_sized(x):
            x = copy.copy(x)
            x.shape = grown(x, factor)
        return x

    factor = next(filter(fits, range(GROWTH, 1, -1)), 1)
    return replace(sample, args=tuple(map(enlarge, sample.args)))


def enlargements(op, sample, dtype):
    """Ways to make a call larger. Its other arguments may allow only a longer batch."""
    with contextlib.suppress(ValueError):  # from a tensor with a structure of one size
        yield make_case(op, with_longer_dimensions(sample), dtype)
    case = make_case(op, sample, dtype)
    if case.arrays and case.arrays[0].ndim:
        first, *rest = case.arrays
        count = max(MOST_ELEMENTS // 10 // max(first.size, 1), GROWTH)
        batched = [
            np.concatenate([x] * count) if x.shape[:1] == first.shape[:1] else x
            for x in case.arrays
        ]
        yield case.with_arrays(batched)
        yield case.with_arrays([batched[0], *rest])


def peak_of(work):
    varlib.memory.reset_peak_stats()
    before = varlib.memory.allocated()
    result = work()
    return result, varlib.memory.max_allocated() - before


def bytes_behind(x):
    return math.prod(n for n, step in zip(x.shape, x.stride(), strict=True) if step) * x.itemsize


def needs(case, tensors, slack=SLACK_BYTES):
    """The peak of each pass, as a multiple of the bytes of the inputs and results."""

    def forward():
        return [y for y in leaves(as_tuple(case.run(tensors))) if isinstance(y, varlib.Tensor)]

    def backward():
        results = [y for y in forward() if y.requires_grad]
        varlib.autograd.backward(results, [varlib.ones_like(y) for y in results])

    peaks = {}
    with varlib.no_grad():
        results, peaks["forward"] = peak_of(forward)
    if case.op.gradient and any(x.requires_grad for x in tensors):
        peaks["backward"] = peak_of(backward)[1]
    size = sum(x.nbytes for x in [*tensors, *results])
    if case.op.name == "allclose":  # which, as in PyTorch, compares the broadcast operands first
        size += math.prod(varlib.broadcast_shapes(*(x.shape for x in tensors))) * 8
    sizes = {"forward": size, "backward": size}  # a gradient has its input's full size
    if not is_written_out(case.op):
        sizes["forward"] -= sum(x.nbytes - bytes_behind(x) for x in tensors if x.numel())
    slack += WORKSPACE_BYTES * (last_name(case.op) in WITH_WORKSPACE)
    return {name: (peak - slack) / max(sizes[name], 1) for name, peak in peaks.items()}


def first_valid(cases):
    for case in cases:
        with contextlib.suppress(RuntimeError, ValueError, IndexError):
            return case, needs(case, case.tensors(requires_grad=bool(case.op.gradient)))
    return None


def needs_when_expanded(case):
    """With each tensor in turn expanded."""
    for i, array in enumerate(case.arrays):
        if case.op.strided and not case.op.full_rank and array.dtype == FLOAT64 and array.ndim > 1:
            tensors = case.tensors(requires_grad=bool(case.op.gradient))
            tensors[i] = expanded(array, 0).requires_grad_(bool(case.op.gradient))
            multiples = needs(case, tensors)
            tensors = [x.detach() for x in tensors]
            worst = max(multiples["forward"], needs(case, tensors, SLACK_BYTES // 4)["forward"])
            if worst > ALLOWANCE["forward"] and not is_written_out(case.op):
                tensors[i] = tensors[i][:1].expand(SEVERAL_PARTS // array[0].size, *array.shape[1:])
                multiples |= needs(case, tensors, PART_BYTES)
            yield multiples


@pytest.mark.filterwarnings("ignore")
@for_each_op(lambda op: last_name(op) not in OF_ONE_SIZE)
def test_at_ten_times_the_size(op):
    dtype = FLOAT64 if FLOAT64 in op.dtypes else op.dtypes[-1]
    samples = [sample for sample in op.samples if dtype in sample.dtypes]
    found = [*filter(None, (first_valid(enlargements(op, s, dtype)) for s in samples))]
    assert found, "no sample can be enlarged"
    for case, dense in found:
        for multiples in [dense, *needs_when_expanded(case)]:
            assert all(multiples[name] <= ALLOWANCE[name] for name in multiples), (case, multiples)
