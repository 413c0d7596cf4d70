"""The smaller names of PyTorch's top level and of its Tensor."""

import numpy as np
import pytest

import varlib


def vectors():
    return [varlib.tensor([1.0, -2.0]), varlib.tensor([3.0])]


def values(tensors):
    return [x.tolist() for x in tensors]


def test_in_place_functions():
    x = varlib.tensor([-1.0, 5.0])
    assert varlib.clamp_(varlib.relu_(x), max=2) is x
    assert x[varlib.newaxis].tolist() == [[0, 2]]
    assert varlib.index_put_(x, (varlib.tensor([1]),), x[0] + 3).tolist() == [0, 3]
    assert varlib.fill_(input=x.half(), value=2).tolist() == [2, 2]
    assert varlib.resize_as_(x, varlib.ones(1, 2)).shape == (1, 2)
    y = varlib.ones(2, requires_grad=True)
    varlib.square_(y * 3).sum().backward()
    assert y.grad.tolist() == [18, 18]
    with pytest.raises(RuntimeError, match=r"^abs_: .*leaf"):
        varlib.abs_(y)


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "expected"),
    [
        ("neg", (), {}, [[-1, 2], [-3]]),
        ("add", (vectors(),), {"alpha": 2}, [[3, -6], [9]]),
        ("mul", ([2, 3],), {}, [[2, -4], [9]]),
        ("div", (), {"other": varlib.tensor(2.0)}, [[0.5, -1], [1.5]]),
        ("maximum", (0,), {}, [[1, 0], [3]]),
        ("addcmul", (vectors(), vectors(), [1, 2]), {}, [[2, 2], [21]]),
        ("addcdiv", (vectors(), vectors(), varlib.tensor([1.0, 2])), {}, [[2, -1], [5]]),
        ("addcdiv", (vectors(), vectors()), {"value": -1}, [[0, -3], [2]]),
    ],
)
def test_foreach(name, args, kwargs, expected):
    tensors = vectors()
    assert values(getattr(varlib, f"_foreach_{name}")(tensors, *args, **kwargs)) == expected
    assert values(tensors) == values(vectors())
    getattr(varlib, f"_foreach_{name}_")(tensors, *args, **kwargs)
    assert values(tensors) == expected


def test_foreach_with_one_form_or_bad_lists():
    assert values(varlib._foreach_norm(vectors(), 1)) == [3, 3]
    assert values(varlib._foreach_pow(2, vectors())) == [[2, 0.25], [8]]
    tensors = vectors()
    with pytest.raises(RuntimeError, match="_foreach_add_: expected lists of one length"):
        varlib._foreach_add_(tensors, [1])
    assert values(tensors) == values(vectors())
    assert not hasattr(varlib, "_foreach_nothing")


def test_set_shows_other_memory():
    x, source = varlib.zeros(2), varlib.arange(6.0)
    assert x.set_(source) is x and x.is_set_to(source)
    x.set_(source.untyped_storage(), 1, (2, 2)).neg_()
    assert source.tolist() == [0, -1, -2, -3, -4, 5]
    assert x.set_(source[1:], 1, (2,), (3,)).tolist() == [-2, 5]
    assert x.set_(varlib.Storage(), 0, (3, 2)).untyped_storage().nbytes() == 24
    assert x.set_().shape == (0,)
    for bad in source.long(), source.clone().requires_grad_():
        with pytest.raises(RuntimeError, match="set_"):
            x.set_(bad)
    assert x.shape == (0,)


def test_set_counts_as_a_write():
    x = varlib.ones(2, requires_grad=True)
    y = (x * x).sum()
    with varlib.no_grad():
        x.set_(varlib.zeros(2))
    with pytest.raises(RuntimeError, match=r"in.?place"):
        y.backward()


def test_apply_and_map():
    x = varlib.tensor([[1, 2], [3, 4]]).T
    assert x.apply_(lambda v: v * 1.5).tolist() == [[1, 4], [3, 6]]
    assert x.map_(varlib.tensor([1, 2]), min).tolist() == [[1, 2], [1, 2]]
    with pytest.raises(ZeroDivisionError):
        x.apply_(lambda v: 5 / (2 - v))
    assert x.tolist() == [[1, 2], [1, 2]]
    with pytest.raises(RuntimeError, match="derivative"):
        varlib.ones(2, requires_grad=True).apply_(abs)


def test_factories():
    assert varlib.scalar_tensor(2).dtype == varlib.float32
    assert varlib.scalar_tensor(2.5, dtype=varlib.int64).tolist() == 2
    x = varlib.ones(1).double().new_empty_strided((2, 3), (1, 4), requires_grad=True)
    assert (x.stride(), x.dim_order(), x.dtype, x.is_leaf) == ((1, 4), (1, 0), varlib.float64, True)
    with pytest.raises(RuntimeError, match="not a layout"):
        varlib.empty_strided((2, 3), (1,))


def test_frombuffer_shares_the_bytes():
    buffer = bytearray(np.arange(4, dtype=np.float32))
    varlib.frombuffer(buffer, dtype=varlib.float32, count=2, offset=4).neg_()
    assert np.frombuffer(buffer, np.float32).tolist() == [0, -1, -2, 3]
    assert varlib.frombuffer(buffer, dtype=varlib.complex64).tolist() == [-1j, -2 + 3j]
    with pytest.raises(ValueError, match="whole elements"):
        varlib.frombuffer(buffer, dtype=varlib.float32, offset=2)


def test_questions():
    x = varlib.ones(2, 3)
    assert x.is_contiguous(memory_format=varlib.contiguous_format)
    assert not x.T.is_contiguous(memory_format=varlib.preserve_format)
    with pytest.raises(TypeError, match="memory_format"):
        x.is_contiguous(memory_format="channels_last")
    assert x.is_signed() and not x.byte().is_signed() and not x.is_shared()
    assert x.is_same_size(x.long()) and x[0, 0].is_nonzero() and x.to_dense() is x
    assert varlib.empty(0).resize_as_(x).swapaxes_(0, 1).shape == (3, 2)


def test_as_strided_scatter_counts_from_the_storage():
    x, src = varlib.arange(6.0).view(3, 2), varlib.tensor([7.0, 8])
    assert x[1:].as_strided_scatter(src, (2,), (1,), 1).tolist() == [[8, 3], [4, 5]]
    assert x.T.as_strided_scatter(src, (2,), (1,)).tolist() == [[7, 2, 4], [8, 3, 5]]


def test_histogramdd_with_weights():
    rng = np.random.default_rng(0)
    points, weights = rng.standard_normal((50, 2)), rng.random(50)
    weight = varlib.tensor(weights, requires_grad=True)
    for bins, limits in (3, None), ([2, 3], [-1, 1, 0, 2]):
        found = varlib.histogramdd(varlib.tensor(points), bins, limits, weight, density=True)
        pairs = limits and np.reshape(limits, (2, 2))
        hist, edges = np.histogramdd(points, bins, pairs, True, weights)
        np.testing.assert_allclose(found.hist.detach(), hist)
        np.testing.assert_allclose(varlib.cat(found.bin_edges), np.concatenate(edges), atol=1e-15)
    positive = varlib.tensor([0, 9.0]).double()
    varlib.histogramdd(varlib.tensor(points), [positive] * 2, weight=weight).hist.sum().backward()
    assert weight.grad.tolist() == (points >= 0).all(1).tolist()


@pytest.mark.parametrize("shape", [(9, 7), (2, 7, 9)])
def test_low_rank_decompositions_are_exact_at_the_rank(shape):
    varlib.manual_seed(0)
    x = varlib.randn(*shape[:-1], 3).double() @ varlib.randn(3, shape[-1]).double()
    centred = x - x.mean(-2, keepdim=True)
    for (U, S, V), expected in (varlib.svd_lowrank(x, 3), x), (varlib.pca_lowrank(x, 3), centred):
        varlib.testing.assert_close(U * S[..., None, :] @ V.mT, expected)


def test_return_types():
    x = varlib.eye(2)
    assert isinstance(x.max(0), varlib.return_types.max)
    assert isinstance(varlib.linalg.svd(x), varlib.return_types.linalg_svd)
    assert not isinstance(x.frexp(), varlib.return_types.max)
