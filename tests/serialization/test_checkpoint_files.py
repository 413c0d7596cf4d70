"""How save and load treat paths and streams."""

import errno
import gzip
import io
import os
import struct
import sys
import tempfile

import pytest
from fuzz.oracles import loaded, saved
from support import run_python

import varlib
from varlib.serialization import CheckpointError

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's files")


@pytest.fixture
def path(tmp_path):
    varlib.save("old", tmp_path / "file")
    return tmp_path / "file"


def failing(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


def test_a_full_disk_leaves_the_old_file_and_no_other(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    with pytest.raises(OSError, match="No space"):
        varlib.save("new", path)
    assert (varlib.load(path), list(path.parent.iterdir())) == ("old", [path])


def test_dying_in_the_middle_leaves_the_old_file(path):
    run_python(f"""
import os, varlib
varlib.serialization._elements.encode = lambda tensor: os._exit(0)
varlib.save(varlib.ones(5), {str(path)!r})
raise SystemExit("save did not write elements")
""")
    assert varlib.load(path) == "old"


def test_saving_through_a_link_keeps_the_link_and_the_permissions(tmp_path):
    (real := tmp_path / "real").write_bytes(b"old")
    real.chmod(0o640)
    (link := tmp_path / "link").symlink_to(real)
    varlib.save(1, link)
    assert (link.is_symlink(), varlib.load(real), real.stat().st_mode & 0o777) == (True, 1, 0o640)


def test_a_new_file_follows_the_umask_even_behind_a_dangling_link(tmp_path):
    (link := tmp_path / "link").symlink_to("new")
    before = os.umask(0o027)
    try:
        varlib.save(1, link)
    finally:
        os.umask(before)
    assert (link.is_symlink(), (tmp_path / "new").stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.parametrize("ending", ["file/", "new/", "file/.", "", "absent/file"])
def test_a_path_that_names_no_file_is_refused(path, ending):
    with pytest.raises(OSError, match=r"save: .*folder"):
        varlib.save("new", f"{path.parent}/{ending}")
    with pytest.raises(OSError):
        varlib.load(f"{path.parent}/{ending}")
    assert (varlib.load(path), list(path.parent.iterdir())) == ("old", [path])


def access_list(user):
    """Lets one more user read. The entries are a tag, permissions and an id."""
    entries = [(1, 6, -1), (2, 4, user), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@on_linux
@pytest.mark.parametrize("has_list", [False, True])
def test_a_replacement_has_the_owner_and_the_extended_attributes(path, has_list):
    def facts():
        status = path.stat()
        attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
        return status.st_uid, status.st_gid, status.st_mode, attributes

    try:
        os.setxattr(path, "user.run", b"7")
        os.setxattr(path.parent, "system.posix_acl_default", access_list(1234))
        if has_list:
            os.setxattr(path, "system.posix_acl_access", access_list(4321))
    except OSError:
        pytest.skip("the file system has no extended attributes")
    if os.getuid() == 0:
        os.chown(path, 4321, 4322)
    before, inode = facts(), path.stat().st_ino
    varlib.save("new", path)
    assert (facts(), varlib.load(path)) == (before, "new") and path.stat().st_ino != inode


@on_linux
def test_permissions_hold_for_an_ordinary_user():
    run_python("""
import os, pathlib, shutil, tempfile, varlib
folder = pathlib.Path(tempfile.mkdtemp())
(closed := folder / "closed").mkdir()
best, inside, theirs = folder / "best", closed / "inside", folder / "theirs"
for path in best, inside, theirs:
    varlib.save("old", path)
    path.chmod(0o444 if path is best else 0o666)
closed.chmod(0o555)
folder.chmod(0o777)
user = os.getuid()
os.seteuid(user or 65534)
try:
    varlib.save("new", best)
except PermissionError:
    varlib.save("new", inside)
    varlib.save("new", theirs)
finally:
    os.seteuid(user)
found = [varlib.load(path) for path in (best, inside, theirs)], theirs.stat().st_uid
names = sorted(os.listdir(folder))
closed.chmod(0o755)
shutil.rmtree(folder)
assert (found, names) == ((["old", "new", "new"], user), ["best", "closed", "theirs"]), found
""")


@pytest.mark.parametrize("state", ["", "longer" * 100])
def test_hard_links_see_the_new_state(path, state):
    os.link(path, twin := path.with_name("twin"))
    varlib.save(state, path)
    assert (varlib.load(twin), twin.read_bytes()) == (state, saved(state))


def test_a_file_that_cannot_be_renamed_over_is_written_in_place(path, monkeypatch):
    monkeypatch.setattr(os, "replace", failing(errno.EBUSY))  # as a container's mounted file is
    varlib.save(varlib.ones(2), path)
    assert (varlib.load(path).tolist(), list(path.parent.iterdir())) == ([1, 1], [path])


def test_a_failure_in_place_leaves_the_old_state_or_none_but_never_a_mixture(path, monkeypatch):
    def fail_after(count):
        steps = iter([lambda _: None] * count + [failing(errno.ENOSPC)])
        monkeypatch.setattr(os, "fsync", lambda descriptor: next(steps)(descriptor))
        with pytest.raises(OSError, match="No space"):
            varlib.save(varlib.ones(100), path)

    os.link(path, path.with_name("twin"))
    fail_after(0)
    assert varlib.load(path) == "old"
    fail_after(2)
    with pytest.raises(CheckpointError, match="not a checkpoint"):
        varlib.load(path)


def test_whoever_holds_an_empty_file_open_sees_the_state():
    with tempfile.NamedTemporaryFile() as file:
        varlib.save("new", file.name)
        assert varlib.load(file) == "new"


@on_linux
def test_special_files_are_written_to_and_stay(path):
    os.mkfifo(fifo := path.with_name("fifo"))
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        varlib.save("piped", fifo)
        assert (varlib.load(reader), fifo.is_fifo()) == ("piped", True)
    with open(path, "rb") as held:
        varlib.save("new", f"/dev/fd/{held.fileno()}")
        assert varlib.load(held) == "new"


class Trickle(io.RawIOBase):
    """Takes and gives a few bytes at a time, and cannot seek."""

    def __init__(self, data=b""):
        self.data = bytearray(data)

    def write(self, chunk):
        self.data += (part := bytes(chunk[:7]))
        return len(part)

    def read(self, count):
        part, self.data = self.data[: min(count, 5)], self.data[min(count, 5) :]
        return bytes(part)


def test_checkpoints_in_a_row_survive_short_writes_and_reads():
    varlib.save(varlib.arange(50.0), stream := Trickle())
    varlib.save("second", stream)
    assert (varlib.load(stream).sum().item(), varlib.load(stream)) == (1225, "second")
    with pytest.raises(EOFError):
        varlib.load(stream)


@pytest.mark.parametrize("answer", [None, 0])
def test_a_stream_that_takes_nothing_is_an_error(answer):
    (stream := Trickle()).write = lambda chunk: answer
    with pytest.raises(BlockingIOError):
        varlib.save(1, stream)


def test_the_errors_of_a_stream_are_not_taken_for_damage():
    stream = Trickle(saved("state"))
    stream.read = lambda n: Trickle.read(stream, n) if stream.data[50:] else failing(errno.EIO)()
    with pytest.raises(OSError, match="Input/output"):
        varlib.load(stream)


def test_an_open_file_is_flushed_and_a_path_must_hold_one_checkpoint(path):
    with open(path, "wb") as stream:
        varlib.save("new", stream)
        assert varlib.load(path) == "new"
        varlib.save("more", stream)
    with pytest.raises(CheckpointError, match="several checkpoints"):
        varlib.load(path)


def test_compressed_streams_work_and_text_streams_do_not(path):
    with gzip.open(path, "wb") as stream:
        varlib.save(varlib.ones(3), stream)
    with gzip.open(path) as stream:
        assert varlib.load(stream).tolist() == [1, 1, 1]
    with open(path) as stream, pytest.raises(TypeError, match="binary file"):
        varlib.load(stream)


def test_mmap_borrows_the_file_and_never_writes_to_it(path):
    varlib.save([varlib.ones(1001), varlib.ones(1000)], path)
    before = varlib.memory.stats()["allocated_bytes.all.current"]
    odd, even = varlib.load(path, mmap=True)
    assert varlib.memory.stats()["allocated_bytes.all.current"] - before < 1000
    odd += 1
    assert [x.sum().item() for x in (odd, *varlib.load(path))] == [2002, 1001, 1000]
    varlib.save(varlib.zeros(5000), path)
    assert even.sum().item() == 1000

    mapped = varlib.load(path, mmap=True)
    os.link(path, path.with_name("twin"))
    with pytest.raises(RuntimeError, match="still use it"):
        varlib.save(1, path)
    del mapped
    varlib.save(1, path)


@pytest.mark.parametrize(
    "option",
    [
        {"pickle_module": gzip},
        {"_use_new_zipfile_serialization": False},
        {"_disable_byteorder_record": True},
    ],
)
def test_save_refuses_to_choose_among_pytorchs_formats(option):
    with pytest.raises(ValueError, match=f"leave out {next(iter(option))}"):
        varlib.save(1, io.BytesIO(), **option)


def test_every_pickle_protocol_gives_the_same_file():
    streams = {protocol: io.BytesIO() for protocol in (-1, 2, 4, 5)}
    for protocol, stream in streams.items():
        varlib.save({"w": varlib.ones(2)}, stream, pickle_protocol=protocol)
    assert len({stream.getvalue() for stream in streams.values()}) == 1
    with pytest.raises(ValueError, match="no pickle_protocol 99"):
        varlib.save(1, io.BytesIO(), pickle_protocol=99)


@pytest.mark.parametrize(
    ("option", "error"),
    [
        ({"pickle_module": gzip}, RuntimeError),
        ({"mmap": True}, ValueError),
        ({"encoding": "none"}, LookupError),
        ({"map_location": varlib.float64}, TypeError),
        ({"map_location": {"cuda:0": None}}, TypeError),
        ({"map_location": "nowhere"}, RuntimeError),
        ({"map_location": lambda x, _: "cpu"}, TypeError),
        ({"map_location": lambda x, _: x[:1]}, ValueError),
        ({"map_location": lambda x, _: 1 / 0}, ZeroDivisionError),
    ],
)
def test_load_refuses_what_it_cannot_honour(option, error):
    with pytest.raises(error) as caught:
        varlib.load(io.BytesIO(saved(varlib.ones(2))), **option)
    assert caught.type is error


def test_a_function_places_each_storage_once():
    x, calls = varlib.arange(4.0), []
    whole, part = loaded(saved([x, x[2:]]), lambda v, at: calls.append(at) or v.double())
    whole += 1
    assert (calls, part.dtype, part.tolist()) == (["cpu"], varlib.float64, [3, 4])
