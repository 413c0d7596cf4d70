"""Names that a module does not define: those kept for libraries, and those that are absent."""

from varlib._varext import _quicken_module

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable

_REASONS = {
    "uint8 is the only unsigned dtype": "uint16 uint32 uint64",
    "varlib exports no graphs": "export fx onnx",
    "Variables are always dense": "sparse sparse_csr_tensor nested",
    "varlib runs in one process": "distributed",
}


def explanation(name: str) -> str:
    """How a message about an absent name ends."""
    reason = next((f": {why}" for why, names in _REASONS.items() if name in names.split()), "")
    return f"{reason}. docs/pytorch.md lists what varlib has and lacks."


def look_further(module: str, name: str) -> object:
    """What varlib._compat has for this attribute, or else an error which says that it is absent."""
    message = f"module {module!r} has no attribute {name!r}"
    if name.startswith("__") and name != "__version__":  # Python's own questions, as for __path__
        raise AttributeError(message)
    import varlib._compat as compat

    if compat.has(module, name):
        return compat.attribute(module, name)
    package = [*module.split("."), name][1]
    raise AttributeError(message + explanation(package))


def explain_absences(module: str) -> "Callable[[str], object]":
    """A ``__getattr__`` for a module. Hide it from type checkers, which would accept any name."""
    _quicken_module(module)

    def __getattr__(name: str) -> object:
        return look_further(module, name)

    return __getattr__
