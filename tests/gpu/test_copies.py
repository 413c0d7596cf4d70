"""Values on a device: making, moving, viewing and reading them."""

import copy
import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from support import run_python

import varlib

from .simulator import OUT_OF_MEMORY, UNKNOWN

pytestmark = pytest.mark.usefixtures("gpu")

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64"]


@pytest.mark.parametrize(
    "make",
    [
        lambda **device: varlib.zeros(2, 3, **device),
        lambda **device: varlib.ones(0, 3, **device),
        lambda **device: varlib.full((), 2.5, **device),
        lambda **device: varlib.eye(3, 4, **device),
        lambda **device: varlib.arange(2, 9, 3, **device),
        lambda **device: varlib.arange(0, **device),
        lambda **device: varlib.linspace(0, 1, 5, **device),
        lambda **device: varlib.randperm(5, **device).sort().values,
        lambda **device: varlib.tensor([[1, 2], [3, 4]], **device),
        lambda **device: varlib.as_tensor(np.arange(3.0), **device),
        lambda **device: varlib.ones_like(varlib.zeros(2, 3, **device).T),
    ],
)
def test_factories_give_what_they_give_on_the_cpu(make):
    expected, x = make(), make(device="cuda")
    assert (x.device, x.is_cuda, expected.is_cuda) == (varlib.device("cuda:0"), True, False)
    assert (x.dtype, x.shape, x.stride()) == (expected.dtype, expected.shape, expected.stride())
    assert x.tolist() == expected.tolist()


@pytest.mark.parametrize("name", DTYPES)
def test_fills_and_casts(name):
    dtype = getattr(varlib, name)
    for value in (0, 1, -1, 100):
        x = varlib.zeros(7, dtype=dtype, device="cuda")
        x[1:6].fill_(value)
        assert x.tolist() == varlib.tensor([0, *[value] * 5, 0]).to(dtype).tolist()
    source = varlib.tensor([0.0, 1.5, 100.0])
    expected = source.to(dtype).tolist()
    assert source.to("cuda", dtype).tolist() == expected
    assert source.cuda().to(dtype).tolist() == expected
    assert source.cuda().to("cpu", dtype).tolist() == expected


@st.composite
def views(draw, shape, may_broadcast):
    """The shape of a base, and a function that takes a view of `shape` from it."""
    sizes = [1 if may_broadcast and draw(st.integers(0, 3)) == 0 else size for size in shape]
    steps = [draw(st.sampled_from([1, 1, 2, 9])) for _ in sizes]
    starts = [draw(st.sampled_from([0, 0, 1])) for _ in sizes]
    order = draw(st.permutations(range(len(sizes))))
    picks = tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))
    base = [starts[d] + sizes[d] * steps[d] for d in order]
    inverse = [order.index(d) for d in range(len(sizes))]
    expands = may_broadcast and draw(st.booleans())

    def take(x):
        view = x.permute(inverse)[picks] if sizes else x
        return view.expand(shape) if expands else view

    return base, take


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_copies_between_any_layouts_and_devices(data):
    shape = data.draw(st.lists(st.integers(1, 4), max_size=3))
    target_base, target_view = data.draw(views(shape, False))
    source_base, source_view = data.draw(views(shape, True))
    devices = ["cpu", *range(min(varlib.cuda.device_count(), 2))]
    to, start = data.draw(st.sampled_from(list(itertools.product(devices, devices))[1:]))
    dtype = data.draw(st.sampled_from([varlib.int64, varlib.int64, varlib.int16, varlib.float32]))
    source = varlib.arange(1, 1 + int(np.prod(source_base))).reshape(source_base)
    expected = varlib.zeros(target_base, dtype=dtype)
    # Uncached, so that the driver's bounds are those of each storage.
    with varlib.cuda.use_allocator("uncached"):
        target, moved = expected.to(to, copy=True), source.to(start)
    target_view(expected).copy_(source_view(source))
    target_view(target).copy_(source_view(moved), non_blocking=data.draw(st.booleans()))
    assert target.cpu().tolist() == expected.tolist()
    assert source_view(moved).to(to).tolist() == source_view(source).tolist()


def test_overlapping_copies_give_the_out_of_place_result():
    x = varlib.arange(6, device="cuda")
    x[1:] = x[:-1]
    x.copy_(x)
    assert x.tolist() == [0, 0, 1, 2, 3, 4]
    square = varlib.arange(4, device="cuda").view(2, 2)
    assert square.copy_(square.T).tolist() == [[0, 2], [1, 3]]


def test_views_share_memory():
    x = varlib.zeros(3, 4, device="cuda")
    x[1] = 5
    x.T[2].fill_(varlib.tensor(7.0, device="cuda"))
    x.view(-1)[0] = varlib.tensor(1.0)
    assert x.tolist() == [[1, 0, 7, 0], [5, 5, 7, 5], [0, 0, 7, 0]]
    assert x[1].data_ptr() == x.data_ptr() + 16
    assert x.T.reshape(-1).tolist() == x.cpu().T.reshape(-1).tolist()


def test_cat_and_stack():
    a, b = varlib.arange(6).view(2, 3), varlib.ones(2, 3)
    for join, dim in itertools.product([varlib.cat, varlib.stack], [0, 1]):
        assert join([a.cuda(), b.cuda()], dim).tolist() == join([a, b], dim).tolist()
    with pytest.raises(RuntimeError, match="cuda:0 and cpu"):
        varlib.cat([a.cuda(), b])


def test_reading_values():
    x = varlib.tensor([2, 0], device="cuda")
    assert (x[0].item(), int(x[0]), float(x[0]), bool(x[1]), f"{x[0]:03d}") == (2, 2, 2, 0, "002")
    assert (varlib.zeros(x[0]).shape, "abc"[x[0]]) == ((2,), "c")
    assert varlib.tensor([x[1], x[0]]).tolist() == [0, 2]
    assert x.numpy(force=True).tolist() == [2, 0]
    for convert in (varlib.Variable.numpy, np.asarray, memoryview):
        with pytest.raises(TypeError, match=r"cuda:0 device; call cpu\(\)"):
            convert(x)


def test_repr():
    assert repr(varlib.arange(4.0).cuda()) == "tensor([0., 1., 2., 3.], device='cuda:0')"
    large = varlib.arange(2000).view(40, 50)
    assert repr(large.cuda()) == repr(large)[:-1] + ", device='cuda:0')"


def test_to_returns_the_variable_itself_if_nothing_changes():
    x = varlib.ones(2).cuda()
    assert x.cuda() is x.to("cuda") is x.to(0) is x.to(x) is x
    assert x.to("meta").is_meta
    with pytest.raises(RuntimeError, match="cuda: expected a CUDA device, not cpu"):
        x.cuda("cpu")
    with pytest.raises(RuntimeError, match="no values"):
        x.copy_(varlib.ones(2, device="meta"))


def test_gradients_pass_through_a_device():
    w = varlib.arange(4.0, requires_grad=True)
    (w.cuda()[1:3].double().cpu() * varlib.tensor([5.0, 7.0])).sum().backward()
    assert w.grad.tolist() == [0, 5, 7, 0]
    leaf = varlib.ones(2, device="cuda", requires_grad=True)
    (leaf.cpu() * 3).sum().backward()
    assert (leaf.grad.device, leaf.grad.tolist()) == (leaf.device, [3, 3])


def test_resizing_keeps_the_elements():
    x = varlib.arange(3, device="cuda")
    assert x.resize_(1000)[:3].tolist() == [0, 1, 2]
    x.untyped_storage().resize_(8)
    with pytest.raises(RuntimeError, match="resized to 8"):
        x.tolist()


@pytest.mark.parametrize(
    ("call", "action"),
    [
        ("cuMemcpyHtoDAsync", lambda x: varlib.arange(3).cuda()),
        ("cuMemcpyHtoDAsync", lambda x: varlib.randperm(3, device="cuda")),
        ("cuMemcpyDtoHAsync", lambda x: x.cpu()),
        ("cuMemcpyDtoHAsync", lambda x: x[0].item()),
        ("cuStreamSynchronize", lambda x: x.to("cpu", varlib.float64)),
        ("cuLaunchKernel", lambda x: x.double()),
        ("cuMemcpyDtoDAsync", lambda x: x.clone()),
        ("cuMemcpyDtoDAsync", lambda x: x._lazy_clone()[0].zero_()),
        ("cuMemcpyDtoDAsync", lambda x: x.untyped_storage().resize_(100)),
        ("cuMemcpyDtoDAsync", lambda x: x.data_ptr() and copy.deepcopy(x)),
        ("cuMemcpy2DAsync", lambda x: x[::2].cpu()),
        ("cuLaunchKernel", lambda x: x[::2].fill_(3)),
        ("cuMemsetD32Async", lambda x: varlib.zeros_like(x)),
        ("cuCtxPushCurrent", lambda x: x.tolist()),
    ],
)
def test_a_driver_failure_raises_and_leaks_nothing(sim, call, action):
    x = varlib.arange(4.0, device="cuda")
    with sim.failing(call, UNKNOWN), pytest.raises(RuntimeError, match=f"CUDA error in {call}"):
        action(x)
    assert (x.tolist(), varlib.cuda.memory_allocated()) == ([0, 1, 2, 3], 512)


# Scattered elements, for which the driver would need a call for each small rectangle.


def scattered(x):
    return x[..., ::5]


@pytest.fixture
def images():
    return varlib.arange(4 * 3 * 7 * 11.0).view(4, 3, 7, 11)


@pytest.mark.parametrize("to", ["cpu", "cuda:1"])
@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64])
def test_scattered_elements_leave_a_device_in_one_copy(sim, nvrtc, images, to, dtype):
    x, before = images.cuda()[::2, ::2, ::3], sim.counts()
    moved = scattered(x).to(to, dtype)
    assert (sim.counts() - before).device_to_host == 1
    assert moved.tolist() == scattered(images[::2, ::2, ::3]).tolist()


def test_scattered_elements_arrive_in_one_copy_and_spare_the_gaps(sim, either_allocator, images):
    x, values = images.cuda(), -scattered(images)
    before, held = sim.counts(), varlib.cuda.memory_allocated()
    scattered(x).copy_(values)
    assert ((sim.counts() - before).host_to_device, varlib.cuda.memory_allocated()) == (1, held)
    assert varlib.cuda.current_stream().query()
    scattered(images).copy_(values)
    assert x.tolist() == images.tolist()


def test_scattered_elements_move_with_no_memory_to_spare(sim, nvrtc, images):
    failures = varlib.cuda.memory_stats()["num_ooms"]
    with varlib.cuda.use_allocator("uncached"):
        x = varlib.zeros_like(images, device="cuda")
        with sim.failing("cuMemAlloc", OUT_OF_MEMORY, count=2):
            assert scattered(x).copy_(scattered(images)).cpu().equal(scattered(images))
    assert varlib.cuda.memory_stats()["num_ooms"] == failures


@pytest.mark.parametrize(
    ("setup", "capability"),
    [("import sys; sys.modules['cuda.bindings.nvrtc'] = None", "81"), ("", "61")],
    ids=["no compiler", "an old device"],
)
def test_scattered_elements_move_with_no_kernel(sim, setup, capability):
    code = f"""
        {setup}
        import varlib
        x, values = varlib.zeros(20, 11, device="cuda"), varlib.rand(20, 3)
        print(x[:, ::5].copy_(values).cpu().equal(values))
    """
    assert run_python(code, CUDA_SIM_CAPABILITY=capability) == "True\n"
