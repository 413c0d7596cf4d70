"""Utilities, laid out as ``torch.utils`` is. Each is imported on first use."""

__all__ = ["checkpoint", "data", "dlpack", "hooks"]

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from varlib.utils import checkpoint, data, dlpack, hooks
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'varlib.utils' has no attribute {name!r}")
        __import__(f"varlib.utils.{name}")
        return globals()[name]


del TYPE_CHECKING
