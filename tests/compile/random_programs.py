"""Random programs whose middle part is a function, which one twin compiles and the other does not.

Each round makes fresh inputs, perhaps disturbs them, calls the function and goes on with its
results. The twins are compared after every statement from the call on.
"""

import collections
import functools
import math
import random
import re
import types
import warnings
from dataclasses import dataclass, replace

import numpy as np
from programs.generator import Generator
from programs.interpreter import Interpreter, is_pass, names_in
from programs.vocabulary import vocabulary

import varlib

WARM_UP = 3  # rounds
ROUNDS = 9
TOLERANCE = 2e-4  # of the largest element, since float32 can take part in any result
LARGEST_VALUE = 1e3

# Each changes `x` in one respect. `y` has the same shape.
DISTURBANCES = [
    "{x} = {y}",
    "{x} = {y}.detach()",
    "{x} = {y}[...]",
    "{x} = {y}.data",
    "{x} = {y} * 1",
    "{x} = {x}.data.requires_grad_({x}.requires_grad)",
    "{x} = {x}.detach().requires_grad_(not {x}.requires_grad)",
    "{x} = {x}.detach().clone().requires_grad_({x}.requires_grad)",
    "{x} = {x}.detach().float().requires_grad_({x}.requires_grad)",
    "{x} = {x}[1:]",
    "{x} = {x}[...]",
    "{x} = {x}.clone()",
    "{x} = lazy({x})",
    "spare = lazy({x})",
    "spare = {x}[...]",
    "spare = {x} * {x}",
    "{x} = {x}.transpose(0, -1).contiguous().transpose(0, -1)",
    "{x} = torch.stack([{x}, {x} + 1])[1]",
    "{x} = torch.stack([{x}, {x} + 1]).unbind()[1]",
    "{x} = torch.stack([{x}, {x} + 1])[1].detach().requires_grad_({x}.requires_grad)",
    "{x}, {y} = torch.stack([{x}, {y}]).detach()",
    "{x} = torch.nn.Parameter({x}.detach(), {x}.requires_grad)",
    "with torch.no_grad(): {x} = {x}[...]",
    "with torch.inference_mode(): {x} = {x}.clone()",
    "{x}.grad = None",
    "{x}.grad = like({x}, 1)",
    "{x}.grad = {y}.grad",
    "{x}.grad = {y}.detach()",
    "{x}.retain_grad()",
    "{x}.register_hook(lambda g: g * 2)",
    "holder.scale = 0.5",
    "set_global('shift', 1)",
]


def halves(shape, seed):
    """A compiled function may call this, since it draws nothing."""
    places = np.arange(math.prod(shape)) + seed
    return np.asarray((places * (places + 2 * seed + 1) // 2 % 9 - 4).reshape(shape) / 2)


# More kernels for the passes to rewrite, guards on values, and draws. Their jumps lie where exact
# arithmetic on halves cannot reach, so that rounding does not decide them.
FORMULAS = """
{x}.mean({dim}, keepdim=True) - {x}
{x}.var({dim}, correction=0)
{x}.logsumexp({dim})
{x}.softmax({dim}) * {y}
{x}.log_softmax({dim})
{x}.square().add(1).sqrt().log()
{x}.tanh().exp() / ({y} * {y} + 1)
{x}.tanh().prod({dim})
{x}.lerp({y}.to({x}.dtype), 0.25)
{x}.addcmul({y}, {x}, value=2)
{x}.roll(1, {dim}) - {x}
{x}.repeat_interleave(2, {dim}).sum({dim})
{x}.float() * 2 + {y}.double()
({x} - 0.1).relu() + {y}
{x}.clamp(-0.7, 1.2) * {y}
torch.where({x} > 0.1, {x}, {y} * 2)
({x} * 4 + 0.3).floor().long() % 3
{x}.detach().amax({dim})
{x}.detach().sort({dim}).values
{x}[{x} > 0.1]
{x} + 1 if {x}.sum() > 0.1 else {x} * {y}
{x} * int(({y} > 0.1).any())
{x} + torch.rand({shape}, dtype=torch.float64)
{x} * torch.randint(3, {shape})
torch.nn.functional.dropout({x}, 0.5)
torch.zeros({shape}, dtype={x}.dtype) + {x} * 0
torch.ones_like({x}) * {y}
torch.full({shape}, 1.5)
{x}.flatten()[:4].outer({y}.flatten()[:3])
{x}.flatten().dot({x}.flatten()) / 8
""".strip().splitlines()


class PlainerGenerator(Generator):
    """Hooks mostly make a call run eagerly, so fewer programs have them."""

    def menu(self):
        rare = [self.hook]
        usual = [
            (kind, n, share / 4 if kind in rare else share) for kind, n, share in super().menu()
        ]
        return [*usual, (self.formula, 12, 0.6)]

    def formula(self):
        x, shape = self.pick_tracked() if self.chance(0.5) else self.pick()
        y, dim = self.operand(shape, number=False), self.dim(shape)
        return f"{self.fresh()} = " + self.one_of(*FORMULAS).format(x=x, y=y, dim=dim, shape=shape)


@dataclass(frozen=True)
class Program:
    before: list[str]
    body: list[str]
    after: list[str]
    disturbances: list[list[str]]  # for each round
    homes: dict[str, str]  # how each input reaches the function
    results: list[str]
    calls_twice: bool

    def inputs(self, home):
        used = names_in(" ".join(self.body + self.results))
        return [name for name in self.homes if self.homes[name] == home and name in used]

    def definition(self):
        lines = [f"{name} = holder.{name}" for name in self.inputs("attribute")]
        lines += [f"{name} = global_{name}" for name in self.inputs("global")]
        lines += [*self.body, f"return [{', '.join(self.results)}]"]
        return "\n    ".join([f"def function({', '.join(self.inputs('argument'))}):", *lines])

    def call(self):
        steps = [f"holder.{name} = {name}" for name in self.inputs("attribute")]
        steps += [f"set_global('global_{name}', {name})" for name in self.inputs("global")]
        targets = ", ".join(
            name if name not in self.homes else f"same_{name}" for name in self.results
        )
        return "; ".join([*steps, f"[{targets}] = function({', '.join(self.inputs('argument'))})"])

    def __str__(self):
        last = [*self.disturbances[-1], *[self.call()] * (1 + self.calls_twice), *self.after]
        return "\n".join([self.definition(), *self.before, "# the last round:", *last])


def random_program(seed):
    choices, interpreter = random.Random(seed), Interpreter(varlib)
    variables = interpreter.variables
    varlib.manual_seed(seed)
    generator = PlainerGenerator(seed, variables)

    def is_refused(line):
        """Many writes to an input give it a history, which no replay does."""
        is_write = not re.match(r"[\[\w, \]]+ = |with |torch\.autograd", line)
        return (
            in_body
            and is_write
            and names_in(line)[0] in homes
            and any(variables[name].requires_grad for name in names_in(line))
        )

    def write(count, keeps_mistakes):
        lines = []
        for _ in range(count):
            line = generator.statement()
            if is_refused(line) and choices.random() < 0.9:
                continue
            if not interpreter.run(line) or choices.random() < keeps_mistakes:
                lines.append(line)
        return lines

    in_body = False
    before = [generator.leaf(requires_grad=True), generator.leaf(), generator.leaf()]
    for line in before:
        interpreter.run(line)
    before += write(choices.choice([0, 0, 1, 2, 4]), 0)
    homes = {
        name: choices.choice(["argument", "argument", "global", "attribute"]) for name in variables
    }
    shapes = {name: x.shape for name, x in variables.items()}

    def disturbance():
        x = choices.choice(list(shapes))
        y = choices.choice([name for name in shapes if shapes[name] == shapes[x]])
        return choices.choice(DISTURBANCES).format(x=x, y=y)

    if choices.random() < 0.3:  # so that the unusual input is the one that is recorded
        before.append(disturbance())
        interpreter.run(before[-1])
        variables.pop("spare", None)
    in_body = True
    body = write(choices.randint(1, choices.choice([6, 12, 24])), 0.01)
    body = [
        re.sub(r"\* 1$", "* holder.scale", re.sub(r"/ 2$", "/ (2 + shift)", line)) for line in body
    ]
    in_body = False
    share = choices.choice([0.3, 0.6, 1])
    results = [name for name in variables if choices.random() < share / (1 + 2 * (name in homes))]
    for name in [name for name in variables if name not in homes and name not in results]:
        del variables[name]
    after = write(choices.randint(0, 5), 1) if variables else []
    if tracked := [name for name, x in variables.items() if x.requires_grad]:
        after.append(f"loss({', '.join(tracked[-6:])}).backward()")
    counts = [0] * (WARM_UP + 2) + [
        choices.choice([0, 1, 1, 2]) for _ in range(ROUNDS - WARM_UP - 2)
    ]
    disturbances = [[disturbance() for _ in range(count)] for count in counts]
    return Program(before, body, after, disturbances, homes, results, choices.random() < 0.15)


class Twin(Interpreter):
    def __init__(self, program, jit):
        super().__init__(varlib)
        self.scope = vocabulary(varlib, halves) | {"keep": self.words["keep"]}
        exec(program.definition(), self.scope)
        self.scope["holder"] = self.holder = types.SimpleNamespace()
        # A view stops being one when it takes new data, but not if that happens to be its own.
        self.compares_bases = ".data = " not in program.definition()
        self.function = jit(self.scope["function"])

    def begin_round(self, number):
        self.variables.clear()
        self.kept.clear()
        self.random_state = varlib.manual_seed(number).get_state()
        self.compares_versions, self.has_called = True, False
        self.holder.scale, self.scope["shift"] = 1, 0
        self.words = self.words | words_of_round(number) | {"function": self.function}
        self.words |= {"holder": self.holder, "set_global": self.scope.__setitem__}

    def run(self, statement):
        """A pass through a replayed result adds up gradients in other steps."""
        self.compares_versions &= not (is_pass(statement) and self.has_called)
        self.compares_versions &= "spare =" not in statement  # its node changes a pass's order
        self.has_called |= "function(" in statement
        varlib.set_rng_state(self.random_state)
        error = super().run(statement)
        self.random_state = varlib.get_rng_state()
        for name in [name for name, x in self.variables.items() if not varlib.is_tensor(x)]:
            del self.variables[name]  # the sum of no rows
        return error

    def describe(self):
        """Also what only varlib's two ways of running have to agree on."""
        descriptions, tensors = super().describe(), {}
        for name in descriptions:
            owner, dot, _ = name.partition(".")
            if owner in self.variables:
                tensors[name] = self.variables[owner].grad if dot else self.variables[owner]
        names = {id(x): name for name, x in reversed(tensors.items())}
        for name, x in tensors.items():
            first = tensors.get(descriptions[name][-1], x)
            descriptions[name] += (
                ("identity", names[id(x)]),
                ("class", type(x), x.retains_grad, x.is_inference()),
                (
                    "base",
                    self.compares_bases
                    and x._base is not None
                    and names.get(id(x._base), "another"),
                ),
                ("offset", x.storage_offset() - first.storage_offset()),
                ("version", self.compares_versions and x.numel() and x._version),
            )
        return descriptions


@functools.cache
def words_of_round(number):
    return vocabulary(varlib, lambda shape, seed: halves(shape, seed + 3 * number))


class Overflow(Exception):
    """Rounding may show in anything that follows."""


def values_differ(got, want):
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    if not (size := np.abs(want).max(initial=1)) < LARGEST_VALUE:
        raise Overflow
    return not np.abs(got - want).max(initial=0) <= TOLERANCE * size


def first_difference(got, want):
    if got.keys() != want.keys():
        return f"presence: {sorted(got.keys() ^ want.keys())}"
    for name in want:
        for position, (a, b) in enumerate(zip(got[name], want[name], strict=True)):
            if position == 2:
                if not (type(b) is not np.ndarray and a == b) and values_differ(a, b):
                    return f"values: {name} has {a} when compiled, and {b} when not"
            elif a != b:
                return f"field {position}: {name} has {a} when compiled, and {b} when not"
    return None


def may_differ(program, later_pass, plain_error):
    """The limits of a replayed result's node, which docs/compile.md lists."""
    earlier = " ".join(program.after[: program.after.index(later_pass)])
    # A pass skips the ops that lead only to leaves which the function has dropped.
    makes_leaf = re.search(r"requires_grad_\(\)|no_grad", " ".join(program.body))
    return (
        "a second time" in str(plain_error)
        or ".data = " in earlier
        or (makes_leaf and "modified by an inplace" in str(plain_error))
    )


def run_round(program, compiled, plain, number, tally):
    for twin in compiled, plain:
        twin.begin_round(number)
        for statement in program.before + program.disturbances[number]:
            twin.run(statement)
    after = program.after if number >= WARM_UP - 1 else []
    for statement in [program.call()] * (1 + program.calls_twice) + after:
        got, want = compiled.run(statement), plain.run(statement)
        tally["calls"] += number >= WARM_UP and "function(" in statement
        if statement in after and is_pass(statement) and may_differ(program, statement, want):
            return None
        if type(got) is not type(want):
            return f"errors: {got!r} when compiled, and {want!r} when not, at {statement}"
        if not varlib.equal(compiled.random_state, plain.random_state):
            return f"draws: the streams differ after {statement}"
        if want and is_pass(statement):  # the nodes that ran first need not be the same
            return None
        if number >= WARM_UP - 1 and (
            difference := first_difference(compiled.describe(), plain.describe())
        ):
            return f"{difference}, after {statement}"
    return None


def run(program, tally=None):
    """What differs and the program up to that round, or None."""
    tally = collections.Counter() if tally is None else tally
    compiled, plain = Twin(program, varlib.compile), Twin(program, lambda function: function)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for number in range(len(program.disturbances)):
                if number == WARM_UP:
                    tally["replays"] -= varlib.compiler.explain(compiled.function).replayed
                if difference := run_round(program, compiled, plain, number, tally):
                    return difference, replace(
                        program, disturbances=program.disturbances[: number + 1]
                    )
    except Overflow:
        tally["overflows"] += 1
    finally:
        explanation = varlib.compiler.explain(compiled.function)
        tally["replays"] += explanation.replayed if number >= WARM_UP else 0
        if not explanation.replayed:
            tally.update(f"eager: {reason.text}"[:90] for reason in explanation.reasons)
    return None


def smaller_programs(program):
    for part in "after", "body", "results", "before":
        items = getattr(program, part)
        for i in reversed(range(len(items))):
            yield replace(program, **{part: items[:i] + items[i + 1 :]})
    for i, lines in enumerate(program.disturbances):
        for j in range(len(lines)):
            rounds = [*program.disturbances]
            rounds[i] = lines[:j] + lines[j + 1 :]
            yield replace(program, disturbances=rounds)
    if program.calls_twice:
        yield replace(program, calls_twice=False)


def shrink(difference, program):
    """Leaves out all that the same kind of difference does not need."""
    for smaller in smaller_programs(program):
        if (found := run(smaller)) and found[0].partition(":")[0] == difference.partition(":")[0]:
            return shrink(*found)
    return difference, program
