"""What scripts ask about accelerator libraries before they start. varlib uses none of them."""

from varlib._support.absent import explain_absences
from varlib.backends import cudnn, mps

__all__ = ["cudnn", "mps"]

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
