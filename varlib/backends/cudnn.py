"""cuDNN's switches, which choose only speed, since convolutions here are always deterministic."""

from varlib._support.absent import explain_absences

__all__ = ["benchmark", "deterministic", "enabled", "is_available"]

enabled = True
benchmark = False
deterministic = False


def is_available() -> bool:
    """False: varlib never calls cuDNN."""
    return False


TYPE_CHECKING = False  # spares `import varlib` the import of typing
if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
