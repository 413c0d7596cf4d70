"""vmap's arguments, randomness, writes, gradients and refusals. tests/ops has each op under it."""

import gc
import pickle
import threading

import numpy as np
import pytest

import varlib
from varlib import nn
from varlib.func import vmap
from varlib.testing import assert_close


def numbers(*shape):
    return varlib.arange(1.0, 1 + np.prod(shape), dtype=varlib.float64).view(shape).sin()


def looped(function, *batches):
    return varlib.stack([function(*xs) for xs in zip(*batches, strict=True)])


def test_dims_and_trees():
    x, y = numbers(2, 5), numbers(5, 3)

    def f(pair, scale, *, shift):
        return {"outer": pair["x"].outer(pair["y"]) * scale + shift, "rest": ["text", y[0]]}

    out_dims = {"outer": -1, "rest": None}
    result = vmap(f, ({"y": 0, "x": -1}, None), out_dims)({"x": x, "y": y}, 2, shift=1)
    assert_close(result["outer"], varlib.einsum("ib,bj->ijb", x, y) * 2 + 1)
    assert result["rest"][0] == "text"
    assert result["rest"][1].equal(y[0])


def test_a_result_that_all_samples_share_is_repeated():
    assert vmap(lambda x: varlib.ones(2))(numbers(3)).tolist() == [[1, 1]] * 3


@pytest.mark.parametrize("size", [0, 1, 7])
@pytest.mark.parametrize("chunk_size", [None, 1, 3])
def test_sizes_and_chunks(size, chunk_size):
    x, w = numbers(size, 4), numbers(4, 4).requires_grad_()
    result = vmap(lambda x: (x @ w).softmax(0).clone(), chunk_size=chunk_size)(x)
    expected = (x @ w).softmax(1)
    assert_close(result, expected)
    assert_close(*(varlib.autograd.grad(y.square().sum(), w) for y in (result, expected)))


def test_any_number_of_empty_samples():
    assert vmap(lambda x: x.clone().mul_(2).sum(1))(varlib.empty(2**40, 0, 2)).shape == (2**40, 0)


def test_deep_nesting():
    function, x = varlib.sin, numbers(*[2] * 8, *[1] * 8)
    for _ in range(16):
        function = vmap(function)
    assert_close(function(x), x.sin())
    with pytest.raises(RuntimeError, match="cannot nest more than 16"):
        vmap(function)(x[None])


def test_levels_that_meet_only_inside():
    a, b, c = numbers(2), numbers(3), numbers(4)
    result = vmap(lambda a: vmap(lambda b: vmap(lambda c: a * c + b)(c))(b))(a)
    assert_close(result, a[:, None, None] * c + b[:, None])


@pytest.mark.parametrize(
    ("error", "message", "options", "args"),
    [
        (ValueError, "one size", {}, (numbers(2), numbers(3))),
        (ValueError, "at least one", {"in_dims": (None, None)}, (numbers(2), numbers(2))),
        (ValueError, "not nested as the 2", {"in_dims": (0,)}, (numbers(2), numbers(2))),
        (ValueError, "dimension 0 of float", {}, (numbers(2), 1.0)),
        (ValueError, r"has 1 for an argument of shape \[2\]", {"in_dims": 1}, (numbers(2),) * 2),
        (IndexError, "out_dims has 1", {"out_dims": 1}, (numbers(2),) * 2),
        (ValueError, "None for a result that differs", {"out_dims": None}, (numbers(2),) * 2),
        (ValueError, "not nested as the function", {"out_dims": (0, 0)}, (numbers(2),) * 2),
        (ValueError, "only ints and None", {"out_dims": "0"}, ()),
        (ValueError, "int or a tuple", {"in_dims": [0, 0]}, ()),
        (ValueError, "chunk_size", {"chunk_size": 0}, ()),
        (RuntimeError, "randomness must be", {"randomness": "any"}, ()),
    ],
)
def test_bad_arguments(error, message, options, args):
    with pytest.raises(error, match=message):
        vmap(varlib.add, **options)(*args)


@pytest.mark.parametrize(
    "read",
    [
        *(float, int, bool, np.asarray, np.from_dlpack, pickle.dumps, memoryview),
        *(varlib.Tensor.item, varlib.Tensor.tolist, varlib.Tensor.numpy, varlib.nonzero),
        *(varlib.Tensor.data_ptr, varlib.Tensor.const_data_ptr, varlib.Tensor.untyped_storage),
        lambda x: x[x > 0],
        lambda x: [0, 1][x.long()],
        lambda x: varlib.tensor([x, x]),
        lambda x: varlib.full([2], x[0]),
        lambda x: f"{x[0]:.2f}",
    ],
)
def test_python_cannot_read_a_batch(read):
    with pytest.raises((RuntimeError, BufferError), match="vmap cannot"):
        vmap(read)(numbers(3, 1))


@pytest.mark.parametrize(
    "duplicate",
    [varlib.clone, varlib._lazy_clone, varlib.Tensor.detach, lambda x: x.data],
)
def test_copies_keep_every_sample(duplicate):
    x = numbers(3, 5000)
    assert vmap(duplicate)(x).equal(x)


@pytest.mark.parametrize("spaced", [varlib.linspace, varlib.logspace])
def test_batched_ends_of_a_range(spaced):
    starts, ends = numbers(2), numbers(3) + 1
    result = vmap(lambda a: vmap(lambda b: spaced(a, b, 4))(ends))(starts)
    assert result.equal(looped(lambda a: looped(lambda b: spaced(a, b, 4), ends), starts))
    assert vmap(lambda a: spaced(a, 1, 4))(numbers(0)).shape == (0, 4)


def test_a_batch_prints_every_sample():
    shown = []
    vmap(lambda x: shown.append(repr(x)) or x)(varlib.tensor([[1, 2], [3, 4]]))
    assert shown == ["batched(tensor([[1, 2],\n                [3, 4]]))"]


def test_a_sample_cannot_see_or_grow_into_the_others():
    with pytest.raises(RuntimeError, match="storage"):
        vmap(lambda x: x.as_strided([4], [1]))(numbers(3, 2))
    with pytest.raises(RuntimeError, match="batched by vmap"):
        vmap(lambda x: x.resize_(4))(numbers(3, 2))


def test_a_batch_that_escapes_cannot_be_read():
    kept = []
    vmap(lambda x: kept.append(x) or x)(numbers(3))
    with pytest.raises(RuntimeError, match="vmap cannot"):
        (kept.pop() + 1).item()


def test_errors_name_the_sample_s_values():
    with pytest.raises(IndexError, match="index 7"):
        vmap(lambda i: numbers(3).index_select(0, i))(varlib.tensor([[0], [7], [1]]))
    with pytest.raises(varlib.linalg.LinAlgError, match="order 2"):
        vmap(varlib.linalg.cholesky)(varlib.stack([varlib.eye(2), varlib.ones(2, 2)]))
    with pytest.raises(ValueError, match=r"scale must lie .* -1"):
        vmap(lambda s: varlib.distributions.Normal(0.0, s).mean)(varlib.tensor([1.0, -1.0]))


# Writes


def test_what_the_function_made_can_take_a_batch():
    def f(x):
        out = varlib.tensor([[1.0, 2.0], [3.0, 4.0]], dtype=x.dtype)
        row = out[1]
        out[1, 0] += x[0] * x[1]
        out[0, 1] = 7.0
        row.mul_(x)
        return out * row

    x = numbers(3, 2).requires_grad_()
    result, expected = vmap(f)(x), looped(f, x)
    assert_close(result, expected)
    assert_close(*(varlib.autograd.grad(y.sin().sum(), x) for y in (result, expected)))


def test_a_saved_value_cannot_become_a_batch_unnoticed():
    def f(x):
        shared = varlib.ones_like(w)
        y = w * shared
        shared.data.mul_(x)
        return y

    w = numbers(2).requires_grad_()
    with pytest.raises(RuntimeError, match="modified"):
        vmap(f)(numbers(3, 2)).sum().backward()


def test_what_came_from_outside_cannot():
    total = varlib.zeros(2, dtype=varlib.float64)
    with pytest.raises(RuntimeError, match=r"shape \[2\] that all of them share"):
        vmap(total.add_)(numbers(3, 2))
    assert total.tolist() == [0, 0]
    with pytest.raises(RuntimeError, match="all of them share"):
        vmap(lambda a: vmap(lambda b: a.add_(b))(numbers(4)))(numbers(3))


@pytest.mark.parametrize("chunk_size", [None, 2])
def test_writes_reach_the_arguments(chunk_size):
    def f(x):
        x[0] = 5.0
        return x.mul_(2)

    x = numbers(2, 3)
    expected = varlib.stack([varlib.full_like(x[0], 10), x[1] * 2])
    vmap(f, 1, chunk_size=chunk_size)(x)
    assert x.equal(expected)


def test_every_kind_of_write_reaches_an_argument_and_nothing_else_does():
    def after(f, requires_grad=False):
        x = numbers(3, 2, 2).requires_grad_(requires_grad)
        vmap(f)(x)
        return x.detach() / numbers(3, 2, 2)

    assert after(lambda x: x.data.mul_(2)).eq(2).all()
    assert after(lambda x: x.t_()).eq(1).all()
    assert after(lambda x: x.unsqueeze_(0).mT.mul_(2)).eq(2).all()
    assert after(lambda x: setattr(x, "data", x * 2) or x.add_(1)).eq(1).all()
    assert after(varlib.no_grad()(lambda x: x.mul_(2)), requires_grad=True).eq(2).all()
    with pytest.raises(RuntimeError, match="a leaf Variable that requires grad"):
        after(lambda x: x.mul_(2), requires_grad=True)
    with pytest.raises(RuntimeError, match="also rearranges"):
        vmap(lambda x: x.t_().mul_(2))(numbers(3, 2, 2).requires_grad_().clone())


@pytest.mark.parametrize("wrap", [lambda f: f, varlib.compile])
def test_a_write_to_an_argument_that_overlaps_another_is_refused(wrap):
    add = wrap(vmap(lambda a, b: a.add_(b) * b))
    for _ in range(6):
        x = varlib.ones(3, 4)
        assert add(x[:, :2], x[:, 2:]).tolist() == [[2, 2]] * 3
    for other in x[:, :2], x[:, 1:3], x[0, 1].expand(3, 2):
        with pytest.raises(RuntimeError, match="shares memory with another"):
            add(x[:, :2], other)
    assert x.tolist() == [[2, 2, 1, 1]] * 3


@pytest.mark.parametrize("name", ["data", "grad"])
def test_a_variable_from_outside_cannot_be_given_a_batch(name):
    w = numbers(2)
    with pytest.raises(RuntimeError, match="from outside cannot be given"):
        vmap(lambda x: setattr(w, name, x) or x)(numbers(3, 2))
    assert w.equal(numbers(2)) and w.grad is None


@pytest.mark.filterwarnings("ignore:.*(read-only|not writable)")
def test_borrowed_memory_can_take_a_batch_only_if_no_write_would_reach_it():
    array, x = np.zeros(2), numbers(3, 2)
    add_to_array = vmap(lambda x: varlib.from_numpy(array).add_(x))
    with pytest.raises(RuntimeError, match="all of them share"):
        add_to_array(x)
    array.flags.writeable = False
    assert add_to_array(x).equal(x) and not array.any()


# Indices


@pytest.mark.parametrize(
    "subscript",
    [
        lambda i: i,
        lambda i: (slice(None), i.short(), None),
        lambda i: (i, ..., -i),
        lambda i: (i, slice(None), [0, 2]),
        lambda i: (slice(None), [0, 2], slice(None), i),
        lambda i: (slice(None), [0, 2], i, [1, 0]),
        lambda i: ([0, 1], i, slice(None), [1, 0]),
    ],
)
def test_a_batched_integer_is_an_index(subscript):
    def f(x, i):
        y = x.clone()
        y[subscript(i)] *= 3
        return x[subscript(i)] + y.square().sum()

    x, i = numbers(3, 2, 3, 4, 5).requires_grad_(), varlib.tensor([1, 0, -1])
    results = vmap(f)(x, i), looped(f, x, i)
    assert_close(*results)
    assert_close(*(varlib.autograd.grad(y.sin().sum(), x) for y in results))
    with pytest.raises(IndexError, match=r"index -?7"):
        vmap(f)(x, i * 7)


def test_assignment_at_a_batched_integer_or_mask():
    def f(x, i):
        out = varlib.zeros(3, 3)
        out[i] = x
        out[out < 0] = 5
        return out

    x, i = numbers(4, 3), varlib.tensor([2, 0, 1, 2])
    assert vmap(f)(x, i).equal(looped(f, x, i))


# Randomness

DRAWS = [
    lambda x: varlib.randn(20),
    lambda x: varlib.rand_like(x),
    lambda x: x.clone().exponential_(),
    lambda x: varlib.randperm(20),
    lambda x: nn.functional.dropout(x),
    lambda x: varlib.bernoulli(varlib.full([20], 0.5)),
    lambda x: varlib.multinomial(varlib.ones(20), 20, True),
    lambda x: varlib.distributions.Normal(x, 1.0).rsample(),
    lambda x: varlib.distributions.Gamma(varlib.ones(20), 1.0).rsample(),
]


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("chunk_size", [None, 2])
def test_randomness(draw, chunk_size):
    x = varlib.ones(3, 20)
    varlib.manual_seed(0)
    with pytest.raises(RuntimeError, match="randomness='same' or randomness='different'"):
        vmap(draw, chunk_size=chunk_size)(x)
    expected = draw(x[0])
    varlib.manual_seed(0)
    assert vmap(draw, randomness="same", chunk_size=chunk_size)(x).equal(expected.expand(3, 20))
    different = vmap(draw, randomness="different", chunk_size=chunk_size)(x)
    assert len(set(map(tuple, different.tolist()))) == 3


def test_different_draws_are_those_of_one_large_draw():
    varlib.manual_seed(0)
    result = vmap(lambda x: varlib.randn(6), randomness="different")(numbers(5))
    varlib.manual_seed(0)
    assert result.equal(varlib.randn(5, 6))


def test_each_level_has_its_own_randomness():
    inner = vmap(lambda x: varlib.rand(()), randomness="same")
    result = vmap(inner, randomness="different")(numbers(2, 3))
    assert [len(set(row)) for row in result.tolist()] == [1, 1]
    assert result[0, 0] != result[1, 0]


def test_batched_parameters_of_a_draw():
    p = varlib.tensor([[0.0, 1.0], [1.0, 0.0]])
    assert vmap(varlib.bernoulli, randomness="different")(p).equal(p)
    with pytest.raises(RuntimeError, match="cannot be batched"):
        vmap(varlib.bernoulli, randomness="same")(p)


# Gradients


def test_shared_values_get_the_sum_in_every_order():
    w, x = numbers(3).requires_grad_(), numbers(4, 2, 3).requires_grad_()

    def f(x):
        shared = w.exp()
        return vmap(lambda row: (row * shared * x.sum()).sin()[1:].sum() + shared[0])(x)

    assert varlib.autograd.gradcheck(lambda w, x: vmap(f)(x), (w, x))
    assert varlib.autograd.gradgradcheck(lambda w, x: vmap(f)(x), (w, x))


def test_a_shared_value_that_is_also_used_outside():
    w, x, kept = numbers(3).requires_grad_(), numbers(4, 3), []
    total = vmap(lambda x: kept.append(w * 2) or x * kept[0])(x).sum() + kept[0].sum()
    assert_close(varlib.autograd.grad(total, w)[0], 2 * x.sum(0) + 2)


def test_gradients_of_each_sample_can_be_differentiated():
    def per_sample(w, x):
        return vmap(lambda x: varlib.autograd.grad((x @ w).sin(), w, create_graph=True)[0])(x)

    w, x = numbers(3).requires_grad_(), numbers(4, 3)
    assert_close(per_sample(w, x), (x @ w).cos()[:, None] * x)
    assert varlib.autograd.gradcheck(lambda w: per_sample(w, x), w)


def test_backward_inside_cannot_mix_the_samples():
    w, x = numbers(3).requires_grad_(), numbers(4, 3)
    with pytest.raises(RuntimeError, match="a gradient for each sample"):
        vmap(lambda x: (x @ w).backward())(x)
    assert w.grad is None
    x.requires_grad_()
    with pytest.raises(RuntimeError, match="behind a batched argument"):
        vmap(lambda row: varlib.autograd.grad(row.sum(), x))(x)


def test_checkpoint_keeps_each_sample_s_draws():
    def f(x):
        return varlib.utils.checkpoint.checkpoint(nn.functional.dropout, x, use_reentrant=False)

    x = varlib.ones(3, 20, requires_grad=True)
    y = vmap(f, randomness="different")(x)
    assert varlib.autograd.grad(y.sum(), x)[0].equal(y)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Sequential(nn.Conv1d(2, 3, 2), nn.MaxPool1d(2), nn.LayerNorm(3)), (2, 2, 7)),
        (lambda: nn.Sequential(nn.BatchNorm1d(3, track_running_stats=False)), (4, 3)),
        (lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0), (3, 1, 4)),
        (lambda: nn.GRUCell(3, 2), (2, 3)),
    ],
)
def test_modules(make, shape):
    model, x = make().double(), numbers(3, *shape)
    results = vmap(model)(x), looped(model, x)
    assert_close(*results)
    assert_close(*(varlib.autograd.grad(y.sin().sum(), [*model.parameters()]) for y in results))


class Scale(varlib.autograd.Function):
    """Its forward needs NumPy, and so a rule."""

    @staticmethod
    def forward(x, factor):
        return varlib.tensor(x.detach().numpy() * factor.detach().numpy())

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, grad):
        x, factor = ctx.saved_tensors
        return Scale.apply(grad, factor), Scale.apply(grad, x)

    @staticmethod
    def vmap(info, in_dims, *args):
        pairs = zip(args, in_dims, strict=True)
        whole = [x.expand(info.batch_size, *x.shape) if d is None else x for x, d in pairs]
        return Scale.apply(*whole).movedim(0, -1), -1


def test_a_function_s_own_rule():
    x, factor = numbers(2, 3, 4).requires_grad_(), numbers(3, 4).requires_grad_()
    result = vmap(vmap(Scale.apply), (0, None))(x, factor)
    assert_close(result, x * factor)
    grads = [varlib.autograd.grad(y.sin().sum(), (x, factor)) for y in (result, x * factor)]
    assert_close(*grads)


def test_a_function_of_ops_needs_no_rule():
    class Cube(varlib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return 3 * ctx.saved_tensors[0] ** 2 * grad

    x = numbers(3, 2).requires_grad_()
    assert_close(varlib.autograd.grad(vmap(Cube.apply)(x).sum(), x)[0], 3 * x**2)


@pytest.mark.parametrize("forward", [lambda w, x: w, lambda w, x: w * 2, lambda w, x: x])
@pytest.mark.parametrize("backward", [lambda grad, x: grad * x, lambda grad, x: numbers(2)])
def test_a_function_that_ignores_what_is_batched_still_counts_each_sample(forward, backward):
    class Made(varlib.autograd.Function):
        @staticmethod
        def forward(ctx, w, x):
            ctx.save_for_backward(x)
            return forward(w, x)

        @staticmethod
        def backward(ctx, grad):
            return backward(grad, *ctx.saved_tensors), None

    w, x = numbers(2).requires_grad_(), numbers(3, 2)
    results = vmap(Made.apply, (None, 0))(w, x), looped(lambda x: Made.apply(w, x), x)
    assert_close(*(varlib.autograd.grad((y * x).sum(), w) for y in results))


@pytest.mark.parametrize(
    "meddle",
    [
        lambda y: y.register_hook(lambda grad: numbers(2)),
        lambda y: y.grad_fn.register_prehook(lambda grads: (numbers(2),)),
        lambda y: setattr(y, "data", numbers(2)),
    ],
)
def test_a_batched_history_counts_each_sample_whatever_takes_the_place_of_its_values(meddle):
    def f(x):
        y = w + x
        meddle(y)
        return y * 2

    w, x = numbers(2).requires_grad_(), numbers(3, 2).requires_grad_()
    results = vmap(f)(x), looped(f, x)
    assert_close(*(varlib.autograd.grad((y * x.detach()).sum(), (w, x)) for y in results))


# Beside other things


def test_other_threads_are_not_within_it():
    drawn = []

    def f(x):
        thread = threading.Thread(target=lambda: drawn.append(varlib.rand(2).tolist()))
        thread.start()
        thread.join()
        return x

    vmap(f)(numbers(3))
    assert len(drawn[0]) == 2


def test_compile_inside_and_outside():
    def f(x):
        out = varlib.zeros(2, 3, dtype=x.dtype)
        out[1] = x + varlib.randn(3)
        return out.T @ out

    outside = varlib.compile(vmap(f, randomness="different"), fullgraph=True)
    compiled = varlib.compile(f)
    for _ in range(5):
        compiled(numbers(3))
    for function in (outside, vmap(compiled, randomness="different")):
        for seed in range(12):
            x = numbers(4, 3) + seed
            varlib.manual_seed(seed)
            expected = vmap(f, randomness="different")(x)
            varlib.manual_seed(seed)
            assert_close(function(x), expected)
    assert varlib.compiler.explain(outside).replayed >= 8


@pytest.mark.parametrize("tier", ["tape", "native"])
@pytest.mark.parametrize(
    "transform",
    [vmap, lambda f: vmap(vmap(lambda x: f(x.expand(3)))), varlib.func.jacrev, varlib.func.hessian],
)
def test_a_compiled_transform_can_be_differentiated_later(transform, tier, monkeypatch):
    monkeypatch.setenv("VARLIB_COMPILE", tier)
    w = numbers(3).requires_grad_()
    function = transform(lambda x: (x[..., 1:].sum() * (x @ w).sin() * w).tanh())
    function(numbers(3, 3))  # a first call may import, and so would not be recorded
    compiled = varlib.compile(function, fullgraph=True)

    def derivatives(f, x, twice):
        grads = varlib.autograd.grad(f(x).sin().sum(), (w, x), create_graph=twice)
        return varlib.autograd.grad(grads[0].square().sum(), (w, x)) if twice else grads

    for shift in range(8):
        x = (numbers(3, 3) + shift / 10).requires_grad_()
        assert_close(derivatives(compiled, x, shift > 5), derivatives(function, x, shift > 5))
    assert varlib.compiler.explain(compiled).replayed == 6


def test_nothing_is_left_behind():
    def run():
        w = numbers(3).requires_grad_()
        vmap(vmap(lambda x: varlib.cat([w, x * w]).exp()))(numbers(2, 4, 3)).sum().backward()
        with pytest.raises(RuntimeError):
            vmap(float)(w)

    gc.collect()
    before = varlib.memory.allocated()
    run()
    gc.collect()
    assert varlib.memory.allocated() == before


def test_the_meta_device():
    x = varlib.empty(5, 3, device="meta")
    assert vmap(lambda x: x.outer(x).sum(0))(x).shape == (5, 3)
    many = varlib.empty(2**40, 3, 3, device="meta")
    assert vmap(lambda x: x[1:].sum(0))(many).shape == (2**40, 3)


def test_argwhere_needs_equally_many_in_each_sample():
    x = varlib.tensor([[[0.0, 2.0], [3.0, 0.0]], [[1.0, 0.0], [0.0, 4.0]]])
    assert varlib.vmap(varlib.argwhere)(x).tolist() == [[[0, 1], [1, 0]], [[0, 0], [1, 1]]]
    with pytest.raises(RuntimeError, match="from 1 to 2 elements"):
        varlib.vmap(varlib.argwhere)(x > 1)
