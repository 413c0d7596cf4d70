"""DataLoader's worker processes: what they load, what they report, and that they end."""

import contextlib
import copy
import multiprocessing
import os
import random
import select
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import varlib
from varlib.utils import data

pytestmark = pytest.mark.filterwarnings("ignore:.*(will share|multi-threaded)")
FORK = multiprocessing.get_context("fork")


class Calling(data.Dataset):
    def __init__(self, function, length=4):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


def loader_of(function, length=4, **options):
    options = {"num_workers": 2, "multiprocessing_context": FORK, **options}
    return data.DataLoader(Calling(function, length), None, **options)


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = set(multiprocessing.active_children())
    yield lambda: set(multiprocessing.active_children()) - before
    assert set(multiprocessing.active_children()) <= before


def describe(index):
    info = data.get_worker_info()
    draws = varlib.rand(()).item(), random.random(), np.random.rand()
    return info.id, info.num_workers, info.seed, info.dataset.note, *draws


def leave_note(number):
    data.get_worker_info().dataset.note = f"worker {number}"


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_each_worker_is_seeded_and_prepared(method):
    generator = varlib.Generator().manual_seed(1)
    base = varlib.empty((), dtype=varlib.int64).random_(generator=copy.copy(generator)).item()
    options = {"generator": generator, "multiprocessing_context": method}
    rows = list(loader_of(describe, 2, worker_init_fn=leave_note, **options))
    for number, row in enumerate(rows):
        seed = base + number
        words = np.random.SeedSequence([number, base % 2**32, base >> 32, 0]).generate_state(4)
        assert row == [
            *(number, 2, seed, f"worker {number}"),
            varlib.rand((), generator=varlib.Generator().manual_seed(seed)).item(),
            *(random.Random(seed).random(), np.random.RandomState(words).rand()),
        ]
    assert (len(rows), data.get_worker_info()) == (2, None)


def test_indices_and_batches_larger_than_a_pipe():
    rows = data.TensorDataset(varlib.arange(300_000))
    batches = list(data.DataLoader(rows, 100_000, num_workers=1, multiprocessing_context=FORK))
    assert varlib.equal(varlib.cat([x.add_(1) for (x,) in batches]), rows.tensors[0] + 1)


@pytest.mark.parametrize(
    ("drop_last", "expected"),
    [
        (False, [[0], [10, 11], [20, 21], [12], [22, 23], [24]]),
        (True, [[10, 11], [20, 21], [22, 23]]),
    ],
)
def test_streams_take_turns_until_each_ends(drop_last, expected):
    class Uneven(data.IterableDataset):
        def __iter__(self):
            number = data.get_worker_info().id
            return iter(range(10 * number, 12 * number + 1))

    options = {"multiprocessing_context": FORK, "persistent_workers": True}
    loader = data.DataLoader(Uneven(), 2, num_workers=3, drop_last=drop_last, **options)
    for _ in range(2):
        assert [batch.tolist() for batch in loader] == expected


def test_persistent_workers_outlive_epochs_but_not_their_loader(no_process_is_left):
    loader = loader_of(lambda i: (i, os.getpid()), 7, persistent_workers=True)
    first = list(loader)
    assert next(iter(loader)) == first[0]
    assert list(loader) == first
    assert {pid for _, pid in first} == {process.pid for process in no_process_is_left()}
    assert {pid for _, pid in copy.copy(loader)}.isdisjoint(pid for _, pid in first)
    del loader
    assert not no_process_is_left()


def test_other_workers_end_with_their_iterator_or_its_last_batch(no_process_is_left):
    for _ in loader_of(int, 100):
        assert len(no_process_is_left()) == 2
        break
    batches = iter(loader_of(int))
    assert (len(batches), list(batches), no_process_is_left()) == (4, [0, 1, 2, 3], set())


def test_prefetching_is_bounded():
    asked = []
    batches = iter(
        loader_of(int, sampler=(asked.append(i) or i for i in range(99)), prefetch_factor=3)
    )
    assert len(asked) == 6
    assert (next(batches), len(asked)) == (0, 7)


def test_a_slow_worker_times_out_or_is_overtaken():
    gate = FORK.Semaphore(0)

    def first_is_slow(index):
        return index if index or gate.acquire() else None

    patient = iter(loader_of(first_is_slow, 5, in_order=False, prefetch_factor=1))
    assert [next(patient) for _ in range(4)] == [1, 2, 3, 4]
    hasty = iter(loader_of(first_is_slow, timeout=0.01))
    with pytest.raises(RuntimeError, match="timed out"):
        next(hasty)
    del hasty
    gate.release()
    assert list(patient) == [0]


class NeedsTwo(Exception):
    def __init__(self, path, line):
        super().__init__(f"{path}:{line}")
        self.line = line


class Unloadable:
    def __reduce__(self):
        return int, ("x",)


def test_errors_arrive_with_their_types_and_tracebacks_and_the_epoch_goes_on():
    class Local(ValueError):
        def __str__(self):
            return f"row {self.row}"

    local = Local()
    local.row, local.lock = 3, threading.Lock()
    errors = [KeyError("k"), NeedsTwo("a", 7), local, FileNotFoundError(2, "gone", "b")]

    def misbehave(index):
        if index < len(errors):
            raise errors[index]
        return [threading.Lock(), Unloadable(), "fine"][index - len(errors)]

    batches, caught = iter(loader_of(misbehave, 7)), []
    for kind in [*map(type, errors), TypeError, ValueError]:
        with pytest.raises(kind) as info:
            next(batches)
        caught.append(info.value)
    assert list(batches) == ["fine"]
    assert str(caught[0]).startswith("Caught KeyError in DataLoader worker process 0.\n")
    assert "in misbehave" in str(caught[1]) and "a:7" in str(caught[1])
    assert "in misbehave" in caught[2].__notes__[0] and str(caught[2]) == "row 3"
    assert (caught[1].line, caught[3].errno, caught[3].filename) == (7, 2, "b")
    assert "cannot pickle" in str(caught[4])


@pytest.mark.parametrize(
    ("function", "options", "error", "text"),
    [
        (lambda i: 1 / 0, {}, ZeroDivisionError, "worker process 0"),
        (int, {"worker_init_fn": lambda i: {}[i]}, KeyError, "worker process 0"),
        (lambda i: os._exit(3), {}, RuntimeError, "exited unexpectedly with exit code 3"),
        (lambda i: os.kill(os.getpid(), 9), {}, RuntimeError, "killed by signal 9"),
        (int, {"sampler": [0, threading.Lock()]}, TypeError, "pickle"),
        (threading.Lock(), {"multiprocessing_context": "spawn"}, TypeError, "pickle"),
    ],
)
def test_a_failure_ends_the_workers_though_its_traceback_is_kept(
    function, options, error, text, no_process_is_left
):
    with pytest.raises(error, match=text) as info:
        list(loader_of(function, **options))
    assert info.tb and not no_process_is_left()


def test_a_death_ends_the_epoch_with_errors_and_the_next_one_starts_afresh(no_process_is_left):
    loader = loader_of(int, 20, persistent_workers=True)
    batches = iter(loader)
    no_process_is_left().pop().kill()
    for text in "killed by signal", "were stopped":
        with pytest.raises(RuntimeError, match=text):
            list(batches)
    assert list(loader) == list(range(20))


PROGRAM = """
import os, signal, sys
from varlib.utils.data import DataLoader
from varlib.utils.data._utils import worker_pool, worker_process

worker_process.GRACE = worker_pool._Crew.patience = 0.01
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it

def stall(index):
    if index > 1:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        while True:
            signal.pause()
    return index

loader = DataLoader(range(9), None, num_workers=2, collate_fn=stall, multiprocessing_context="fork")
batches = iter(loader)
print(next(batches), next(batches), flush=True)
if sys.argv[1] != "exit":
    next(batches)
"""


@pytest.mark.parametrize("ending", ["exit", "interrupt", "kill"])
def test_busy_workers_end_with_their_parent(ending):
    command = [sys.executable, "-W", "ignore", "-c", PROGRAM, ending]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, start_new_session=True) as parent:
        try:
            assert parent.stdout.readline() == b"0 1\n"
            if ending == "interrupt":
                os.killpg(parent.pid, signal.SIGINT)
            elif ending == "kill":
                parent.kill()
            # The workers share the pipe, so it ends only when they have.
            assert select.select([parent.stdout], [], [], 60)[0] and parent.stdout.read() == b""
            assert parent.stderr.read().count(b"Traceback") == (ending == "interrupt")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)
