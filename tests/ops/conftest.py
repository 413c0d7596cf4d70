import pytest
from gpu.extent import only_with_all

import varlib


@pytest.fixture(params=varlib._varext._cpu_targets())
def cpu_target(request):
    """Run a test once on each set of kernels that this CPU can execute."""
    previous = varlib._varext._set_cpu_target(request.param)
    yield request.param
    varlib._varext._set_cpu_target(previous)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=only_with_all)])
def device(request):
    """Run a test on the CPU and, with VARLIB_TEST_KERNELS=all, on a CUDA device."""
    if request.param == "cuda":
        request.getfixturevalue("nvrtc")
    return request.param
