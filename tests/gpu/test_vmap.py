"""Each of vmap's rules, and its loop over the samples, on a device against the CPU."""

import pytest

import varlib
from varlib.func import vmap
from varlib.nn import functional as F
from varlib.testing import assert_close

from .extent import rare
from .products import whole_numbers

pytestmark = pytest.mark.usefixtures("nvrtc")

CELL = varlib.nn.GRUCell(4, 4, bias=False, device="meta")


def put(x, w):
    out = varlib.zeros_like(w)
    out[(x[0, 0] > 0).long()] = x[1]
    return out


def step(x, w):
    parameter = x.clone().requires_grad_()
    parameter.grad = x + w
    varlib.optim.Adam([parameter]).step()
    return parameter.detach()


# x is a sample, and w is shared. Both are 4 by 4.
CASES = {
    "map": lambda x, w: x.T[1:] + w[0],
    "host input": lambda x, w: w + x[0, 0].cpu(),
    "transfer": lambda x, w: x[1:, ::2].cpu().to(x.device),
    "queued transfer": lambda x, w: x.to("cpu", non_blocking=True).to(x.device, non_blocking=True),
    "fill and join": lambda x, w: varlib.cat([x, varlib.ones_like(x).copy_(x).fill_(2)], 1),
    "along a dim": lambda x, w: x.sum(0) + x[1:].sum(0),
    "product": lambda x, w: (x @ w) + (w @ x[0]) + (x @ x),
    "fallback": lambda x, w: x[1:3].sort(1).values + x[2].sort().values,
    "indirect": put,
}
RARE_CASES = {
    "products": lambda x, w: x.view(2, 2, 4) @ w.view(2, 4, 2),
    "factorize": lambda x, w: varlib.linalg.solve(x[1:, 1:] + w.new_full([3], 20).diag(), w[1:]),
    "layer norm": lambda x, w: F.layer_norm(x, [4], w[0]) + F.layer_norm(w, [4], x[0]),
    "gather": lambda x, w: w.gather(1, (x > 0).long()) + x[[3, 1, 1, 0]],
    "search": lambda x, w: varlib.searchsorted(w[0].sort().values, x[1:]),
    "cross": lambda x, w: varlib.linalg.cross(x[:, 1:].contiguous(), x[:, :3].contiguous()),
    "cell": lambda x, w: varlib.func.functional_call(
        CELL,
        dict.fromkeys(["weight_ih", "weight_hh"], w.repeat(3, 1) / 8),
        (x, x),
    ),
    "windows": lambda x, w: F.max_pool1d(F.conv1d(x[None], w[..., None]), 2),
    "triangle": lambda x, w: x.tril(),
    "checks": lambda x, w: varlib.distributions.Normal(x, x.abs() + 1).log_prob(w),
    "loss": lambda x, w: F.cross_entropy(x, (x[0] > 0).long()),
    "step": step,
}


@pytest.mark.parametrize("name", [*CASES, *map(rare, RARE_CASES)])
def test_against_the_cpu(name):
    function = (CASES | RARE_CASES)[name]
    x, w = whole_numbers(2, 3, 4, 4), whole_numbers(4, 4)
    expected = varlib.stack([function(sample, w) for sample in x.flatten(0, 1)])
    actual = vmap(vmap(function, (0, None)), (0, None))(x.cuda(), w.cuda())
    assert actual.is_cuda
    assert_close(actual.cpu().flatten(0, 1), expected)


def test_a_shared_weight_gets_the_sum():
    x, w = whole_numbers(3, 4), whole_numbers(4).cuda().requires_grad_()
    vmap(lambda x: x + w)(x.cuda()).backward(x.cuda())
    assert w.grad.cpu().equal(x.sum(0))


@pytest.mark.parametrize(("randomness", "count"), [("same", 1), ("different", 3)])
def test_draws(randomness, count):
    drawn = vmap(varlib.rand_like, randomness=randomness)(varlib.empty(3, 5, device="cuda"))
    assert len(set(map(tuple, drawn.tolist()))) == count
