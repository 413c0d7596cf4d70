"""Random programs give the same values, gradients and errors as in PyTorch.

VARLIB_TEST_PROGRAMS=100000 runs that many, and VARLIB_TEST_PROGRAMS=700:701 those seeds. A failure
shows a shrunk program, in the words of tests/programs/vocabulary.py.
"""

import collections
import os
import re

import pytest
import torch
from programs.interpreter import Interpreter

import varlib
from peers.programs.comparison import Comparison, run_random_program, shrink

pytestmark = pytest.mark.filterwarnings("ignore")


def seeds():
    return range(*map(int, os.environ.get("VARLIB_TEST_PROGRAMS", "2500").split(":")))


@pytest.fixture(autouse=True)
def threads():
    """varlib takes its threaded paths on any machine. PyTorch's would only cost time."""
    before = varlib.get_num_threads(), torch.get_num_threads()
    varlib.set_num_threads(2)
    torch.set_num_threads(1)
    yield
    varlib.set_num_threads(before[0])
    torch.set_num_threads(before[1])


def test_programs_agree():
    tally = collections.Counter()
    for seed in seeds():
        if mismatch := run_random_program(seed, tally):
            pytest.fail(f"seed {seed}:\n{shrink(mismatch)}", pytrace=False)
    print(*(f"{count:9} {what}" for what, count in tally.most_common()), sep="\n")
    cut_short = sum(count for what, count in tally.items() if what.startswith("ended by"))
    assert cut_short <= 5 + 0.05 * len(seeds())


# Each spoils varlib's side by rewriting its statements.
FAULTS = {
    "clone shares memory": (r"(v\d+ = v\d+)\.clone\(\)", r"\1[...]"),
    "narrow copies": (r"(\.narrow\(.*?\))", r"\1.clone()"),
    "write is not recorded": (r"^(v\d+)\.neg_", r"\1.detach().neg_"),
    "write is not noticed": (r"no_grad\(\): (v\d+)(\[|\.\w+_\()", r"no_grad(): \1.data\2"),
    "hook is lost": (r"lambda g: g \* 2", "lambda g: g"),
    "graph is always freed": ("retain_graph=True", "retain_graph=False"),
    "higher derivatives are lost": ("create_graph=True", "retain_graph=True"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found_and_shrunk(fault, monkeypatch):
    pattern, replacement = FAULTS[fault]
    run = Interpreter.run

    def run_with_fault(self, statement):
        is_ours = self.words["torch"] is varlib
        return run(self, re.sub(pattern, replacement, statement) if is_ours else statement)

    monkeypatch.setattr(Interpreter, "run", run_with_fault)
    program = shrink(next(filter(None, map(run_random_program, range(2000))))).program
    assert len(program) <= 8
    assert any(re.search(pattern, statement) for statement in program)


START = """
v1 = numbers((2,), 0).requires_grad_()
v2 = (numbers((2,), 1) + 0.25).requires_grad_()
v3 = v2.clone()
v4 = v3[0]
"""
PASS = "loss(v1, v3, v4).backward()"

# Short programs that end in a documented difference, which has nothing to do with v1.
DIFFERENCES = {
    "replaced_data_ends_a_view": ["v4.data = like(v4, 0)", "v3.mul_(2)", PASS],
    "integers_never_require_grad": ["v5 = numbers((2,), 0, 'int64')", "v5.fill_(v4)"],
    "view_keeps_its_node": ["v4.register_hook(lambda g: g * 2)", "v4.mul_(2)", PASS],
    "unrecorded_view_can_be_differentiated_by": [
        "with torch.no_grad(): v5 = v3[1]",
        "v5.register_hook(lambda g: keep('v6', g))",
        "loss(v1, v5 * v4).backward()",
    ],
    "view_outlasts_the_history_of_its_base": [
        "v5 = numbers((2,), 0)",
        "v6 = v5[0].zero_()",
        "v5.requires_grad_()",
        "v5.requires_grad_(False)",
    ],
    "gradient_has_the_present_dtype_and_shape": ["v2.data = v2.data.float()", PASS],
    "function_that_wrote_to_a_view_frees_its_values": [
        "TanhInPlace.apply(v4)",
        "[v5] = own(torch.autograd.grad(v3.sum(), [v2], None, create_graph=True), True)",
        "v3.sum().backward()",
        "v5.sum().backward()",
    ],
}


def run_difference(rule, fault=""):
    """The Mismatch and the tally, where varlib also runs `fault` in the last statement."""
    comparison, program = Comparison(), [*START.strip().splitlines(), *DIFFERENCES[rule]]
    run = comparison.ours.run
    comparison.ours.run = lambda line: run(f"{line}; {fault}" if line == program[-1] else line)
    return comparison.run(program), comparison.tally


@pytest.mark.parametrize("rule", DIFFERENCES)
def test_a_rule_excuses_its_own_difference(rule):
    mismatch, tally = run_difference(rule)
    assert mismatch is None and tally[f"ended by {rule}"] == 1


@pytest.mark.parametrize(
    "fault", ["v1.data += 1", "v1.grad = like(v1, 7) + 9", "v1.requires_grad_(False)", "1 / 0"]
)
@pytest.mark.parametrize("rule", [rule for rule in DIFFERENCES if "frees" not in rule])
def test_a_rule_excuses_no_fault_elsewhere(rule, fault):
    """The program in which varlib raises is left out, since it would not reach the fault."""
    assert run_difference(rule, fault)[0] is not None
