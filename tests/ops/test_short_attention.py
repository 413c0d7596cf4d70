"""The path in C for short sequences gives what the general one does, or leaves the case to it."""

import math

import pytest

import varlib
from varlib._functions import _short_attention
from varlib.nn.functional import scaled_dot_product_attention


def operands(*shapes, dtype=varlib.float64):
    generator = varlib.Generator().manual_seed(0)
    return [varlib.randn(shape, generator=generator).to(dtype).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64])
@pytest.mark.parametrize(("batch", "queries", "keys"), [((), 1, 1), ((2,), 5, 3), ((2, 3), 2, 6)])
def test_it_matches_the_general_path(batch, queries, keys, dtype, is_causal):
    inputs = operands((*batch, queries, 3), (*batch, keys, 3), (*batch, keys, 2), dtype=dtype)
    short = _short_attention(*inputs, is_causal)
    general = scaled_dot_product_attention(*inputs, is_causal=is_causal, scale=1 / math.sqrt(3))
    assert short.equal(general)
    ours, theirs = (varlib.autograd.grad(y.square().sum(), inputs) for y in (short, general))
    assert all(map(varlib.equal, ours, theirs))


@pytest.mark.parametrize(
    "shapes",
    [
        [(3,), (3,), (3,)],
        [(2, 3), (2, 4), (2, 3)],
        [(2, 3), (2, 3), (4, 3)],
        [(2, 3), (0, 3), (0, 3)],
        [(2, 2, 3), (1, 2, 3), (1, 2, 3)],
        [(9, 2), (9, 2), (9, 2)],
    ],
)
def test_other_shapes_are_declined(shapes):
    assert _short_attention(*operands(*shapes), False) is None


def test_halves_and_masked_flaws_are_declined():
    assert _short_attention(*operands((2, 3), dtype=varlib.float16) * 3, False) is None
    (x,) = operands((2, 3))
    assert _short_attention(x, x, x * math.nan, True) is None


@pytest.mark.parametrize("scale", [None, 0.5])
def test_a_wrong_type_is_refused_by_the_public_name(scale):
    (x,) = operands((2, 3))
    with pytest.raises(TypeError, match=r"^scaled_dot_product_attention: .* list"):
        scaled_dot_product_attention(x, [1.0], x, scale=scale)
