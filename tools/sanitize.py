"""Runs Python with the extension built for AddressSanitizer and UBSan.

    python tools/sanitize.py -m pytest tests/memory/test_pool.py
    python tools/sanitize.py script.py --its-option

All arguments go to Python; with none it only builds. A report from any process, however deep among
the children, is printed at the end and fails the run. So does memory that the extension allocated
in the first process and lost. Options in ASAN_OPTIONS override ours.
"""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from instrumented import ROOT, build, compiler, environment_for

FOLDER = ROOT / "build" / "sanitize"
FLAGS = [
    "-O1",
    "-UNDEBUG",  # Python's own macros then check their arguments
    "-fno-omit-frame-pointer",
    "-fsanitize=address,undefined",
    "-fno-sanitize=null,object-size",  # ASan reports these anyway, and the build is a third quicker
    "-fno-sanitize-recover=all",
    # As a shared library beside libasan, gcc's libubsan ignores log_path.
    "-static-libubsan",
    "-Wl,--exclude-libs,libubsan.a",
]
ASAN_OPTIONS = [
    "leak_check_at_exit=0",  # see check_for_leaks in instrumented/startup
    "allocator_may_return_null=1",  # a refused request is a MemoryError, as without the checker
    "max_allocation_size_mb=8192",
    "malloc_context_size=12",
    "intercept_tls_get_addr=0",  # gcc 12 can misjudge a thread's block, and crash in the leak check
]
REFUSED_REQUEST = re.compile(r"==\d+==WARNING: AddressSanitizer failed to allocate .*\n")
LEAK_REPORT = re.compile(r"\n=+\n==\d+==ERROR: LeakSanitizer: detected.*?SUMMARY: .*?\n", re.DOTALL)
# Python and other libraries lose memory too. Ours was asked for by src/, at most a few calls up.
# Where Python keeps no frame pointers, the trace of an object that we had it make may end too soon.
OUR_LEAK = re.compile(r"Direct leak of .*\n(?: +#.*\n){1,4} +#.* src/.*\n(?: +#.*\n)*")


def library(name: str) -> str:
    path = subprocess.check_output([*compiler(), f"-print-file-name={name}"], text=True).strip()
    if not os.path.isabs(path):
        sys.exit(f"{compiler()[-1]} has no {name}: the sanitizers need gcc and its libraries")
    return path


def library_path() -> str:
    """ASan's dlopen ignores the caller's own search path, by which NVRTC finds its other half."""
    nvidia = importlib.util.find_spec("nvidia")
    packages = (nvidia and nvidia.submodule_search_locations) or []
    halves = [file for at in packages for file in Path(at).glob("*/lib/libnvrtc-builtins.so*")]
    folders = [os.environ.get("LD_LIBRARY_PATH"), *(str(file.parent) for file in halves)]
    return os.pathsep.join(filter(None, folders))


def sanitizer_settings(log: Path) -> dict[str, str]:
    def options(name: str, ours: list[str]) -> str:
        return ":".join([*ours, f"log_path='{log}'", os.environ.get(name, "")])

    return {
        # ASan looks for the C++ runtime at start-up, and NVRTC and PyTorch throw exceptions.
        "LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so.6')}",
        "LD_LIBRARY_PATH": library_path(),
        "PYTHONMALLOC": "malloc",  # Python's own pools would hide errors too
        "ASAN_OPTIONS": options("ASAN_OPTIONS", ASAN_OPTIONS),
        "LSAN_OPTIONS": options("LSAN_OPTIONS", ["use_poisoned=1"]),  # free lists run through those
        "VARLIB_CHECK_LEAKS": "1",
        "UBSAN_OPTIONS": options("UBSAN_OPTIONS", ["print_stacktrace=1"]),
    }


def findings(log: str) -> str:
    log = REFUSED_REQUEST.sub("", log)
    return LEAK_REPORT.sub(lambda leaks: "\n".join(OUR_LEAK.findall(leaks[0])), log).strip()


def run(arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="varlib-sanitize-") as logs:
        environment = environment_for(FOLDER) | sanitizer_settings(Path(logs, "report"))
        status = subprocess.call([sys.executable, *arguments], env=environment)
        texts = [path.read_text(errors="replace") for path in sorted(Path(logs).iterdir())]
    reports = [report for text in texts if (report := findings(text))]
    if reports:
        print(*reports, f"{len(reports)} sanitizer report(s)", sep="\n", file=sys.stderr)
    return status or int(bool(reports))


if __name__ == "__main__":
    build(FOLDER, FLAGS)
    sys.exit(run(sys.argv[1:]) if sys.argv[1:] else 0)
