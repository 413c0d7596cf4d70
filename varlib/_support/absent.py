"""The error for a name that PyTorch has and varlib does not."""

from varlib._varext import _quicken_module

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable

_REASONS = {
    "varlib has no half-precision dtypes": "float16 half bfloat16 HalfTensor autocast amp",
    "varlib has no complex dtypes": "complex complex64 complex128 cfloat cdouble fft polar",
    "uint8 is the only unsigned dtype": "uint16 uint32 uint64",
    "varlib exports no graphs": "export fx onnx",
    "Variables are always dense": "sparse sparse_coo_tensor sparse_csr_tensor nested",
    "varlib runs in one process": "distributed",
}


def no_attribute(module: str, name: str) -> AttributeError:
    message = f"module {module!r} has no attribute {name!r}"
    if name.startswith("_"):
        return AttributeError(message)
    reason = next((f": {why}" for why, names in _REASONS.items() if name in names.split()), "")
    return AttributeError(f"{message}{reason}. docs/pytorch.md lists what varlib has and lacks.")


def explain_absences(module: str) -> "Callable[[str], object]":
    """A ``__getattr__`` for a module. Hide it from type checkers, which would accept any name."""
    _quicken_module(module)

    def __getattr__(name: str) -> object:
        raise no_attribute(module, name)

    return __getattr__
