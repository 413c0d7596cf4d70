"""What a compiled function does when none of its recordings fits: watch, record, or give up."""

from __future__ import annotations

import functools
import os
import sys
from collections import Counter
from contextlib import nullcontext, suppress
from time import perf_counter
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakSet

from varlib import _varext
from varlib._varext import _CompiledFunction, _Replay, _watched_call
from varlib.compiler._results import Results
from varlib.compiler._state import State
from varlib.compiler._usage import Refusal, Site, Usage, usage_of
from varlib.compiler._walk import Walk, walk

MOST_RECORDINGS = 16
MOST_BYTES = 256 << 20  # in all the recordings of one function
NATIVE_AFTER = 8  # replays
MOST_UNUSED = 8  # recordings for one signature that have never been replayed
FREE_ATTEMPTS = 64  # further ones must be paid for by the time that replays have saved
FIRST_REST, LONGEST_REST = 256, 1 << 20  # in calls
MOST_REASONS = 32

_COPIED_TO_TWIN = "__name__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__"
_TENSORS_DIFFER = -3  # as in src/transforms/recording.h

os.register_at_fork(after_in_child=_varext._resume_collector)

all_compiled: WeakSet[_CompiledFunction] = WeakSet()

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Notes(NamedTuple):
    """Kept with a replay."""

    usage: Usage
    signature: int


def _tier() -> str:
    tier = os.environ.get("VARLIB_COMPILE", "")
    if tier not in ("", "tape", "native", "off"):
        raise ValueError(f"VARLIB_COMPILE must be tape, native or off, not {tier!r}")
    return tier


def definition_of(function: Any) -> Site:
    """Where a function, a method or a module's `forward` begins."""
    for _ in range(8):
        if type(function) is FunctionType:
            return Site(function.__code__.co_filename, function.__code__.co_firstlineno)
        names = ("_function", "__func__", "forward", "func", "__call__")
        function = next((getattr(function, n) for n in names if hasattr(function, n)), None)
    return Site("<unknown>", 0)


class Policy:
    """A signature is the C code's rough digest of a call's arguments. One that fails too often is
    settled: its calls run eagerly, without coming here, for a rest that grows each time."""

    is_strict = True

    def __init__(self, fullgraph: bool) -> None:
        self.fullgraph, self.tier = fullgraph, _tier()
        self.stand_in: FunctionType | None = None
        self.busy_process = 0  # not a flag, which a fork would leave set

    def reset(self, compiled: _CompiledFunction) -> None:
        self.usage: Usage | None = None  # the names that the next call is expected to use
        self.reasons: Counter[tuple[str, str, int]] = Counter()
        self.failures: Counter[tuple[int, str]] = Counter()  # since that signature last recorded
        self.settled: set[int] = set()
        self.rests: Counter[int | None] = Counter()  # the last of each signature, or of all
        self.attempts, self.free_attempts = 0, FREE_ATTEMPTS
        self.seconds_spent, self.quickest_call = 0.0, float("inf")
        compiled._replays.clear()
        compiled._replayed = compiled._eager = 0
        compiled._settled, compiled._rest = None, sys.maxsize if self.tier == "off" else 0

    def miss(
        self, compiled: _CompiledFunction, args: Any, kwargs: dict[str, Any], signature: int
    ) -> Any:
        if self.busy_process == (process := os.getpid()):  # in another thread
            return compiled._function(*args, **kwargs)
        self.busy_process, began = process, perf_counter()
        try:
            return self.attempt(compiled, (args, kwargs), signature)
        finally:
            self.busy_process = 0
            self.attempts += 1
            self.seconds_spent += perf_counter() - began
            seconds_saved = compiled._replayed * self.quickest_call / 2  # watching slows a call
            is_wasteful = self.attempts >= self.free_attempts and not (
                self.seconds_spent < seconds_saved
            )
            if is_wasteful and not self.fullgraph:
                self.note(compiled, "recording again costs more than replays have saved", None)
                self.free_attempts = self.attempts + 3
                self.settle(compiled, None)

    # One attempt.

    def attempt(self, compiled: _CompiledFunction, arguments: Arguments, signature: int) -> Any:
        """Call the function once, recording it if the names that it will use seem to be known.

        Whatever goes wrong in looking at the call must not cost the caller its result.
        """
        function, state, recorder, cause = self.target(compiled), None, None, None
        if self.usage:
            with suppress(Exception):  # a Refusal too, since this call may not use those names
                state = self.walk(self.usage, function, *arguments)
                cause = self.cause_of_miss(compiled, state, signature)
                recorder = _varext._Recorder(state.tensors(), state.generators, state.free_options)
        began = perf_counter()
        with recorder or nullcontext():
            result, events, raised = _watched_call(function, *arguments)
        self.quickest_call = min(self.quickest_call, perf_counter() - began)
        try:
            usage = usage_of(events, raised, self.is_strict)
            if not (state and recorder and state.usage.covers(usage)):
                self.learn(compiled, arguments, usage, state)
                return result
            replay = self.finish(state, usage, recorder, result, signature)
        except Refusal as refusal:
            failure = refusal.reason, refusal.site, 3 if refusal.may_pass else 2
        except Exception as error:
            failure = f"looking into it raised {type(error).__name__}", None, 3
        else:
            self.keep(compiled, replay, cause)
            return result
        self.fail(compiled, signature, *failure)
        return result

    def learn(
        self, compiled: _CompiledFunction, arguments: Arguments, usage: Usage, state: Walk | None
    ) -> None:
        """Expect these names from now on, unless they lead to something that has no guard."""
        if self.attempts:  # the first call is seldom like the others
            later = self.walk(usage, self.target(compiled), *arguments)
            later.check_code_is_accounted_for(usage)
        self.usage = usage | state.usage if state else usage
        self.note(compiled, "it was watched, to learn which names it uses", None)

    def finish(
        self, state: Walk, usage: Usage, recorder: Any, result: object, signature: int
    ) -> _Replay:
        state.check_code_is_accounted_for(usage)
        results = Results(state)
        returned = results.operand(result)
        self.add_stores(results)
        if (recording := recorder.finish(results.tensors)) is None:
            reason, filename, line = recorder.refusal
            raise Refusal(reason, Site(filename, line) if filename else None, may_pass=True)
        if (size := recording.describe()["nbytes"]) > MOST_BYTES:
            raise Refusal(f"its recording would take {size >> 20} MiB")
        has_extra_guards = usage.codes.keys() < state.usage.codes.keys()
        if has_extra_guards and not results.has_stores and (fewer := self.narrowed(state, usage)):
            state, results, self.usage = fewer, Results(fewer), usage
            returned = results.operand(result)
        native_after = {"": NATIVE_AFTER, "native": 0}.get(self.tier, -1)
        guards, notes = self.guards_of(state), Notes(state.usage, signature)
        return _Replay(recording, guards, *results.description(returned), native_after, notes)

    def narrowed(self, state: Walk, usage: Usage) -> Walk | None:
        """The fewer guards that will do, when code that was expected to run has not."""
        function, *values = state.objects[0]
        count = len(values) - len(state.keywords)
        kwargs = dict(zip(state.keywords, values[count:], strict=True))
        narrow = self.walk(usage, function, values[:count], kwargs)
        if len(narrow.inputs) != len(state.inputs):
            return None
        narrow.inputs = [narrow.slots[id(x)] for x in state.tensors()]
        return narrow

    def walk(self, usage: Usage, function: object, args: Any, kwargs: dict[str, Any]) -> Walk:
        return walk(usage, function, args, kwargs)

    def target(self, compiled: _CompiledFunction) -> Any:
        return compiled._function

    def add_stores(self, results: Results) -> None:
        results.add_stores()

    def guards_of(self, state: State) -> tuple[Any, ...]:
        return state.description()

    def keep(
        self, compiled: _CompiledFunction, replay: _Replay, cause: tuple[str, Site | None] | None
    ) -> None:
        signature, replays = replay.notes.signature, compiled._replays
        if sum(r.notes.signature == signature and not r.hits for r in replays) >= MOST_UNUSED:
            reason, site = cause or ("no recording is used again", None)
            self.give_up(compiled, signature, f"it keeps missing its guards: {reason}", site)
            return
        self.note(compiled, *(cause or ("it was recorded", None)))
        self.failures = Counter({k: n for k, n in self.failures.items() if k[0] != signature})
        self.settled.discard(signature)
        if compiled._settled is not None:
            compiled._settled = tuple(self.settled)
        kept, size = [], 0
        for other in [replay, *replays][:MOST_RECORDINGS]:
            size += other.recording.describe()["nbytes"]
            kept += [other] * (size <= MOST_BYTES)
        replays[:] = kept

    # Giving up.

    def note(self, compiled: _CompiledFunction, reason: str, site: Site | None) -> Site:
        site = site or definition_of(self.target(compiled))
        key = reason, site.filename, site.line
        if key in self.reasons or len(self.reasons) < MOST_REASONS:
            self.reasons[key] += 1
        return site

    def fail(
        self,
        compiled: _CompiledFunction,
        signature: int,
        reason: str,
        site: Site | None,
        patience: int,
    ) -> None:
        if len(self.failures) > 16 * MOST_REASONS:
            self.failures.clear()
        self.failures[signature, reason] += 1
        if self.failures[signature, reason] >= patience:
            self.give_up(compiled, signature, reason, site)
        else:
            self.note(compiled, reason, site)

    def give_up(
        self, compiled: _CompiledFunction, signature: int, reason: str, site: Site | None
    ) -> None:
        site = self.note(compiled, reason, site)
        if self.fullgraph:
            raise RuntimeError(
                f"compile: fullgraph=True, but {name_of(compiled._function)} cannot be replayed: "
                f"{reason} ({site.filename}, line {site.line})"
            )
        self.settle(compiled, signature)

    def settle(self, compiled: _CompiledFunction, signature: int | None) -> None:
        """Recordings that do not earn their checks go, so that a miss costs next to nothing."""
        compiled._replays[:] = [
            replay
            for replay in compiled._replays
            if 16 * replay.hits >= replay.wasted + (replay.notes.signature == signature)
        ]
        if len(self.rests) >= MOST_RECORDINGS and signature not in self.rests:
            signature = None
        self.rests[signature] = min(4 * self.rests[signature], LONGEST_REST) or FIRST_REST
        if signature is not None:
            self.settled.add(signature)
        compiled._settled = tuple(self.settled) if signature in self.settled else None
        compiled._rest = self.rests[signature]

    def cause_of_miss(
        self, compiled: _CompiledFunction, state: Walk | None, signature: int
    ) -> tuple[str, Site | None] | None:
        """Why the likeliest recording did not fit. A walk by the same names has the same steps, up
        to the first that differs."""
        replays = sorted(
            compiled._replays, key=lambda r: (r.outcome < 0, r.notes.signature != signature)
        )
        if not replays or state is None:
            return None
        replay = replays[0]
        if replay.outcome >= 0:
            _, filename, line, _ = replay.recording.describe()["value_guards"][replay.outcome]
            return "a tensor's value steered it another way", Site(
                filename, line
            ) if filename else None
        if replay.outcome == _TENSORS_DIFFER:
            return (
                "a tensor's shape, dtype, strides, flags or aliasing changed, or a mode did",
                None,
            )
        checked = state.checked_steps()
        if replay.failed_step < 0:
            return "objects that were the same now differ, or the reverse", None
        if replay.notes.usage is not state.usage or replay.failed_step >= len(checked):
            return "Python state changed", None
        step, index = checked[replay.failed_step], replay.failed_edge
        path, site = state.describe(
            (step, index) if 0 <= index < len(step.values) else state.origins[step.slot]
        )
        return f"{path} changed", site

    # Pickling, for the C type. Recordings are left behind.

    def reduce(self, compiled: _CompiledFunction) -> tuple[Any, ...]:
        is_decorated = type(compiled._function) is FunctionType and _named(compiled) is compiled
        function = self.twin(compiled) if is_decorated else compiled._function
        return _restore, (function, self.fullgraph)

    def twin(self, compiled: _CompiledFunction) -> FunctionType:
        """A decorated function has lost its name to the compiled one. This copy can be found by
        name, as pickle needs, or be sent by value, as cloudpickle may prefer."""
        if type(plain := compiled._function) is not FunctionType:
            raise AttributeError("_twin")
        if self.stand_in is None:
            twin = FunctionType(plain.__code__, plain.__globals__, None, None, plain.__closure__)
            twin.__qualname__ = f"{plain.__qualname__}._twin"
            self.stand_in = twin
        for name in _COPIED_TO_TWIN:
            setattr(self.stand_in, name, getattr(plain, name))
        return self.stand_in


def name_of(function: object) -> str:
    return str(getattr(function, "__qualname__", type(function).__qualname__))


def _named(function: Any, suffix: str = "") -> object:
    """What the function's own name leads to."""
    found = sys.modules.get(function.__module__)
    for part in function.__qualname__.removesuffix(suffix).split("."):
        found = getattr(found, part, None)
    return found


def compiled_function(function: Any, policy: Policy) -> _CompiledFunction:
    compiled = _CompiledFunction(function, policy)
    policy.reset(compiled)
    all_compiled.add(compiled)
    if type(function) is FunctionType:
        vars(compiled).update(_varext._read_attributes(function))
    functools.update_wrapper(compiled, function, updated=())
    return compiled


def _restore(function: Any, fullgraph: bool) -> object:
    if type(function) is FunctionType and function.__qualname__.endswith("._twin"):
        owner = _named(function, "._twin")
        if type(owner) is _CompiledFunction and owner._policy.stand_in is function:
            return owner
        function.__qualname__ = function.__qualname__.removesuffix("._twin")
    return compiled_function(function, Policy(fullgraph))
