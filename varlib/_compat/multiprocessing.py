"""Python's ``multiprocessing``. A tensor that is sent to a worker is copied, and never shared."""

import multiprocessing

__all__ = list(multiprocessing.__all__)
globals().update({name: getattr(multiprocessing, name) for name in __all__})
