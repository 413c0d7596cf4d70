"""Device memory in pickles, and shared with other libraries."""

import copy
import ctypes
import pickle
import sys
import weakref

import numpy as np
import pytest

import varlib
from varlib import cuda

from .helpers import checked, context, read_floats

pytestmark = pytest.mark.usefixtures("gpu")


# Pickles.


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_keeps_its_device_and_aliasing(two_gpus, protocol):
    x = varlib.arange(1000.0, device="cuda:1", requires_grad=True)
    x.grad = varlib.ones_like(x)
    stream = pickle.dumps([x, x.detach().view(10, 100), x.detach()[::300]], protocol)
    a, b, part = pickle.loads(stream)
    assert a.device == a.grad.device == part.device == x.device
    assert (a.tolist(), part.tolist()) == (x.tolist(), [0, 300, 600, 900])
    assert (a.data_ptr(), a.requires_grad) == (b.data_ptr(), True)
    for place in ("cpu", "cuda:0"):
        with cuda.map_location(place):
            a, b, _ = pickle.loads(stream)
            assert pickle.loads(pickle.dumps(varlib.ones(1))).device.type == "cpu"
            assert copy.deepcopy(x).device == x.device
        assert a.device == a.grad.device == varlib.device(place)
        assert (a.tolist(), a.data_ptr()) == (x.tolist(), b.data_ptr())


def test_a_pickle_of_the_other_byte_order_loads_onto_the_device():
    other = "big" if sys.byteorder == "little" else "little"
    payload = np.arange(3, dtype=np.int32).byteswap().tobytes()
    storage = varlib._unpickle(1, "storage", payload, 12, other, "cuda:0")
    x = varlib._unpickle(1, "variable", storage, "int32", (3,), (1,), False, False, None)
    assert (x.is_cuda, x.tolist()) == (True, [0, 1, 2])


# __cuda_array_interface__


class Producer:
    """Four floats of its own on the device, whose upload may still be queued on `stream`."""

    def __init__(self, on=1, **overrides):
        self.values = np.arange(4, dtype=np.float32)
        with context():
            self.address = int(checked("cuMemAlloc", 16))
            checked("cuMemcpyHtoDAsync", self.address, self.values.ctypes.data, 16, on)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": (4,),
            "typestr": self.values.dtype.str,
            "data": (self.address, False),
            "stream": on,
        } | overrides
        weakref.finalize(self, free, self.address, on)


def free(address, stream):
    with context():
        checked("cuStreamSynchronize", stream)
        checked("cuMemFree", address)


def test_the_interface_describes_the_memory():
    x, side = varlib.zeros(2, 3, dtype=varlib.int16, device="cuda"), cuda.Stream()
    assert x.__cuda_array_interface__ == {
        "version": 3,
        "shape": (2, 3),
        "typestr": np.dtype(np.int16).str,
        "strides": None,
        "data": (x.data_ptr(), False),
        "stream": 1,
    }
    with cuda.stream(side):
        view = x.T[1:].__cuda_array_interface__
    assert (view["strides"], view["data"][0]) == ((2, 6), x.data_ptr() + 2)
    assert view["stream"] == side.cuda_stream
    assert x[:0].__cuda_array_interface__["data"][0] == 0
    assert not hasattr(x.cpu(), "__cuda_array_interface__")
    with pytest.raises(RuntimeError, match="detach"):
        _ = x.float().requires_grad_().__cuda_array_interface__


@pytest.mark.parametrize(
    "export",
    [lambda x: x.__cuda_array_interface__, lambda x: x.__dlpack__()],
    ids=["cai", "dlpack"],
)
def test_an_export_is_write_access(export):
    x = varlib.ones(4, device="cuda")
    y = x._lazy_clone()
    exported = export(y)
    assert (y.is_cow(), y._lazy_clone().is_cow()) == (False, False)
    assert y.const_data_ptr() != x.const_data_ptr()
    del exported


def test_borrowing_shares_waits_and_keeps_the_owner_alive():
    producer = Producer(on=cuda.Stream().cuda_stream)
    x, alive = varlib.as_tensor(producer), weakref.ref(producer)
    assert (x.data_ptr(), x.tolist(), cuda.memory_allocated()) == (
        producer.address,
        [0, 1, 2, 3],
        0,
    )
    assert varlib.tensor(producer).data_ptr() != producer.address
    del producer
    assert read_floats(x.fill_(5).data_ptr(), 4) == [5] * 4
    clone = x.clone()
    del x  # with the clone's copy still queued
    assert (alive(), clone.tolist()) == (None, [5] * 4)


def test_read_only_memory_is_copied_at_the_first_write():
    producer = Producer()
    producer.__cuda_array_interface__["data"] = (producer.address, True)
    x = varlib.as_tensor(producer)
    assert x.const_data_ptr() == producer.address
    x[0] = 9
    assert (x.tolist(), read_floats(producer.address, 4)) == ([9, 1, 2, 3], [0, 1, 2, 3])


def test_awkward_layouts_are_read_correctly():
    producer = Producer()
    usual, values = producer.__cuda_array_interface__, producer.values
    swapped = values.view(values.dtype.newbyteorder())
    for overrides, expected in [
        ({"shape": (2, 2), "strides": (4, 8)}, values.reshape(2, 2).T),
        ({"strides": (-4,), "data": (producer.address + 12, False)}, values[::-1]),
        ({"typestr": swapped.dtype.str}, swapped),
        (
            {"shape": (3,), "data": (producer.address + 2, False)},
            values.view("u1")[2:14].view("f4"),
        ),
        ({"shape": (0, 2), "data": (0, False)}, np.zeros((0, 2))),
    ]:
        producer.__cuda_array_interface__ = usual | overrides
        x = varlib.as_tensor(producer)
        assert (x.is_cuda, x.shape, x.tolist()) == (True, expected.shape, expected.tolist())


@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        ({"typestr": "<u2"}, TypeError, "no dtype '<u2'"),
        ({"mask": object()}, ValueError, "masked"),
        ({"stream": 0}, ValueError, "stream 0"),
        ({"strides": (4, 4)}, ValueError, "1 sizes but 2 strides"),
        ({"strides": (-(1 << 62),)}, ValueError, "overflow"),
        ({"shape": (-1,)}, RuntimeError, "negative size"),
        ({"data": (64, False)}, ValueError, "no memory at 0x40"),
    ],
)
def test_a_bad_interface_is_refused(overrides, error, message):
    with pytest.raises(error, match=message):
        varlib.as_tensor(Producer(**overrides))


# DLPack


def test_dlpack_shares_the_memory(two_gpus):
    x = varlib.arange(6, device="cuda:1").view(2, 3).T
    assert x.__dlpack_device__() == (2, 1)
    for y in (varlib.from_dlpack(x), varlib.from_dlpack(varlib.to_dlpack(x))):
        assert (y.device, y.stride(), y.data_ptr()) == (x.device, x.stride(), x.data_ptr())
    del x
    assert (y.tolist(), cuda.memory_allocated(1)) == ([[0, 3], [1, 4], [2, 5]], 512)
    del y
    assert cuda.memory_allocated(1) == 0


def test_dlpack_copies_where_it_is_asked_to():
    x = varlib.arange(3, device="cuda")
    assert np.from_dlpack(varlib.from_dlpack(x, device="cpu")).tolist() == [0, 1, 2]
    assert varlib.from_dlpack(np.arange(3), device="cuda").is_cuda
    assert varlib.from_dlpack(x, copy=True).data_ptr() != x.data_ptr()
    with pytest.raises(BufferError, match="needs a copy"):
        varlib.from_dlpack(x, device="cpu", copy=False)


def test_dlpack_makes_the_consumers_stream_wait(sim):
    x, producer, consumer = varlib.zeros(4, device="cuda"), cuda.Stream(), cuda.Stream()
    cuda.synchronize()
    with cuda.stream(producer):
        x.fill_(1).__dlpack__(stream=-1)
        assert read_floats(x.data_ptr(), 4, consumer.cuda_stream) == [0] * 4
        for value, stream in enumerate([consumer.cuda_stream, None, 1, 2], start=2):
            x.fill_(value).__dlpack__(stream=stream)
            assert read_floats(x.data_ptr(), 4, stream or 1) == [value] * 4
    for stream in (0, -2):
        with pytest.raises(BufferError, match=f"stream={stream} is not allowed"):
            x.__dlpack__(stream=stream)


def test_from_dlpack_names_the_current_stream():
    x, side, streams = varlib.ones(2, device="cuda"), cuda.Stream(), []

    class Old:
        __dlpack_device__ = x.__dlpack_device__

        def __dlpack__(self, stream=None):
            streams.append(stream)
            return x.__dlpack__(stream=stream)

    varlib.from_dlpack(Old())
    with cuda.stream(side):
        varlib.from_dlpack(Old())
    assert streams == [1, side.cuda_stream]


class Managed:
    """Exports a Variable as DLPack has managed memory: of type 13, and with the index 0."""

    def __init__(self, x, address=None):
        self.x, self.address, self.streams = x, address, []

    def __dlpack_device__(self):
        return 13, 0

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.x.__dlpack__(stream=-1)
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = 13, 0
        if self.address:
            ctypes.c_void_p.from_address(tensor).value = self.address
        return capsule


@pytest.mark.parametrize("index", [0, 1])
def test_managed_memory_is_shared_on_the_device_that_it_belongs_to(two_gpus, index):
    producer, side = Managed(varlib.arange(3, device=index)), cuda.Stream(index)
    cuda.synchronize(index)
    with cuda.stream(side):
        x = varlib.from_dlpack(producer)
    assert (x.device.index, x.data_ptr(), x.tolist()) == (index, producer.x.data_ptr(), [0, 1, 2])
    assert producer.streams[-1] == side.cuda_stream


def test_managed_memory_that_is_empty_or_unknown():
    x = varlib.ones(3, device="cuda")
    assert varlib.from_dlpack(Managed(x[:0])).is_cuda
    with pytest.raises(ValueError, match="no memory at 0x40"):
        varlib.from_dlpack(Managed(x, address=64))
    with pytest.raises(BufferError, match=r"device \(13, 0\)"):
        x.__dlpack__(dl_device=(13, 0))


def test_sharing_with_pytorch():
    if "Simulated" in cuda.get_device_name():
        pytest.skip("needs a real GPU")
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    x = varlib.arange(4.0, device="cuda")
    torch.from_dlpack(x).mul_(2)
    torch.as_tensor(x, device="cuda").add_(1)
    assert x.tolist() == [1, 3, 5, 7]
    for borrow in (varlib.from_dlpack, varlib.as_tensor):
        theirs = torch.ones(2, device="cuda")
        borrow(theirs).fill_(3)
        assert theirs.tolist() == [3, 3]
