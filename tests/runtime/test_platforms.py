"""What depends on the operating system is in one file, whose fallback needs only POSIX."""

import ctypes
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

SRC = Path(__file__).resolve().parents[2] / "src"
SYSTEM_FILE = SRC / "allocators" / "system.c"
COMPILER = shlex.split(os.environ.get("CC", "cc"))

# ISO C's and POSIX's, Python's and the compiler's. No header with a folder but one of POSIX's.
PORTABLE_HEADERS = (
    "assert complex ctype dlfcn errno float immintrin inttypes limits math pthread Python sched "
    "signal stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string structmember "
    r"sys/mman time sanitizer/\w+"
)
SPECIFIC_TO_A_SYSTEM = re.compile(
    r'__linux__|__APPLE__|__GLIBC__|_GNU_SOURCE|"/(?:proc|sys|dev)/'
    r"|\b(?:\w+_np|madvise|mremap|syscall|sched_[gs]etaffinity|getrandom|malloc_\w+)\("
    rf"|#include <(?!(?:{'|'.join(PORTABLE_HEADERS.split())})\.h>).*"
)


def test_only_one_file_knows_the_operating_system():
    found = {
        path: uses
        for path in SRC.rglob("*.[ch]")
        if (uses := SPECIFIC_TO_A_SYSTEM.findall(path.read_text(encoding="utf-8")))
    }
    assert found.pop(SYSTEM_FILE)
    assert not found


class StackBounds(ctypes.Structure):
    _fields_ = (("lowest", ctypes.c_void_p), ("nbytes", ctypes.c_size_t))


@pytest.mark.skipif(sys.platform != "linux", reason="the extension itself is built this way")
def test_the_fallback_for_other_systems_builds_and_works(tmp_path):
    path = tmp_path / "system.so"
    flags = ["-std=gnu11", "-Wall", "-Wextra", "-Werror", "-U__linux__", "-shared", "-fPIC"]
    subprocess.run([*COMPILER, *flags, f"-I{SRC}", SYSTEM_FILE, "-o", path], check=True)
    assert not re.findall(rb"madvise|malloc_trim|affinity|getattr_np|/sys/", path.read_bytes())

    system = ctypes.CDLL(str(path))
    system.system_allocate.argtypes = [ctypes.c_size_t]
    system.system_allocate.restype = ctypes.c_void_p
    system.system_stack_bounds.restype = StackBounds
    address = system.system_allocate(8 << 20)
    assert address and address % 64 == 0
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    assert system.system_core_count() == os.sysconf("SC_NPROCESSORS_ONLN")
    assert system.system_stack_bounds().nbytes == 0


# Compiled before system.c. The machine has 64 cores, and its files are in the current folder.
MOCK_MACHINE = """
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <unistd.h>
#define fopen(path, mode) fopen((path) + 1, mode)
#define sysconf(name) 64
#define sched_getaffinity(...) -1
"""


@pytest.fixture(scope="module")
def mocked_system(tmp_path_factory):
    folder = tmp_path_factory.mktemp("system")
    (folder / "mock.h").write_text(MOCK_MACHINE)
    flags = ["-w", "-shared", "-fPIC", f"-I{SRC}", "-include", folder / "mock.h"]
    subprocess.run([*COMPILER, *flags, SYSTEM_FILE, "-o", folder / "system.so"], check=True)
    return ctypes.CDLL(str(folder / "system.so"))


def version_1(group, quota):
    return {f"cpu/{group}/cpu.cfs_quota_us": quota, f"cpu/{group}/cpu.cfs_period_us": "100"}


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "max 100"}, 64),
        ("0::/\n", {"cpu.max": "250 100"}, 2),
        (None, {"cpu.max": "50 100"}, 1),
        ("0::/a/b:c d\n", {"a/cpu.max": "800 100", "a/b:c d/cpu.max": "300 100"}, 3),
        ("0::/a/b\n", {"a/cpu.max": "400 100", "a/b/cpu.max": "max 100", "c/cpu.max": "1 1"}, 4),
        ("2:cpu,cpuacct:/a/b\n0::/\n", version_1("a", "500") | version_1("a/b", "-1"), 5),
        ("3:cpuset:/x\n2:cpuacct,cpu:/a\n", version_1("a", "600") | version_1("x", "100"), 6),
        ("2:cpu:/docker/mounted-as-the-root\n", version_1(".", "700"), 7),
        (f"nonsense\n1:\n0::/{'a' * 5000}\n", {"cpu.max": "100 0"}, 64),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_the_least_quota_from_the_group_up_to_the_root_limits_the_cores(
    mocked_system, tmp_path, monkeypatch, groups, files, cores
):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    assert mocked_system.system_core_count() == cores
