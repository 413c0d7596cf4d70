"""Builds the C extension. Everything else about the package is in pyproject.toml."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

if os.name != "posix":
    sys.exit("varlib needs a POSIX system with gcc or clang. On Windows, try WSL.")

# None of these changes a value. The compiler fuses no multiply-adds, since it might do so in a
# loop's body and not in its tail; code that wants them asks for them. Giving up errno and
# floating-point traps is what lets loops be vectorized. Debugging information beyond line numbers
# would take a third of the build's time.
FLAGS = [
    "-std=gnu11",
    "-O3",
    "-g1",
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",  # ops and jobs leave out the fields that are zero
    "-fwrapv",
    "-fvisibility=hidden",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
]
LIBRARIES = ["m", "pthread"]
if sys.platform == "linux":
    FLAGS.append("-fno-plt")  # one jump fewer in each call to Python
    LIBRARIES.append("dl")  # apart from libc before glibc 2.34

# For example -Werror, or -fsanitize=address. They reach the linker too.
EXTRA_FLAGS = shlex.split(os.environ.get("VARLIB_CFLAGS", ""))
# Instrumented builds keep their objects apart, so that they leave the ordinary ones current.
OBJECTS = Path(os.environ.get("VARLIB_OBJECTS", "build"))


def is_current(target: Path, needs: list[Path], record: Path, flags: list[str]) -> bool:
    """Whether a file is newer than all that it is made from, and its record has these flags."""
    try:
        newest = max(path.stat().st_mtime_ns for path in needs)
        return record.read_text() == shlex.join(flags) and newest < target.stat().st_mtime_ns
    except (OSError, ValueError):
        return False


def files_read_for(target: Path) -> list[Path]:
    """The source and the headers of an object, as its last compilation listed them."""
    try:
        rule = target.with_suffix(".d").read_text().replace("\\\n", " ")
    except (OSError, ValueError):
        return []
    names = re.findall(r"(?:\\.|\S)+", rule.partition(": ")[2])
    return [Path(re.sub(r"\\(.)", r"\1", name)) for name in names]


def kernel_sources() -> dict[str, bytes]:
    """The CUDA kernels and every header that they include, by their paths within src/."""
    sources: dict[str, bytes] = {}
    waiting = [path for path in Path("src/cuda/kernels").rglob("*") if path.is_file()]
    for path in waiting:
        name = path.relative_to("src").as_posix()
        if name not in sources:
            sources[name] = path.read_bytes()
            included = re.findall(rb'^#include "(.+)"', sources[name], re.MULTILINE)
            waiting += [Path("src", os.fsdecode(header)) for header in included]
    return dict(sorted(sources.items()))


def embed_kernel_sources() -> str:
    """Write them as a C file, since they are compiled at run time, and return its path."""

    def literal(text: bytes) -> str:
        return '"' + "".join(f"\\{byte:o}" for byte in text) + '"'

    pairs = [f"{literal(n.encode())}, {literal(text)},\n" for n, text in kernel_sources().items()]
    code = f"const char *const embedded_kernel_sources[] = {{\n{''.join(pairs)}0}};\n"
    path = Path("build", "kernel_sources.c")
    if not path.exists() or path.read_text() != code:
        path.parent.mkdir(exist_ok=True)
        path.write_text(code)
    return path.as_posix()


class IncrementalBuild(build_ext):
    """Compiles on every core, and only the files that a change has touched."""

    def build_extension(self, ext: Extension) -> None:
        with ThreadPoolExecutor(os.cpu_count()) as workers:
            objects = list(workers.map(self.compile_source, [*ext.sources, embed_kernel_sources()]))
        library = Path(self.get_ext_fullpath(ext.name))
        # Line numbers would be two fifths of a wheel. Its backtraces still name the functions.
        flags = ["-Wl,-S"] * ("bdist_wheel" in self.distribution.commands) + EXTRA_FLAGS
        record = objects[-1].with_name("link.flags")
        if self.force or not is_current(library, objects, record, flags):
            library.unlink(missing_ok=True)
            self.compiler.link_shared_object(
                [str(path) for path in objects],
                str(library),
                libraries=LIBRARIES,
                extra_postargs=flags,
            )
            record.write_text(shlex.join(flags))

    def compile_source(self, source: str) -> Path:
        # Not build_temp, which pip makes anew for each install.
        target = Path(OBJECTS, sysconfig.get_config_var("SOABI"), source).with_suffix(".o")
        flags = [*FLAGS, *EXTRA_FLAGS, "-Isrc"]
        flags += [f"-I{folder}" for folder in self.compiler.include_dirs if has_python_h(folder)]
        # Some Pythons pass on their own -flto, with which every link would compile all the files.
        inherited = [word for word in self.compiler.compiler_so if not word.startswith("-flto")]
        command = [*inherited, *flags]
        record = target.with_suffix(".flags")
        if self.force or not is_current(target, files_read_for(target), record, command):
            print(f"compiling {source}", flush=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            if subprocess.call([*command, "-MMD", "-c", source, "-o", str(target)]):
                raise CompileError(f"{source} did not compile")
            record.write_text(shlex.join(command))
        return target


def has_python_h(folder: str) -> bool:
    return Path(folder, "Python.h").exists() or Path(folder, "pyconfig.h").exists()


setup(
    ext_modules=[
        Extension("varlib._varext", sorted(path.as_posix() for path in Path("src").rglob("*.c")))
    ],
    cmdclass={"build_ext": IncrementalBuild},
    # In pyproject.toml, setuptools before 77 refuses one spelling and later ones warn of the other.
    license="MIT",
)
