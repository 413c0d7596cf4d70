"""Indexing, joining and the ops that go through the host, against the CPU."""

import pytest

import varlib
from varlib.nn import functional as F

from .extent import only_with_all

pytestmark = pytest.mark.usefixtures("nvrtc", "either_allocator")


def integers(high, *shape, low=0, dtype=varlib.int64):
    generator = varlib.Generator().manual_seed(high + sum(shape))
    return varlib.randint(low, high, shape, generator=generator).to(dtype)


def floats(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return integers(9, *shape, low=-9, dtype=varlib.float32)


def check(function, *tensors):
    result, expected = function(*(x.cuda() for x in tensors)), function(*tensors)
    assert result.is_cuda
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    assert result.tolist() == expected.tolist()


def test_reading_with_indices_from_either_side():
    x, i, j = floats(30, 7, 20), integers(30, 40, 1, low=-30), integers(20, 9)
    check(lambda x, i, j: x[i, :, j], x, i, j)
    check(lambda x, i: x[i, :, j], x, i)
    check(lambda x: x[[3, -1, 3]], x)
    check(lambda x, i, j: x.transpose(0, 2)[j, 1::2, i], x, i, j)
    check(lambda x, i, j: x[i[:0], :, j + 100], x, i, j)


def test_the_last_of_several_writes_wins():
    check(
        lambda x, i, y: x.index_copy(1, i, y),
        floats(3, 50, 4),
        integers(50, 700),
        floats(3, 700, 4),
    )
    check(lambda x, i, y: x.scatter(0, i, y), floats(20, 33), integers(20, 90, 33), floats(90, 33))
    check(lambda x, i, y: x.T.put(i, y), floats(20, 33), integers(660, 2), floats(2))


def test_floats_add_up_in_the_cpus_order():
    x, y = floats(3, 5, 7) / 7, floats(3, 300, 7).exp()
    check(lambda x, i, y: x.index_add(1, i, y), x, integers(5, 300), y)
    check(lambda x, i, y: x.scatter_add(1, i, y), x, integers(5, 2, 70, 7), y)


def test_more_sums_than_are_kept_in_order():
    check(lambda x, i, y: x.index_add(0, i, y), floats(9, 2), integers(9, 1025), floats(1025, 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: varlib.cat([x, x]),
        lambda x, i: x.T[i],
        lambda x, i: x.index_put((varlib.arange(4),), x),
        lambda x, i: x.index_put((varlib.arange(4),), x, True),
    ],
)
def test_a_failed_launch_raises_and_leaks_nothing(sim, function):
    x, i = floats(4, 4).cuda(), integers(4, 4).cuda()
    before = varlib.cuda.memory_allocated()
    with sim.failing("cuLaunchKernel", 999), pytest.raises(RuntimeError, match="cuLaunchKernel"):
        function(x, i)
    assert varlib.cuda.memory_allocated() == before


def test_embedding_and_its_gradient():
    def gradient(weight, indices, grad):
        weight = weight.detach().requires_grad_()
        return varlib.autograd.grad(F.embedding(indices, weight, padding_idx=2), weight, grad)[0]

    check(gradient, floats(11, 40), integers(11, 6, 50), floats(6, 50, 40))


@only_with_all
@pytest.mark.parametrize("reduce", ["sum", "prod", "amax", "amin"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "int64", "float32", "float64"])
def test_reductions_over_repeated_indices(reduce, dtype):
    x, y = (integers(3, n, 5, low=-2, dtype=getattr(varlib, dtype)) for n in (60, 300))
    check(lambda x, i, y: x.scatter_reduce(0, i, y, reduce), x, integers(60, 300, 5), y)


@pytest.mark.parametrize(
    "count", [0, 1, 257, 2049, 7000, pytest.param(2048 * 1024 + 5, marks=only_with_all)]
)
def test_nonzero_across_stretches(count):
    check(varlib.nonzero, integers(3 if count < 10000 else 1000, count) == 1)


def test_masks():
    x = floats(5, 60, 9)
    mask = x[0] > 0
    check(lambda x, mask: x[:, mask], x, mask)
    check(lambda x: x[:, mask], x)
    check(varlib.nonzero, mask)
    check(varlib.nonzero, mask & False)


def test_more_axes_than_a_launch_takes():
    x, dims = floats(*[2] * 9), list(range(8, -1, -1))
    check(lambda x: x.flip([0, 2, 4, 6, 8]), x)
    check(lambda x, i: x.permute(dims).gather(3, i), x, integers(2, *[2] * 9))
    check(lambda x, i: x.permute(dims).scatter(3, i, x), x, integers(2, *[2] * 9))


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_joining_many_pieces_of_any_layout(dim):
    def pieces(x):
        plain = [x[i % 4] for i in range(130)]
        return [*plain, x[:3, :, 1], x[0].int(), x[0].mT]

    x = floats(4, 3, 3, 3)
    check(lambda x: varlib.cat([x[0, :0].flatten(), *pieces(x)], dim), x)
    check(lambda x: varlib.stack(pieces(x), dim), x)


BAD_INDICES = {
    "index": lambda x, i: x.T[i, i * 0],
    "gather": lambda x, i: x.gather(1, i[None]),
    "index_select": lambda x, i: x.index_select(1, i),
    "index_add": lambda x, i: x.index_add(1, i, x[:, :2]),
    "scatter": lambda x, i: x.scatter(1, i[None], x),
    "embedding": lambda x, i: F.embedding(i, x.T),
}


@pytest.mark.parametrize("name", BAD_INDICES)
@pytest.mark.parametrize("bad", [4, -(2**62)])
def test_an_index_out_of_range_is_raised_at_the_next_wait(name, bad):
    x, index = floats(3, 4), varlib.tensor([1, bad])
    with pytest.raises((IndexError, RuntimeError)) as on_cpu:
        BAD_INDICES[name](x, index)
    result = BAD_INDICES[name](x.cuda(), index.cuda())
    with pytest.raises(IndexError, match=f"^{name}: index {bad} is out .* size 4") as on_device:
        result.cpu()
    assert isinstance(on_device.value, on_cpu.type)
    check(BAD_INDICES[name], x, varlib.tensor([1, 3]))


def test_a_bad_index_writes_nothing():
    x = varlib.zeros(3, 4).cuda()
    x[varlib.tensor([1, 3]).cuda(), varlib.tensor([2, 1]).cuda()] = 1
    with pytest.raises(IndexError, match="index 3 is out of bounds for dim 0 with size 3"):
        varlib.cuda.synchronize()
    assert x.cpu().nonzero().tolist() == [[1, 2]]


def test_any_index_into_nothing_is_out_of_range():
    result = varlib.zeros(0, 4).cuda()[varlib.tensor([0]).cuda()]
    with pytest.raises(IndexError, match="with size 0"):
        result.cpu()


def test_an_index_on_the_device_needs_its_variable_there():
    for index in (varlib.tensor([0]), varlib.tensor([True, False])):
        with pytest.raises(RuntimeError, match="cpu and cuda:0"):
            varlib.zeros(2)[index.cuda()]


def test_filling_through_a_mask():
    def filled(x, mask, value):
        x, value = x.detach().requires_grad_(), value.detach().requires_grad_()
        y, mask = x * 1, mask.clone()
        y[:, mask] = value
        mask.zero_()
        of_x, of_value = varlib.autograd.grad(y, (x, value), x.detach())
        return varlib.cat([y.flatten(), of_x.flatten(), of_value])

    check(filled, floats(3, 4, 5), floats(4) > 0, floats(1))
    with pytest.raises(IndexError, match="does not match"):
        floats(3, 4).cuda()[floats(1).cuda() > 0] = 0


def test_what_launches_without_waiting(sim):
    x, i = floats(8, 4).cuda(), integers(4, 5).cuda()
    mask = x > 0

    def work():
        x[mask] = 2
        x[i, i] = x[i, i]
        F.one_hot(i, 4), x.index_add(0, i, x[i]), x.flip(0).roll(1, 1).tril()

    with varlib.cuda.use_allocator("caching"):  # the other one waits whenever it frees
        work()
        before = sim.counts()
        work()
        assert sim.counts().waits == before.waits
    before = sim.counts()
    varlib.stack([x[:, 1]] * 64, 1)
    assert sim.counts().launches == before.launches + 1


def test_through_the_host():
    a = floats(2, 4, 4) + 30 * varlib.eye(4)
    check(lambda a: a.mT.sort(1).values, a)
    check(lambda a: varlib.searchsorted(a.sort().values[0, 0], 3.5), a)
    check(lambda a: varlib.linalg.solve(a, a[0]), a)
    check(varlib.linalg.svdvals, a)
    a[1] = 0
    check(lambda a: varlib.linalg.cholesky_ex(a).info, a)
    with pytest.raises(varlib.linalg.LinAlgError, match="batch element 1"):
        a.cuda().inverse()


@pytest.mark.parametrize("count", [1024, 1025])
def test_subnormal_numbers_survive_any_number_of_additions(count):
    tiny = varlib.finfo(varlib.float32).tiny
    # Each way to lose one: as the addend, as the total so far, and as the sum of normal numbers.
    starts = [0, 1e-40, 1.5 * tiny, 2.0**-104, 1e-40]
    addends = [1e-40, 0, -tiny, 2.0**-128 - 2.0**-104, 1]
    total, values = varlib.tensor(starts), varlib.zeros(count)
    values[:5] = varlib.tensor(addends)
    index = varlib.arange(count) % 5
    expected = total.index_add(0, index, values)
    assert expected.all()
    assert total.cuda().index_add(0, index.cuda(), values.cuda()).tolist() == expected.tolist()
