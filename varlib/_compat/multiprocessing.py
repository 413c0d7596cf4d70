"""Python's ``multiprocessing``. A tensor that is sent to a worker is copied, and never shared."""

import multiprocessing

__all__ = [*multiprocessing.__all__, "set_sharing_strategy"]
globals().update({name: getattr(multiprocessing, name) for name in multiprocessing.__all__})


def set_sharing_strategy(new_strategy: str) -> None:
    """Scripts call this so as not to run out of file descriptors, which copies do not use."""
    if new_strategy not in ("file_descriptor", "file_system"):
        raise AssertionError(f"set_sharing_strategy: there is no strategy {new_strategy!r}")
