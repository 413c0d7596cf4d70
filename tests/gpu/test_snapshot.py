"""Snapshots, histories and drawings of device memory."""

import gc
from xml.etree import ElementTree

import pytest

import varlib
from varlib import cuda

from .helpers import MIB, buffer

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.fixture
def history():
    cuda.record_memory_history()
    yield
    cuda.record_memory_history(False)


def test_a_snapshot_shows_segments_and_blocks(sim):
    first, second, third, side = buffer(100), buffer(600), buffer(1), cuda.Stream()
    with cuda.stream(side):
        large = buffer(12 * MIB).zero_()
    second.record_stream(side)
    address = first.const_data_ptr()
    del first, second
    small, big = sorted(cuda.memory_snapshot(), key=lambda segment: segment["total_size"])
    assert [
        (b["address"], b["size"], b["requested_size"], b["state"]) for b in small["blocks"]
    ] == [
        (address, 512, 0, "inactive"),
        (address + 512, 1024, 600, "active_awaiting_free"),
        (third.const_data_ptr(), 512, 1, "active_allocated"),
        (address + 2048, 2 * MIB - 2048, 0, "inactive"),
    ]
    assert (small["allocated_size"], small["active_size"], small["stream"]) == (512, 1536, 0)
    assert (small["segment_type"], big["segment_type"]) == ("small", "large")
    assert (big["address"], big["stream"]) == (large.const_data_ptr(), side.cuda_stream)


def test_a_history_has_actions_and_frames(history):
    x = buffer(100)
    (segment,) = cuda.memory_snapshot()
    names = [frame["name"] for frame in segment["blocks"][0]["frames"][:2]]
    assert names == ["buffer", "test_a_history_has_actions_and_frames"]
    del x
    with pytest.raises(varlib.OutOfMemoryError):
        buffer(1 << 50)
    trace = cuda.memory_history()["device_traces"][0]
    assert [(entry["action"], entry["size"]) for entry in trace] == [
        ("segment_alloc", 2 * MIB),
        ("alloc", 100),
        ("free_requested", 100),
        ("free_completed", 100),
        ("segment_free", 2 * MIB),
        ("oom", 1 << 50),
    ]
    assert gc.isenabled()


def test_a_history_keeps_its_latest_entries(history):
    cuda.record_memory_history(max_entries=3)
    for nbytes in range(1, 10):
        buffer(nbytes)
    cuda.record_memory_history(False)
    buffer(10)
    assert [entry["size"] for entry in cuda.memory_history()["device_traces"][0]] == [9] * 3


@pytest.mark.parametrize("suffix", [".svg", ".html"])
def test_a_drawing_escapes_what_users_wrote(history, tmp_path, suffix):
    name = '<b title="&">\x01\udc80</title>.py'
    kept = eval(compile("[buffer(100), buffer(3 * MIB)]", name, "eval"))
    path = tmp_path / f"memory{suffix}"
    cuda.draw_memory(path)
    text = path.read_text()
    picture = ElementTree.fromstring(text[text.index("<svg") :])
    assert {element.tag.partition("}")[2] for element in picture.iter()} == {
        *("svg", "rect", "text", "title")
    }
    tips = [title.text for title in picture.iterfind(".//{*}title")]
    assert len(tips) == 4
    (tip,) = [tip for tip in tips if f"512 B at {kept[0].const_data_ptr():#x}, allocated" in tip]
    assert '<module> (<b title="&">\\x01\\udc80</title>.py:1)' in tip


def test_drawing_an_earlier_snapshot_or_to_a_bad_path(tmp_path):
    empty = cuda.memory_history()
    buffer(1)
    cuda.draw_memory(tmp_path / "empty.svg", empty)
    assert "0 B allocated, 0 B reserved" in (tmp_path / "empty.svg").read_text()
    with pytest.raises(ValueError, match=r"\.svg or \.html"):
        cuda.draw_memory(tmp_path / "memory.png")
