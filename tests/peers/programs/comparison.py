"""Runs one program on both libraries, and compares them after every statement."""

import collections
import contextlib
import re
from dataclasses import dataclass

import numpy as np
import torch
from programs.generator import Generator, has_grad
from programs.interpreter import FIELDS, Interpreter, is_pass, names_in

import varlib
from peers.programs import differences

TOLERANCE = 2e-4  # of the largest element, since float32 can take part in any result
LARGEST_VALUE = 1e4


@dataclass
class Mismatch:
    kind: str  # who raises, "presence", or one of the FIELDS
    detail: str
    name: str | None = None
    program: list | None = None

    def __str__(self):
        return "\n".join([*self.program, f"# {self.kind}: {self.detail}"])


class Comparison:
    """The rules in `differences` read the attributes, which are about the latest statement."""

    def __init__(self, tally=None):
        self.ours, self.theirs = Interpreter(varlib), Interpreter(torch)
        self.tally = collections.Counter() if tally is None else tally
        self.program = []
        self.failed_passes = set()  # their positions in the program
        self.sources = {}  # for each name, all those that its values may have come from
        # Sets of names, which stay in them once they have been so.
        self.former_leaves = set()  # leaves that required grad
        self.bypassed_views = set()  # written to other than by a recorded op on their base
        self.unrecorded_views = set()  # they show their base's need for a gradient
        self.severed = set()  # views and bases that `.data =` has parted
        self.lost_views = set()  # PyTorch refuses any use of them
        self.has_replayed = False
        self.causes = []
        self.statement = self.our_error = self.their_error = self.kind = self.name = None

    def run(self, statements):
        """The first Mismatch, or None. A documented difference ends the program."""
        self.tally["programs"] += 1
        for statement in statements:
            if mismatches := self.step(statement):
                if mismatch := self.first_unexplained(mismatches):
                    mismatch.program = self.program
                    return mismatch
                self.tally[f"ended by {self.causes[0]}"] += 1
                break
        return None

    def step(self, statement):
        """Runs it in both libraries, and lists the Mismatches."""
        self.statement = statement
        self.program.append(statement)
        versions = self.versions()
        self.our_error, self.their_error = (
            self.ours.run(statement),
            run_theirs(self.theirs, statement),
        )
        self.tally["statements"] += 1
        if mismatches := self.compare_errors():
            return mismatches
        self.tally["errors in both"] += self.our_error is not None
        if is_pass(statement) and self.our_error:
            # The libraries visit nodes in different orders, and so stop with different gradients.
            self.failed_passes.add(len(self.program) - 1)
            self.ours.forget_gradients()
            self.theirs.forget_gradients()
        elif is_pass(statement):
            self.tally["backward passes"] += 1
        written = [name for name, now in self.versions().items() if now != versions.get(name, now)]
        self.note_sources([*written, *self.theirs.variables.keys() - versions.keys()])
        self.drop_lost_views()
        self.note_unusual_variables(written)
        return compare(self.ours.describe(), self.theirs.describe())

    def compare_errors(self):
        """varlib may raise a subclass of what PyTorch does."""
        ours, theirs = self.our_error, self.their_error
        if isinstance(ours, type(theirs)):
            return []
        one_sided = differences.WE_RAISE if ours else differences.THEY_RAISE
        kind = "both raise" if ours and theirs else one_sided
        return [Mismatch(kind, f"varlib: {ours!r}; PyTorch: {theirs!r}")]

    def first_unexplained(self, mismatches):
        """Each needs a rule of its own, or a documented difference could hide a fault."""
        causes = []
        for mismatch in mismatches:
            self.kind, self.name = mismatch.kind, mismatch.name
            causes.append("overflow" if self.kind == "overflow" else differences.explain(self))
            if not causes[-1]:
                return mismatch
        self.causes = causes
        return None

    @property
    def owner(self):
        """The variable that differs, or whose gradient does."""
        return self.name and self.name.removesuffix(".grad")

    @property
    def target(self):
        """The variable that the statement writes to, if it writes."""
        return names_in(self.statement)[-1 if "out=" in self.statement else 0]

    @property
    def inputs(self):
        """For a call of autograd.grad, the input that each result is the gradient of."""
        found = re.search(r"\[(.*?)\] = .*?grad\(.+?, \[(v\d+(?:, v\d+)?)\]", self.statement)
        return dict(zip(*map(names_in, found.groups()), strict=True)) if found else {}

    @property
    def gradient_owners(self):
        """The names of the variable whose gradient differs. Empty if something else differs."""
        if self.name.startswith("kept "):
            return self.named_by(rf"(v\d+)\.register.*'{self.name.removeprefix('kept ')}'")
        if self.name != self.owner or self.name in self.inputs:
            return self.with_aliases([self.inputs.get(self.name, self.owner)])
        # A pass also changes a variable that shares the memory of a `grad`.
        variables = self.theirs.variables
        if not is_pass(self.statement) or self.name not in variables:
            return set()
        storage = variables[self.name].untyped_storage()
        grads = {name: x.grad for name, x in variables.items() if has_grad(x)}
        return {name for name, grad in grads.items() if grad.untyped_storage() is storage}

    @property
    def deleted(self):
        return self.sources.keys() - self.ours.variables.keys()

    def follows(self, pattern):
        return any(re.search(pattern, statement) for statement in self.program)

    def named_by(self, *patterns):
        """The variables that the patterns capture anywhere in the program."""
        text = "\n".join(self.program)
        return self.with_aliases([name for p in patterns for name in re.findall(p, text)])

    def with_aliases(self, names):
        variables = self.theirs.variables
        objects = {id(variables[name]) for name in names if name in variables}
        return {*names, *(name for name, x in variables.items() if id(x) in objects)}

    def sources_of(self, names):
        """They count among their own sources."""
        return self.with_aliases(set(names).union(*(self.sources.get(name, ()) for name in names)))

    def versions(self):
        versions = dict.fromkeys(self.theirs.variables, 0)
        for name, x in self.theirs.variables.items():
            with contextlib.suppress(RuntimeError):  # what inference mode made has none
                versions[name] = x._version
        return versions

    def note_sources(self, changed):
        sources = changed and self.sources_of(names_in(self.statement))
        for name in changed:
            self.sources.setdefault(name, set()).update(sources)

    def note_unusual_variables(self, written):
        variables = self.theirs.variables
        is_plain = not self.their_error and not self.statement.startswith("with")
        target = variables.get(self.target) if is_plain else None
        for name, x in variables.items():
            if x.is_leaf and x.requires_grad:
                self.former_leaves.add(name)
            if (base := x._base) is None:
                continue
            if name in written and target is not base:
                self.bypassed_views.add(name)
            if x.is_leaf and base.requires_grad:
                self.unrecorded_views.add(name)
            if x.untyped_storage() is not base.untyped_storage() or (
                x is target and ".data = " in self.statement
            ):
                self.severed |= {n for n, y in variables.items() if y is base or y._base is base}

    def drop_lost_views(self):
        """PyTorch cannot use some views once their base is written to. varlib can use most."""
        for name in lost_views(self.theirs):
            self.lost_views.add(name)
            del self.ours.variables[name], self.theirs.variables[name]

    def agrees_when_pytorch_keeps_everything(self):
        """Runs the program again in PyTorch. Other rules may explain what then differs."""
        if self.has_replayed:
            return False
        replay = Interpreter(torch)
        with torch.autograd.graph.saved_tensors_hooks(pack_with_copy, unpack_unmodified):
            for position, statement in enumerate(self.program):
                if position in self.failed_passes:
                    replay.forget_gradients()
                else:
                    error = run_theirs(replay, statement.replace("_graph=False", "_graph=True"))
                for name in lost_views(replay):
                    del replay.variables[name]
        self.theirs, self.their_error, self.has_replayed = replay, error, True
        mismatches = self.compare_errors() or compare(self.ours.describe(), replay.describe())
        return not self.first_unexplained(mismatches)


def run_theirs(interpreter, statement):
    """A first gradient can share its seed's memory in PyTorch, and never does in varlib."""
    if "backward(" not in statement:
        return interpreter.run(statement)
    leaves = [x for x in interpreter.variables.values() if x.is_leaf and x.grad is None]
    error = interpreter.run(statement)
    for x in leaves:
        grad = x.grad
        if grad is None or grad.requires_grad or (grad.dtype, grad.shape) != (x.dtype, x.shape):
            continue
        x.grad = grad.clone()
    return error


def pack_with_copy(x):
    return x if x.is_leaf and x.requires_grad else x.detach(), x._version, x.detach().clone()


def unpack_unmodified(packed):
    x, version, copy = packed
    return x if x._version == version else copy


def lost_views(interpreter):
    names = []
    for name, x in interpreter.variables.items():
        try:
            _ = x.grad_fn
        except RuntimeError:
            names.append(name)
    return names


def compare_values(ours, theirs):
    """None if they agree, or else a kind of Mismatch."""
    if np.array_equal(ours, theirs):
        return None
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    size = np.abs(theirs).max()
    if np.abs(ours - theirs).max() <= TOLERANCE * max(size, 1) and size < LARGEST_VALUE:
        return None
    return "values" if size < LARGEST_VALUE else "overflow"


def compare(ours, theirs):
    """A Mismatch for each name that differs, in the first of its FIELDS that does."""
    mismatches = [
        Mismatch("presence", f"only {'varlib' if name in ours else 'PyTorch'} has {name}", name)
        for name in sorted(ours.keys() ^ theirs.keys())
    ]
    for name, wanted in theirs.items():
        got = ours.get(name, wanted)
        if type(wanted[2]) is not np.ndarray and got[0] == wanted[0] and got == wanted:
            continue
        for field, a, b in zip(FIELDS, got, wanted, strict=False):
            if kind := compare_values(a, b) if field == "values" else a != b and field:
                detail = f"{name} has {a} in varlib and {b} in PyTorch"
                mismatches.append(Mismatch(kind, detail, name))
                break
    return mismatches


def run_random_program(seed, tally=None):
    comparison = Comparison(tally)
    return comparison.run(Generator(seed, comparison.theirs.variables).statements())


def without(program, position):
    """The program less one statement, with a final loss that does not miss its results."""
    *rest, last = program[:position] + program[position + 1 :]
    targets, assigns, _ = program[position].partition(" = ")
    if last.startswith("loss(") and assigns and not re.search(r"v\d+[.\[]", targets):
        for name in re.findall(r"v\d+", targets):
            last = re.sub(rf"{name}, |, {name}\b", "", last)
    return [*rest, last]


def shrink(mismatch):
    """Leaves out every statement that the same kind of mismatch does not need."""
    position = len(mismatch.program) - 2
    while position >= 0:
        smaller = Comparison().run(without(mismatch.program, position))
        if smaller and smaller.kind == mismatch.kind:
            mismatch, position = smaller, min(position, len(smaller.program) - 1)
        position -= 1
    return mismatch
