"""One scenario under every failure, and the checks that follow each."""

import contextlib
import gc
import os
import pickle
import sys
import traceback
from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, repeat

import varlib

from .injection import PYTHON, live_blocks
from .observation import describe, first_difference, later_gradients, variables_in

#: The failures so far, by the kind of request.
injected = Counter()


@dataclass(frozen=True)
class Scenario:
    """`call(*prepare())` must either succeed, or raise MemoryError and leave its inputs alone.

    A call that is documented to stop partway has `check_partial`. That takes the inputs, and their
    descriptions from before and after a whole call, and raises Fault unless they are allowed.
    """

    name: str
    prepare: Callable[[], tuple]
    call: Callable
    check_partial: Callable[[tuple, dict, dict], None] | None = None
    undoes_in_python: bool = False  # which takes a few small objects, so they must not run out
    context: Callable = contextlib.nullcontext  # in which all of its attempts are made


class Fault(Exception):
    pass


class Leak(Fault):
    pass


def expect(actual, expected, what):
    if difference := first_difference(actual, expected):
        raise Fault(what + difference)


def prepared(scenario):
    varlib.manual_seed(0)
    inputs = scenario.prepare()
    varlib.manual_seed(1)
    return inputs


def outcome(inputs, result):
    described = {"inputs": describe(inputs), "result": describe(result)}
    return described | {"gradients": later_gradients([inputs, result])}


def reference(scenario):
    """The inputs before the call, and the outcome when nothing fails."""
    before, inputs = describe(prepared(scenario)), prepared(scenario)
    return before, outcome(inputs, scenario.call(*inputs))


def check_nothing_is_pinned(inputs):
    for x in variables_in(inputs):
        storage = x.untyped_storage()
        try:
            x.data = x.new_empty(0)
            storage.resize_(storage.nbytes() + 1)
        except RuntimeError as error:
            if "an op is using it" in str(error):
                raise Fault("an input stays pinned") from None


def attempt(scenario, expected, injector, granted, lasting=0):
    """Whether the call made enough requests to be refused one."""
    before, after = expected
    inputs = prepared(scenario)
    if scenario.undoes_in_python:
        lasting &= ~PYTHON
    gc.collect()  # which empties Python's free lists
    varlib._varext._empty_cache()
    try:
        result = injector.call(scenario.call, inputs, granted, lasting)
    except MemoryError:
        if not injector.refused:
            raise
        if not varlib.is_grad_enabled():
            raise Fault("grad mode is left off") from None
        if varlib._varext._function_modes() or varlib.get_default_device().type != "cpu":
            raise Fault("a block has not ended") from None
        if scenario.check_partial:
            scenario.check_partial(inputs, before, after["inputs"])
            check_nothing_is_pinned(inputs)
            return True
        expect(describe(inputs), before, "after the failure, inputs")
        varlib.manual_seed(1)
        result = scenario.call(*inputs)
    expect(outcome(inputs, result), after, "in the end, ")
    del result
    check_nothing_is_pinned(inputs)
    return bool(injector.refused)


def for_every_failure(injector, run):
    """Calls `run(granted, lasting)` until the scenario needs no more than it is granted."""
    for granted in count():
        lasting = 0
        try:
            if not run(granted, lasting):
                return
            for lasting in injector.sequels():
                run(granted, lasting)
        except Exception as error:
            what = error if isinstance(error, Fault) else traceback.format_exc(limit=-2)
            where = f"request {granted} ({injector.refused}), lasting {lasting}"
            raise Fault(f"{where}: {what}") from None


# They are never freed, so a stray reference to one shows in no count of blocks.
LASTING_OBJECTS = (
    *(varlib.Variable, varlib.nn.Parameter, varlib.Size, varlib.Storage, varlib.OutOfMemoryError),
    *(varlib.float32, varlib.float64, varlib.int64, varlib.device("cpu"), True, False),
)


# Enough distinct strings to displace every name that the module's cache of look-ups is holding.
NAMES = ["".join(["p", "i"]) for _ in range(5000)]


def measure(levels, devices):
    """Into an array, so that the figures take no blocks themselves."""
    all(map(getattr, repeat(varlib), NAMES))
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    gc.collect()
    varlib._varext._empty_cache()
    levels[0] = live_blocks()
    levels[1] = sum(varlib._varext._memory_counters(d)["block_bytes"]["all"][0] for d in devices)
    levels[2] = sum(map(sys.getrefcount, LASTING_OBJECTS))


def check_no_leak(run, devices):
    """Caches fill up in the first rounds. A leak goes on in every round.

    Each round starts from the last one's figures, since measuring twice can itself free a block.
    """
    before, after = array("q", [0] * 3), array("q", [0] * 3)
    measure(after, devices)
    for _ in range(4):
        before, after = after, before
        run()
        measure(after, devices)
        growth = [new - old for old, new in zip(before, after, strict=True)]
        if max(growth) <= 0:
            return
    raise Leak("leaks {} blocks, {} bytes of data and {} references".format(*growth))


def sweep(scenario, injector, devices=("cpu",)):
    """Raises Fault at the first failure that the scenario does not come through."""
    expected, is_repetition = reference(scenario), False

    def run(granted, lasting):
        refused = attempt(scenario, expected, injector, granted, lasting)
        if refused and not is_repetition:
            injected[injector.refused] += 1
        return refused

    def run_all():
        nonlocal is_repetition
        for_every_failure(injector, run)
        is_repetition = True

    def run_checking_for_a_leak(granted, lasting):
        check_no_leak(lambda: attempt(scenario, expected, injector, granted, lasting), devices)
        return injector.refused

    try:
        check_no_leak(run_all, devices)
    except Leak:
        for_every_failure(injector, run_checking_for_a_leak)  # slower, but says where
        raise


def in_child(function):
    """The function's result, from a fork of this process. It must not crash."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            with open(writing, "wb") as pipe:
                try:
                    pickle.dump(function(), pipe)
                except Exception as error:
                    pickle.dump(Fault(f"{type(error).__name__}: {error}"), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    if status := os.waitpid(child, 0)[1]:
        raise Fault(f"crashes with status {status}")
    if isinstance(result := pickle.loads(answer), Fault):
        raise result
    return result


class Forking:
    """Gives each attempt a process in which the scenario has never run."""

    def __init__(self, injector):
        self._injector, self.refused, self._sequels = injector, None, ()

    def attempt(self, scenario, expected, granted, lasting):
        def run():
            attempt(scenario, expected, self._injector, granted, lasting)
            return self._injector.refused, self._injector.sequels()

        self.refused, self._sequels = in_child(run)
        if self.refused:
            injected[self.refused] += 1
        return self.refused

    def sequels(self):
        return self._sequels


def sweep_first_use(scenario, injector):
    """For what is allocated once: threads and their buffers, names, types and deferred ops."""
    expected, forking = in_child(lambda: reference(scenario)), Forking(injector)
    for_every_failure(forking, lambda *failure: forking.attempt(scenario, expected, *failure))
