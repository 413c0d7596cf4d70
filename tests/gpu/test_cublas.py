"""Which products go to cuBLAS, how they are described to it, and what happens without it."""

import pytest
from support import run_python

import varlib
from varlib.cuda import _cublas
from varlib.nn import functional as F

from .extent import only_with_all, rare

pytestmark = pytest.mark.usefixtures("nvrtc")


@pytest.mark.usefixtures("any_sim")
@pytest.mark.parametrize(
    ("scene", "printed"),
    [
        ("layouts_and_batches", ""),
        rare("streams_and_devices", ""),
        rare("unable_to_start", "cuBLAS could not start on cuda:0 (status 3), so varlib uses"),
        rare("with_the_device_full_of_cache", ""),
        rare("switched_off", "VARLIB_CUBLAS is 'off'; expected 0 or 1"),
        rare("without_cffi", ""),
    ],
)
def test_with_the_stand_in(scene, printed):
    pytest.importorskip("cuda.pathfinder")
    output = run_python(f"from gpu.cublas_scenes import {scene}; {scene}()", VARLIB_CUBLAS="1")
    assert output.startswith(printed) and len(output.splitlines()) == bool(printed)


def test_a_missing_library_is_no_error_and_a_damaged_one_is_a_warning(monkeypatch, tmp_path):
    pathfinder = pytest.importorskip("cuda.pathfinder")
    monkeypatch.setenv("VARLIB_CUBLAS", "1")

    def find(name):
        if not abs_path:
            raise pathfinder.DynamicLibNotFoundError(name)
        return type("Found", (), {"abs_path": abs_path})

    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", find)
    abs_path = None
    assert _cublas.addresses.__wrapped__("cublasCreate_v2") is None
    abs_path = str(tmp_path / "libcublas.so.13")
    with pytest.warns(RuntimeWarning, match="cuBLAS could not be loaded"):
        assert _cublas.addresses.__wrapped__("cublasCreate_v2") is None


@only_with_all
@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64])
def test_a_large_product_keeps_its_dtypes_precision(dtype):
    """On a GPU with cuBLAS this is the real library's work, and TF32 would fail it."""
    generator = varlib.Generator().manual_seed(0)
    x, weight, bias = (
        varlib.randn(shape, dtype=dtype, generator=generator)
        for shape in [(250, 260), (270, 260), (270,)]
    )
    result = F.linear(x.cuda(), weight.cuda(), bias.cuda()).cpu()
    error = result - F.linear(x.double(), weight.double(), bias.double())
    assert error.abs().max() < 1000 * varlib.finfo(dtype).eps
