"""cuDNN's switches, which choose only speed, since convolutions here are always deterministic."""

__all__ = ["benchmark", "deterministic", "enabled", "is_available"]

enabled = True
benchmark = False
deterministic = False


def is_available() -> bool:
    """False: varlib never calls cuDNN."""
    return False
