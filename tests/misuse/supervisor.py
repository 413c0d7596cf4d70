"""Runs trials in a child process, and carries on in a new one after each that kills it.

Time is counted as CPU time, so a busy machine makes no trial look slow.
"""

import collections
import contextlib
import gc
import mmap
import os
import resource
import signal
import sys
import tempfile
import traceback
import warnings

import varlib
from varlib import _varext

TENSOR_BYTES = 64 << 20
SPARE_ADDRESS_SPACE = 1 << 30
SECONDS_TO_INTERRUPT = 0.25  # like Ctrl-C, which a long call must heed
SECONDS_TO_KILL = float(os.environ.get("VARLIB_MISUSE_PATIENCE", "8"))
SECONDS_OF_DEADLOCK = 300


class Fault(BaseException):
    """What a trial raises on seeing something wrong."""


class Interrupted(BaseException):
    pass


@contextlib.contextmanager
def allowing_refusal():
    """Any exception will do, except one that says that the C code has lost track."""
    try:
        yield
    except SystemError as error:
        raise Fault(f"SystemError: {error}") from error
    except Exception:
        pass


def _interrupt(*signal_and_frame):
    raise Interrupted


def _address_space():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[0]) * mmap.PAGESIZE


def cap_memory(spare_bytes):
    used = _address_space()
    if used < 1 << 40:  # a sanitizer reserves more than that, and has a cap of its own
        resource.setrlimit(resource.RLIMIT_AS, (used + spare_bytes,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _restore_settings(allocator, cpu_target):
    _varext._swap_inference_mode(False)
    _varext._swap_grad_mode(True)
    _varext._swap_saved_hooks(None)
    _varext._set_anomaly_mode(False, True)
    _varext._swap_thread_allocator(None)
    _varext._set_allocator(allocator)
    _varext._set_cpu_target(cpu_target)
    _varext._set_thread_limit(1)
    _varext._set_memory_limit(TENSOR_BYTES, "cpu")
    _varext._enable_overrides(0)
    while _varext._function_modes():
        _varext._pop_mode()
    varlib.set_default_device(None)
    varlib.set_default_dtype(varlib.float32)
    varlib.manual_seed(0)


def _attempt(trial):
    try:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_TO_INTERRUPT)
            return trial.run()
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except Interrupted:
        return "interrupted"
    except Fault as fault:
        return f"FAULT: {fault}"


def _work(trial_at, start, count, progress, log):
    warnings.simplefilter("ignore")
    sys.unraisablehook = lambda unraisable: None  # an interruption can land in a finalizer
    signal.signal(signal.SIGVTALRM, _interrupt)
    cap_memory(SPARE_ADDRESS_SPACE)
    settings = _varext._allocator_name(), _varext._cpu_targets()[-1]
    crowded = _address_space() + SPARE_ADDRESS_SPACE // 2
    for index in range(start, count):
        progress[0] = index
        signal.setitimer(signal.ITIMER_PROF, SECONDS_TO_KILL)
        signal.alarm(SECONDS_OF_DEADLOCK)
        _restore_settings(*settings)
        os.write(log, f"{index} {_attempt(trial_at(index))!a}\n".encode())
        # The stacks of threads stay, and Python itself can crash once nothing is left.
        if index % 16 == 0 and _address_space() > crowded:
            return


def _cause_of_death(status):
    if not os.WIFSIGNALED(status):
        return f"exit status {os.WEXITSTATUS(status)}"
    number = signal.Signals(os.WTERMSIG(status))
    return {signal.SIGPROF: "hung", signal.SIGALRM: "deadlocked"}.get(number, number.name)


def supervise(trial_at, count, shown=("FAULT",)):
    """Run trial_at(i).run() for each i, print the trials whose outcomes begin with one of `shown`,
    and return how often each outcome came about."""
    progress = memoryview(mmap.mmap(-1, 8)).cast("q")
    outcomes, start = collections.Counter(), 0
    gc.collect()
    gc.freeze()

    def note(index, outcome):
        outcomes[outcome.partition(":")[0]] += 1
        if outcome.startswith(shown):
            print(f"{outcome}\n    in trial {index}, {trial_at(index)}", flush=True)

    while start < count:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
            if (child := os.fork()) == 0:
                try:
                    os.chdir(folder)  # in case some text is taken for a file's name
                    _work(trial_at, start, count, progress, log.fileno())
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            _, status = os.waitpid(child, 0)
            log.seek(0)
            for line in log:
                index, _, outcome = line.partition(" ")
                note(int(index), outcome[1:-2])
        if status:
            note(progress[0], f"FAULT: {_cause_of_death(status)}")
        start = progress[0] + 1
    return outcomes
