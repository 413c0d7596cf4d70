"""Small files and small states that stand for huge ones, and large ones that are within limits."""

import collections
import io
import json
import pickle
import sys
import zipfile

import pytest
from fuzz.checkpoints import file_of
from fuzz.oracles import saved
from fuzz.runner import cap_memory
from fuzz.torch_files import archive_of, literal, parts_of_old_file
from support import run_python

import varlib
from varlib.serialization import CheckpointError, _safetensors


def loaded(data):
    return varlib.load(io.BytesIO(data))


def nested(depth, wrap, innermost=0):
    for _ in range(depth):
        innermost = wrap(innermost)
    return innermost


def with_tree(text):
    return file_of({"__metadata__": {"varlib.format": "1", "varlib.tree": text}}, b"")


def chain(link, count, *more):
    """A list in which each value refers to the one before."""
    return with_tree(json.dumps(["list", ["tuple"], *map(link, range(1, count + 1)), *more]))


def old_file_with_storage_of(length):
    state = b"(Vstorage\nctorch\nByteStorage\nV0\nVcpu\n" + literal(length) + b"NtQ."
    parts = [*parts_of_old_file()[:3], state, pickle.dumps(["0"]), length.to_bytes(8, "little")]
    return b"".join(parts)


def with_pickle(*parts):
    return archive_of({"data.pkl": b"".join([b"\x80\x02", *parts, b"."])})


def overstated(data):
    """The archive's directory says that its last entry has nearly 4 GiB."""
    sizes = data.rindex(b"PK\x01\x02") + 20
    return data[:sizes] + b"\xf0\xff\xff\xff" * 2 + data[sizes + 8 :]


def swelling():
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", bytes(10**6))
    return stream.getvalue()


def refuse_all():
    cap_memory(100 * 2**20)
    sys.setrecursionlimit(10**7)  # so that only the readers' own limits protect the C stack
    for state in (
        ["x" * 10**6] * 10**6,
        [{key: 0} for key in [("x" * 10**6,)] * 1000],
    ):
        with pytest.raises(ValueError, match=r"save: .* a header can have 100000000"):
            saved(state)

    def called_often(function, argument):
        return with_pickle(b"(c", function, b"\nq\0", literal(argument), b"q\1", b"h\0h\1R" * 9999)

    huge_shape = {"dtype": "U8", "shape": [2**62] * 100_000, "data_offsets": [0, 0]}
    huge_tensor = {"dtype": "U8", "shape": [2**62], "data_offsets": [0, 2**62]}
    for message, data in [
        ("header .* nests more than 100", (10**6).to_bytes(8, "little") + b"{" + b"[" * 10**6),
        ("tree .* nests more than 100", with_tree("[" * 10**6)),
        ("tree .* nests more than 100", with_tree('["list",' * 101 + "0" + "]" * 101)),
        ("tree .* nests more than 100", chain(lambda i: ["deque", None, ["ref", i]], 1000)),
        ("repeats", chain(lambda i: ["tuple", ["ref", i], ["ref", i]], 60, ["set", ["ref", 60]])),
        ("has 4611686018427387904 bytes", (2**62).to_bytes(8, "little") + b"{}"),
        ("should have 4611686018427387904 bytes", file_of({"x": huge_tensor}, b"")),
        ("cut short", old_file_with_storage_of(2**62)),
        ("do not agree", file_of({"x": huge_shape}, b"")),
        ("is compressed", swelling()),
        ("claim more bytes than the file has", overstated(with_pickle(b"N"))),
        ("repeats", called_often(b"__builtin__\nset", (list(range(10_000)),))),
        ("repeats", called_often(b"collections\nCounter", (dict.fromkeys(range(10_000)),))),
        ("repeats", called_often(b"torch\nSize", (tuple(range(10_000)),))),
        ("repeats", called_often(b"_codecs\nencode", ("x" * 10**6, "latin1"))),
        ("repeats", with_pickle(b"})", b"q\0h\0\x86" * 60, b"Ns")),  # a key with 2**60 parts
        ("repeats", with_pickle(b"}", literal((0,) * 10_000), b"q\0Ns", b"h\0Ns" * 9999)),
    ]:
        with pytest.raises(CheckpointError, match=message):
            loaded(data)


def test_past_a_limit_the_refusal_needs_little_memory():
    run_python(f"import {__name__} as tests; tests.refuse_all()")


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: {'"[\\': x}, lambda x: (x, "]]")])
def test_the_deepest_state_that_can_be_saved_can_be_loaded(wrap):
    state = nested(100, wrap, varlib.ones(1))
    assert repr(loaded(saved(state))) == repr(state)
    with pytest.raises(ValueError, match="nests more than 100 deep"):
        saved(wrap(state))


@pytest.mark.parametrize(
    "item", [0, 2**200, 1.0, None, "", b"abc", set(), {0: 0}, varlib.int8, varlib.device("cpu")]
)
def test_a_header_of_exactly_the_limit_is_written_and_read(item, monkeypatch):
    state = [[item] * 30] * 30
    length = len(data := saved(state)) - 8
    monkeypatch.setattr(_safetensors, "MAX_HEADER_BYTES", length)
    assert loaded(saved(state)) == state
    monkeypatch.setattr(_safetensors, "MAX_HEADER_BYTES", length - 1)
    with pytest.raises(ValueError, match="a header can have"):
        saved(state)
    with pytest.raises(CheckpointError, match=f"has {length} bytes, and the limit is"):
        loaded(data)


def test_a_shared_container_is_written_once_but_nests_wherever_it_is_used():
    state = loaded(data := saved(nested(60, lambda inner: [inner, inner])))
    assert state[0] is state[1] and len(data) < 2000
    deep = nested(60, lambda inner: [inner])
    with pytest.raises(ValueError, match="nests more than 100 deep"):
        saved([deep, nested(40, lambda inner: [inner], deep)])


def test_a_long_key_can_be_used_any_number_of_times():
    state = [{key: 0} for key in [(0,) * 1000] * 300]
    assert loaded(saved(state)) == state


def test_long_names_are_counted_as_they_are_made(monkeypatch):
    monkeypatch.setattr(_safetensors, "MAX_HEADER_BYTES", 50_000)
    with pytest.raises(ValueError, match=r"needs 500\d\d bytes or more"):
        saved({"x" * 10_000: [varlib.ones(1) for _ in range(100)]})


def test_ordinary_sharing_in_a_pickle_is_far_from_the_limit():
    key = ("layer", (1, 2, 3), "x" * 100)
    rows = [collections.OrderedDict({key: 1, "a long name " * 50: {key}}) for _ in range(3000)]
    rows.append(rows)
    state = loaded(archive_of({"data.pkl": pickle.dumps(rows, 2)}))
    assert state[-1] is state and state[:-1] == rows[:-1]
