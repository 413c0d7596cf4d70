"""Python's ``multiprocessing``, and ``spawn``. A tensor that is sent to a worker is copied."""

import multiprocessing
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any

__all__ = [
    *multiprocessing.__all__,
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "get_all_sharing_strategies",
    "get_sharing_strategy",
    "set_sharing_strategy",
    "spawn",
    "start_processes",
]
globals().update({name: getattr(multiprocessing, name) for name in multiprocessing.__all__})

_strategy = "file_descriptor"
_SECONDS_TO_STOP = 30


def get_all_sharing_strategies() -> set[str]:
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Scripts call this so as not to run out of file descriptors, which copies do not use."""
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(f"set_sharing_strategy: there is no strategy {new_strategy!r}")
    _strategy = new_strategy


class ProcessException(Exception):
    """One of the processes of ``spawn`` failed."""

    def __init__(self, msg: str, error_index: int, error_pid: int, *details: object) -> None:
        super().__init__(msg, error_index, error_pid, *details)
        self.msg, self.error_index, self.error_pid = msg, error_index, error_pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """It raised an exception, whose traceback is in the message."""


class ProcessExitedException(ProcessException):
    """It exited with a status other than 0, or a signal ended it."""

    def __init__(
        self,
        msg: str,
        error_index: int,
        error_pid: int,
        exit_code: int,
        signal_name: str | None = None,
    ) -> None:
        super().__init__(msg, error_index, error_pid, exit_code, signal_name)
        self.exit_code, self.signal_name = exit_code, signal_name


def _work(fn: Callable[..., object], index: int, args: Sequence[Any], errors: Connection) -> None:
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # the parent has it too
    except Exception:
        errors.send(traceback.format_exc())
        sys.exit(1)


class ProcessContext:
    """The processes that ``spawn`` started, and a pipe from each for its traceback."""

    def __init__(self, processes: list[Any], errors: list[Connection]) -> None:
        self.processes = processes
        self._errors = errors
        self._running = {process.sentinel: index for index, process in enumerate(processes)}

    def pids(self) -> list[int]:
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait for one to end, and say whether all have. If it failed, stop the rest and raise."""
        # A long traceback fills its pipe, so that the process cannot end until it is read.
        pipes = {self._errors[index]: index for index in self._running.values()}
        indices: dict[Any, int] = {**pipes, **self._running}
        ready = wait(list(indices), timeout) if indices else []
        for index in sorted({indices[item] for item in ready}):
            if failure := self._finish(index):
                self._stop(grace_period or 0)
                raise failure
        return not self._running

    def _finish(self, index: int) -> ProcessException | None:
        process = self.processes[index]
        del self._running[process.sentinel]
        with self._errors[index] as pipe:
            try:
                trace = pipe.recv() if pipe.poll() else None
            except EOFError:
                trace = None
        process.join()
        if trace:
            return ProcessRaisedException(f"process {index} raised:\n{trace}", index, process.pid)
        if not (code := process.exitcode):
            return None
        name = {-number: number.name for number in signal.Signals}.get(code)
        cause = f"signal {name}" if name else f"exit code {code}"
        message = f"process {index} terminated with {cause}"
        return ProcessExitedException(message, index, process.pid, code, name)

    def _stop(self, grace_period: float) -> None:
        for seconds, end in (grace_period, "terminate"), (_SECONDS_TO_STOP, "kill"):
            for process in self.processes:
                process.join(seconds)
                getattr(process, end)()
        for process, pipe in zip(self.processes, self._errors, strict=True):
            process.join()
            pipe.close()
        self._running.clear()


def spawn(
    fn: Callable[..., object],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Run ``fn(index, *args)`` in each of `nprocs` new processes."""
    starter: Any = multiprocessing.get_context(start_method)
    processes, errors = [], []
    for index in range(nprocs):
        reader, writer = starter.Pipe(duplex=False)
        with writer:
            process = starter.Process(target=_work, args=(fn, index, args, writer), daemon=daemon)
            process.start()
        processes.append(process)
        errors.append(reader)
    context = ProcessContext(processes, errors)
    if not join:
        return context
    while not context.join():
        pass
    return None


start_processes = spawn
