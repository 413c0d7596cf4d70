"""Elementwise kernels on a device: operands, layouts beyond the op records', and launches."""

import sys

import pytest

import varlib
from varlib import cuda

pytestmark = pytest.mark.usefixtures("nvrtc")


@pytest.mark.parametrize(
    "compute",
    [
        lambda host, device: host + device,
        lambda host, device: device * host,
        lambda host, device: device.add_(host),
        lambda host, device: host.add_(device),
        lambda host, device: host[0].add_(device[0]),
        lambda host, device: host[:1] + device,
        lambda host, device: host @ device,
        lambda host, device: varlib.cat([device, host]),
    ],
)
def test_mixing_devices_names_both_and_changes_nothing(compute):
    host, device = varlib.ones(2), varlib.ones(2, device="cuda")
    with pytest.raises(RuntimeError, match=r"cpu and cuda:0|cuda:0 and cpu"):
        compute(host, device)
    assert host.tolist() == device.tolist() == [1, 1]


def test_two_devices_do_not_mix(two_gpus):
    first, second = varlib.ones(2, device="cuda:0"), varlib.ones(2, device="cuda:1")
    with pytest.raises(RuntimeError, match="cuda:0 and cuda:1"):
        first + second
    assert (second + second).device == second.device
    assert (second + first.to("cuda:1")).tolist() == [2, 2]


def test_a_cpu_variable_without_dimensions_is_a_scalar_that_is_read_at_once():
    scale = varlib.tensor(3.0, dtype=varlib.float64, requires_grad=True)
    x = varlib.tensor([1.0, 2.0], device="cuda", requires_grad=True)
    y = scale * x
    y.sum().backward()
    scale.data.zero_()
    assert (y.dtype, y.tolist(), x.grad.tolist()) == (varlib.float32, [3, 6], [3, 3])
    assert (scale.grad.device.type, scale.grad.item()) == ("cpu", 3)


def test_more_dimensions_than_one_launch_takes():
    x = varlib.arange(2.0**7 * 9).view(2, 2, 3, 2, 2, 2, 3, 2, 2)
    order = [8, 6, 4, 2, 0, 7, 5, 3, 1]
    y = x.permute(order).contiguous()
    with cuda.use_allocator("uncached"):
        assert varlib.equal((y.cuda() + x.cuda().permute(order)).cpu(), 2 * y)


@pytest.mark.parametrize("count", [1, 31, 33, 256, 257, 70_001])
def test_every_element_is_written_and_no_other(count):
    with cuda.use_allocator("uncached"):
        x = varlib.arange(count + 2.0).cuda()
        x[1:-1] += 1
        assert x.tolist() == [0, *range(2, count + 2), count + 1]


def test_overlapping_windows_add_up_their_gradients():
    x = varlib.zeros(600, device="cuda", requires_grad=True)
    windows = x.unfold(0, 3, 1)
    windows.backward(varlib.ones_like(windows))
    assert x.grad.tolist() == [1, 2] + [3] * 596 + [2, 1]


def test_a_launch_runs_no_python_and_neither_copies_nor_waits(sim):
    a, b, events = varlib.ones(8, device="cuda"), varlib.ones(8, device="cuda"), []
    (a + b + 2).tolist()
    before = sim.counts()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    c = a + b + 2
    sys.setprofile(None)
    assert "call" not in events
    assert sim.counts() - before == (2, 0, 0, 0, 0, 0, 0, 0)
    assert c.tolist() == [4] * 8


def test_a_launch_goes_to_the_current_stream(sim):
    x, side = varlib.ones(4, device="cuda"), cuda.Stream()
    cuda.synchronize()
    with cuda.stream(side):
        x.add_(x)
    assert x.tolist() == [1] * 4  # the simulator runs only the stream that is waited for
    side.synchronize()
    assert x.tolist() == [2] * 4


def test_linspace_reads_its_ends_from_the_device():
    start, end = varlib.tensor([1.0, 3.0], device="cuda")
    assert varlib.linspace(start, end, 3, device="cuda").tolist() == [1, 2, 3]


def test_the_gradient_of_zeta_by_its_exponent_matches_the_cpus():
    def slope(device):
        s = varlib.tensor([2.0, 3.5], device=device, requires_grad=True)
        return varlib.autograd.grad(varlib.special.zeta(s, 1.5).sum(), s)[0].cpu()

    varlib.testing.assert_close(slope("cuda"), slope("cpu"))
