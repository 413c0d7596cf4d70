"""NaN and infinity do not cross a mask or a weight of 0, and do not vanish otherwise."""

import math

import numpy as np
import pytest

import varlib
from varlib import linalg
from varlib._functions import _weigh
from varlib.nn import functional as F

INF, NAN, LOG2 = math.inf, math.nan, math.log(2)


def like(x, values):
    return x.new_tensor(values)


def labels(x, values):
    return varlib.tensor(values, device=x.device)


def summed_kl(x, target, **options):
    return F.kl_div(x, target, reduction="sum", **options)


# The function, its input, its result, and the gradient of the sum of that.
CASES = {
    "weigh": (lambda x: _weigh(x, like(x, [0, 0, 2])), [NAN, INF, 3], [0, 0, 6], [0, 0, 2]),
    "prelu": (lambda slope: F.prelu(like(slope, [INF, -2]), slope)[1:], [0.5], [-1], [-2]),
    "soft targets": (
        lambda x: F.cross_entropy(x, like(x, [0.25, 0, 0.75])),
        [0, -INF, 0],
        LOG2,
        [0.25, 0, -0.25],
    ),
    "a masked teacher": (
        lambda x: F.cross_entropy(like(x, [0, -INF, 0]), x.softmax(0)),
        [0, -INF, 0],
        LOG2,
        [0, 0, 0],
    ),
    "smoothing over a class of no weight": (
        lambda x: F.cross_entropy(x, labels(x, 0), like(x, [1, 0, 1]), label_smoothing=0.75),
        [0, -INF, 0],
        0.75 * LOG2,
        [-0.125, 0, 0.125],
    ),
    "an ignored sample": (
        lambda x: F.cross_entropy(x, labels(x, [-100, -100, 0])),
        [[-INF, -INF], [NAN, 0], [0, 0]],
        LOG2,
        [[0, 0], [0, 0], [-0.5, 0.5]],
    ),
    "a label of no weight": (
        lambda x: F.nll_loss(x, labels(x, [0, 1]), like(x, [0, 1])),
        [[-INF, 0], [-1, -2]],
        2,
        [[0, 0], [0, -1]],
    ),
    "kl_div": (lambda x: summed_kl(x, like(x, [0, 1])), [-INF, -1], 1, [0, -1]),
    "kl_div by its target": (lambda x: summed_kl(like(x, [-INF, -1]), x), [0, 1], 1, [0, 2]),
    "kl_div by its log target": (
        lambda x: summed_kl(like(x, [-INF, -1]), x, log_target=True),
        [-INF, 0],
        1,
        [0, 2],
    ),
    "infinite logits": (
        lambda x: F.binary_cross_entropy_with_logits(x, like(x, [1, 0, 0, 1]), reduction="none"),
        [INF, -INF, INF, -INF],
        [0, 0, INF, INF],
        [0, 0, 1, -1],
    ),
    "a missing target": (
        lambda x: F.mse_loss(x, like(x, [NAN, 0]), weight=like(x, [0, 1])),
        [1, 2],
        4,
        [0, 4],
    ),
    "a Poisson rate of 0": (lambda x: F.poisson_nll_loss(x, like(x, [0])), [-INF], 0, [0]),
    "xlogy": (lambda x: varlib.xlogy(like(x, [0, 2]), x), [0, 1], [0, 0], [0, 2]),
    "an unused row of softmax": (
        lambda x: x.softmax(1)[1, 0],
        [[-INF, -INF], [0, 0]],
        0.5,
        [[0, 0], [0.25, -0.25]],
    ),
    "an unused column of softmax": (
        lambda x: x.softmax(0)[0, 1],
        [[-INF, 0], [-INF, 0]],
        0.5,
        [[0, 0.25], [0, -0.25]],
    ),
    "an unused column of log_softmax": (
        lambda x: x.log_softmax(0)[0, 1],
        [[NAN, 0], [0, 0]],
        -LOG2,
        [[0, 0.5], [0, -0.5]],
    ),
    "a used NaN in softmax": (lambda x: x.softmax(0)[0], [0, NAN], NAN, [NAN, NAN]),
    "logaddexp": (
        lambda x: x[0].logaddexp(x[1]),
        [[-INF, -INF, INF], [-INF, 0, INF]],
        [-INF, 0, INF],
        [[0, 0, 0.5], [0, 1, 0.5]],
    ),
    "logsumexp": (
        lambda x: x.logsumexp(1)[1:],
        [[NAN, 0], [INF, 0], [-INF, -INF]],
        [INF, -INF],
        [[0, 0], [1, 0], [0, 0]],
    ),
    "logcumsumexp": (
        lambda x: x.logcumsumexp(0),
        [-INF, 0, INF, 1],
        [-INF, 0, INF, INF],
        [0, 1, 2, 0],
    ),
    "hypot at the origin": (
        lambda x: x[0].hypot(x[1]),
        [[0, 3], [0, 4]],
        [0, 5],
        [[0, 0.6], [0, 0.8]],
    ),
    "an unused norm": (lambda x: x.norm(dim=1)[1], [[NAN, 1], [3, 4]], 5, [[0, 0], [0.6, 0.8]]),
    "an unused point of cdist": (
        lambda x: varlib.cdist(x[:2], x[2:], compute_mode="use_mm_for_euclid_dist")[1],
        [[NAN, 1], [3, 4], [0, 0]],
        [5],
        [[0, 0], [0.6, 0.8], [-0.6, -0.8]],
    ),
    "an unused logdet": (lambda x: x.logdet()[1], [[[0]], [[2]]], LOG2, [[[0]], [[0.5]]]),
    "cdist with p=0": (lambda x: varlib.cdist(x, x[1:], 0), [[NAN], [1]], [[NAN], [0]], [[0], [0]]),
    "pdist with p=0": (lambda x: F.pdist(x, 0), [[NAN], [1], [2]], [NAN, NAN, 1], [[0], [0], [0]]),
    "lerp": (
        lambda x: x[0].lerp(x[1], like(x, [0, 1, 0.5, 0.5])),
        [[1, NAN, INF, NAN], [INF, 2, INF, 0]],
        [1, 2, INF, NAN],
        [[1, 0, 0.5, 0.5], [0, 1, 0.5, 0.5]],
    ),
    **{
        f"lerp by {w}": (
            lambda x, w=w: x[0].lerp(x[1], w),
            [[INF, 0], [0, -INF]],
            [INF, -INF],
            [[1 - w] * 2, [w] * 2],
        )
        for w in (0.25, 0.75)
    },
    "quantile": (
        lambda x: x.quantile(like(x, [0, 0.25, 0.5, 1])),
        [-INF, 1, INF],
        [-INF, -INF, 1, INF],
        [1.5, 1.5, 1],
    ),
    "addmm with alpha=0": (
        lambda x: varlib.addmm(x[:1], x[1:], x[1:], alpha=0),
        [[2], [NAN]],
        [[2]],
        [[1], [0]],
    ),
    "a trapezoid of no width": (
        lambda x: varlib.trapezoid(x, like(x, [0, 0, 2])),
        [INF, 1, 2],
        3,
        [0, 1, 1],
    ),
    "a central difference": (lambda x: varlib.gradient(x)[0][1], [1, NAN, 2], 0.5, [-0.5, 0, 0.5]),
    "one between coordinates": (
        lambda x: varlib.gradient(x, spacing=[like(x, [0, 1, 2])])[0][1],
        [1, INF, 2],
        0.5,
        [-0.5, 0, 0.5],
    ),
    "cov": (lambda x: x.cov(fweights=labels(x, [1, 0, 1])), [1, NAN, 3], 2, [-2, 0, 2]),
}


@pytest.mark.parametrize("name", CASES)
def test_result_and_gradient(name, device):
    function, point, result, gradient = CASES[name]
    for dtype in varlib.float32, varlib.float64:
        x = varlib.tensor(point, dtype=dtype, device=device, requires_grad=True)
        y = function(x)
        np.testing.assert_allclose(y.tolist(), result, rtol=1e-6)
        for records in False, True:
            (found,) = varlib.autograd.grad(y.sum(), x, retain_graph=True, create_graph=records)
            np.testing.assert_allclose(found.tolist(), gradient, atol=1e-6)


MASKS = {
    "causal": lambda seen: {"is_causal": True},
    "bool": lambda seen: {"attn_mask": seen},
    "added": lambda seen: {"attn_mask": seen.double().log()},
}


@pytest.mark.parametrize("flaw", [NAN, INF, 1e308])
@pytest.mark.parametrize("operand", [1, 2], ids=["key", "value"])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_ignores_what_is_masked(mask, operand, flaw, device):
    options = MASKS[mask](varlib.ones(3, 3, dtype=varlib.bool, device=device).tril())

    def attend(x):
        x = varlib.tensor(x, device=device, requires_grad=True)
        result = F.scaled_dot_product_attention(*x, **options)
        return result.tolist(), varlib.autograd.grad(result[:, :2].sum(), x)[0].tolist()

    clean = np.random.default_rng(0).uniform(2, 3, (3, 2, 3, 2))
    clean[0, :, 2] /= 10  # only the hidden scores overflow
    spoiled = clean.copy()
    spoiled[operand, 0, 2, 0] = flaw
    (expected, expected_gradient), (result, gradient) = attend(clean), attend(spoiled)
    np.testing.assert_allclose(gradient, expected_gradient, atol=1e-12)
    np.testing.assert_allclose(result[0][:2] + result[1], expected[0][:2] + expected[1])
    if flaw != 1e308:
        seen = [NAN, NAN] if operand == 1 else [flaw, expected[0][2][1]]
        np.testing.assert_allclose(result[0][2], seen)


def test_nan_that_attention_sees_reaches_the_gradient():
    query = varlib.tensor([[1.0], [2.0]], requires_grad=True)
    value = varlib.tensor([[1.0], [NAN]])
    F.scaled_dot_product_attention(query, query.detach(), value, is_causal=True).sum().backward()
    assert query.grad.isnan().tolist() == [[False], [True]]


def test_multihead_attention_ignores_padding():
    layer, x = varlib.nn.MultiheadAttention(4, 2), varlib.randn(3, 4)
    padded = varlib.cat([x, varlib.full((1, 4), NAN)])
    result, _ = layer(x, padded, padded, key_padding_mask=padded[:, 0].isnan())
    assert varlib.allclose(result, layer(x, x, x)[0], atol=1e-6)


@pytest.mark.parametrize("n", [2, 70])
def test_eigenvalues_refuse_nan_in_just_the_triangle_that_is_read(n):
    a = varlib.eye(n)
    a[0, 1] = NAN
    assert linalg.eigvalsh(a).tolist() == [1] * n
    with pytest.raises(linalg.LinAlgError, match="not finite"):
        linalg.eigh(a, "U")
    a[0, 0] = NAN
    for function in linalg.eigvalsh, lambda a: linalg.matrix_rank(a, hermitian=True):
        with pytest.raises(linalg.LinAlgError, match="not finite"):
            function(a)


@pytest.mark.parametrize(
    "function", [varlib.cholesky_inverse, lambda a: linalg.pinv(a, hermitian=True)]
)
def test_the_unused_triangle_does_not_reach_the_gradient(function):
    def gradient(unused):
        a = varlib.tensor([[4, unused], [2, 3]], requires_grad=True)
        found = varlib.autograd.grad(function(a).sum(), a)[0]
        return (found + found.T).tolist()

    assert gradient(NAN) == gradient(2.0)
