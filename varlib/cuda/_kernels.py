"""Building a kernel for a device and loading it there. The C core asks at each one's first use."""

import functools

from varlib.cuda import _compiler, _driver
from varlib.cuda._compiler import dotted

# The driver's ways of saying that an image is not for it: invalid, for another GPU, invalid PTX,
# no PTX compiler, PTX too new, PTX compiler switched off, and invalid source. The last is not
# documented for loading, but drivers give it for machine code that does not suit the GPU.
_UNSUITABLE_IMAGE = {200, 209, 218, 221, 222, 223, 300}
_OLDEST_CAPABILITY = (7, 0)  # the first with __grid_constant__ parameters
_INSTALL_CUDA_12 = "`pip install 'cuda-python>=12.8,<13' nvidia-cuda-nvrtc-cu12`"


def source_of(file: str, formula: str | None, t: str, u: str, variant: int) -> str:
    """The text that selects one form of a kernel; see src/cuda/launch.h."""
    lines = [
        '#include "cuda/kernels/kernel.cuh"',
        f"#define KERNEL_NAME varlib_{file}",
        f"typedef DTYPE_{t.upper()}_TYPE T;",
        f"typedef DTYPE_{u.upper()}_TYPE U;",
        f"#define T_DTYPE DTYPE_{t.upper()}",
        f"#define U_DTYPE DTYPE_{u.upper()}",
        f"#define VARIANT {variant}",
        f"#define FORMULA {formula or ''}",
        f'#include "cuda/kernels/{file}.cu"',
    ]
    return "\n".join(lines) + "\n"


@functools.cache
def _targets(index: int) -> list[str]:
    """What to compile for, best first.

    Machine code runs under any driver of the compiler's major version, and on later GPUs of the
    same family. PTX runs on any later GPU, but needs a driver as new as the compiler.
    """
    major, minor = _driver.compute_capability(index)
    if (major, minor) < _OLDEST_CAPABILITY:
        raise RuntimeError(
            f"cuda:{index} has compute capability {major}.{minor}, which is too old to compute "
            f"on; varlib's kernels need {dotted(_OLDEST_CAPABILITY)}"
        )
    usable = [known for known in _compiler.architectures() if known <= 10 * major + minor]
    if not usable:
        raise RuntimeError(
            f"cuda:{index} has compute capability {major}.{minor}, which is too old for NVRTC "
            f"{dotted(_compiler.version())}; install an older NVRTC with {_INSTALL_CUDA_12}"
        )
    machine_code, ptx = f"sm_{usable[-1]}", f"compute_{usable[-1]}"
    if usable[-1] == 10 * major + minor:
        return [machine_code, ptx]
    return [ptx, machine_code] if usable[-1] // 10 == major else [ptx]


def _outdated_driver() -> RuntimeError:
    """Machine code loads under any driver of its major version, so any NVRTC 12 suits any 12.x."""
    driver, compiler = _driver.version(), _compiler.version()
    alternative = f", or run {_INSTALL_CUDA_12}" if driver[0] == 12 < compiler[0] else ""
    return RuntimeError(
        f"the driver supports CUDA {dotted(driver)}, and cannot load kernels from NVRTC "
        f"{dotted(compiler)}; update the driver{alternative}"
    )


def _load_module(index: int, source: str) -> object:
    targets = _targets(index)
    for target in targets.copy():
        try:
            module = _driver.call_on(index, "cuModuleLoadData", _compiler.build(source, target))
        except _driver.CudaError as error:
            if error.code not in _UNSUITABLE_IMAGE:
                raise
            refusal = error
        else:
            # The next kernel starts with this one. Sorting in place would show other threads an
            # empty list.
            targets[:] = sorted(targets, key=lambda other: other != target)
            return module
    if _driver.version() >= _compiler.version():
        raise refusal
    raise _outdated_driver() from refusal


@functools.cache
def load(index: int, file: str, formula: str | None, t: str, u: str, variant: int) -> int:
    """The address of the kernel's CUfunction on a device."""
    module = _load_module(index, source_of(file, formula, t, u, variant))
    return int(_driver.call_on(index, "cuModuleGetFunction", module, f"varlib_{file}".encode()))
