"""Even steps and random numbers that are made on the device. Every statistical test is seeded."""

import math
import subprocess
import sys

import numpy as np
import pytest

import varlib
from varlib import cuda, distributions
from varlib._functions import _standard_gamma
from varlib.nn import functional
from varlib.utils.checkpoint import checkpoint

from .extent import TAKES_ALL
from .simulator import UNKNOWN

pytestmark = pytest.mark.usefixtures("nvrtc")

FLOATS = [varlib.float32, varlib.float64] if TAKES_ALL else [varlib.float32]
COUNT = 20_000 if TAKES_ALL else 4000
WORD, LONG = 2**32 - 1, 2**64 - 1


@pytest.fixture(autouse=True)
def seeded():
    varlib.manual_seed(0)


def empty(count=COUNT, dtype=varlib.float32):
    return varlib.empty(count, dtype=dtype, device="cuda")


def full(value, dtype=varlib.float32, count=COUNT):
    return empty(count, dtype).fill_(value)


def fetched(x):
    assert x.is_cuda
    return x.detach().cpu().numpy().astype(np.float64)


# Even steps


@pytest.mark.usefixtures("either_allocator")
@pytest.mark.parametrize(
    "dtype", [*FLOATS, varlib.int64, *[varlib.uint8, varlib.int16] * TAKES_ALL]
)
def test_even_steps_match_the_cpu(dtype):
    for make, arguments in [
        (varlib.arange, (1,)),
        (varlib.arange, (0, 100, 0.3 if dtype.is_floating_point else 3)),
        (varlib.arange, (99, 0, -7)),
        (varlib.linspace, (0.1, 90.7, 1)),
        (varlib.linspace, (90.7, 0.1, 257)),
    ]:
        on_device = make(*arguments, dtype=dtype, device="cuda")
        assert on_device.tolist() == make(*arguments, dtype=dtype).tolist()


def test_large_integers_are_exact_and_powers_are_close():
    assert varlib.arange(2**62, 2**62 + 2, device="cuda").tolist() == [2**62, 2**62 + 1]
    powers = varlib.logspace(-2, 3, 11, base=3, device="cuda")
    assert powers.tolist() == pytest.approx(varlib.logspace(-2, 3, 11, base=3).tolist())


# The stream of bits


def philox(counter, key):
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        (high0, low0), (high2, low2) = (
            divmod(c0 * 0xD2511F53, 2**32),
            divmod(c2 * 0xCD9E8D57, 2**32),
        )
        c0, c1, c2, c3 = high2 ^ c1 ^ k0, low2, high0 ^ c3 ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) & WORD, (k1 + 0xBB67AE85) & WORD
    return c0, c1, c2, c3


@pytest.mark.parametrize(
    "words",
    [  # The counter, the key and the result, as published with Random123 by D. E. Shaw Research.
        "0 0 0 0 0 0 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
        "ffffffff " * 6 + "408f276d 41c83b0e a20bc7c6 6d5451fd",
        "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
    ],
)
def test_the_reference_gives_the_known_answers(words):
    words = tuple(int(word, 16) for word in words.split())
    assert philox(words[:4], words[4:6]) == words[6:]


@pytest.mark.usefixtures("either_allocator")
@pytest.mark.parametrize("count", [1, 33, 128, 129, 1100])
def test_the_device_gives_the_references_bits_whatever_the_grid(count):
    copy = varlib.Generator().set_state(cuda.get_rng_state())
    key = varlib.empty((), dtype=varlib.int64).random_(-(2**63), None, generator=copy).item() & LONG

    def bits(index):
        item, draw = index // 128 * 32 + index % 32, index % 128 // 32
        words = philox((item, 0, draw // 2, 0), (key & WORD, key >> 32))
        return words[draw % 2 * 2] | words[draw % 2 * 2 + 1] << 32

    drawn = empty(count, varlib.int64).random_(-(2**63), None)
    assert drawn.tolist() == [bits(index) - 2**63 for index in range(count)]


def test_seeds_states_and_generators_repeat_the_draws():
    def draws(**generator):
        chances = varlib.rand(40, device="cuda", **generator)
        return chances.tolist(), varlib.bernoulli(chances, **generator).tolist()

    first, state, second = draws(), cuda.get_rng_state(), draws()
    assert first != second
    cuda.set_rng_state(state)
    assert draws() == second
    cuda.manual_seed_all(0)
    own = varlib.Generator(device="cuda").manual_seed(0)
    assert (draws(generator=own), own.device.type) == (first, "cuda")
    assert empty(0).normal_().tolist() == []
    assert draws() == first


def test_elements_get_their_draws_in_the_order_of_memory():
    expected = varlib.randn(5, 40, device="cuda").tolist()
    varlib.manual_seed(0)
    assert empty((5, 40)).T.normal_().T.tolist() == expected


def test_the_cpus_stream_stays_where_it_is():
    state, x = varlib.get_rng_state(), full(0.5, count=8)
    varlib.randn(5, device="cuda"), varlib.randperm(5, device="cuda"), functional.dropout(x)
    varlib.normal(x, x), varlib.bernoulli(x), varlib.multinomial(x, 1), varlib.multinomial(x, 3)
    assert varlib.equal(varlib.get_rng_state(), state)


def test_draws_are_unrelated_within_and_between_launches():
    a, b = (fetched(varlib.randn(COUNT, device="cuda")) for _ in range(2))
    for x, y in [(a, b), *[(a[:-lag], a[lag:]) for lag in (1, 32, 64, 128)]]:
        assert abs(np.corrcoef(x, y)[0, 1]) < 4 / math.sqrt(COUNT)
        assert abs(np.corrcoef(x * x, y * y)[0, 1]) < 4 / math.sqrt(COUNT)


def test_nothing_waits_or_is_copied(sim):
    x, before = full(0.5, count=8), sim.counts()
    varlib.arange(5, device="cuda"), varlib.randn(5, device="cuda"), functional.dropout(x)
    varlib.normal(x, 2.0), varlib.normal(x, x), varlib.bernoulli(x), varlib.multinomial(x, 1)
    used = sim.counts() - before
    assert (used.waits, used.host_to_device, used.device_to_host) == (0, 0, 0)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_drops_the_same_elements_again(use_reentrant):
    x = full(1, count=50).requires_grad_()
    out = checkpoint(functional.dropout, x, use_reentrant=use_reentrant)
    out.backward(x.detach())
    assert x.grad.tolist() == out.tolist() != functional.dropout(x).tolist()


def test_without_nvrtc_the_host_makes_the_values():
    program = """
import varlib
from varlib.cuda import _compiler
_compiler.is_installed, _compiler.build = lambda: False, None

def values(device):
    varlib.manual_seed(0)
    varlib.set_rng_state(varlib.cuda.get_rng_state())
    made = varlib.arange(3, device=device), varlib.empty(3, device=device).normal_()
    return [x.tolist() for x in made]

assert values("cuda") == values("cpu")
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_failed_launch_leaves_the_generator_where_it_was(sim):
    state = cuda.get_rng_state().tolist()
    with sim.failing("cuLaunchKernel", UNKNOWN), pytest.raises(RuntimeError, match="cuLaunch"):
        varlib.randn(3, device="cuda")
    assert cuda.get_rng_state().tolist() == state


# Distributions


def assert_follows(draws, cdf, discrete=False):
    """By Dvoretzky, Kiefer and Wolfowitz, true draws fail this for one seed in ten thousand."""
    values, counts = np.unique(fetched(draws), return_counts=True)
    assert np.isfinite(values).all()
    if discrete:
        assert (values == np.round(values)).all()
    exact = np.array([[cdf(x - discrete), cdf(x)] for x in values.tolist()])
    seen = np.stack([np.cumsum(counts) - counts, np.cumsum(counts)], 1) / counts.sum()
    assert np.abs(seen - exact).max() < math.sqrt(5 / counts.sum())


def normal_cdf(z):
    return math.erfc(-z / math.sqrt(2)) / 2


def summed(log_mass):
    table = np.cumsum([0] + [math.exp(log_mass(k)) for k in range(201)])
    return lambda x: table[int(x) + 1]


def poisson_cdf(rate):
    return summed(lambda k: k * math.log(rate) - rate - math.lgamma(k + 1))


def binomial_cdf(p):
    return summed(lambda k: math.log(math.comb(200, k) * p**k * (1 - p) ** (200 - k)))


def bernoulli_cdf(x):
    return {-1: 0, 0: 0.7, 1: 1}[x]


CONTINUOUS = {
    "uniform": (lambda x: x.uniform_(-1, 3), lambda x: (x + 1) / 4),
    "normal": (lambda x: x.normal_(1, 2), lambda x: normal_cdf((x - 1) / 2)),
    "log_normal": (lambda x: x.log_normal_(1, 2), lambda x: normal_cdf((math.log(x) - 1) / 2)),
    "cauchy": (lambda x: x.cauchy_(1, 2), lambda x: math.atan((x - 1) / 2) / math.pi + 0.5),
    "exponential": (lambda x: x.exponential_(3), lambda x: -math.expm1(-3 * x)),
    "normal_of": (lambda x: varlib.normal(x.fill_(2), x + 1), lambda x: normal_cdf((x - 2) / 3)),
    "small_gamma": (lambda x: _standard_gamma(x.fill_(0.5)), lambda x: math.erf(x**0.5)),
    "gamma": (lambda x: _standard_gamma(x.fill_(2)), lambda x: 1 - (1 + x) * math.exp(-x)),
}
DISCRETE = {
    "geometric": (lambda x: x.geometric_(0.2), lambda x: 1 - 0.8**x),
    "integers": (lambda x: x.random_(-3, 4), lambda x: (x + 4) / 7),
    "bernoulli": (lambda x: x.bernoulli_(0.3), bernoulli_cdf),
    "bernoulli_of": (lambda x: varlib.bernoulli(x.fill_(0.3)), bernoulli_cdf),
    "dropout": (lambda x: functional.dropout(x.fill_(0.25), 0.75), {-1: 0, 0: 0.75, 1: 1}.get),
    "small_poisson": (lambda x: varlib.poisson(x.fill_(3)), poisson_cdf(3)),
    "poisson": (lambda x: varlib.poisson(x.fill_(50)), poisson_cdf(50)),
    "binomial": (lambda x: varlib.binomial(x.fill_(200), varlib.tensor(0.3)), binomial_cdf(0.3)),
}


@pytest.mark.usefixtures("either_allocator")
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", [*CONTINUOUS, *DISCRETE])
def test_draws_follow_their_distribution(name, dtype):
    draw, cdf = (CONTINUOUS | DISCRETE)[name]
    draws = draw(empty(COUNT + 1, dtype))
    assert draws.dtype == dtype
    assert_follows(draws, cdf, name in DISCRETE)


@pytest.mark.skipif(not TAKES_ALL, reason="compiles many kernels")
@pytest.mark.parametrize("dtype", [varlib.bool, varlib.int8, varlib.int32, varlib.int64])
def test_integer_draws(dtype):
    assert_follows(empty(dtype=dtype).bernoulli_(0.3), bernoulli_cdf, True)
    assert_follows(empty(dtype=dtype).bernoulli_(full(0.3)), bernoulli_cdf, True)
    assert_follows(empty(dtype=dtype).random_(2), lambda x: (x + 1) / 2, True)
    if dtype != varlib.bool:
        assert_follows(empty(dtype=dtype).geometric_(0.2), lambda x: 1 - 0.8**x, True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_ends_of_the_ranges(dtype):
    x, step = empty(300, dtype), varlib.finfo(dtype).eps
    assert set(x.uniform_(1, 1 + 2 * step).tolist()) == {1, 1 + step}
    for p in (0, 1):
        assert set(x.bernoulli_(p).tolist()) == set(varlib.bernoulli(x).tolist()) == {p}
    assert set(functional.dropout(x, 1).tolist()) == {0}
    assert set(x.normal_(2, 0).tolist()) == {2}


@pytest.mark.usefixtures("either_allocator")
@pytest.mark.parametrize("categories", [1, 5, 129, 1500])
def test_multinomial_follows_each_row_and_never_picks_a_zero(categories):
    weights = np.random.default_rng(0).uniform(0, 1e308, (2, categories))
    weights[:, 1::3] = 0
    chosen = varlib.multinomial(varlib.tensor(weights, device="cuda"), 1000, replacement=True)
    for row, picks in zip(weights / 1e308, chosen, strict=True):
        assert row[picks.tolist()].all()
        cdf = dict(enumerate(np.cumsum([0, *row]) / row.sum(), -1))
        assert_follows(picks, cdf.get, True)


def test_orders_come_from_the_host():
    def orders(device):
        varlib.manual_seed(0)
        varlib.set_rng_state(cuda.get_rng_state())
        weights = varlib.tensor([[1.0, 2, 3, 4]] * 2, device=device)
        return varlib.randperm(9, device=device), varlib.multinomial(weights, 3)

    for on_device, expected in zip(orders("cuda"), orders("cpu"), strict=True):
        assert fetched(on_device).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("draw", "bad", "message"),
    [
        (varlib.bernoulli, 1.5, "bernoulli: expected probabilities from 0 to 1, but got 1.5"),
        (varlib.poisson, math.nan, "rates >= 0, but got nan"),
        (_standard_gamma, -3, "shapes >= 0, but got -3"),
        (lambda x: varlib.normal(x, x), -1, "std >= 0, but got -1"),
        (lambda x: varlib.normal(x, -1.0), 1, "std >= 0, but got -1"),
        (lambda x: varlib.binomial(x, x * 0 + 0.5), math.inf, "binomial: expected"),
        (lambda x: varlib.binomial(x, varlib.tensor(0.5)), math.inf, "finite counts"),
        (lambda x: varlib.multinomial(x, 1), -1, "finite weights >= 0, but got -1"),
        (lambda x: varlib.multinomial(x.view(2, 1), 1), 0, "row 1 are all zero"),
    ],
)
def test_a_bad_parameter_raises_by_the_next_wait_and_the_device_goes_on(draw, bad, message):
    x = varlib.tensor([1.0, bad], device="cuda")
    with pytest.raises(RuntimeError, match=message):
        draw(x).tolist()
    assert x[0].item() == 1


@pytest.mark.parametrize("family", ["Normal", *["Gamma", "Beta", "Laplace"] * TAKES_ALL])
def test_distribution_objects_draw_and_differentiate_on_the_device(family):
    first = varlib.tensor(2.0, device="cuda", requires_grad=True)
    distribution = getattr(distributions, family)(first, 3.0)
    draws, (slope,) = distribution.rsample((COUNT,)), varlib.autograd.grad(distribution.mean, first)
    draws.mean().backward()
    error = distribution.stddev.item() / math.sqrt(COUNT)
    assert fetched(draws).mean() == pytest.approx(distribution.mean.item(), abs=4 * error)
    assert first.grad.item() == pytest.approx(slope.item(), rel=0.05)
    with pytest.raises(ValueError, match=r"scale|rate|concentration"):
        getattr(distributions, family)(first, -3.0)
