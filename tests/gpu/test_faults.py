"""Bad values that kernels find are raised at a later wait."""

import pytest

import varlib
from varlib.cuda import _driver
from varlib.nn import functional as F

pytestmark = pytest.mark.usefixtures("nvrtc")

WAITS = {
    "item": lambda x: x[0].item(),
    "cpu": lambda x: x.cpu(),
    "tolist": lambda x: x.tolist(),
    "repr": repr,
    "synchronize": lambda x: varlib.cuda.synchronize(),
    "stream": lambda x: varlib.cuda.current_stream().synchronize(),
    "event": lambda x: varlib.cuda.current_stream().record_event().synchronize(),
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_the_next_wait_raises_once(wait):
    x = varlib.arange(600).cuda()
    quotients = x // (x * 0)
    with pytest.raises(RuntimeError, match=r"^floor_divide: ZeroDivisionError.*cuda:0"):
        wait(quotients)
    wait(quotients)
    assert (x[1:4] // x[1:4]).tolist() == [1, 1, 1]


def test_a_divisor_on_the_cpu_raises_at_once():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        varlib.arange(3).cuda() // 0


def test_a_probability_out_of_range_is_named():
    p = varlib.tensor([0.5, -7, 1.5, -7]).cuda()[::2]
    F.binary_cross_entropy(p, varlib.ones(2).cuda(), reduction="none")
    with pytest.raises(RuntimeError, match=r"binary_cross_entropy: .* one is 1\.5"):
        varlib.cuda.synchronize()


def test_a_result_that_moves_to_another_device_takes_its_fault_along(two_gpus):
    x = varlib.arange(3).cuda(0)
    moved = x[x + 1].cuda(1)
    with pytest.raises(IndexError, match=r"index 3 is out of bounds.*cuda:0"):
        moved.cpu()
    moved.cpu()


def test_a_query_that_finds_the_work_done_raises():
    x = varlib.arange(3).cuda()
    x[x + 1]
    stream = varlib.cuda.current_stream()
    _driver.call_on(0, "cuCtxSynchronize")  # as another library would
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        stream.query()
    assert stream.query()


@pytest.mark.parametrize(
    "export",
    [
        lambda x: x.__dlpack__(),
        lambda x: x.__dlpack__(copy=True),
        lambda x: x.__cuda_array_interface__,
        varlib.to_dlpack,
    ],
    ids=["dlpack", "dlpack of a copy", "interface", "to_dlpack"],
)
def test_a_wrong_result_does_not_reach_another_library(export):
    x = varlib.arange(3).cuda()
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        export(x[x + 1])
    export(x[x])


def test_an_export_waits_only_after_a_kernel_that_can_report(sim):
    x = varlib.arange(3).cuda()
    x[x].__dlpack__()
    before = sim.counts()
    (x + 1).__dlpack__()
    x[x].__dlpack__(stream=-1)
    assert (sim.counts() - before).waits == 0


@pytest.mark.parametrize(
    ("call", "wait"), [("cuStreamSynchronize", "cpu"), ("cuCtxSynchronize", "synchronize")]
)
def test_the_drivers_errors_say_whether_the_device_is_lost(any_sim, call, wait):
    x = varlib.ones(1, device="cuda")
    lasting = [226, 700, 702, 710, *range(714, 720), 721, 810, 911]
    for code in [1, 701, 720, 999, *lasting]:
        with any_sim.failing(call, code), pytest.raises(RuntimeError, match=f"{code}\\)") as caught:
            WAITS[wait](x)
        assert ("until the process restarts" in str(caught.value)) == (code in lasting)
