"""Telling users about likely mistakes, for the packages written in Python."""

import os
import sys
import warnings

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Give a warning that points at the nearest caller outside varlib."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def refuse_overrides(subclass: type, base: type, caller: str, names: str) -> None:
    """Raise for a method that PyTorch's version of `caller` would call, and the base's does not.

    A subclass with a `caller` of its own may well call such a method itself.
    """
    if getattr(subclass, caller) is not getattr(base, caller):
        return
    for name in names.split():
        if callable(getattr(subclass, name, None)):
            raise NotImplementedError(
                f"{subclass.__name__}: varlib's {caller} does not call {name}; override {caller}"
            )
