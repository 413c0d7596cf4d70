"""The libraries that take part: their names, versions and loading."""

import importlib
import importlib.metadata
import importlib.util
from types import ModuleType

VARLIB, PYTORCH, NUMPY = "varlib", "PyTorch", "NumPy"
COMPILED = "varlib.compile"
AUTOGRAD, JAX, JAX_JIT = "autograd", "JAX", "JAX jit"

PACKAGES = {PYTORCH: "torch", NUMPY: "numpy", AUTOGRAD: "autograd", JAX: "jax", JAX_JIT: "jax"}


def is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def versions(peers: list[str]) -> list[str]:
    import varlib

    return [f"{VARLIB} {varlib.__version__}"] + [
        f"{peer} {importlib.metadata.version(PACKAGES[peer])}" for peer in peers if peer != JAX_JIT
    ]


def load(library: str) -> ModuleType:
    """Return the module that statements know as `lib`."""
    if library not in (JAX, JAX_JIT):
        return importlib.import_module(PACKAGES.get(library, VARLIB))
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)  # or float64 programs would run in float32
    # Every result is waited for, so handing the work to another thread would only slow JAX down.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax.numpy
