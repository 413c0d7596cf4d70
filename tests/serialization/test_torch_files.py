"""Files from torch.save. PyTorch 2.13 wrote those in data/; tests/peers compares more."""

import argparse
import collections
import gc
import io
import os
import pickle
import weakref
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from fuzz import torch_files
from fuzz.oracles import loaded
from fuzz.torch_files import literal

import varlib
from varlib import nn
from varlib.serialization import CheckpointError, get_unsafe_globals_in_checkpoint

DATA = Path(__file__).parents[1] / "data"


def test_a_state_dict_from_pytorch():
    state = varlib.load(DATA / "torch_state.pt")
    assert state["model"]["weight"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert (state["half"].tolist(), state["half"].dtype, state["epoch"]) == (
        [1.5],
        varlib.bfloat16,
        3,
    )
    state["column"].zero_()
    assert state["model"]["weight"].tolist() == [[0, 0, 2], [3, 0, 5]]


def archive_of(pickled):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", pickled)
    return stream.getvalue()


def test_a_device_that_varlib_lacks_is_loaded_as_its_name():
    def device(arguments):
        return varlib.load(io.BytesIO(archive_of(b"\x80\x02ctorch\ndevice\n(%btR." % arguments)))

    assert (device(b"Vmps\n"), device(b"Vxpu\nK\x01")) == ("mps", "xpu:1")
    assert device(b"Vcuda\nK\x01") == varlib.device("cuda:1")


def test_no_code_from_a_file_runs(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    pickled = pickle.dumps(MakesFolder(), 2)
    for data, message in [(archive_of(pickled), "needs .*mkdir"), (pickled, "could run code")]:
        with pytest.raises(CheckpointError, match=message):
            varlib.load(io.BytesIO(data), weights_only=False)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "pickled",
    [b"\x80\x02})" + b"\x85" * 200_000 + b"Ns.", b"\x80\x02Nr\xff\xff\xff\x7f."],
    ids=["deep key", "huge memo index"],
)
def test_a_pickle_that_would_exhaust_the_reader_is_refused(pickled):
    with pytest.raises(CheckpointError, match="its pickle has"):
        loaded(archive_of(pickled))


def test_rarer_values_from_pytorch():
    """The parameter has an attribute, and the view a sign flag."""
    parameter, empty = varlib.load(DATA / "torch_tagged.pt")
    assert (type(parameter), parameter.tolist(), empty) == (nn.Parameter, [1, 1], b"")
    assert (parameter.tag, varlib.load(DATA / "torch_negated.pt").tolist()) == (1, [-2])


@pytest.mark.parametrize("core", [b"numpy._core.", b"numpy.core."], ids=["NumPy 2", "NumPy 1"])
def test_numpy_values_from_pytorch(core):
    """PyTorch 2.13 wrote the file, with NumPy 2."""
    entries = torch_files.entries_of(DATA / "torch_numpy.pt")
    entries = entries | {"data.pkl": entries["data.pkl"].replace(b"numpy._core.", core)}
    assert core in entries["data.pkl"]
    state = loaded(torch_files.archive_of(entries))
    assert [(type(x), x) for x in (state["loss"], *state["scalars"])] == [
        (np.float64, 0.25), (np.float32, 1.5), (np.int64, -3), (np.bool_, True), (np.uint8, 7),
        (np.float16, 2),
    ]  # fmt: skip
    assert [(x.dtype, x.shape, x.tolist()) for x in state["arrays"]] == [
        (np.uint32, (2, 3), [[0, 1, 2], [3, 4, 5]]),
        (np.float64, (3, 2), [[0, 3], [1, 4], [2, 5]]),
        (np.int16, (2,), [1, 2]),
        (np.float32, (0, 2), []),
    ]
    assert all(x.flags.writeable for x in state["arrays"])
    assert state["others"] == [(2, 3), varlib.device("cuda:1"), varlib.int8, {1}, {2: 2}]
    assert (state["model"]["weight"].item(), list(state["model"]._metadata)) == (0.25, [""])
    assert state["expanded"].tolist() == [[True, False]] * 3


@pytest.mark.parametrize(
    "value", [np.array([None]), np.str_("a"), np.zeros(1, "f4,f4"), np.clongdouble()]
)
def test_numpy_data_other_than_numbers_is_refused(value):
    with pytest.raises(CheckpointError, match=r"NumPy data of type .* only bools and numbers"):
        loaded(archive_of(pickle.dumps(value, 2)))


@pytest.mark.parametrize(
    ("opcodes", "message"),
    [
        (b"K\0K\1s", "applies SETITEM to a Variable"),
        (b"}V__class__\nNsb", "state that no Variable"),
        (b"q\x090c__builtin__\nset\nh\x09\x85R", "gives builtins.set the wrong arguments"),
        (b"0ctorch\nFloatStorage\n", "holds a class"),
        (b"0]ctorch\nuint16\n\x85a", "holds a class.*uint16"),
        (b"0ctorch\nFloatTensor\nK\x09\x85R", "gives torch.FloatTensor the wrong arguments"),
        (b"0c_codecs\nencode\nVa\nVidna\n\x86R", "bytes in the encoding 'idna'"),
        (b")R", "it calls a Variable"),
        (b")\x81", "makes an instance of a Variable"),
        (b"0ccollections\nOrderedDict\n)R}X\4\0\0\0keysNsb", "state that no OrderedDict"),
        (b"0\x82\1", "EXT1, which plain data does not need"),
        (b"0h\x09", "a value that it has not defined"),
        (b"00", "a value is missing"),
    ],
)
def test_a_pickle_can_only_build_plain_data(opcodes, message):
    """The opcodes come after those of one tensor."""
    storage = b"(Vstorage\nctorch\nByteStorage\nV0\nVcpu\nK\1tQ"
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"K\0K\1\x85K\1\x85\x89tR"

    def file_with(more):
        return torch_files.archive_of({"data.pkl": tensor + more + b".", "data/0": b"\5"})

    assert loaded(file_with(b"")).tolist() == [5]
    with pytest.raises(CheckpointError, match=message):
        loaded(file_with(opcodes))


@pytest.mark.parametrize("name", ["torch_rare.pt", "old_torch_state.pt"])
def test_both_formats_keep_identity_aliasing_attributes_and_types(name):
    assert get_unsafe_globals_in_checkpoint(DATA / name) == ["types.SimpleNamespace"]
    with pytest.raises(pickle.UnpicklingError, match=r"needs types\.SimpleNamespace"):
        varlib.load(DATA / name)
    state = loaded((DATA / name).read_bytes())
    weight, twin = state["tied"]
    state["column"].zero_()
    assert (type(weight), weight is twin, vars(weight)) == (nn.Parameter, True, {"decays": False})
    assert weight.tolist() == [[0, 0, 2], [3, 0, 5]]
    assert (type(state["buffer"]), vars(state["buffer"])) == (nn.Buffer, {"persistent": False})
    assert (state["model"]._metadata, state["options"].rate) == ({"": {"version": 1}}, 0.5)
    assert (state["empty"].shape, state["empty"].dtype) == ((0,), varlib.int8)
    assert state["others"] == [1 + 2j, bytearray(b"\xff"), {3}, varlib.strided, varlib.FloatTensor]


def test_unsigned_meta_and_bare_storages():
    state = loaded((DATA / "torch_rare.pt").read_bytes())
    assert [(x.dtype, x.tolist()) for x in state["unsigned"]] == [
        (varlib.int32, [1, 2**16 - 1]),
        (varlib.int64, [1, 2**32 - 1]),
        (varlib.int64, [1, 2**63 - 1]),
    ]
    assert (state["meta"].is_meta, state["meta"].stride()) == (True, (1, 3))
    assert (type(state["storage"]), state["storage"].nbytes()) == (varlib.Storage, 3)
    entries = torch_files.entries_of(DATA / "torch_rare.pt")
    too_large = {name: data.replace(b"\xff\x7f", b"\xff\xff") for name, data in entries.items()}
    with pytest.raises(CheckpointError, match=f"uint64 element {2**64 - 1}"):
        loaded(torch_files.archive_of(too_large))


def test_old_checkpoints_in_a_row():
    stream = io.BytesIO((data := (DATA / "old_torch_state.pt").read_bytes()) * 2)
    with varlib.serialization.safe_globals([(argparse.Namespace, "types.SimpleNamespace")]):
        for count in 1, 2:
            assert varlib.load(stream)["model"]["weight"].item() == 0.25
            assert stream.tell() == count * len(data)
    with pytest.raises(EOFError):
        varlib.load(stream)
    with pytest.raises(CheckpointError, match="several zip archives"):
        loaded((DATA / "torch_tagged.pt").read_bytes() * 2)


def old_file(opcodes):
    """Its one storage, "0", has the floats 1 to 4."""
    magic, version, machine = torch_files.parts_of_old_file()[:3]
    storage = (4).to_bytes(8, "little") + np.arange(1, 5, dtype="<f4").tobytes()
    return magic + version + machine + opcodes + b"." + pickle.dumps(["0"], 2) + storage


def old_storage(part=None):
    return b"(U\7storagectorch\nFloatStorage\nU\0010U\6cuda:0K\4" + literal(part) + b"tQ"


OLD_TENSOR = (
    b"ctorch._utils\n_rebuild_tensor\n(" + old_storage(("1", 1, 3)) + b"K\1K\2\x85K\1\x85tR"
)


@pytest.mark.parametrize(
    ("opcodes", "kind"),
    [
        (OLD_TENSOR, varlib.Tensor),
        (b"ctorch\nFloatTensor\n)R(" + old_storage() + b"K\2K\2\x85K\1\x85tb", varlib.Tensor),
        (b"ctorch.nn.parameter\nParameter\n" + OLD_TENSOR + b"\x85R(\x88\x89Ntb", nn.Parameter),
        (b"ctorch.nn.parameter\nParameter\n)\x81(" + OLD_TENSOR + b"NN\x88\x89tb", nn.Parameter),
    ],
)
def test_the_tensors_of_the_earliest_releases(opcodes, kind):
    x = loaded(old_file(opcodes), {"cuda:0": "cpu"})
    assert (type(x), x.tolist(), x.requires_grad) == (kind, [3, 4], kind is nn.Parameter)


def test_the_strings_and_ordered_dicts_of_python_2():
    data = old_file(b"ccollections\nOrderedDict\n]](U\2\xc3\xa9" + OLD_TENSOR + b"ea\x85R")
    for options, key in [
        ({}, "é"),
        ({"encoding": "latin1"}, "Ã©"),
        ({"encoding": "bytes"}, b"\xc3\xa9"),
    ]:
        state = varlib.load(io.BytesIO(data), "cpu", **options)
        assert (type(state), list(state)) == (collections.OrderedDict, [key])
    with pytest.raises(CheckpointError, match="not ascii"):
        varlib.load(io.BytesIO(data), "cpu", encoding="ascii")


def test_other_byte_order_compression_and_checksums():
    entries = torch_files.entries_of(DATA / "torch_tagged.pt")
    swapped = {"byteorder": b"big", "data/0": np.array([1, 2], ">f4").tobytes()}
    assert loaded(torch_files.archive_of(entries | swapped))[0].tolist() == [1, 2]
    assert loaded(torch_files.archive_of(entries, compressed=entries))[0].tolist() == [1, 1]
    data = torch_files.archive_of(entries).replace(entries["data/0"], bytes(8))
    with pytest.raises(CheckpointError, match="entry data/0 is damaged"):
        loaded(data)
    checksum = zlib.crc32(entries["data/0"]).to_bytes(4, "little")
    assert loaded(data.replace(checksum, bytes(4)))[0].tolist() == [0, 0]


def test_nothing_of_the_reader_outlives_the_call():
    gc.disable()
    try:
        reference = weakref.ref(varlib.load(DATA / "torch_tagged.pt")[0])
        assert reference() is None
    finally:
        gc.enable()
