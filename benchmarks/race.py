"""Time a case in several libraries, after checking that they compute the same thing."""

import copy
import pickle
import sys
import time
import timeit
from dataclasses import dataclass, field
from typing import Any

import libraries
import numpy as np
from cases import Case, Form
from isolation import isolated
from libraries import COMPILED, NUMPY, PYTORCH, VARLIB

# Of the largest element of a result, since an element near zero has no relative accuracy.
TOLERANCES = {"float32": 1e-4, "complex64": 1e-4, "float64": 1e-7}
PATIENCE_SECONDS = 3.0  # a library that has been timed for this long on a case stops early
LEAST_ROUNDS = 2
WARM_UP_CALLS = 16  # enough for varlib.compile to have recorded, and made its machine code


@dataclass(frozen=True)
class Plan:
    peers: list[str]
    quick: bool

    @property
    def rounds(self) -> int:
        return 1 if self.quick else 7

    @property
    def round_seconds(self) -> float:
        return 0.0 if self.quick else 0.02

    def only(self, *peers: str) -> "Plan":
        return Plan([peer for peer in self.peers if peer in peers], self.quick)


@dataclass(frozen=True)
class Result:
    name: str
    seconds: dict[str, float]  # per call, for each library that ran
    set_up_seconds: dict[str, float] = field(default_factory=dict)  # spent only in the first calls

    @property
    def best_of_varlib(self) -> float:
        return min(self.seconds[VARLIB], self.seconds.get(COMPILED, self.seconds[VARLIB]))

    def first_seconds(self, library: str) -> float:
        return self.set_up_seconds[library] + self.seconds[library]

    def ratio(self, peer: str) -> float | None:
        return self.seconds[peer] / self.seconds[VARLIB] if peer in self.seconds else None


class Entrant:
    """One library's form of a case, set up and ready to run."""

    def __init__(self, library: str, form: Form) -> None:
        lib, rng = libraries.load(library), np.random.default_rng(0)

        def data(*shape: int) -> Any:
            values = rng.standard_normal(shape, dtype=np.float32)
            if library == NUMPY:
                return values
            # A copy, so that each library works on memory from its own allocator.
            return lib.tensor(values) if library in (VARLIB, PYTORCH) else lib.array(values)

        self.form, self.scope = form, dict(lib=lib, data=data, copy=copy, pickle=pickle)
        exec(form.setup, self.scope)
        self.timer = timeit.Timer(form.statement, "import gc; gc.enable()", globals=self.scope)
        self.first_calls, self.first_calls_seconds = 0, 0.0
        self.calls = 1
        self.rounds: list[float] = []

    def answer(self, calls: int) -> list[np.ndarray]:
        """Make the first calls, which also pay for lazy imports and compilation."""
        start = time.perf_counter()
        for _ in range(calls):
            value = eval(self.form.statement, self.scope)
        self.first_calls, self.first_calls_seconds = calls, time.perf_counter() - start
        if self.form.result:
            value = eval(self.form.result, self.scope)
        parts = value if isinstance(value, tuple) else [value]
        return [np.asarray(part.detach() if hasattr(part, "detach") else part) for part in parts]

    def time_round(self, least_seconds: float) -> None:
        if len(self.rounds) >= LEAST_ROUNDS and sum(self.rounds) * self.calls > PATIENCE_SECONDS:
            return
        while (seconds := self.timer.timeit(self.calls)) < least_seconds and not self.rounds:
            self.calls *= 3
        self.rounds.append(seconds / self.calls)


def disagreement(ours: list[np.ndarray], theirs: list[np.ndarray]) -> str | None:
    kinds = [[(part.dtype.name, part.shape) for part in answer] for answer in (ours, theirs)]
    if kinds[0] != kinds[1]:
        return f"{kinds[0]} against {kinds[1]}"
    for a, b in zip(ours, theirs, strict=True):
        error, scale = np.abs(a - b).max(initial=0), np.abs(b).max(initial=0)
        if not error <= TOLERANCES[a.dtype.name] * scale < np.inf:
            return f"a difference of {error:.3g} in values up to {scale:.3g}"
    return None


def check_agreement(case: Case, entrants: dict[str, Entrant]) -> None:
    ours = entrants[VARLIB].answer(case.checked_calls)
    for peer in [name for name in entrants if name != VARLIB]:
        calls, expected = case.checked_calls, ours
        if peer == COMPILED:  # its first calls run eagerly, and would prove nothing
            calls = WARM_UP_CALLS
            expected = Entrant(VARLIB, case.forms[VARLIB]).answer(calls)
        if problem := disagreement(expected, entrants[peer].answer(calls)):
            sys.exit(f"{case.name}: varlib and {peer} disagree: {problem}")


def wait_for_idle_threads() -> None:
    """Workers spin for a while after a job, and would take cores from the next library."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def measure(case: Case, plan: Plan, threaded: bool) -> Result:
    names = [name for name in (VARLIB, *plan.peers) if name in case.forms]
    entrants = {name: Entrant(name, case.forms[name]) for name in names}
    check_agreement(case, entrants)
    for _ in range(plan.rounds):
        for entrant in entrants.values():
            if threaded and not plan.quick:
                wait_for_idle_threads()
                entrant.timer.timeit(1)  # wakes this library's own workers
            entrant.time_round(plan.round_seconds)
    seconds = {name: min(entrant.rounds) for name, entrant in entrants.items()}
    set_up = {
        name: max(0, entrant.first_calls_seconds - entrant.first_calls * seconds[name])
        for name, entrant in entrants.items()
    }
    return Result(case.name, seconds, set_up)


def measure_all(cases: list[Case], plan: Plan, threaded: bool) -> list[Result]:
    return [measure(case, plan, threaded) for case in cases]


def race(cases: list[Case], plan: Plan, threads: int = 1, **settings: str) -> list[Result]:
    """Measure the cases in one fresh process, with `settings` in its environment."""
    return isolated(measure_all, cases, plan, threads > 1, threads=threads, **settings)
