"""Storages over files, and their slices, as the safetensors package uses them."""

import pytest

import varlib


@pytest.mark.parametrize("shared", [False, True])
def test_writes_through_a_slice_reach_only_a_shared_file(shared, tmp_path):
    (path := tmp_path / "file").write_bytes(bytes([9, 9, 1, 1, 2, 2, 9]))
    storage = varlib.Storage.from_file(path, shared, 7).untyped()
    x = varlib.asarray(storage[2:6], dtype=varlib.uint8).view(varlib.int16)
    assert x.tolist() == [257, 514]
    x[0] = 0
    assert (storage[2], storage[-1], path.read_bytes()[2]) == (0, 9, 0 if shared else 1)


def test_only_a_shared_file_is_made_or_lengthened(tmp_path):
    assert len(varlib.Storage.from_file(tmp_path / "file", True, 8)) == 8
    for name, nbytes in ("file", 9), ("file", -1), ("missing", 1):
        with pytest.raises(RuntimeError, match="from_file"):
            varlib.Storage.from_file(tmp_path / name, nbytes=nbytes)
    assert (tmp_path / "file").read_bytes() == bytes(8)


@pytest.mark.parametrize(
    ("index", "error"), [(4, IndexError), (slice(0, 4, 2), RuntimeError), ("a", TypeError)]
)
def test_a_bad_index_raises(index, error):
    with pytest.raises(error):
        varlib.Storage(4)[index]
