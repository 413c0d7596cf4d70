"""Subinterpreters, free threading, importing again, and what new versions of Python change."""

import importlib.util
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import FREE_THREADED, run_python

import varlib

WORK = """
import varlib
x = varlib.nn.Parameter(varlib.tensor([1.0, 2.0]))
(x.ravel() ** 2).sum().backward()
assert repr(x.grad) == "tensor([2., 4.])"
"""

TRY_IMPORT = """
try:
    import varlib
except ImportError as error:
    print(error, flush=True)
"""

SUBINTERPRETERS = """
import sys
if sys.version_info >= (3, 13):
    import _interpreters as interpreters
else:
    import _xxsubinterpreters as interpreters

def run_in_subinterpreter(kind, code):
    if sys.version_info >= (3, 13):
        interpreter = interpreters.create(kind)
    else:
        interpreter = interpreters.create(isolated=kind == "isolated")
    assert interpreters.run_string(interpreter, code) is None
    interpreters.destroy(interpreter)
"""


@pytest.mark.skipif(
    not any(map(importlib.util.find_spec, ["_interpreters", "_xxsubinterpreters"])),
    reason="this Python cannot make subinterpreters",
)
@pytest.mark.parametrize("kind", ["legacy", "isolated"])
def test_a_subinterpreter_is_refused_before_and_after_the_main_import(kind):
    attempt = f"run_in_subinterpreter({kind!r}, {TRY_IMPORT!r})"
    refusals = run_python("\n".join([SUBINTERPRETERS, attempt, WORK, attempt, WORK])).splitlines()
    assert len(refusals) == 2
    assert all("varlib" in line and "subinterpreter" in line for line in refusals)


@pytest.mark.skipif(not FREE_THREADED, reason="needs a free-threaded Python")
def test_a_free_threaded_python_turns_the_gil_on():
    code = """
        import sys, warnings
        print(sys._is_gil_enabled())
        with warnings.catch_warnings(record=True) as caught:
            import varlib
        print(sys._is_gil_enabled(), *(warning.category.__name__ for warning in caught))
    """
    assert run_python(code, PYTHON_GIL="") == "False\nTrue RuntimeWarning\n"


@pytest.mark.skipif(not FREE_THREADED, reason="needs a free-threaded Python")
def test_a_python_that_keeps_the_gil_off_is_refused_each_time():
    assert run_python(TRY_IMPORT * 2, PYTHON_GIL="0").count("varlib needs the GIL") == 2


@pytest.mark.parametrize("pattern", ["varlib.*", "varlib", r"varlib(\._varext)?"])
def test_importing_again_gives_the_same_modules(pattern):
    run_python(f"""
        import re, sys, varlib._support.reimport
        def modules():
            return {{name: vars(module).copy() for name, module in sys.modules.items()
                    if name.startswith("varlib")}}
        exec({WORK!r})
        first, gradcheck = varlib, varlib.autograd.gradcheck
        before, overloads = modules(), varlib.ravel._overloads
        for _ in range(2):
            for name in list(filter(re.compile({pattern!r}).fullmatch, sys.modules)):
                del sys.modules[name]
            import varlib
            assert varlib is first and modules() == before
        assert repr(sys.meta_path).count("varlib._Finder") == 1
        exec({WORK!r})
        assert varlib.ravel._overloads == overloads
        from varlib.autograd.gradcheck import gradcheck as again
        assert again is gradcheck is varlib.autograd.gradcheck
    """)


def test_a_package_that_left_sys_modules_still_loads_its_parts():
    run_python(f"""
        import importlib, sys
        before = sys.modules.copy()
        import varlib as first
        for name in sys.modules.keys() - before.keys():
            del sys.modules[name]
        assert first.optim.SGD([first.ones(1).ravel()], lr=0.5).defaults["lr"] == 0.5
        assert importlib.reload(first) is first
        exec({WORK!r})
    """)


def test_an_import_that_failed_can_be_tried_again():
    code = f"{TRY_IMPORT}\nimport os\ndel os.environ['VARLIB_CPU']\n{WORK}"
    assert "VARLIB_CPU" in run_python(code.replace("ImportError", "ValueError"), VARLIB_CPU="none")


EMBEDDER = """
#include <Python.h>
int main(int count, char **programs) {
    for (int i = 1; i < count; i++) {
        Py_Initialize();
        if (PyRun_SimpleString(programs[i]) != 0 || Py_FinalizeEx() != 0)
            return 1;
    }
    return 0;
}
"""


@pytest.mark.skipif(not sysconfig.get_config_var("Py_ENABLE_SHARED"), reason="needs libpython")
def test_an_embedded_python_that_is_started_again_is_refused(tmp_path):
    include, folder, version = sysconfig.get_config_vars("INCLUDEPY", "LIBDIR", "LDVERSION")
    source, program = tmp_path / "embedder.c", tmp_path / "embedder"
    source.write_text(EMBEDDER)
    flags = [f"-I{include}", f"-L{folder}", f"-Wl,-rpath,{folder}", f"-lpython{version}"]
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, source, *flags, "-o", program], check=True)
    package = Path(importlib.util.find_spec("varlib").origin).parent
    path = os.pathsep.join(filter(None, [str(package.parent), os.environ.get("PYTHONPATH")]))
    env = {**os.environ, "PYTHONPATH": path, "PYTHONHOME": sys.base_prefix}
    output = subprocess.check_output([program, WORK, TRY_IMPORT], env=env, text=True)
    assert "after Py_Finalize()" in output


@pytest.mark.skipif(sys.version_info < (3, 14), reason="3.13 itself overflows such a stack")
def test_a_finalizer_cannot_revive_a_node_that_waits_to_be_freed():
    """Near the end of the stack, Python 3.14 puts off freeing objects, and runs others first."""
    run_python("""
        import threading, varlib
        results = []
        class User:
            def __del__(self):
                results.append((self.leaf, self.leaf * 2))
        def run():
            chain = None
            for _ in range(20_000):
                user = User()
                user.leaf = varlib.ones((), requires_grad=True)
                chain = [chain, user, (user.leaf * 1).grad_fn.next_functions[0][0]]
        threading.stack_size(256 << 10)
        thread = threading.Thread(target=run)
        thread.start()
        thread.join()
        assert len(results) == 20_000
        for leaf, result in results:
            result.backward()
            assert leaf.grad.item() == 2
    """)


def test_a_local_that_looks_like_a_temporary_is_not_overwritten():
    """From Python 3.14 on, passing a local to a call does not add to its reference count."""
    x = varlib.ones(3, requires_grad=True)
    gradient = varlib.ones(3)
    for _ in range(2):
        (x + x).backward(gradient)
        x.backward(gradient)
        (x[1:] + x[:2]).backward(gradient[1:])
    assert (gradient * 2 + gradient).tolist() == [3, 3, 3]
    assert (gradient.tolist(), x.grad.tolist()) == ([1, 1, 1], [8, 10, 8])
