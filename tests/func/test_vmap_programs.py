"""Random programs of views, writes and backward passes do under vmap what they do in a loop.

VARLIB_TEST_PROGRAMS=100000 runs that many, and VARLIB_TEST_PROGRAMS=700:701 those seeds. A failure
shows a shrunk program, in the words of tests/programs/vocabulary.py.
"""

import collections
import os
import random
import re
from dataclasses import dataclass, replace

import pytest
from compile.random_programs import Overflow, PlainerGenerator, halves, values_differ
from programs.generator import has_grad
from programs.interpreter import Interpreter
from programs.vocabulary import vocabulary

import varlib
from varlib.func import vmap

pytestmark = pytest.mark.filterwarnings("ignore")

SEEDS = range(*map(int, os.environ.get("VARLIB_TEST_PROGRAMS", "200").split(":")))
WORDS = vocabulary(varlib, halves) | {
    "keep": lambda key, grad: None,
    "lazy": lambda x: x.contiguous()._lazy_clone(),
}
NEEDS_VALUES_OR_DRAWS = re.compile(r"> 0\.1(\]| else|\)\.any)|deepcopy|rand|dropout")
# The first would reach behind the arguments, and the second runs once for a value that the samples
# share. The third could make such a value differ between them after a node has saved it.
DIFFERS_IN_OUTER_PASS = re.compile(r"backward\(|fixed=|\.data")


@dataclass(frozen=True)
class Program:
    """Each input has a shape, the levels that it varies over, and whether it needs a gradient."""

    inputs: dict[str, tuple[tuple[int, ...], tuple[bool, ...], bool]]
    sizes: tuple[int, ...]
    body: list[str]
    results: list[str]
    has_outer_pass: bool

    def __str__(self):
        return "\n".join([repr(replace(self, body=[])), *self.body])

    def function(self):
        """The arguments are copied, so that the body may do anything to them."""
        fresh = [
            f"{name} = {name}.clone()"
            if self.has_outer_pass
            else f"{name} = {name}.detach().clone().requires_grad_({needs_grad})"
            for name, (_, _, needs_grad) in self.inputs.items()
        ]
        lines = [*fresh, *self.body, f"return [{', '.join(self.results)}]"]
        scope = WORDS.copy()
        exec("\n    ".join([f"def function({', '.join(self.inputs)}):", *lines]), scope)
        return scope["function"]

    def under(self, transform):
        function = self.function()
        for level in reversed(range(len(self.sizes))):
            in_dims = tuple(0 if levels[level] else None for _, levels, _ in self.inputs.values())
            function = transform(function, in_dims)
        return function

    def observed(self, function):
        return with_outer_pass(function) if self.has_outer_pass else without_history(function)

    def arguments(self, seed):
        inputs = []
        for shape, levels, needs_grad in self.inputs.values():
            batch = [size for size, flag in zip(self.sizes, levels, strict=True) if flag]
            x = WORDS["numbers"]((*batch, *shape), seed + len(inputs))
            inputs.append(x.requires_grad_(needs_grad and self.has_outer_pass))
        return inputs


def without_history(function):
    return lambda *inputs: [y.detach() for y in function(*inputs)]


def with_outer_pass(function, loss=WORDS["loss"]):
    def results_and_gradients(*inputs):
        results = function(*inputs)
        tracked, wanted = ([x for x in xs if x.requires_grad] for xs in (results, inputs))
        if tracked:
            results += varlib.autograd.grad(loss(*tracked), wanted, materialize_grads=True)
        return results

    return without_history(results_and_gradients)


def random_program(seed):
    choices, interpreter = random.Random(seed), Interpreter(varlib)
    interpreter.words, variables = WORDS.copy(), interpreter.variables
    generator = PlainerGenerator(seed, variables)
    sizes = choices.choice([(3,), (3,), (2,), (1,), (2, 3)])
    has_outer_pass = choices.random() < 0.5
    inputs = {}
    for i in range(3):
        name, shape = generator.fresh(), generator.one_of(*generator.shapes)
        levels = tuple(i == level or choices.random() < 0.4 for level in range(len(sizes)))
        inputs[name] = shape, levels, i == 0 or choices.random() < 0.6
        x = WORDS["numbers"](shape, i).requires_grad_(inputs[name][2])
        variables[name] = x.clone() if has_outer_pass else x
    body = []
    for _ in range(choices.randint(2, 20)):
        line = generator.statement()
        if NEEDS_VALUES_OR_DRAWS.search(line) or (
            has_outer_pass and DIFFERS_IN_OUTER_PASS.search(line)
        ):
            continue
        if not interpreter.run(line):
            body.append(line)
        for name in [name for name, x in variables.items() if not varlib.is_tensor(x)]:
            del variables[name]  # the sum of no rows
    results = [*variables, *(f"{name}.grad" for name, x in variables.items() if has_grad(x))]
    return Program(inputs, sizes, body, results, has_outer_pass)


def looped(function, in_dims):
    def loop(*args):
        pairs = list(zip(args, in_dims, strict=True))
        size = next(len(x) for x, dim in pairs if dim is not None)
        results = [function(*[x if dim is None else x[i] for x, dim in pairs]) for i in range(size)]
        return [varlib.stack(parts) for parts in zip(*results, strict=True)]

    return loop


def difference_in(program, compiles, tally):
    mapped = program.under(vmap)
    if compiles and len(program.body) % 2:  # any pass then goes through a replay's results
        function = program.observed(compiled := varlib.compile(mapped))
    elif compiles:
        function = compiled = varlib.compile(program.observed(mapped))
    else:
        function = program.observed(mapped)
    for seed in range(5 if compiles else 1):
        try:
            expected = program.observed(program.under(looped))(*program.arguments(seed))
        except Exception:  # a mistake of the program's own
            return None
        try:
            for i, (x, y) in enumerate(
                zip(function(*program.arguments(seed)), expected, strict=True)
            ):
                if x.shape != y.shape or values_differ(x.numpy(), y.numpy()):
                    return f"values: result {i} is {x}, and not {y}"
        except Overflow:
            return None
        except Exception as error:
            return None if "cannot resize" in str(error) else f"{type(error).__name__}: {error}"
    tally["compared"] += 1
    tally["replayed"] += compiles and varlib.compiler.explain(compiled).replayed > 0
    return None


def shrink(program, difference, compiles):
    for part in "results", "body":
        items = getattr(program, part)
        for i in reversed(range(len(items))):
            smaller = replace(program, **{part: items[:i] + items[i + 1 :]})
            found = difference_in(smaller, compiles, collections.Counter())
            if found and found[:7] == difference[:7]:
                return shrink(smaller, found, compiles)
    return f"{difference}\n{program}"


@pytest.mark.parametrize("tier", [None, "tape", "native"])
def test_programs_agree(tier, monkeypatch):
    monkeypatch.setenv("VARLIB_COMPILE", tier or "tape")
    seeds, tally = (
        SEEDS[{None: 0, "tape": 1, "native": 2}[tier] :: 6 if tier else 1],
        collections.Counter(),
    )
    for seed in seeds:
        program = random_program(seed)
        if difference := difference_in(program, bool(tier), tally):
            pytest.fail(f"seed {seed}: {shrink(program, difference, bool(tier))}", pytrace=False)
    print(tally)
    assert len(seeds) < 30 or tally["compared"] > 0.7 * len(seeds)
    assert len(seeds) < 30 or not tier or tally["replayed"] > 0.3 * len(seeds)
