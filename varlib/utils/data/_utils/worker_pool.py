"""The parent's side of loading with worker processes. `worker_process.py` has the other."""

from __future__ import annotations

import contextlib
import multiprocessing
import pickle
import signal
import time
from collections import deque
from collections.abc import Iterable, Iterator
from multiprocessing.connection import wait
from multiprocessing.context import BaseContext
from multiprocessing.reduction import ForkingPickler
from multiprocessing.util import Finalize
from typing import Any

from varlib.utils.data._utils.worker_process import GRACE, Job, private_connections, serve

_CHECK_INTERVAL = 1.0  # seconds between looks for a dead worker whose connection is still open


def checked_context(context: Any) -> BaseContext:
    if isinstance(context, str):
        if context not in (methods := multiprocessing.get_all_start_methods()):
            raise ValueError(f"DataLoader: the start method {context!r} is not one of {methods}")
        return multiprocessing.get_context(context)
    if not isinstance(context, BaseContext):
        raise TypeError(f"DataLoader: {context!r} is neither a start method nor a context")
    return context


class _Handover(list[Job]):
    """A job that a forked worker inherits, and that any other gets through its connection.

    multiprocessing waits for ever to write large arguments to a process that died as it started.
    So this crosses as an empty list. It pickles the job meanwhile, since that is the only time at
    which locks, queues and shared values in a dataset can be pickled.
    """

    pickled: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        self.pickled = ForkingPickler.dumps(self[0])
        return list, ()


class _Worker:
    def __init__(self, context: Any, number: int, job: Job) -> None:
        self.number = number
        self.replies: deque[bytes] = deque()
        self.unwanted = 0  # replies still to come for epochs that were cut short
        self.connection, far_end = context.Pipe()
        private_connections.add(self.connection)
        handover = _Handover([job])
        self.process = context.Process(target=serve, args=(far_end, number, handover), daemon=True)
        with far_end:
            try:
                self.process.start()
                if handover.pickled is not None:
                    far_end.close()
                    self.send(handover.pickled)
            except BaseException:
                self.connection.close()
                raise

    def send(self, message: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # receiving reports a death
            self.connection.send_bytes(message)

    def receive(self) -> None:
        try:
            reply = self.connection.recv_bytes()
        except (EOFError, OSError):
            raise self.death() from None
        if self.unwanted:
            self.unwanted -= 1
        else:
            self.replies.append(reply)

    def death(self) -> RuntimeError:
        self.process.join(_CHECK_INTERVAL)
        code = self.process.exitcode
        how = f"with exit code {code}"
        if code is not None and code < 0:
            how = f"and was killed by signal {-code} ({signal.strsignal(-code)})"
        return RuntimeError(
            f"DataLoader worker (pid {self.process.pid}, number {self.number}) exited "
            f"unexpectedly {how}"
        )


class _Crew(list[_Worker]):
    """The processes, apart from the object whose end dismisses them."""

    patience = GRACE

    def dismiss(self) -> None:
        deadline = time.monotonic() + self.patience
        try:
            for worker in self:
                worker.connection.close()
            for worker in self:
                worker.process.join(max(deadline - time.monotonic(), 0))
        finally:
            for worker in self:
                worker.process.kill()
            for worker in self:
                worker.process.join()
            self.clear()


class Workers:
    """Worker processes, and an iterator over the batches of their current epoch.

    Each worker starts an epoch with `prefetch` tasks, dealt in turn, and gets another whenever one
    of its batches is taken. Taken in order, batch i therefore comes from worker i % n, and a
    stream that has ended drops out of the rotation.

    The processes end when this object is freed, at exit, and unless they are persistent, after
    the last batch.
    """

    def __init__(
        self, job: Job, context: Any, prefetch: int, timeout: float, in_order: bool, persist: bool
    ) -> None:
        self._prefetch, self._timeout = prefetch, timeout
        self._in_order, self._persist = in_order, persist
        self._epoch = 0
        self._indices: Iterator[Any] = iter(())
        self._awaited: deque[_Worker] = deque()  # who has each task that is out, oldest first
        self._crew = _Crew()
        self._dismiss = Finalize(self, self._crew.dismiss, exitpriority=0)
        with self._stopping_on_error():
            for number in range(job.num_workers):
                self._crew.append(_Worker(context or multiprocessing, number, job))

    @contextlib.contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        """After a death or an interrupt, a message may be half sent or half read."""
        try:
            yield
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                self._crew.patience = 0
            self._dismiss()
            raise

    def are_running(self) -> bool:
        """False once they are dismissed, and in a process that was forked from their parent."""
        return bool(self._crew) and not self._crew[0].connection.closed

    def begin_epoch(self, indices: Iterable[Any]) -> None:
        with self._stopping_on_error():
            for worker in self._awaited:
                if worker.replies:
                    worker.replies.popleft()
                else:
                    worker.unwanted += 1
            self._awaited.clear()
            self._epoch += 1
            self._indices = iter(indices)
            for worker in self._crew * self._prefetch:
                self._assign(worker)

    def _assign(self, worker: _Worker) -> None:
        for index in self._indices:
            worker.send(pickle.dumps((self._epoch, index)))
            self._awaited.append(worker)
            return

    def _wait_for_reply(self) -> _Worker | None:
        """The worker whose reply is next, or None if that took too long."""
        deadline = time.monotonic() + (self._timeout or float("inf"))
        by_connection = {worker.connection: worker for worker in self._crew}
        while True:
            for worker in [self._awaited[0]] if self._in_order else self._awaited:
                if worker.replies:
                    return worker
            left = deadline - time.monotonic()
            ready = wait(by_connection, max(min(left, _CHECK_INTERVAL), 0))
            for connection, worker in by_connection.items():
                if connection in ready:
                    worker.receive()
                elif not ready and not worker.process.is_alive():
                    raise worker.death()
            if not ready and left <= _CHECK_INTERVAL:
                return None

    def _advance(self) -> tuple[Any, Exception | None]:
        """The next batch, or an error after which the epoch can go on."""
        while self._awaited:
            if not self.are_running():
                raise RuntimeError("DataLoader: the workers were stopped; call iter() again")
            worker = self._wait_for_reply()
            self._crew.patience = GRACE if worker else 0
            if worker is None:
                return None, RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
            self._awaited.remove(worker)
            try:
                is_batch, value = pickle.loads(worker.replies.popleft())
            except Exception as error:
                self._assign(worker)
                error.add_note(f"in unpickling a batch from DataLoader worker {worker.number}")
                return None, error.with_traceback(None)
            if is_batch or value is not None:
                self._assign(worker)
                return (value, None) if is_batch else (None, value.exception())
        if not self._persist:
            self._dismiss()
        return None, StopIteration()

    def __iter__(self) -> Workers:
        return self

    def __next__(self) -> Any:
        with self._stopping_on_error():
            batch, error = self._advance()
        if error is None:
            return batch
        try:
            raise error
        finally:
            del self, error  # or the traceback would keep the processes alive
