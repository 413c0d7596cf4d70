"""The life of a worker process.

A worker has one connection to its parent, and answers each task on it with one reply, in order.
Threads do the reading and the writing, so neither side waits for the other to empty a full pipe.
The worker ends when the parent's end closes, which also happens if the parent is killed.
"""

import contextlib
import os
import pickle
import random
import signal
import threading
import time
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import NamedTuple

import numpy.random

import varlib
from varlib.utils.data._utils import worker
from varlib.utils.data._utils.failure import Failure
from varlib.utils.data._utils.fetch import Fetch, Source

GRACE = 5.0  # seconds in which a dismissed worker may finish the batch that it has begun

# A forked process closes these, or its copies would hide the death of their owner.
private_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _close_private_connections() -> None:
    for connection in private_connections:
        connection.close()


os.register_at_fork(after_in_child=_close_private_connections)


class Job(NamedTuple):
    """What all the workers of a loader are given."""

    source: Source
    num_workers: int
    base_seed: int
    worker_init_fn: Callable[[int], object] | None


def _prepare(job: Job, number: int) -> None:
    varlib.set_num_threads(1)
    seed = job.base_seed + number
    random.seed(seed)
    varlib.manual_seed(seed)
    # PyTorch mixes NumPy's seed in this way. With `seed`, it would repeat the stream of `random`.
    entropy = [number, job.base_seed % 2**32, job.base_seed >> 32, 0]
    numpy.random.seed(numpy.random.SeedSequence(entropy).generate_state(4))
    worker.current = worker.WorkerInfo(number, job.num_workers, seed, job.source.dataset)
    if job.worker_init_fn is not None:
        job.worker_init_fn(number)


def _listen(connection: Connection, tasks: SimpleQueue[bytes], dismissed: threading.Event) -> None:
    with contextlib.suppress(EOFError, OSError):
        while True:
            tasks.put(connection.recv_bytes())
    dismissed.set()
    tasks.put(b"")
    time.sleep(GRACE)
    os._exit(1)


def _speak(connection: Connection, replies: SimpleQueue[bytes]) -> None:
    with contextlib.suppress(OSError):
        while True:
            connection.send_bytes(replies.get())


class _Reader:
    """Turns a task, which is (epoch, index), into a reply: (True, batch) or (False, why not).

    The reason is a Failure, or None at the end of a stream.
    """

    def __init__(self, source: Source, number: int) -> None:
        self.source, self.number = source, number
        self.epoch: int | None = None
        self.fetch: Fetch

    def reply_to(self, task: bytes) -> bytes:
        try:
            epoch, index = pickle.loads(task)
            if epoch != self.epoch:
                self.fetch, self.epoch = self.source.open(), epoch
            return pickle.dumps((True, self.fetch(index)), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            is_end = isinstance(error, StopIteration) and self.source.is_stream
            return pickle.dumps((False, None if is_end else Failure(error, self.number)))


def serve(connection: Connection, number: int, jobs: list[Job]) -> None:
    """The worker's main function. If `jobs` is empty, the job is the first message."""
    signal.signal(signal.SIGINT, lambda *_: None)  # the parent decides what Ctrl-C means
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # and its handlers are for itself
    private_connections.add(connection)
    tasks: SimpleQueue[bytes] = SimpleQueue()
    replies: SimpleQueue[bytes] = SimpleQueue()
    dismissed = threading.Event()
    threading.Thread(target=_listen, args=(connection, tasks, dismissed), daemon=True).start()
    threading.Thread(target=_speak, args=(connection, replies), daemon=True).start()

    refusal = None
    try:
        job = jobs[0] if jobs else pickle.loads(tasks.get())
        _prepare(job, number)
        reader = _Reader(job.source, number)
    except Exception as error:
        refusal = pickle.dumps((False, Failure(error, number)))
    while (task := tasks.get()) and not dismissed.is_set():
        replies.put(refusal or reader.reply_to(task))
