"""Standing in for ``torch``, so that libraries which import it run unmodified."""

import sys

__all__ = ["alias_as_torch"]


def alias_as_torch() -> None:
    """Make ``import torch`` give varlib from now on, here and in this process's workers.

    It cannot be undone, and a second call does nothing. Raises ``RuntimeError`` if PyTorch has
    already been imported.
    """
    from varlib._alias import modules, names, workers

    if modules.is_installed():
        return
    if sys.modules.get("torch") is not None:
        raise RuntimeError(
            "alias_as_torch: PyTorch is already imported. Call this before anything imports torch, "
            "or start the program with `python -m varlib run`"
        )
    names.rename_types()
    modules.install()
    workers.pass_alias_on()
