"""Streams and events."""

from __future__ import annotations

import contextlib
import itertools
import operator
import weakref
from collections import defaultdict
from collections.abc import Iterator

from varlib import _functions, _varext
from varlib._support.setting_stack import PreviousSettings
from varlib.cuda import _driver
from varlib.cuda._devices import DeviceLike, index_of

# Cached memory refers to its stream, so streams are never destroyed. As in PyTorch, they are handed
# out in turn from a pool for each device and priority instead.
_POOL_SIZE = 32
_pool: dict[tuple[int, int, int], int] = {}
_turns: defaultdict[tuple[int, int], Iterator[int]] = defaultdict(itertools.count)

_STREAM_NON_BLOCKING = 1
_EVENT_BLOCKING_SYNC = 1
_EVENT_DISABLE_TIMING = 2


def _next_in_pool(index: int, priority: int) -> int:
    key = (index, priority, next(_turns[index, priority]) % _POOL_SIZE)
    if key not in _pool:
        made = _driver.call_on(index, "cuStreamCreateWithPriority", _STREAM_NON_BLOCKING, priority)
        _pool[key] = int(made)
    return _pool[key]


class Stream:
    """A queue of work on one device. It does not wait for the default stream, nor that for it."""

    __slots__ = ("__weakref__", "_index", "_number")

    def __init__(self, device: DeviceLike = None, priority: int = 0) -> None:
        self._index = index_of(device)
        self._number = _next_in_pool(self._index, operator.index(priority))

    @classmethod
    def _existing(cls, index: int, number: int) -> Stream:
        self = cls.__new__(cls)
        self._index, self._number = index, number
        return self

    @property
    def device(self) -> _varext.device:
        """The device that runs this stream's work."""
        return _varext.device("cuda", self._index)

    @property
    def cuda_stream(self) -> int:
        """The driver's handle, or 0 for the default stream."""
        return self._number

    @property
    def _handle(self) -> int:
        return self._number or _driver.LEGACY_STREAM

    def synchronize(self) -> None:
        """Wait until the stream has done its work."""
        _driver.wait(self._index, "cuStreamSynchronize", self._handle)

    def query(self) -> bool:
        """Whether the stream has done its work."""
        return _driver.is_done(self._index, "cuStreamQuery", self._handle)

    def record_event(self, event: Event | None = None) -> Event:
        """Record the event, or a new one, at the stream's end."""
        event = Event() if event is None else event
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Make later work wait for the event. The host does not wait."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Make later work wait for all that the other stream has been given so far."""
        self.wait_event(_checked(stream).record_event())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and identify(self) == identify(other)

    def __hash__(self) -> int:
        return hash(identify(self))

    def __repr__(self) -> str:
        return f"<varlib.cuda.Stream device={self.device} cuda_stream={self._number:#x}>"

    def __reduce__(self) -> str:
        raise TypeError("a Stream cannot be pickled or copied")


def _checked(stream: object) -> Stream:
    if not isinstance(stream, Stream):
        raise TypeError(f"expected a varlib.cuda.Stream, not {type(stream).__name__}")
    return stream


def identify(stream: object) -> tuple[int, int]:
    """A Stream's device and number. The C core reads streams through this."""
    checked = _checked(stream)
    return checked._index, checked._number


def foreign_stream(index: int, handle: int) -> Stream:
    """Another library's stream, to wait for. It must not become current, since it may not last."""
    return Stream._existing(index, handle)


def current_stream(device: DeviceLike = None) -> Stream:
    """The stream that this thread's work on the device goes to."""
    index = index_of(device)
    return Stream._existing(index, _functions._cuda_current_stream(index))


def default_stream(device: DeviceLike = None) -> Stream:
    """The stream that every thread starts with."""
    return Stream._existing(index_of(device), 0)


def set_stream(stream: Stream) -> None:
    """Make the stream, and its device, this thread's current ones."""
    _functions._cuda_set_stream(stream)
    _functions._cuda_set_device(stream._index)


class stream:
    """Make a stream, and its device, current for a ``with`` block. None changes nothing."""

    def __init__(self, stream: Stream | None) -> None:
        self._stream = None if stream is None else _checked(stream)
        self._previous = PreviousSettings()

    def __enter__(self) -> None:
        if self._stream is not None:
            device = _functions._cuda_current_device()
            self._previous.push((current_stream(self._stream.device), device))
            set_stream(self._stream)

    def __exit__(self, *exception: object) -> None:
        if self._stream is not None:
            stream, device = self._previous.pop()
            _functions._cuda_set_stream(stream)
            _functions._cuda_set_device(device)


def _destroy_event(index: int, handle: int) -> None:
    with contextlib.suppress(RuntimeError):  # after a fork or a sticky error it is gone already
        _driver.call_on(index, "cuEventDestroy", handle)


class Event:
    """A mark in a stream. It belongs to the device of the stream that first records it."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._flags = (0 if enable_timing else _EVENT_DISABLE_TIMING) | (
            _EVENT_BLOCKING_SYNC if blocking else 0
        )
        self._index = self._handle = 0

    @property
    def device(self) -> _varext.device | None:
        """The device on which this was recorded, or None until it has been."""
        return _varext.device("cuda", self._index) if self._handle else None

    @property
    def cuda_event(self) -> int:
        """The driver's handle, or 0 before the event is first recorded."""
        return self._handle

    def record(self, stream: Stream | None = None) -> None:
        """Move the mark to the end of the stream, by default the current one."""
        stream = current_stream() if stream is None else _checked(stream)
        if not self._handle:
            self._index = stream._index
            self._handle = int(_driver.call_on(self._index, "cuEventCreate", self._flags))
            weakref.finalize(self, _destroy_event, self._index, self._handle).atexit = False
        if stream._index != self._index:
            raise RuntimeError(f"an event of {self.device} cannot be recorded on {stream.device}")
        _driver.call_on(self._index, "cuEventRecord", self._handle, stream._handle)

    def wait(self, stream: Stream | None = None) -> None:
        """Make the later work of the stream, by default the current one, wait for the mark."""
        stream = current_stream() if stream is None else _checked(stream)
        if self._handle:
            _driver.call_on(stream._index, "cuStreamWaitEvent", stream._handle, self._handle, 0)

    def query(self) -> bool:
        """Whether the work before the mark is done."""
        return not self._handle or _driver.is_done(self._index, "cuEventQuery", self._handle)

    def synchronize(self) -> None:
        """Wait until the work before the mark is done."""
        if self._handle:
            _driver.wait(self._index, "cuEventSynchronize", self._handle)

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to the other."""
        for event in (self, end_event):
            if event._flags & _EVENT_DISABLE_TIMING:
                raise ValueError("elapsed_time: both events need enable_timing=True")
            if not event._handle:
                raise ValueError("elapsed_time: both events must have been recorded")
        arguments = ("cuEventElapsedTime", self._handle, end_event._handle)
        return float(_driver.call_on(self._index, *arguments))

    def __reduce__(self) -> str:
        raise TypeError("an Event cannot be pickled or copied")
