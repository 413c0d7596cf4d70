"""Carrying an exception from a worker to the caller, whether or not it can be pickled."""

import contextlib
import pickle
import sys
import traceback
from collections.abc import Iterator
from typing import Any


class _Text(str):
    """A message that KeyError, which shows its argument's repr, leaves readable."""

    def __repr__(self) -> str:
        return str(self)


def _pickled(value: Any, substitute: Any) -> bytes:
    try:
        return pickle.dumps(value)
    except Exception:
        return pickle.dumps(substitute)


def _descendants(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _descendants(subclass)


class Failure:
    """An exception as text and bytes, so that it always survives pickling."""

    def __init__(self, error: Exception, worker: int) -> None:
        self.message = (
            f"Caught {type(error).__name__} in DataLoader worker process {worker}.\n"
            f"Original {''.join(traceback.format_exception(error))}"
        )
        self.whole = _pickled(error, None)
        self.attributes = {name: _pickled(value, None) for name, value in vars(error).items()}
        self.lineage = [(k.__module__, k.__qualname__, id(k)) for k in type(error).__mro__]

    def _classes(self) -> Iterator[type[Exception]]:
        """The exception's class and then its bases, as far as this process has them.

        Unlike pickle, this finds a class that was defined in a function. After a fork, its address
        tells it from others of its name.
        """
        known = list(_descendants(Exception))
        for module, name, address in self.lineage:
            namesakes = {
                id(kind): kind
                for kind in known
                if kind.__qualname__ == name
                and sys.modules.get(kind.__module__) is sys.modules.get(module)
            }
            yield from [namesakes[address]] if address in namesakes else namesakes.values()

    def _rebuilt(self) -> Exception:
        with contextlib.suppress(Exception):
            if isinstance(error := pickle.loads(self.whole), Exception):
                # Some libraries make tracebacks survive pickling. Rebuilt here, those would lead
                # to the frames that hold the workers, and the message has their text anyway.
                error.__cause__ = error.__context__ = None
                return error.with_traceback(None)
        for kind in self._classes():
            with contextlib.suppress(Exception):
                error = kind.__new__(kind)  # its constructor's arguments are unknown
                for name, value in self.attributes.items():
                    with contextlib.suppress(Exception):
                        vars(error)[name] = pickle.loads(value)
                str(error)  # which may need an attribute that was lost
                return error
        return RuntimeError()

    def exception(self) -> Exception:
        """The exception again, with the worker's traceback in its message or else in a note."""
        error = self._rebuilt()
        arguments, error.args = error.args, (_Text(self.message),)
        with contextlib.suppress(Exception):
            if self.message in str(error):
                return error
        error.args = arguments
        error.add_note(self.message)
        return error
