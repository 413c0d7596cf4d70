"""Compiling kernels: the cache on disk, the choice of target, and what may be missing or old."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import run_python

from varlib import _varext
from varlib.cuda import _compiler, _driver, _kernels

from .assembly import SRC, written_formulas
from .simulator import INVALID_IMAGE, INVALID_SOURCE

pytestmark = pytest.mark.usefixtures("nvrtc")

SOURCE = 'extern "C" __global__ void fill(int *out) { *out = 1; }'
INSTALL_12 = "`pip install 'cuda-python>=12.8,<13' nvidia-cuda-nvrtc-cu12`"
ADD = """
import varlib
try:
    print((varlib.ones(2, device="cuda") + 1).tolist())
except RuntimeError as error:
    print(error)
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VARLIB_CUDA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    targets, compile = [], _compiler._compile

    def counted(source, target):
        targets.append(target)
        return compile(source, target)

    monkeypatch.setattr(_compiler, "_compile", counted)
    return targets


def test_a_kernel_is_compiled_once(cache, compilations):
    assert _compiler.build(SOURCE, "sm_90") == _compiler.build(SOURCE, "sm_90")
    assert len(compilations) == len(list(cache.iterdir())) == 1


def test_the_key_has_the_source_its_headers_the_options_the_compiler_and_the_target(monkeypatch):
    source = _kernels.source_of("map", "a", "float32", "float32", 1)
    entries = [_compiler._cache_entry(*key) for key in [(source, "sm_80"), (SOURCE, "sm_80")]]
    changes = {
        "_files": lambda files=_compiler._files(): files | {b"kernels/math/vector_math.h": b""},  # noqa: B008
        "_OPTIONS": (),
        "version": lambda: (99, 0),
    }
    for name, value in changes.items():
        monkeypatch.setattr(_compiler, name, value)
        entries.append(_compiler._cache_entry(source, "sm_80"))
    entries.append(_compiler._cache_entry(source, "sm_90"))
    assert len(set(entries)) == 6


@pytest.mark.parametrize(
    "damage",
    [
        lambda contents: b"",
        lambda contents: contents[:-1],
        lambda contents: contents[32:],
        lambda contents: contents.replace(b"fill", b"kill"),
    ],
)
def test_a_damaged_entry_is_rebuilt(cache, compilations, damage):
    image = _compiler.build(SOURCE, "compute_80")
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert _compiler.build(SOURCE, "compute_80") == image
    assert (entry.read_bytes(), len(compilations)) == (whole, 2)


def test_a_write_that_fails_leaves_nothing_and_does_not_matter(cache, monkeypatch):
    def refuse(*paths):
        raise OSError("no space left")

    monkeypatch.setattr(os, "replace", refuse)
    assert b".entry fill" in _compiler.build(SOURCE, "compute_80")
    assert list(cache.iterdir()) == []


def test_a_cache_that_cannot_be_made_does_not_matter(cache):
    cache.write_text("a file in the folder's place")
    assert b".entry fill" in _compiler.build(SOURCE, "compute_80")


def test_a_compile_error_shows_the_log(cache):
    with pytest.raises(RuntimeError, match='identifier "nothing" is undefined'):
        _compiler.build(SOURCE.replace("1", "nothing"), "compute_80")


def test_an_interrupted_compilation_leaves_the_target_as_it_was():
    code = """
        import varlib
        from varlib.cuda import _compiler
        def interrupt(source, target):
            raise KeyboardInterrupt
        x = varlib.ones(2).cuda()
        y, build, _compiler.build = x._lazy_clone(), _compiler.build, interrupt
        try:
            y.copy_(varlib.tensor([5, 6]).cuda())
        except KeyboardInterrupt:
            _compiler.build = build
            print(y.tolist(), y._version, y.copy_(varlib.tensor([5, 6]).cuda()).tolist())
    """
    assert run_python(code) == "[1.0, 1.0] 0 [5.0, 6.0]\n"


@pytest.mark.parametrize(
    ("capability", "targets"),
    [("90", "sm_90 compute_90"), ("81", "compute_80 sm_80"), ("990", "compute_")],
)
def test_the_target_suits_the_device(sim, capability, targets):
    code = "from varlib.cuda import _kernels; print(*_kernels._targets(0))"
    assert run_python(code, CUDA_SIM_CAPABILITY=capability).startswith(targets)


def test_an_older_driver_gets_machine_code(sim):
    """The simulator loads machine code but cannot run it, so the values mean nothing."""
    major, minor = _compiler.version()
    if minor == 0:
        pytest.skip("no driver of this major version is older than the compiler")
    old = {"CUDA_SIM_DRIVER_VERSION": str(1000 * major), "CUDA_SIM_EXECUTE": "0"}
    assert run_python(ADD, **old).startswith("[")


def test_a_driver_that_is_too_old_gets_a_clear_message(sim):
    printed = run_python(ADD, CUDA_SIM_DRIVER_VERSION="12000", CUDA_SIM_CAPABILITY="990")
    assert printed.startswith("the driver supports CUDA 12.0, and cannot load kernels")


@pytest.mark.parametrize(
    ("driver", "compiler", "advice"),
    [
        ((12, 4), (13, 0), f"update the driver, or run {INSTALL_12}"),
        ((12, 9), (13, 5), f"update the driver, or run {INSTALL_12}"),
        ((11, 8), (13, 0), "update the driver"),
        ((12, 4), (12, 9), "update the driver"),
        ((13, 0), (13, 5), "update the driver"),
    ],
)
def test_other_packages_are_advised_only_where_they_help(
    any_sim, monkeypatch, driver, compiler, advice
):
    monkeypatch.setattr(_driver, "version", lambda: driver)
    monkeypatch.setattr(_compiler, "version", lambda: compiler)
    monkeypatch.setattr(_compiler, "build", lambda source, target: b"")
    refusing = any_sim.failing("cuModuleLoadData", INVALID_IMAGE, count=2)
    with refusing, pytest.raises(RuntimeError) as caught:
        _kernels._load_module(0, SOURCE)
    assert str(caught.value).endswith(f"; {advice}")


@pytest.mark.parametrize("error", [INVALID_IMAGE, INVALID_SOURCE])
def test_refused_machine_code_gives_way_to_ptx(any_sim, monkeypatch, error):
    targets = ["sm_80", "compute_80"]
    monkeypatch.setattr(_kernels, "_targets", lambda index: targets)
    with any_sim.failing("cuModuleLoadData", error):
        _kernels._load_module(0, SOURCE)
    assert targets == ["compute_80", "sm_80"]


def test_a_compiler_that_is_too_old_gets_a_clear_message(monkeypatch):
    old = SimpleNamespace(nvrtcVersion=lambda: (0, 12, 6))
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", old)
    with pytest.raises(RuntimeError, match=r"needs NVRTC 12\.8 or later, but found 12\.6; run"):
        _compiler._nvrtc.__wrapped__()


def test_kernels_see_none_of_the_builtins_that_older_compilers_lack():
    """A quick stand-in for `make test-oldest-cuda`. Only __builtin_expect is in all of them."""
    files = [path.stem for path in SRC.glob("cuda/kernels/*.cu")]
    source = "".join(_kernels.source_of(file, "a", "float32", "float32", 0) for file in files)
    folders = [f"-I{SRC}", f"-I{SRC}/cuda/kernels/libc"]
    as_nvrtc = ["-undef", "-nostdinc", "-D__CUDACC__", "-D__CUDACC_RTC__"]
    command = ["cc", "-E", "-w", *as_nvrtc, *folders, "-"]
    text = subprocess.check_output(command, input=source, text=True)
    assert set(re.findall(r"__builtin_\w+", text)) <= {"__builtin_expect"}


def test_formulas_reach_the_device_as_they_are_written():
    """One that passes through a second macro is expanded with the CPU's definitions first."""
    extension = Path(_varext.__file__).read_bytes()
    formulas = set(written_formulas())
    assert len(formulas) > 100
    assert [formula for formula in formulas if formula.encode() not in extension] == []


def test_a_device_that_is_too_old_gets_a_clear_message(sim):
    assert "compute capability 3.5, which is too old" in run_python(ADD, CUDA_SIM_CAPABILITY="35")


def test_without_nvrtc_data_still_moves_and_arithmetic_says_what_is_missing():
    moves = """
import sys, varlib
sys.modules["cuda.bindings.nvrtc"] = None
x = varlib.arange(4, device="cuda").view(2, 2).T.double().contiguous()
x[:, 0] = 0.1
print(x.tolist(), varlib.rand(3, device="cuda").shape)
"""
    moved, error = run_python(moves + ADD).splitlines()
    assert moved.startswith("[[0.1, 2.0], [0.1, 3.0]]")
    assert "needs NVIDIA's compiler library NVRTC" in error


def test_a_device_that_no_compiler_could_serve_is_not_told_to_get_another(sim):
    assert run_python(ADD, CUDA_SIM_CAPABILITY="61").endswith("varlib's kernels need 7.0\n")


def test_a_device_that_an_older_compiler_could_serve_is_told_so(monkeypatch):
    monkeypatch.setattr(_compiler, "architectures", lambda: [9990])
    with pytest.raises(RuntimeError, match="install an older NVRTC"):
        _kernels._targets.__wrapped__(0)


def test_another_thread_finds_the_targets_while_they_are_reordered(monkeypatch):
    class Watched(str):
        def __ne__(self, other):
            lengths.append(len(targets))
            return str(self) != str(other)

    lengths, targets = [], [Watched(target) for target in _kernels._targets(0)]
    monkeypatch.setattr(_kernels, "_targets", lambda index: targets)
    _kernels._load_module(0, SOURCE)
    assert set(lengths) == {len(targets)}
