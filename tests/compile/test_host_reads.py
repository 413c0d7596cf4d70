"""Wherever C takes a number from a tensor or puts one in, a replay must follow the values.

Each statement is first called several times on the same values, and then on others.
"""

import ast
import copy
import math

import numpy as np
import pytest

import varlib
from varlib import distributions, nn, optim
from varlib.nn import functional as F

from .scenarios import check

# x is a vector of six, w is the same and requires grad, s is a real number and n a whole one.
STATEMENTS = """
x[0] = 1.5; y = x * 1
x[n] = s
x[:n] = 0
x.data[1] = 2.5
y = varlib.zeros(3); y[0] = 1.5; y[1] = s
y = varlib.tensor([1.0, 2.0]); y += s
y = varlib.empty(2); y[0] = s; y[1] = 2.0
y = varlib.tensor([s, x[1]]), varlib.tensor([n, 2])
y = varlib.tensor(x), x.new_tensor(x), varlib.as_tensor(x, dtype=varlib.float32)
y = varlib.Tensor(x), varlib.Variable(x, requires_grad=True), varlib.FloatTensor([s])
y = varlib.full((2,), s), x.new_full((2,), s), varlib.full_like(x, s)
y = varlib.zeros(n), varlib.eye(n), varlib.Size([n])
y = varlib.arange(n), varlib.arange(0, 3, s)
y = varlib.linspace(0, s, 3), varlib.logspace(0, s, 3)
y = x[n], x[n:], x[::n], x[n, None]
y = x[[0, 1]], x[n.tolist()]
y = x[n > 1], x[x > s]
y = x.narrow(0, n, 2), x.select(0, n), x.roll(n), x.topk(n)
y = x.split(n), x.chunk(n), x.repeat(n)
y = x.tensor_split(n), x.tensor_split(n[None])
y = x.repeat_interleave(n), x.repeat_interleave(n.expand(6))
y = x.add(x, alpha=s), x.addcmul(x, x, value=s), x.lerp(x * 2, s)
y = x.clamp(min=s), x.clamp(-s, s), x.masked_fill(x > 0, s), x.where(x > 0, s)
y = x**n, s**x, n**n, x % s, n // (n - 5), n % (n - 5)
y = n ** (2 - n)
y = 6 // (n - 3)
y = x.index_fill(0, n[None], s), x.scatter(0, n[None], s.item()), x.take(n)
y = x.norm(s + 1), x.quantile(s / 4), x.kthvalue(n)
y = x.nonzero(), x.round().unique(), x.abs().long().bincount(), x.histc(3)
y = F.one_hot(n), F.pad(x, (n, 0), value=s), F.leaky_relu(x, s)
y = F.cross_entropy(x[None], n[None]), F.embedding(n, x[:, None])
y = F.embedding(n, x[:, None], max_norm=0.1)
y = F.batch_norm(x.view(3, 2), w.data[:2], w.data[2:4], training=True, momentum=s)
y = x.equal(w), x.allclose(w), x.isnan().any(), 0.5 in x
y = int(s), float(s), math.sin(s), [1, 2, 3, 4][n], f"{s:.2f}", round(s.item())
y = repr(x)
y = np.float64(s), np.sin(x)
y = max(x), sorted(x)[0], sum(x)
y = copy.deepcopy(x), copy.copy(x)
y = varlib.add(x, s, out=x), varlib.sum(x, 0, out=s)
y = varlib.mul(x, s, out=varlib.empty(0, dtype=x.dtype))
y = varlib.normal(x, s), varlib.rand(2).uniform_(0, s), varlib.randint(n, (2,))
y = varlib.randperm(n), x.abs().multinomial(n), F.dropout(x, s / 4), x.sigmoid().bernoulli()
y = varlib.manual_seed(n) and varlib.rand(2)
y = distributions.Normal(x, s - 1).log_prob(x)
y = distributions.Gamma(s, s).sample(), distributions.Poisson(s).sample()
y = varlib.linalg.inv(x.diag() * (n - 2))
w.data = w.data * s
w.data -= s
w.grad = x
w.grad = x * s; y = nn.utils.clip_grad_norm_([w], s)
w.grad = x * s; nn.utils.clip_grad_value_([w], s)
w.grad = x * 1; optim.Adam([w], lr=s.item()).step()
w.grad = x * 1; optim.Adagrad([w], lr=s, lr_decay=0.5).step()
old, w.data = w.data, x; y = w * 2; w.data = old
nn.init.constant_(w, s)
""".strip().splitlines()

VALUES = [(0, 1.5, 1)] * 4 + [(1, 1.5, 1), (0, 0.5, 1), (0, 1.5, 2), (2, 2.5, 3), (0, 1.5, 1)]


def one_by_one(line):
    """In one function, the guard that one expression needs could cover for another's."""
    value = getattr(ast.parse(line).body[0], "value", None)
    is_list = line.startswith("y = ") and isinstance(value, ast.Tuple)
    return [f"y = {ast.unparse(item)}" for item in value.elts] if is_list else [line]


@pytest.mark.parametrize("statement", [one for line in STATEMENTS for one in one_by_one(line)])
@pytest.mark.filterwarnings("ignore")
def test_statement(statement):
    names = {"copy": copy, "math": math, "np": np, "varlib": varlib, "F": F}
    names |= {"distributions": distributions, "nn": nn, "optim": optim}
    exec(f"def function(x, w, s, n):\n    y = None; {statement}; return y", names)

    def scenario(jit):
        function = jit(names["function"])
        for position, (seed, s, n) in enumerate(VALUES):
            x = varlib.tensor(np.random.default_rng(seed).normal(size=6))
            inputs = x, x.flip(0).requires_grad_(), x.new_tensor(s), varlib.tensor(n)
            try:
                yield function(*inputs)
            except (RuntimeError, ValueError, IndexError) as error:
                assert position > 3, error
                yield type(error)
            yield inputs, inputs[1].grad, [x._version for x in inputs]

    check(scenario, must_replay=False)
