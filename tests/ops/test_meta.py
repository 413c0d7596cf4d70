"""On the meta device every op gives the right shapes and dtypes, and no value can be read."""

import pytest

import varlib
from varlib.nn import functional as F

from .cases import for_each_op, typical_cases
from .compare import checking, tensors_in


def describe(results):
    return [(result.shape, result.dtype) for result in tensors_in(results)]


@for_each_op()
def test_meta_infers_what_the_cpu_computes(op):
    for case in typical_cases(op):
        with checking(case, "on meta"):
            tensors = [tensor.to("meta") for tensor in case.tensors()]
            if op.name in NEEDS_VALUES or repr(op) in NEEDS_VALUES:
                with pytest.raises(RuntimeError, match="no values"):
                    case.run(tensors)
                continue
            results = case.run(tensors)
            assert describe(results) == describe(case.run(case.tensors()))
            assert all(result.is_meta for result in tensors_in(results))


# Their results, or the shapes of those, depend on the values.
NEEDS_VALUES = {"allclose", "cpu", "equal"}
NEEDS_VALUES |= {"nonzero", "argwhere", "where.indices", "masked_select", "masked_scatter"}
NEEDS_VALUES |= {"unique", "unique_consecutive", "bincount", "repeat_interleave.counts"}


def test_a_huge_model_runs_forward_and_backward_in_no_memory():
    before = varlib.memory.allocated()
    w = varlib.randn(10**6, 10**6, device="meta", requires_grad=True)
    x = varlib.ones(32, 10**6, device="meta")
    ((x @ w).relu()[:, 1:] * 2).log_softmax(1).mean().backward()
    assert (w.grad.shape, w.grad.device) == (w.shape, varlib.device("meta"))
    assert varlib.memory.allocated() <= before


@pytest.mark.parametrize(
    "read",
    [float, bool, varlib.Variable.item, varlib.Variable.tolist, lambda x: varlib.ones(1).copy_(x)],
)
def test_reading_a_value_raises(read):
    with pytest.raises(RuntimeError, match="meta device has no values"):
        read(varlib.ones(1, device="meta"))


def test_devices_do_not_mix_except_for_cpu_scalars():
    x = varlib.ones(2, device="meta")
    assert (x + varlib.tensor(1.0)).is_meta
    for mix in (varlib.add, varlib.dot, lambda a, b: varlib.cat([a, b]), lambda a, b: b.mul_(a)):
        with pytest.raises(RuntimeError, match="one device"):
            mix(x, varlib.ones(2))


def test_a_convolutional_step_on_the_meta_device():
    filters = varlib.empty(4, 3, 3, 3, device="meta", requires_grad=True)
    pooled = F.max_pool2d(F.conv2d(varlib.empty(2, 3, 10, 10, device="meta"), filters), 2)
    pooled.sum().backward()
    varlib.optim.Adam([filters]).step()
    assert (pooled.shape, filters.grad.shape) == ((2, 4, 4, 4), filters.shape)
    assert filters._version == 1
