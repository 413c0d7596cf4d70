"""NVRTC, through cuda-python, with a cache of its output on disk."""

import contextlib
import functools
import hashlib
import importlib
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from varlib import _functions

OLDEST_VERSION = (12, 8)  # `make test-oldest-cuda` holds the kernels to it

# Unfused multiply-adds round as the CPU's do. Unmarked functions are the device's, which lets the
# kernels include the CPU's headers.
_OPTIONS = ("--std=c++20", "--fmad=false", "--device-as-default-execution-space")
_LIBC = "cuda/kernels/libc/"
_DIGEST_BYTES = hashlib.sha256().digest_size


def dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"


@functools.cache
def _nvrtc() -> Any:
    try:
        bindings = importlib.import_module("cuda.bindings.nvrtc")
        _, major, minor = bindings.nvrtcVersion()  # loads the library
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(
            "computing on a CUDA device needs NVIDIA's compiler library NVRTC, which could not be "
            "loaded; install varlib's extra `cuda`, and with cuda-python 12 the package "
            "nvidia-cuda-nvrtc-cu12"
        ) from error
    if (major, minor) < OLDEST_VERSION:
        raise RuntimeError(
            f"computing on a CUDA device needs NVRTC {dotted(OLDEST_VERSION)} or later, but found "
            f"{major}.{minor}; run `pip install --upgrade nvidia-cuda-nvrtc-cu12`"
        )
    return bindings


def is_installed() -> bool:
    try:
        _nvrtc()
    except RuntimeError:
        return False
    return True


def _invoke(name: str, *arguments: object) -> Any:
    """The function's output, or a list if it has several."""
    status, *outputs = getattr(_nvrtc(), name)(*arguments)
    if status:
        raise RuntimeError(f"NVRTC error in {name}: {status.name}")
    return outputs[0] if len(outputs) == 1 else outputs


def version() -> tuple[int, int]:
    major, minor = _invoke("nvrtcVersion")
    return major, minor


def architectures() -> list[int]:
    """The compute capabilities that NVRTC knows, as 80 for 8.0."""
    return sorted(_invoke("nvrtcGetSupportedArchs"))


@functools.cache
def _files() -> dict[bytes, bytes]:
    sources: dict[str, bytes] = _functions._cuda_kernel_sources()
    return {path.removeprefix(_LIBC).encode(): text for path, text in sources.items()}


@functools.cache
def _includes(text: bytes) -> list[bytes]:
    return re.findall(rb'^#include ["<](.+?)[">]', text, re.MULTILINE)


def _headers(source: str) -> dict[bytes, bytes]:
    """The files that the source includes, directly or not."""
    headers: dict[bytes, bytes] = {}
    names = _includes(source.encode()).copy()
    for name in names:
        if name not in headers and name in _files():
            headers[name] = _files()[name]
            names += _includes(headers[name])
    return headers


def _fetch(program: object, what: str) -> bytes:
    buffer = bytearray(_invoke(f"nvrtcGet{what}Size", program))
    _invoke(f"nvrtcGet{what}", program, buffer)
    return bytes(buffer)


def _compile(source: str, target: str) -> bytes:
    options = [*_OPTIONS, f"--gpu-architecture={target}"]
    if version() >= (12, 9):
        options.append("--no-cache")  # NVRTC's own, for which it would initialize the driver
    headers = _headers(source)
    names, texts = list(headers), list(headers.values())
    program = _invoke("nvrtcCreateProgram", source.encode(), b"kernel.cu", len(names), texts, names)
    try:
        try:
            _invoke("nvrtcCompileProgram", program, len(options), [o.encode() for o in options])
        except RuntimeError as error:
            log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise RuntimeError(f"{error}, for this kernel:\n{source}\n{log}") from None
        return _fetch(program, "CUBIN" if target.startswith("sm_") else "PTX")
    finally:
        _invoke("nvrtcDestroyProgram", program)


def _cache_entry(source: str, target: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.environ.get("VARLIB_CUDA_CACHE") or Path(home, "varlib", "kernels")
    key = [repr((source, _OPTIONS, version(), target)).encode(), *_headers(source).values()]
    return Path(folder, hashlib.sha256(b"\0".join(key)).hexdigest())


def _checksum(entry: Path, image: bytes) -> bytes:
    """An entry is this and then the image. It covers the name too, and so the key."""
    return hashlib.sha256(entry.name.encode() + image).digest()


def _read(entry: Path) -> bytes | None:
    try:
        contents = entry.read_bytes()
    except OSError:
        return None
    checksum, image = contents[:_DIGEST_BYTES], contents[_DIGEST_BYTES:]
    return image if checksum == _checksum(entry, image) else None


def _write(entry: Path, image: bytes) -> None:
    """Other processes see the whole entry or none. A cache that cannot be written is only slow."""
    with contextlib.suppress(OSError):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, partial = tempfile.mkstemp(dir=entry.parent, suffix=".partial")
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(entry, image) + image)
            os.replace(partial, entry)
        except BaseException:
            os.unlink(partial)
            raise


def build(source: str, target: str) -> bytes:
    """Machine code for a target such as 'sm_90', or PTX for one such as 'compute_80'."""
    entry = _cache_entry(source, target)
    image = _read(entry)
    if image is None:
        image = _compile(source, target)
        _write(entry, image)
    return image
