"""After the same seed, both libraries draw the same numbers and leave the stream in one place."""

import math

import numpy as np
import pytest
import torch

import varlib

# Around the blocks of 16 normal draws, the batches of 256 values and the twists of 624 words.
SIZES = [0, 1, 3, 15, 16, 17, 32, 255, 257, 313, 700, 3001]

FILLS = [
    "uniform_()", "uniform_(-2, 5)", "uniform_(3, 3)", "normal_()", "normal_(1, 2)",
    "normal_(1, 0)", "log_normal_()", "log_normal_(0, 0.5)", "exponential_()", "exponential_(2.5)",
    "cauchy_()", "cauchy_(1, 3)", "geometric_(0.2)", "geometric_(1e-4)", "bernoulli_()",
    "bernoulli_(0.0)", "bernoulli_(1.0)", "bernoulli_(0.3)", "bernoulli_(rand(3))",
    "bernoulli_(rand(n, 3, dtype=float64))", "bernoulli_(rand(3, n).T)", "random_()", "random_(7)",
    "random_(-3, 100)", "random_(5, None)",
]  # fmt: skip
# Each has the shape [n, 3].
LAYOUTS = [
    "empty(n, 3, dtype=dtype)",
    "empty(3, n, dtype=dtype).T",
    "empty(n, 6, dtype=dtype)[:, ::2]",
    "empty(3, 2 * n, dtype=dtype)[:, ::2].T",
]
# These run for `x` in each layout, full of numbers between 0 and 1.
FROM_A_MATRIX = [
    "rand_like(x)", "randn_like(x)", "randn_like(x, memory_format=contiguous_format)",
    "randint_like(x, 9)", "randint_like(x, -4, 2**20)", "randn_like(x[:1].expand(20, -1, -1))",
    "rand(n, 3, out=x)", "randn(n, 3, out=x)", "randint(9, (n, 3), out=x)",
    "normal(1, 2, (n, 3), out=x)", "normal(x)", "normal(x, 2.0)", "normal(2.0, x)",
    "normal(x, x[:, :1])", "normal(x[:, :1], x.double())", "normal(x.clone(), 2.0, out=x)",
    "normal(x.clone(), x.clone(), out=x)", "normal(x.float(), out=x.double().clone())",
    "bernoulli(x)", "bernoulli(x, 0.3)", "bernoulli(x.clone(), out=x)",
    "poisson(x * 9)", "poisson(x * 40)", "poisson(x * 1e6)", "poisson((x * 3).floor())",
    "binomial(full_like(x, 15), x)", "binomial((x * 200).floor(), x.flip(0))",
    "binomial(full_like(x, 1e5), x)", "binomial(full_like(x, 30), (x * 2).round() / 2)",
    "_standard_gamma(x + 0.05)", "_standard_gamma(x * 30 + 0.2)", "_standard_gamma(x * 1e6 + 1)",
    "multinomial(x, 1)", "multinomial(x, 1, True)", "multinomial(x, 3)", "multinomial(x, 7, True)",
    "multinomial(cat([x, x.new_ones(1, 3)]).T, 1)", "multinomial(x.new_ones(n + 9), 5)",
    "multinomial(cat([x.flatten().round(), x.new_ones(1)]), 500, True)",
    "F.dropout(x)", "F.dropout(x, 0.1)", "F.dropout(x, 0.0)", "F.dropout(x, 1.0)",
    "F.dropout(x, 0.7, inplace=True)", "F.dropout(x, training=False)", "F.dropout1d(x)",
    "F.dropout1d(x.T[None], 0.3)", "F.dropout2d(x[..., None, None].expand(-1, -1, 2, 2))",
    "F.dropout3d(x[..., None, None])", "F.dropout3d(x[..., None, None, None], 1.0)",
    "F.gumbel_softmax(x)", "F.gumbel_softmax(x, 0.5, hard=True)",
    "F.scaled_dot_product_attention(x[:40], x[:30], x[:30], dropout_p=0.3)",
    "F.scaled_dot_product_attention(*[x[None, None, :40]] * 3, dropout_p=0.3, is_causal=True)",
    "init.uniform_(x, -1, 2)", "init.normal_(x, 1, 2)", "init.xavier_uniform_(x, 2)",
    "init.xavier_normal_(x)", "init.kaiming_uniform_(x, 2)", "init.kaiming_normal_(x.T, 0.1)",
    "init.orthogonal_(x)", "init.orthogonal_(x.T, 2)", "init.trunc_normal_(x)",
    "init.trunc_normal_(x, std=0.02)", "init.trunc_normal_(x, 1, 2, 0, inf)",
    "init.trunc_normal_(x, a=-0.1, b=0.2)", "init.trunc_normal_(x, a=1, b=3)",
    "init.trunc_normal_(x, a=-5, b=-4)",
]  # fmt: skip
# With parameters `a` and `b` of shape [3], each between 0.1 and 1.
FAMILIES = [
    "Bernoulli(a)", "Bernoulli(logits=a.expand(2, 3).T)", "Binomial(10, a)",
    "Binomial(300, logits=a)", "Poisson(a * 20)", "Categorical(a)", "Categorical(logits=a)",
    "Categorical(logits=stack([a, b]))", "Categorical(stack([a, b]).T)",
    "Categorical(a).expand((2,))", "Normal(a, b)", "Normal(a.expand(9, 3).T, 1.0)",
    "LogNormal(a, b)", "HalfNormal(a)", "Cauchy(a, b)", "HalfCauchy(a)", "Laplace(a, b)",
    "Uniform(a, a + b)", "Exponential(a)", "Gamma(a, b)", "Gamma(a * 20, b)", "StudentT(a * 9, b)",
    "Beta(a, b)", "Beta(a * 30, b * 9)", "Dirichlet(a)", "Dirichlet(stack([a, b * 20]))",
    "MultivariateNormal(a, b.diag() + 1)", "MultivariateNormal(stack([a, b]), None, b.diag() + 1)",
    "MultivariateNormal(a, scale_tril=stack([a, b]).diag_embed())", "Independent(Normal(a, b), 1)",
]  # fmt: skip
DISCRETE = ("Bernoulli", "Binomial", "Poisson", "Categorical")
LAYERS = [
    "nn.RNN(3, 4, 3, dropout=0.4)(x)[0]",
    "nn.LSTM(3, 4, 2, dropout=0.4, bidirectional=True)(x)[0]",
    "nn.LSTM(3, 4, 2, dropout=0.4, batch_first=True)(x)[0]",
    "nn.GRU(3, 4, 2, dropout=0.4, batch_first=True)(x)[0]",
    "nn.MultiheadAttention(3, 3, 0.4)(x, x, x)[0]",
    "nn.MultiheadAttention(3, 3, 0.4, batch_first=True)(x, x, x, need_weights=False)[0]",
    "nn.TransformerEncoderLayer(3, 1, 8, 0.4)(x)",
    "nn.TransformerEncoderLayer(3, 3, 8, 0.4, batch_first=True, norm_first=True)(x)",
    "nn.Dropout()(x.transpose(0, 2))",
    "nn.Dropout1d()(x)",
]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def run(lib, program, seed, dtype="float32", **names):
    """The value of the last expression, and the state afterwards."""
    scope = vars(lib.distributions) | {
        name: getattr(lib, name)
        for name in compile(program, "", "exec").co_names
        if name != "dtype" and name in dir(lib)
    }
    gamma = varlib._functions._standard_gamma if lib is varlib else torch._standard_gamma
    scope |= {"F": lib.nn.functional, "init": lib.nn.init, "_standard_gamma": gamma}
    scope |= {"dtype": getattr(lib, dtype), "inf": math.inf, **names}
    *statements, expression = program.split("; ")
    lib.manual_seed(seed)
    lib.randn(seed % 2)  # for an odd seed, this leaves a spare normal draw
    exec("\n".join(statements), scope)
    return eval(expression, scope).detach().numpy(), lib.get_rng_state().numpy()


def assert_same_draws(program, seed, dtype="float32", tolerance=None, **names):
    (want, their_state), (got, state) = (
        run(lib, program, seed, dtype, **names) for lib in (torch, varlib)
    )
    where = f"{program} for {dtype}, seed {seed} and {names}"
    assert (got.dtype, got.shape) == (want.dtype, want.shape), where
    if want.dtype.kind == "f":
        tolerance = tolerance or (1e-11 if dtype == "float64" else 1e-5)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, err_msg=where)
    else:
        np.testing.assert_array_equal(got, want, err_msg=where)
    spare = slice(5024, 5032)  # the one part that is rounded
    assert state[spare].view("f8") == pytest.approx(their_state[spare].view("f8")), where
    np.testing.assert_array_equal(np.delete(state, spare), np.delete(their_state, spare), where)


def assert_same_in_each_layout(program):
    for seed, n in enumerate(SIZES):
        for layout in LAYOUTS:
            for dtype in ("float32", "float64"):
                assert_same_draws(f"x = {layout}; {program}", seed, dtype, n=n)


@pytest.mark.parametrize("fill", FILLS)
def test_fills(fill):
    assert_same_in_each_layout(f"x.{fill}")


@pytest.mark.parametrize("expression", FROM_A_MATRIX)
def test_draws_from_a_matrix(expression):
    assert_same_in_each_layout(f"x.uniform_(); {expression}")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "int64"])
def test_fills_of_integers(dtype):
    fills = [
        "random_()",
        "random_(2)",
        "random_(0, None)",
        "bernoulli_(0.3)",
        "bernoulli_(rand(3))",
    ]
    for fill in fills + ["geometric_(0.3)"] * (dtype != "bool"):
        for seed, layout in enumerate(LAYOUTS):
            assert_same_draws(f"{layout}.{fill}", seed, dtype, n=300)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_ranges_of_integers(dtype):
    ends = [0, 1, -7, 2**24, 2**24 + 3, 2**28 - 1, 2**28, 2**31 - 1, -(2**31)]
    if dtype != "int32":
        ends += [2**32, 2**32 + 1, -(2**40) - 5, 2**53 + 3, -(2**60) - 100, 2**62 + 2**39 - 9]
    for low in ends:
        for high in ends:
            if high - low > (0 if dtype.startswith("int") else max(abs(low), abs(high)) >> 20):
                program = f"randint({low}, {high}, (300,), dtype=dtype)"
                assert_same_draws(program, 1, dtype, tolerance=1e-300)
    if dtype != "int32":
        assert_same_draws("empty(300, dtype=dtype).random_(-2**63, None)", 1, dtype)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64", "float32", "float64"])
def test_permutations(dtype):
    for n in [*SIZES, 2, 256, 30_000]:
        if n <= 256 or dtype != "uint8":
            assert_same_draws("randperm(n, dtype=dtype)", n, dtype, n=n)


def test_many_categories():
    assert_same_draws("multinomial(rand(200_000), 5000, True)", 0)
    assert_same_draws("multinomial(rand(2, 50_000), 200)", 0)
    assert_same_draws("multinomial(rand(20_000, dtype=float64), 20_000)", 0)


def test_more_categories_than_pytorch_takes():
    varlib.manual_seed(0)
    assert varlib.multinomial(varlib.ones(2**24 + 2**22), 99, True).max() > 2**24


PARAMETERS = "p = empty(2, 3, dtype=dtype).uniform_(0.1, 1).requires_grad_(); a, b = p"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("family", FAMILIES)
def test_distributions(family, dtype):
    for seed, shape in enumerate([(), (), (1,), (5,), (6,), (4, 90)]):
        assert_same_draws(f"{PARAMETERS}; {family}.sample({shape})", seed, dtype)
        if not family.startswith(DISCRETE):
            assert_same_draws(f"{PARAMETERS}; {family}.rsample({shape})", seed, dtype)


@pytest.mark.parametrize("family", [name for name in FAMILIES if not name.startswith(DISCRETE)])
def test_gradients_of_draws(family):
    """PyTorch's are fitted curves where a gamma draw lies behind."""
    is_fitted = family.startswith(("Gamma", "StudentT", "Beta", "Dirichlet"))
    loss = f"x = {family}.rsample((3,)); (x * rand(x.shape, dtype=dtype)).tanh().sum().backward()"
    for seed in range(4):
        tolerance = 2e-3 if is_fitted else 1e-9
        assert_same_draws(f"{PARAMETERS}; {loss}; p.grad", seed, "float64", tolerance)


@pytest.mark.parametrize("layer", LAYERS)
def test_layers_in_training(layer):
    for seed in range(3):
        assert_same_draws(f"x = randn(5, 2, 3); {layer}", seed, tolerance=1e-4)


@pytest.mark.parametrize("seed", [0, 1, -1, 2**32, 2**32 + 5, 2**63, 2**64 - 1, -(2**63), None])
def test_generators_start_alike(seed):
    theirs, ours = torch.Generator(), varlib.Generator()
    if seed is not None:
        theirs.manual_seed(seed), ours.manual_seed(seed)
    assert ours.initial_seed() == theirs.initial_seed()
    assert ours.get_state().tolist() == theirs.get_state().tolist()
    assert varlib.rand(5, generator=ours).tolist() == torch.rand(5, generator=theirs).tolist()


@pytest.mark.parametrize("words", [0, 1, 619, 620, 621, 1244])
@pytest.mark.parametrize(("source", "target"), [(torch, varlib), (varlib, torch)])
def test_a_state_passes_between_the_libraries(source, target, words):
    source.manual_seed(7)
    source.randn(1), source.rand(words)
    target.set_rng_state(target.from_numpy(source.get_rng_state().numpy()))
    assert target.initial_seed() == 7
    for count in (1, 700):
        assert target.randn(count).tolist() == pytest.approx(source.randn(count).tolist(), abs=1e-5)
