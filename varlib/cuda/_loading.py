"""Where the storages of a pickle that was written on a CUDA device are loaded."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from varlib import _varext
from varlib.cuda._devices import resolve

_location: ContextVar[_varext.device | None] = ContextVar("map_location", default=None)


@contextlib.contextmanager
def map_location(device: _varext.device | str | int) -> Iterator[None]:
    """Within a ``with`` block, unpickle what was on any CUDA device onto this one, or the CPU."""
    location = _varext.device(device)
    if location.type == "meta":
        raise ValueError("map_location: expected the CPU or a CUDA device, not 'meta'")
    token = _location.set(location)
    try:
        yield
    finally:
        _location.reset(token)


def locate(written: str) -> _varext.device:
    """The device for a storage that was pickled on ``written``. The C core calls this."""
    try:
        device = _varext.device(written)
    except RuntimeError:
        raise RuntimeError(f"unpickle: {written!r} names no device") from None
    if (location := _location.get()) is not None:
        return location
    try:
        return resolve(device)
    except RuntimeError as error:
        raise RuntimeError(
            f"unpickle: the pickle holds a storage on {written}, but {error}. To load it onto the "
            "CPU, unpickle it inside `with varlib.cuda.map_location('cpu'):`"
        ) from None
