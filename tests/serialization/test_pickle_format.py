"""The streams themselves: stored samples, other byte orders, and damage."""

import io
import operator
import pickle
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import varlib

SAMPLES = Path(__file__).parents[1] / "data"


class Call:
    """Pickles as a call, so that a test can write any record."""

    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


def storage_record(payload=bytes(24), nbytes=24, order="little", device="cpu", version=1):
    return Call(varlib._unpickle, version, "storage", payload, nbytes, order, device)


def variable_record(version=1, **changes):
    fields = {"storage": storage_record(), "dtype": "float32", "size": (2, 3), "stride": (3, 1)}
    fields |= {"requires_grad": False, "volatile": False, "cls": None}
    return Call(varlib._unpickle, version, "variable", *(fields | changes).values())


def extras_record(extras):
    return Call(varlib._unpickle_extras, variable_record(), extras)


def load(record):
    return pickle.loads(pickle.dumps(record))


class Tagged(varlib.Variable):
    __slots__ = ("unit",)


def halve_grad(x):
    x.grad /= 2


class StrictUnpickler(pickle.Unpickler):
    """Allows the globals that the format documents, and those of the samples' own contents."""

    def find_class(self, module, name):
        return {
            ("varlib", "_unpickle"): varlib._unpickle,
            ("varlib", "_unpickle_extras"): varlib._unpickle_extras,
            ("_codecs", "encode"): str.encode,  # how protocols 0 to 2 spell bytes
            ("__builtin__", "bytes"): bytes,
            ("_operator", "neg"): varlib.neg,
            ("test_pickle_format", "Tagged"): Tagged,  # as the stored streams have it
            ("test_pickle_format", "halve_grad"): halve_grad,
            (Tagged.__module__, "Tagged"): Tagged,
        }[module, name]


def sample():
    """What the files in tests/data hold. Never rewrite those: add files for a new version."""
    weight = Tagged(varlib.tensor([[1.5, -2, 3], [4, 5, 6]]), requires_grad=True)
    weight.grad, weight.unit, weight.me = varlib.full((2, 3), 0.25), "kg", weight
    weight.register_hook(operator.neg)
    dtypes = ["bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64"]
    return {
        "weight": weight,
        "alias": weight.detach().T,
        "expanded": weight.detach()[:, 1].expand(2, 2),
        "dtypes": {name: varlib.tensor([0, 1, 100]).to(getattr(varlib, name)) for name in dtypes},
        "volatile": varlib.Variable(varlib.tensor(7), volatile=True),
        "empty": varlib.ones(0, 3),
        "meta": varlib.empty(1000, 1000, device="meta"),
        "large": varlib.arange(512, dtype=varlib.int16),
    }


def check_sample(loaded):
    weight = loaded["weight"]
    assert (type(weight), weight.unit, weight.tolist()) == (Tagged, "kg", [[1.5, -2, 3], [4, 5, 6]])
    assert weight.me is weight and weight.untyped_storage() is loaded["alias"].untyped_storage()
    weight.sum().backward()
    assert weight.grad.tolist() == [[-0.75] * 3] * 2
    assert loaded["alias"].tolist() == [[1.5, 4], [-2, 5], [3, 6]]
    assert loaded["expanded"].tolist() == [[-2, 5], [-2, 5]]
    assert len(loaded["dtypes"]) == 8
    for name, x in loaded["dtypes"].items():
        assert x.dtype == getattr(varlib, name)
        assert x.tolist() == [0, 1, 1 if name == "bool" else 100]
    assert loaded["volatile"].volatile and loaded["volatile"].item() == 7
    assert loaded["empty"].shape == (0, 3)
    assert loaded["meta"].is_meta and loaded["meta"].shape == (1000, 1000)
    assert loaded["large"].tolist() == list(range(512))


@pytest.mark.parametrize("name", ["protocol2", "protocol4", "protocol5", "out_of_band"])
def test_stored_streams_of_version_1_load(name):
    stream = (SAMPLES / f"v1_{name}.pickle").read_bytes()
    buffers = [struct.pack("<512h", *range(512))] if name == "out_of_band" else []
    check_sample(StrictUnpickler(io.BytesIO(stream), buffers=buffers).load())


def test_a_stored_stream_with_a_hook_that_follows_accumulation_loads():
    """It holds tensor([1., 2.], requires_grad=True), whose hook is halve_grad."""
    weight = StrictUnpickler(io.BytesIO((SAMPLES / "v1_hooked.pickle").read_bytes())).load()
    (weight * weight).sum().backward()
    assert weight.grad.tolist() == [1, 2]


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_new_streams_name_only_the_documented_globals(protocol):
    check_sample(StrictUnpickler(io.BytesIO(pickle.dumps(sample(), protocol))).load())


@pytest.mark.parametrize("count", [6, 1200])
@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64", "float32", "float64"])
def test_either_byte_order_is_read_and_aliases_are_swapped_once(dtype, order, count):
    values = np.arange(count).astype(dtype)
    payload = values.astype(values.dtype.newbyteorder(order)).tobytes()
    storage = storage_record(payload, len(payload), order)
    records = [
        variable_record(storage=storage, dtype=dtype, size=(count,), stride=(1,)) for _ in range(2)
    ]
    first, second = load(records)
    assert first.tolist() == second.tolist() == load(first).tolist() == values.tolist()


DAMAGE = {
    "should have 24 bytes, but its buffer has 20": storage_record(bytes(20)),
    "should have 24 bytes, but its buffer has 28": storage_record(bytes(28)),
    "should have 1099511627776 bytes": storage_record(nbytes=2**40),
    "cannot have -1 bytes": storage_record(None, -1, device="meta"),
    "storage record is malformed: .*too": storage_record(nbytes=2**70),
    "storage record is malformed: .*NoneType": storage_record(None),
    "storage record is malformed: .*'str'": storage_record("text"),
    "storage record is malformed: .*2 given": Call(varlib._unpickle, 1, "storage"),
    "meta storage cannot have a buffer": storage_record(device="meta"),
    "unknown byte order 'middle'": storage_record(order="middle"),
    "'abacus' names no device": storage_record(device="abacus"),
    "'cuda:x' names no device": storage_record(device="cuda:x"),
    "version is 2, but this varlib reads 1 to 1; upgrade": storage_record(version=2),
    "version is 3, .*upgrade": Call(varlib._unpickle, 3, {"new": "fields"}),
    "version is 0": variable_record(version=0),
    f"version is {2**70}": variable_record(version=2**70),
    "no format version": variable_record(version="1"),
    "record has no format version": Call(varlib._unpickle),
    "unknown kind of record 'graph'": Call(varlib._unpickle, 1, "graph"),
    "unknown kind of record None": Call(varlib._unpickle, 1),
    "unknown dtype 'float8'": variable_record(dtype="float8"),
    "float64 elements .* within 24 bytes": variable_record(dtype="float64"),
    r"shape \[3, 3\] .* do not lie within": variable_record(size=(3, 3)),
    r"shape \[1099511627776, 3\] .* do not lie within": variable_record(size=(2**40, 3)),
    r"strides \[4, 1\] do not lie within": variable_record(stride=(4, 1)),
    r"strides \[3, -1\] do not lie within": variable_record(stride=(3, -1)),
    r"strides \[1\] do not lie within": variable_record(stride=(1,)),
    r"strides \[3, 4611686018427387904\]": variable_record(stride=(3, 2**62)),
    "negative size": variable_record(size=(-2, 3)),
    "overflows 64 bits": variable_record(size=(2**40, 2**40), stride=(0, 0)),
    "sizes must be integers": variable_record(size=(2.0, 3)),
    "variable record is malformed: .*65": variable_record(size=(1,) * 65, stride=(1,) * 65),
    "variable record is malformed: .*bits": variable_record(size=(2**70, 1)),
    "must be varlib.Storage, not bytes": variable_record(storage=bytes(24)),
    "must be bool, not int": variable_record(requires_grad=1),
    "malformed: .*volatile": variable_record(requires_grad=True, volatile=True),
    "malformed: .*int32": variable_record(dtype="int32", requires_grad=True),
    "dict'> is not a subclass of Variable": variable_record(cls=dict),
    "5 is not a subclass of Variable": variable_record(cls=5),
    "cannot take extras from a list": extras_record([]),
    "unknown extra 'colour'": extras_record({"colour": 1}),
    "grad must be a Variable, not int": extras_record({"grad": 1}),
    r"gradient is .* shape \[5\]": extras_record({"grad": varlib.ones(5)}),
    r"hooks must be \(key, hook\) pairs": extras_record({"hooks": [1]}),
    "keys that can be hashed": extras_record({"hooks": [([], abs)]}),
    "cannot have the slot 'shape'": extras_record({"slots": {"shape": (6,)}}),
    "cannot have the slot 1": extras_record({"slots": {1: 1}}),
    "storage record is malformed: .*surrogates": storage_record(device="\ud800"),
}


def test_the_undamaged_records_load():
    assert load(variable_record()).tolist() == [[0] * 3] * 2
    assert load(extras_record({"attributes": {"a": 1}})) is None


@pytest.mark.parametrize("message", DAMAGE)
def test_an_inconsistent_record_is_refused_before_anything_large_is_allocated(message):
    stream = pickle.dumps(DAMAGE[message])
    tracemalloc.start()
    try:
        with pytest.raises(RuntimeError, match=f"^unpickle: .*{message}"):
            pickle.loads(stream)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_huge_expanded_shape_allocates_nothing():
    x = load(variable_record(size=(2**40, 3), stride=(0, 1)))
    assert x.shape == (2**40, 3) and x.untyped_storage().nbytes() == 24


def test_every_truncation_is_an_error():
    stream = pickle.dumps(sample(), 4)
    for length in range(len(stream)):
        with pytest.raises((pickle.UnpicklingError, EOFError)):
            pickle.loads(stream[:length])


def test_missing_short_and_scattered_buffers():
    stream = pickle.dumps(varlib.ones(1000), 5, buffer_callback=lambda buffer: None)
    with pytest.raises(pickle.UnpicklingError, match="buffers"):
        pickle.loads(stream, buffers=[])
    with pytest.raises(RuntimeError, match="should have 4000 bytes, but its buffer has 3999"):
        pickle.loads(stream, buffers=[bytes(3999)])
    with pytest.raises(RuntimeError, match=r"malformed: .*contiguous"):
        pickle.loads(stream, buffers=[memoryview(bytes(8000))[::2]])
