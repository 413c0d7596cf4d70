"""Half and complex data in pickles and checkpoints, fresh and as stored in data/."""

import copy
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from fuzz.oracles import loaded

import varlib
from varlib.serialization import CheckpointError

DATA = Path(__file__).parents[1] / "data"


def every_dtype(lib=varlib):
    """What the files in data/ with "dtypes" in their names hold. PyTorch wrote one."""
    reals = lib.tensor([[1.5, -2.25], [256.0, 2.0**-14]])
    numbers = lib.tensor([[1.5 - 2j, 3j], [0.1, -1 - 1j]], dtype=lib.complex128)
    state = {"float16": reals.half(), "bfloat16": reals.bfloat16()}
    state |= {"complex64": numbers.cfloat(), "complex128": numbers}
    state |= {f"{name}.T": x.T for name, x in state.items()}
    return state | {
        "one": numbers[0, 0].clone(),
        "none": numbers[:0].clone(),
        "conj": numbers.conj(),
    }


def saved(state):
    varlib.save(state, file := io.BytesIO())
    return file.getvalue()


COPIES = {
    "deepcopy": lambda: copy.deepcopy(every_dtype()),
    "pickle": lambda: pickle.loads(pickle.dumps(every_dtype())),
    "checkpoint": lambda: loaded(saved(every_dtype())),
    "stored pickle": lambda: pickle.loads((DATA / "v1_dtypes.pickle").read_bytes()),
    "stored checkpoint": lambda: varlib.load(DATA / "v2_dtypes.checkpoint"),
    "from PyTorch": lambda: varlib.load(DATA / "torch_dtypes.pt"),
}


@pytest.mark.parametrize("way", COPIES)
def test_dtypes_values_and_views_are_kept(way):
    state = COPIES[way]()
    varlib.testing.assert_close(state, every_dtype(), rtol=0, atol=0)
    for name in "float16", "bfloat16", "complex64", "complex128":
        state[name].zero_()
        assert state[f"{name}.T"].tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("dtype", [varlib.half, varlib.bfloat16, varlib.cfloat, varlib.cdouble])
def test_a_mapped_file_lends_its_bytes(dtype, tmp_path):
    x = varlib.arange(1024).to(dtype)
    varlib.save(x, tmp_path / "file")
    y = varlib.load(tmp_path / "file", mmap=True)
    assert y.is_cow() and (y.dtype, y.tolist()) == (dtype, x.tolist())


def test_numpy_values_come_back():
    state = [np.array([1 - 2j]), np.complex64(3j), np.array([0.5], np.float16)]
    assert repr(loaded(saved(state))) == repr(state)


def test_complex128_is_stored_as_pairs_that_other_tools_can_read():
    data = saved({"z": varlib.tensor([1 - 2j], dtype=varlib.complex128)})
    header = json.loads(data[8:-16])
    assert header["z"] == {"dtype": "F64", "shape": [1, 2], "data_offsets": [0, 16]}
    assert np.frombuffer(data[-16:], "<f8").tolist() == [1, -2]
    with pytest.raises(CheckpointError, match="'z' should hold pairs of float64"):
        loaded(data.replace(b"[1,2]", b"[2,1]"))


def test_each_part_of_a_complex_number_has_its_bytes_swapped():
    storage = varlib._unpickle(1, "storage", np.array([1 - 2j], ">c8").tobytes(), 8, "big", "cpu")
    z = varlib._unpickle(1, "variable", storage, "complex64", (1,), (1,), False, False, None)
    assert z.tolist() == [1 - 2j]
