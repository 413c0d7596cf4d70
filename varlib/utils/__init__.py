"""Utilities, laid out as ``torch.utils`` is. Each is imported on first use."""

__all__ = ["checkpoint", "data", "dlpack", "hooks"]

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from varlib.utils import checkpoint, data, dlpack, hooks
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            from varlib._support.absent import look_further

            return look_further(__name__, name)
        __import__(f"varlib.utils.{name}")
        return globals()[name]


del TYPE_CHECKING
