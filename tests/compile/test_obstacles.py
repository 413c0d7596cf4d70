"""What replays for any values, and the list of what does not, with reasons.

tests/ops/test_compiled.py and tests/distributions/test_modes.py do the same for each op and family.
"""

import pytest

import varlib
from varlib import distributions, linalg, nn, optim
from varlib.nn import functional as F
from varlib.utils.checkpoint import checkpoint

from .scenarios import data

CALLS = 8

# x is a matrix that requires grad, and s a number in a tensor.
REPLAYED = """
varlib.tensor([[s.cos(), 0], [1.5, s.float()]])
varlib.tensor([x.argmax(), 2])
x.index_select(0, x[0].argmax())
x.masked_fill(x > 0, s)
linalg.eigh(x + x.T)[1].abs()
linalg.svdvals(x)
linalg.qr(x)
linalg.matrix_norm(x, "nuc")
distributions.kl_divergence(*(distributions.Binomial(3, logits=y) for y in (x, -x)))
"""

STEERED = "steered it another way"
EAGER = {
    # Python or the planner needs the number.
    "x.flatten()[x.argmax()]": STEERED,
    "varlib.full((2,), s)": STEERED,
    "varlib.linspace(0, s, 3)": STEERED,
    "x.add(x, alpha=s)": STEERED,
    "cumulative_norm(x)": STEERED,
    # The values decide a shape, or the number of rounds.
    "x.repeat(9, 1).mul(data).gt(0).nonzero()": STEERED,
    "F.rrelu(x.repeat(9, 1) * data, training=True)": STEERED,
    "distributions.VonMises(x, 0.5).sample((99,))": STEERED,
    "lbfgs.step(lambda: weight.square().sum())": "func_evals",
    # Hooks on saved tensors compute the block again. Ops that work in blocks use them too.
    "checkpoint(varlib.sin, x, use_reentrant=False)": "saved_hooks",
    "checkpoint(varlib.sin, x, use_reentrant=True)": "in its ctx",
}


def called(expression):
    weight = varlib.ones(2, requires_grad=True)
    names = {
        **{"varlib": varlib, "linalg": linalg, "F": F, "distributions": distributions},
        **{"checkpoint": checkpoint, "weight": weight, "lbfgs": optim.LBFGS([weight])},
        "cumulative_norm": nn.BatchNorm1d(4, momentum=None).double(),
        "data": data(99, 36, 4),
    }
    plain = eval(f"lambda x, s: {expression}", names)
    compiled = varlib.compile(plain)
    for seed in range(CALLS):
        varlib.manual_seed(seed)
        arguments = data(seed, 4, 4).requires_grad_(), data(seed)
        result = compiled(*arguments)
    return varlib.compiler.explain(compiled), result, lambda: plain(*arguments)


@pytest.mark.parametrize("expression", REPLAYED.strip().splitlines())
def test_one_recording_serves(expression):
    explanation, result, run_plain = called(expression)
    assert explanation.replayed >= CALLS - 3 and len(explanation.recordings) == 1, explanation
    varlib.testing.assert_close(result, run_plain())


@pytest.mark.parametrize("expression", EAGER)
def test_what_runs_eagerly(expression):
    explanation, _, _ = called(expression)
    assert explanation.replayed < CALLS - 3
    assert any(EAGER[expression] in reason.text for reason in explanation.reasons), explanation
