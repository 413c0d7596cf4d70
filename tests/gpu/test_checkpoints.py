"""Checkpoints of what is on a CUDA device."""

import pytest
from fuzz.oracles import loaded, saved

import varlib

pytestmark = pytest.mark.usefixtures("nvrtc")


@pytest.mark.parametrize(("location", "device"), [(None, "cuda"), ({"cuda:0": "cpu"}, "cpu")])
def test_views_and_generators_follow_their_device(location, device):
    x = varlib.tensor([1.0, 2.0, 3.0, 4.0], device="cuda")
    state = [x[:3], x[1:], varlib.Generator("cuda"), varlib.Generator()]
    head, tail, on_device, on_host = loaded(saved(state), location)
    head.zero_()
    assert (tail.device.type, tail.tolist()) == (device, [0, 0, 4])
    assert (on_device.device.type, on_host.device.type) == (device, "cpu")
