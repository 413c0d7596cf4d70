"""``python -m varlib run``: running a program as Python would, with the alias in place."""

from __future__ import annotations

import builtins
import io
import os
import runpy
import sys
from importlib.machinery import BuiltinImporter, SourceFileLoader
from types import CodeType, ModuleType, TracebackType

from varlib._alias import alias_as_torch

USAGE = """\
usage: python -m varlib run (SCRIPT | -m MODULE | -c CODE | -) [ARGUMENT ...]

Run a Python program in which `import torch` gives varlib."""


def _refuse(message: str) -> SystemExit:
    print(message, file=sys.stderr)
    return SystemExit(2)


def _set_first_path(entry: str, is_needed: bool = False) -> None:
    """Replace the folder that ``python -m`` put first, which it does not do under -P or -I."""
    if not sys.flags.safe_path:
        sys.path[0] = entry
    elif is_needed:
        sys.path.insert(0, entry)


def _holds_modules(path: str) -> bool:
    """Whether this is a folder or a zip file, whose ``__main__`` is to be run."""
    from zipimport import ZipImportError, zipimporter

    try:
        return os.path.isdir(path) or bool(zipimporter(path))
    except ZipImportError:
        return False


def _read_script(path: str) -> bytes | CodeType:
    try:
        with io.open_code(path) as file:
            if not path.endswith(".pyc"):
                return file.read()
            from pkgutil import read_code

            return read_code(file) or b"raise RuntimeError('Bad magic number in .pyc file')"
    except OSError as error:
        reason = f"[Errno {error.errno}] {error.strerror}"
        raise _refuse(f"{sys.executable}: can't open file {path!r}: {reason}") from None


def _execute(arguments: list[str], namespace: dict[str, object]) -> None:
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined] # what Python itself calls
    first = arguments[0]
    source: str | bytes | CodeType
    sys.argv[:] = [first, *arguments[2:]] if first in ("-m", "-c") else arguments
    if first == "-m":
        run_module(arguments[1])
        return
    if first in ("-c", "-"):
        _set_first_path("")
        source = arguments[1] if first == "-c" else sys.stdin.buffer.read()
        path = "<string>" if first == "-c" else "<stdin>"
    elif _holds_modules(path := os.path.join(os.getcwd(), first)):
        _set_first_path(path, is_needed=True)
        run_module("__main__", alter_argv=False)
        return
    else:
        source = _read_script(path)
        _set_first_path(os.path.dirname(os.path.realpath(path)))
        loader = SourceFileLoader("__main__", path)
        namespace.update(__file__=path, __cached__=None, __loader__=loader)
    if not isinstance(source, CodeType):
        source = compile(source, path, "exec", dont_inherit=True)
    exec(source, namespace)


def _report_from(own_frames: TracebackType | None) -> None:
    """Have Python report the exception on its way out without the frames of this launcher."""
    hook = sys.excepthook
    while own_frames and own_frames.tb_frame.f_globals is globals():
        own_frames = own_frames.tb_next

    def report(kind: type[BaseException], error: BaseException, _: object) -> None:
        sys.excepthook, sys.last_traceback = hook, own_frames
        hook(kind, error.with_traceback(own_frames), own_frames)

    sys.excepthook = report


def run(arguments: list[str]) -> None:
    first = arguments[0] if arguments else ""
    if first in ("-h", "--help"):
        print(USAGE)
        return
    if first[:2] in ("-m", "-c") and first[2:]:
        arguments = [first[:2], first[2:], *arguments[1:]]
    elif len(arguments) < 2 if first in ("-m", "-c") else first != "-" and first[:1] in ("", "-"):
        raise _refuse(USAGE)

    # First, since multiprocessing notes the main module as it is imported.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={}, __loader__=BuiltinImporter)
    if "__mp_main__" in sys.modules:
        sys.modules["__mp_main__"] = main
    alias_as_torch()
    try:
        _execute(arguments, vars(main))
    except SystemExit:
        raise
    except BaseException as error:
        _report_from(error.__traceback__)
        raise
