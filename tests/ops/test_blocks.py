"""Ops that avoid an intermediate result far larger than their operands: its size, and theirs."""

import numpy as np
import pytest

import varlib
from varlib import linalg, memory
from varlib._composed import blocks
from varlib.nn import functional as F

from .cases import normal
from .complex_cases import assert_near, check_derivatives, check_transforms, with_gradients

attention = F.scaled_dot_product_attention


def multihead(x):
    layer = varlib.nn.MultiheadAttention(8, 2)
    return layer(x, x, x, need_weights=False)[0]


# Each would need over 4 MB for what it avoids.
FRUGAL = {
    "matrix times columns": (varlib.matmul, (64, 64), (512, 64, 1)),
    "matrix times a batch": (varlib.matmul, (96, 96), (128, 96, 2)),
    "a batch times shared matrices": (varlib.matmul, (128, 2, 1, 64), (2, 64, 64)),
    "cdist": (varlib.cdist, (128, 96), (128, 96)),
    "cdist of order 1": (lambda a, b: varlib.cdist(a, b, 1), (128, 96), (128, 96)),
    "cdist of order 3": (lambda a, b: varlib.cdist(a, b, 3), (128, 96), (128, 96)),
    "pdist": (F.pdist, (160, 96)),
    "pdist of order 3": (lambda x: F.pdist(x, 3), (160, 96)),
    "cosine_similarity": (lambda a, b: F.cosine_similarity(a, b, -1), (128, 1, 96), (128, 96)),
    "bilinear": (F.bilinear, (320, 64), (320, 64), (2, 64, 64)),
    "bilinear of many outputs": (F.bilinear, (1280, 32), (1280, 32), (32, 32, 32)),
    "attention": (attention, (2, 2048, 2), (2, 512, 2), (2, 512, 2)),
    "causal attention": (lambda x: attention(x, x, x, is_causal=True), (1024, 2)),
    "attention over a batch": (lambda x: attention(x, x, x), (128, 2, 64, 2)),
    "MultiheadAttention": (multihead, (768, 1, 8)),
    "solve for a batch": (
        lambda a, b: linalg.solve(a + 99 * varlib.eye(96), b),
        (96, 96),
        (128, 96, 1),
    ),
    "solve_triangular for a batch": (
        lambda a, b: linalg.solve_triangular(a + 99 * varlib.eye(96), b, upper=True),
        (96, 96),
        (128, 96, 1),
    ),
    "cholesky_solve for a batch": (
        lambda a, b: b.cholesky_solve(a + 99 * varlib.eye(96)),
        (96, 96),
        (128, 96, 1),
    ),
    "tall svd": (lambda x: linalg.svd(x, False).U, (4096, 2)),
    "wide qr": (lambda x: linalg.qr(x).R, (2, 4096)),
}


@pytest.mark.parametrize("name", FRUGAL)
def test_memory_follows_the_operands(name, monkeypatch):
    monkeypatch.setattr(blocks, "_ON_CPU", 2**15)
    function, *shapes = FRUGAL[name]
    inputs = [varlib.randn(shape, requires_grad=True) for shape in shapes]
    memory.reset_peak_stats()
    before = memory.allocated()
    function(*inputs).sum().backward()
    assert memory.max_allocated() - before < 2 * 2**20


def test_addr_in_place_needs_no_memory():
    matrix, u = varlib.ones(512, 512), varlib.ones(512)
    memory.reset_peak_stats()
    before = memory.allocated()
    assert (matrix.addr_(u, u, alpha=2)[-1] == 3).all()
    assert memory.max_allocated() - before < 2**16


HIDDEN = varlib.tensor(normal(70, 20) > -0.5) & (varlib.arange(70) > 0)[:, None]
IN_BLOCKS = {
    "cdist": (lambda a, b: varlib.cdist(a, b, 3), (2, 9, 3), (7, 3)),
    "pdist": (lambda x: F.pdist(x, 3), (12, 3)),
    "bilinear": (F.bilinear, (5, 14, 3), (5, 14, 4), (2, 3, 4), (2,)),
    "attention": (attention, (2, 1, 70, 2), (2, 20, 2), (20, 3)),
    "attention over a batch": (attention, (9, 6, 1), (6, 1), (9, 6, 3)),
    "causal attention": (lambda *x: attention(*x, is_causal=True), (130, 2), (70, 2), (1, 70, 3)),
    "attention with a bool mask": (lambda *x: attention(*x, HIDDEN), (2, 70, 2), (20, 2), (20, 1)),
    "attention with added terms": (attention, (2, 70, 2), (20, 2), (20, 1), (2, 1, 20)),
}


@pytest.mark.parametrize("name", IN_BLOCKS)
def test_blocks_give_what_the_whole_does(name, monkeypatch):
    function, *shapes = IN_BLOCKS[name]
    arrays = [normal(*shape) + i / 8 for i, shape in enumerate(shapes)]

    def observe():
        inputs = [varlib.tensor(x, requires_grad=True) for x in arrays]
        result = function(*inputs)
        return tuple(with_gradients(result, inputs))

    expected = observe()
    joins, cat = [], blocks.ops.cat
    monkeypatch.setattr(blocks, "_ON_CPU", 100)
    monkeypatch.setattr(blocks.ops, "cat", lambda *args: joins.append(1) or cat(*args))
    assert_near(observe(), expected)
    assert joins
    check_transforms(function, arrays)


def test_causal_attention_in_blocks_hides_a_later_nan(monkeypatch):
    monkeypatch.setattr(blocks, "_ON_CPU", 100)
    x = varlib.tensor(normal(130, 2))
    flawed = x.index_fill(0, varlib.tensor([100]), np.nan)
    result = attention(x, flawed, x, is_causal=True)
    assert_near(result[:100], attention(x, x, x, is_causal=True)[:100])
    assert result[100:].isnan().all()
    with pytest.raises(RuntimeError):
        attention(x, x, varlib.cat([x, x]), is_causal=True)


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 6), (4, 6, 2)],
        [(3, 1, 5, 6), (2, 1, 4, 6, 1)],
        [(4, 2, 1, 6), (2, 6, 5)],
        [(16, 18), (3, 5, 18, 1)],
    ],
)
def test_the_gradient_of_a_factor_that_a_batch_shares(shapes):
    arrays = [normal(*shape) for shape in shapes]
    assert_near(varlib.matmul(*map(varlib.tensor, arrays)), np.matmul(*arrays))
    assert check_transforms(varlib.matmul, arrays)
    check_derivatives(lambda pair: varlib.matmul(*pair), [x + 1j * x[::-1] for x in arrays])


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_cosines_of_all_pairs(dim):
    arrays = [normal(4, 1, 3), normal(5, 3)]
    a, b = map(varlib.tensor, arrays)
    expected = F.cosine_similarity(*varlib.broadcast_tensors(a, b), dim)
    assert_near(F.cosine_similarity(a, b, dim), expected)
    assert check_transforms(lambda a, b: F.cosine_similarity(a, b, dim), arrays)
