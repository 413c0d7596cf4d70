"""Random ops: their distributions, under fixed seeds, and the rules that they share."""

import itertools
import math
from collections import Counter
from statistics import NormalDist

import numpy as np
import pytest

import varlib
from varlib import tensor

from .compare import checking, raises_from, read, varlib_dtype
from .dtypes import ALL_DTYPES, FLOAT32, FLOAT64, FLOATS, NUMBERS

DRAWS = 100_001  # odd, since normal values come in pairs


@pytest.fixture(autouse=True)
def seeded():
    varlib.manual_seed(0)


def assert_share(hits, expected, count=None):
    """Within five standard errors, which a sound generator misses once in two million tries."""
    hits, count = (hits.sum(), hits.size) if count is None else (hits, count)
    assert abs(hits - count * expected) <= 5 * math.sqrt(count * expected * (1 - expected))


# Distributions.

NORMAL = NormalDist().inv_cdf

# How to draw into or like a Variable, and the quantile function that the draws should have.
CONTINUOUS = {
    "rand": (lambda x: varlib.rand(x.shape, dtype=x.dtype), lambda p: p),
    "rand_like": (varlib.rand_like, lambda p: p),
    "uniform_": (lambda x: x.uniform_(-3, to=5), lambda p: 8 * p - 3),
    "randn": (lambda x: varlib.randn(x.shape, dtype=x.dtype), NORMAL),
    "randn_like": (varlib.randn_like, NORMAL),
    "normal_": (lambda x: x.normal_(2, 3), NormalDist(2, 3).inv_cdf),
    "normal": (lambda x: varlib.normal(2, 3, x.shape, dtype=x.dtype), NormalDist(2, 3).inv_cdf),
    "normal.means": (lambda x: varlib.normal(x.fill_(2)), NormalDist(2, 1).inv_cdf),
    "normal.stds": (lambda x: varlib.normal(2, x.fill_(3)), NormalDist(2, 3).inv_cdf),
    "log_normal_": (lambda x: x.log_normal_(), lambda p: math.exp(1 + 2 * NORMAL(p))),
    "exponential_": (lambda x: x.exponential_(4), lambda p: -math.log1p(-p) / 4),
    "cauchy_": (lambda x: x.cauchy_(1, 2), lambda p: 1 + 2 * math.tan(math.pi * (p - 0.5))),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distributions(name, dtype):
    draw, quantile = CONTINUOUS[name]
    x = read(draw(varlib.empty(DRAWS, dtype=varlib_dtype(dtype))))
    assert x.dtype == dtype
    assert np.isfinite(x).all()
    for p in (0.0005, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.9995):
        assert_share(x < quantile(p), p)
    above = x > quantile(0.5)
    for lag in (1, 2, 4, 8, 16):  # Nearby draws are independent.
        assert_share(above[lag:] == above[:-lag], 0.5)
    if dtype == FLOAT64:
        assert (x != x.astype(FLOAT32)).mean() > 0.99


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_uniform_never_rounds_up_to_its_bound(dtype):
    x = varlib.empty(1000, dtype=varlib_dtype(dtype))
    assert set(x.uniform_(1, 1 + float(np.finfo(dtype).eps)).tolist()) == {1}
    assert set(x.uniform_(2, 2).tolist()) == {2}


def test_normal_broadcasts_its_parameters():
    means, stds = tensor([[-5.0], [5.0]]), tensor([0, 2], dtype=varlib.float64)
    x = read(varlib.normal(means, stds.expand(10_000, 1, 2)))
    assert (x.shape, x.dtype) == ((10_000, 2, 2), FLOAT32)
    assert (x[..., 0] == [-5, 5]).all()
    assert_share(x[..., 1] - [-5, 5] < 2 * NORMAL(0.2), 0.2)


def test_bernoulli():
    p = [0, 0.01, 0.5, 0.9, 1]
    probabilities = tensor(p).expand(20_000, 5)
    counts = varlib.empty(20_000, 5, dtype=varlib.int8)
    for draws in (
        probabilities.bernoulli(),
        counts.bool().bernoulli_(tensor(p)),
        varlib.bernoulli(probabilities, out=counts.bool()),
        varlib.stack([counts[:, 0].bernoulli(chance) for chance in p], 1),
        varlib.stack([counts[:, 0].double().bernoulli_(chance) for chance in p], 1),
    ):
        assert set(np.unique(read(draws))) == {0, 1}
        for column, chance in zip(read(draws).T, p, strict=True):
            assert_share(column == 1, chance)


def test_geometric():
    x = read(varlib.empty(DRAWS, dtype=varlib.int32).geometric_(0.3))
    for k in (0, 1, 2, 5, 20):
        assert_share(x > k, 0.7**k)


@pytest.mark.parametrize("rate", [0.05, 3, 9.99, 10, 40, 110])
def test_poisson(rate):
    x = read(varlib.poisson(varlib.full((DRAWS,), float(rate))))
    assert (x == x.round()).all()
    below = 0
    for k in range(200):
        below += math.exp(k * math.log(rate) - rate - math.lgamma(k + 1))
        if 0.0005 < below < 0.9995:
            assert_share(x <= k, below)


def test_poisson_at_extreme_rates():
    x = read(varlib.poisson(varlib.full((DRAWS,), 1e18, dtype=varlib.float64)))
    for p in (0.001, 0.02, 0.5, 0.98, 0.999):
        assert_share(x < 1e18 + 1e9 * NORMAL(p), p)
    rates = [0, 1e308, math.inf]
    assert varlib.poisson(tensor(rates, dtype=varlib.float64)).tolist() == rates


def test_integers_are_equally_likely():
    model = varlib.empty(20_000)
    for x, values in [
        (varlib.randint(3, model.shape), range(3)),
        (varlib.randint(-2, 5, size=model.shape), range(-2, 5)),
        (varlib.randint_like(model, 3), range(3)),
        (varlib.randint_like(model, low=7, high=9), range(7, 9)),
        (model.short().random_(4), range(4)),
        (model.char().random_(-128, -125), range(-128, -125)),
        (model.byte().random_(250, None), range(250, 256)),
        (model.bool().random_(), range(2)),
        (model.char().random_(), range(128)),
    ]:
        counts = Counter(x.tolist())
        assert sorted(counts) == list(values)
        for count in counts.values():
            assert_share(count, 1 / len(values), x.numel())


@pytest.mark.parametrize("span", [1, 3, 2**28 - 1, 2**28, 2**40 + 1, 3 * 2**62])
def test_an_integer_is_the_remainder_of_one_word_or_two(span, cpu_target):
    words = np.random.RandomState(0).randint(2**32, size=1400).tolist()  # the same twister
    pairs = [high << 32 | low for high, low in zip(words[::2], words[1::2], strict=True)]
    expected = [bits % span - 2**63 for bits in (words[:700] if span < 2**28 else pairs)]
    assert varlib.randint(-(2**63), span - 2**63, (700,)).tolist() == expected


def test_integers_too_large_for_a_float_stay_in_their_range():
    with pytest.warns(UserWarning, match="float32 cannot hold every integer"):
        x = varlib.randint(2**26 + 1, 2**26 + 40, (500,), dtype=varlib.float32)
    assert set(x.tolist()) == {2**26 + 8 * k for k in range(1, 5)}


def test_a_range_does_not_wrap_round_as_it_narrows():
    with pytest.warns(UserWarning), pytest.raises(RuntimeError, match="holds no integer"):
        varlib.randint(-(2**63), 2**39 - 5 - 2**63, (3,), dtype=varlib.float32)


def test_the_default_ranges_of_integers():
    assert_share(read(varlib.empty(DRAWS, dtype=varlib.int64).random_(-(2**63), None)) < 0, 0.5)
    assert_share(read(varlib.empty(DRAWS).random_()) < 2**22, 0.25)


def test_integer_factories_give_every_dtype():
    assert (varlib.randint(2, ()).dtype, varlib.randperm(0).dtype) == (varlib.int64, varlib.int64)
    for dtype in ALL_DTYPES:
        x = read(varlib.randint(2, (99,), dtype=varlib_dtype(dtype)))
        assert (x.dtype, set(x)) == (dtype, {0, 1})
    for dtype in NUMBERS:
        x = varlib.randperm(128, dtype=varlib_dtype(dtype)).tolist()
        assert x != sorted(x) == list(range(128))


def test_permutations_are_equally_likely():
    counts = Counter(tuple(varlib.randperm(4).tolist()) for _ in range(12_000))
    assert set(counts) == set(itertools.permutations(range(4)))
    for count in counts.values():
        assert_share(count, 1 / 24, 12_000)


@pytest.mark.parametrize("scale", [1, 3e307, 1e-320])
def test_multinomial_with_replacement(scale):
    weights = np.array([[0, 1, 0, 4, 5, 0], [2, 2, 2, 2, 1, 1]])
    x = read(varlib.multinomial(tensor(weights * float(scale)), 20_000, replacement=True))
    for row, shares in zip(x, weights / 10, strict=True):
        for category, share in enumerate(shares):
            assert_share(row == category, share)


@pytest.mark.parametrize(("rows", "samples"), [(100, 7), (3, 600)])
def test_multinomial_draws_for_its_rows_in_turn(rows, samples):
    weights = varlib.arange(1.0, rows * 3 + 1).view(rows, 3)
    first, second = (varlib.Generator().manual_seed(1) for _ in range(2))
    each = [row.multinomial(samples, True, generator=first).tolist() for row in weights]
    assert weights.multinomial(samples, True, generator=second).tolist() == each
    assert first.get_state().equal(second.get_state())


def test_multinomial_without_replacement():
    p = [0.1, 0, 0.6, 0.3]
    rows = tensor(p).expand(20_000, 4)
    pairs = Counter(map(tuple, rows.multinomial(2).tolist()))
    assert sorted(pairs) == list(itertools.permutations([0, 2, 3], 2))
    for (first, second), count in pairs.items():
        assert_share(count, p[first] * p[second] / (1 - p[first]), 20_000)
    assert_share(read(rows.multinomial(1)) == 2, 0.6)
    assert tensor([0, 1e-40, 1e30]).multinomial(3).tolist() == [2, 1, 0]
    assert varlib.ones(0, 3).multinomial(2).shape == (0, 2)


# What they share.

IN_PLACE = {
    "uniform_": (),
    "normal_": (),
    "log_normal_": (),
    "cauchy_": (),
    "exponential_": (),
    "geometric_": (0.1,),
    "bernoulli_": (),
    "bernoulli_.tensor": (tensor(0.5),),
    "random_": (1000,),
}
FROM_A_MATRIX = {
    "rand_like": (),
    "randn_like": (),
    "randint_like": (1000,),
    "normal": (2,),
    "bernoulli": (),
    "bernoulli.number": (0.5,),
    "poisson": (),
    "multinomial": (3,),
}
FROM_NOTHING = {
    "rand": (33,),
    "randn": (33,),
    "normal.sized": (0, 1, (33,)),
    "randint": (9, (33,)),
    "randperm": (33,),
}
EVERY_OP = IN_PLACE | FROM_A_MATRIX | FROM_NOTHING


def run(key, x, **kwargs):
    name, args = key.partition(".")[0], EVERY_OP[key]
    if key in IN_PLACE:
        return getattr(x, name)(*args, **kwargs)
    return getattr(varlib, name)(*(args if key in FROM_NOTHING else (x, *args)), **kwargs)


def halves(*shape, **options):
    return varlib.full(shape, 0.5, **options)


@pytest.mark.parametrize("key", EVERY_OP)
def test_only_the_given_generator_advances(key):
    before, generator = varlib.get_rng_state(), varlib.Generator().manual_seed(0)
    own = [run(key, halves(7, 9), generator=generator).tolist() for _ in range(2)]
    assert own[0] != own[1]
    assert varlib.equal(varlib.get_rng_state(), before)
    assert [run(key, halves(7, 9)).tolist() for _ in range(2)] == own


@pytest.mark.parametrize("key", [*IN_PLACE, "rand_like", "randn_like", "randint_like"])
def test_elements_get_their_draws_in_the_order_of_memory(key):
    expected = run(key, halves(3, 5)).tolist()
    for draw in (lambda: run(key, halves(3, 5).T).T, lambda: run(key, halves(3, 10)[:, 1::2])):
        varlib.manual_seed(0)
        assert draw().tolist() == expected


@pytest.mark.parametrize("key", EVERY_OP)
@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64])
def test_every_cpu_gives_the_same_bits(key, dtype, cpu_target):
    found = run(key, halves(70, 9, dtype=dtype))
    varlib._varext._set_cpu_target("portable")
    varlib.manual_seed(0)
    assert varlib.equal(run(key, halves(70, 9, dtype=dtype)), found)


# The last values that PyTorch 2.13 gives after manual_seed(0), and then its next randint(10**6).
KNOWN = {
    "rand(700)": (0.6149361, 0.5726589, 703073),
    "rand(3, dtype=float64)": (0.7078199, 0.4593829, 255427),
    "randn(15)": (1.100604, -1.071187, 837363),
    "randn(16)": (1.116777, -0.2472782, 900056),
    "randn(300)": (-1.229524, -1.370036, 838947),
    "randn(17, dtype=float64)": (-0.891003, 0.6748575, 405218),
    "empty(9, 3).T.normal_()": (0.7748488, -1.290435, 321503),
    "normal(ones(20), 2.0)": (5.009961, 1.107474, 157822),
    "empty(3).log_normal_()": (1.51156, 0.03481946, 583497),
    "empty(3).cauchy_()": (0.7647673, -0.1282993, 255427),
    "empty(3).exponential_()": (1.230385, 0.6150441, 255427),
    "empty(3).geometric_(0.01)": (35, 78, 255427),
    "empty(3, dtype=int32).random_()": (398764591, 924231285, 93760),
    "randperm(300)": (87, 115, 669349),
    "bernoulli(linspace(0, 1, 99)).cumsum(0)": (47, 48, 67212),
    "nn.functional.dropout(ones(99), 0.25).cumsum(0)": (104, 105.3333, 166942),
    "multinomial(arange(50.0), 9)": (43, 24, 976505),
    "multinomial(arange(50.0), 9, True)": (29, 38, 868794),
    "poisson(linspace(0, 60, 99))": (60, 63, 847551),
    "D.Binomial(80, linspace(0, 0.9, 99)).sample()": (75, 74, 844154),
    "D.Gamma(linspace(0.1, 3, 99), 2.0).sample()": (1.645494, 1.00364, 671062),
    "D.Beta(2.0, 0.5).sample((9,))": (0.9931185, 0.7121839, 367735),
    "D.StudentT(4.0).sample((9,))": (1.242609, -0.8215387, 322111),
    "D.Laplace(0.0, 1.0).sample((9,))": (1.574503, -0.09293139, 185683),
    "nn.init.trunc_normal_(empty(99))": (-0.3334479, -0.42883, 979181),
    "nn.init.trunc_normal_(empty(9), a=1, b=3)": (2.105814, 1.277434, 367735),
    "nn.init.orthogonal_(empty(2, 3))": (-0.9308827, -0.1189355, 422756),
}


@pytest.mark.parametrize("expression", KNOWN)
def test_a_seed_gives_known_values(expression):
    last = eval(expression, {}, vars(varlib) | {"nn": varlib.nn, "D": varlib.distributions})
    *values, following = KNOWN[expression]
    assert last.flatten()[-2:].tolist() == pytest.approx(values, rel=2e-5)
    assert varlib.randint(10**6, ()).item() == following


@pytest.mark.parametrize("key", IN_PLACE | FROM_A_MATRIX)
def test_empty_and_meta_inputs_draw_nothing(key):
    before = varlib.get_rng_state()
    assert run(key, halves(0, 3)).shape == (0, 3)
    result = run(key, halves(2, 3, device="meta"))
    assert (result.shape, result.is_meta) == ((2, 3), True)
    assert varlib.equal(varlib.get_rng_state(), before)


@pytest.mark.parametrize("key", IN_PLACE)
def test_a_fill_writes_only_its_target(key):
    for shared in (False, True):
        base = halves(3, 4)
        twin = base._lazy_clone() if shared else base.clone()
        row = base[1]
        assert run(key, row) is row
        assert base._version == 1
        assert (base != 0.5).tolist() == [[False] * 4, [True] * 4, [False] * 4]
        assert (twin == 0.5).all()
    assert run(key, halves()).item() != 0.5


@pytest.mark.parametrize("key", IN_PLACE)
def test_a_fill_obeys_autograd(key):
    leaf = halves(3, requires_grad=True)
    before = varlib.get_rng_state()
    for target in (leaf, leaf[1:], halves(1).expand(3)):
        with raises_from(key.partition(".")[0], RuntimeError):
            run(key, target)
    assert varlib.equal(varlib.get_rng_state(), before)

    doubled = leaf * 2
    run(key, doubled[1:])
    doubled.sum().backward()
    assert leaf.grad.tolist() == [2, 0, 0]

    squares = leaf * leaf
    with varlib.no_grad():
        run(key, leaf)
    with pytest.raises(RuntimeError, match="modified"):
        squares.sum().backward()


@pytest.mark.parametrize(
    "draw", [varlib.bernoulli, varlib.poisson, varlib.normal, lambda x: varlib.normal(0, x)]
)
def test_the_gradient_of_a_draw_is_zero(draw):
    x = halves(2, requires_grad=True)
    draw(x).sum().backward()
    assert x.grad.tolist() == [0, 0]


@pytest.mark.parametrize("key", [*FROM_NOTHING, "normal", "bernoulli", "multinomial"])
def test_out(key):
    expected = run(key, halves(7, 9))
    varlib.manual_seed(0)
    out = expected.new_empty(0)
    assert run(key, halves(7, 9), out=out) is out
    assert varlib.equal(out, expected)


def test_bad_arguments_change_nothing():
    x, integers, nan = halves(2), varlib.ones(2, dtype=varlib.uint8), math.nan
    before = varlib.get_rng_state()
    for exception, op, *args in [
        (RuntimeError, x.uniform_, 2, 1),
        (RuntimeError, x.uniform_, nan, 1),
        (RuntimeError, x.uniform_, 0, 1e39),
        (RuntimeError, x.uniform_, -3e38, 3e38),
        (NotImplementedError, integers.uniform_),
        (RuntimeError, x.normal_, 0, -1),
        (RuntimeError, x.normal_, 0, nan),
        (RuntimeError, x.log_normal_, 0, 0),
        (RuntimeError, x.cauchy_, 0, 0),
        (RuntimeError, x.exponential_, 0),
        (RuntimeError, x.geometric_, 1),
        (RuntimeError, x.bernoulli_, 1.5),
        (RuntimeError, x.bernoulli_, halves(3)),
        (RuntimeError, x.bernoulli_, tensor([0.5, nan])),
        (RuntimeError, x.random_, 0),
        (RuntimeError, integers.random_, 257),
        (RuntimeError, integers.random_, -1, 2),
        (RuntimeError, integers.random_, 256, None),
        (RuntimeError, varlib.randint, 3, 3, (2,)),
        (RuntimeError, varlib.randint, 0, -(2**63), (2,)),
        (TypeError, varlib.randint, 3, 10),
        (TypeError, varlib.randint, 3.0, (2,)),
        (RuntimeError, varlib.randperm, -1),
        (NotImplementedError, varlib.randn_like, integers),
        (RuntimeError, varlib.normal, x, -1),
        (RuntimeError, varlib.normal, 0, tensor([1, nan])),
        (RuntimeError, varlib.normal, x, halves(3)),
        (RuntimeError, varlib.normal, x, x.to("meta")),
        (NotImplementedError, varlib.normal, integers),
        (TypeError, varlib.normal, 0, 1),
        (RuntimeError, varlib.bernoulli, tensor([0.5, -0.1])),
        (NotImplementedError, varlib.bernoulli, integers),
        (RuntimeError, varlib.poisson, tensor([1.0, -1.0])),
        (RuntimeError, x.multinomial, 0),
        (RuntimeError, x.multinomial, 3),
        (RuntimeError, x.multinomial, 2**62, True),
        (RuntimeError, integers.multinomial, 1),
        (RuntimeError, halves().multinomial, 1),
        (RuntimeError, halves(2, 0).multinomial, 1, True),
        (RuntimeError, tensor([1, math.inf]).multinomial, 1),
        (RuntimeError, tensor([[1.0, 1.0], [0.0, 0.0]]).multinomial, 1),
    ]:
        with checking(op.__name__, args), raises_from(op.__name__, exception):
            op(*args)
    with raises_from("randperm", RuntimeError):
        varlib.randperm(257, dtype=varlib.uint8)
    assert (x.tolist(), x._version, integers.tolist()) == ([0.5, 0.5], 0, [1, 1])
    assert varlib.equal(varlib.get_rng_state(), before)
