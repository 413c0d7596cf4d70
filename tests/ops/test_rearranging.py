"""Views and functions whose arguments a record cannot describe, and products with zeros."""

import itertools
import math

import numpy as np
import pytest
from variable.helpers import leaf

import varlib


def test_views_that_take_their_shape_from_another_variable():
    x, model = leaf([[1, 2, 3], [4, 5, 6]]), varlib.empty(3, 2)
    assert x.view_as(model).tolist() == [[1, 2], [3, 4], [5, 6]]
    assert x.T.reshape_as(x).tolist() == [[1, 4, 2], [5, 3, 6]]
    x[0].expand_as(x).sum().backward()
    assert x.grad.tolist() == [[2, 2, 2], [0, 0, 0]]
    with pytest.raises(RuntimeError, match="view_as: "):
        x.T.view_as(x)


def test_as_strided_reads_the_storage_and_adds_up_overlapping_gradients():
    x = leaf([0, 1, 2, 3, 4])
    windows = x.as_strided((3, 2), (1, 1), 1)
    assert windows.tolist() == [[1, 2], [2, 3], [3, 4]]
    windows.sum().backward()
    assert x.grad.tolist() == [0, 1, 2, 2, 1]
    assert x.detach()[:1].as_strided((2,), (4,)).tolist() == [0, 4]


@pytest.mark.parametrize(
    "layout",
    [
        ((6,), (1,)),
        ((2,), (1,), 4),
        ((2,), (-1,), 1),
        ((2,), (1, 1)),
        ((3,), (2**62,)),
        ((1,), (1,), -1),
    ],
)
def test_as_strided_stays_inside_the_storage(layout):
    with pytest.raises(RuntimeError, match=r"as_strided: .* storage of 5 elements"):
        varlib.ones(5).as_strided(*layout)


def test_rearranging_in_place_keeps_identity_views_and_gradients():
    w = leaf([[1, 2, 3], [4, 5, 6]])
    x = w * 1
    row = x[0]
    assert x.t_().unsqueeze_(0).transpose_(0, 2).squeeze_() is x
    assert (x.shape, x._version) == ((2, 3), 4)
    x.t_()[0].mul_(10)
    (row.sum() + x[2, 1]).backward()
    assert w.grad.tolist() == [[10, 1, 1], [0, 0, 1]]


def test_a_view_rearranged_in_place_still_writes_to_its_base():
    w, base = leaf([2, 3]), varlib.ones(2, 2, dtype=varlib.float64)
    base[0].unsqueeze_(1).mul_(w[:, None])
    base.sum().backward()
    assert (base.tolist(), w.grad.tolist()) == ([[2, 3], [1, 1]], [1, 1])


def test_a_leaf_is_rearranged_only_under_no_grad():
    w = leaf([1, 2])
    with pytest.raises(RuntimeError, match="unsqueeze_: a leaf"):
        w.unsqueeze_(0)
    with varlib.no_grad():
        w.unsqueeze_(0)
    w.sum().backward()
    assert w.grad.tolist() == [[1, 1]]


@pytest.mark.parametrize("indexing", ["ij", "xy"])
def test_meshgrid(indexing):
    arrays = [np.arange(2), np.arange(3) + 10, np.arange(4) + 20]
    grids = varlib.meshgrid([varlib.tensor(a) for a in arrays], indexing=indexing)
    assert [g.tolist() for g in grids] == [
        g.tolist() for g in np.meshgrid(*arrays, indexing=indexing)
    ]
    with pytest.raises(RuntimeError, match="meshgrid: expected vectors"):
        varlib.meshgrid(varlib.ones(2), varlib.arange(2), indexing=indexing)


def test_broadcasting_helpers():
    assert varlib.broadcast_shapes((2, 1), 3, (1, 1, 1)) == (1, 2, 3)
    a, b = varlib.broadcast_tensors(varlib.ones(2, 1), varlib.arange(3))
    assert (a.shape, b.tolist()) == ((2, 3), [[0, 1, 2]] * 2)
    with pytest.raises(RuntimeError, match=r"broadcast_shapes: .*\[\[2\], \[3\]\]"):
        varlib.broadcast_shapes((2,), (3,))
    pairs = varlib.cartesian_prod(varlib.arange(2), varlib.arange(3))
    assert pairs.tolist() == [list(pair) for pair in itertools.product(range(2), range(3))]


@pytest.mark.parametrize("name", ["atleast_1d", "atleast_2d", "atleast_3d"])
def test_at_least_so_many_dimensions(name):
    shapes = [(), (2,), (2, 3), (2, 3, 4)]
    expected = [getattr(np, name)(np.ones(shape)).shape for shape in shapes]
    function = getattr(varlib, name)
    assert [function(varlib.ones(shape)).shape for shape in shapes] == expected
    assert [x.shape for x in function(*map(varlib.ones, shapes))] == expected


@pytest.mark.parametrize("values", [[2, 0, 3, 5], [0, 2, 0, 5], [0, 0, 0, 7]])
def test_products_have_exact_derivatives_of_every_order_at_zeros(values):
    x = leaf(values)
    for product in (x.prod(), x.cumprod(0)[-1]):
        for taken in itertools.permutations(range(4), 3):
            derivative = product
            for order, i in enumerate(taken, 1):
                derivative = varlib.autograd.grad(derivative, x, create_graph=True)[0][i]
                others = [v for k, v in enumerate(values) if k not in taken[:order]]
                assert derivative.item() == math.prod(others)


def test_slices_of_minus_infinity_get_no_gradient():
    x = leaf([[-math.inf, -math.inf], [-math.inf, 2]])
    for result in (x.logsumexp(1)[1], x.logcumsumexp(1)[1, 1]):
        assert varlib.autograd.grad(result, x)[0].tolist() == [[0, 0], [0, 1]]


@pytest.mark.usefixtures("cpu_target")
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
def test_flip_along_a_long_dimension(dtype):
    array = np.arange(3 * 83).reshape(3, 83).astype(dtype)
    assert varlib.tensor(array).flip(1).tolist() == array[:, ::-1].tolist()
    for width in 2, 3, 5:
        tall = np.arange(2 * 83 * width).reshape(2, 83, width).astype(dtype)
        assert varlib.tensor(tall).flip(1).tolist() == tall[:, ::-1].tolist()


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_padding_by_every_pair_of_amounts(mode):
    """Amounts below -4 crop past the input, and leave only some of the other margin."""
    x = varlib.arange(4.0)[None].requires_grad_()
    for before, after in itertools.product(range(-6, 4), repeat=2):
        places = np.arange(-before, 4 + after)
        if mode == "circular":
            kept = places[(places >= 0) & (places < 4)]
            if len(kept) < max(before, after, 1):
                continue
            sources = kept[(places - kept[0]) % len(kept)]
        elif len(places):
            sources = places.clip(0, 3) if mode == "replicate" else 3 - abs(3 - abs(places))
        else:
            continue
        padded = varlib.nn.functional.pad(x, (before, after), mode)
        assert padded.tolist() == [sources.tolist()]
        weights = np.arange(1.0, len(places) + 1, dtype=np.float32)
        (gradient,) = varlib.autograd.grad(padded, x, varlib.tensor(weights[None]))
        assert gradient.tolist() == [np.bincount(sources, weights, 4).tolist()]


def test_triangle_indices():
    for rows, columns, offset in itertools.product((0, 1, 4), (0, 2, 5), range(-6, 7)):
        for name in "tril_indices", "triu_indices":
            expected = np.array(getattr(np, name)(rows, offset, columns))
            assert getattr(varlib, name)(rows, columns, offset).tolist() == expected.tolist()
    assert varlib.tril_indices(2**62, 2**62, 1 - 2**62).tolist() == [[2**62 - 1], [0]]
    with pytest.raises(RuntimeError, match="too large"):
        varlib.triu_indices(2**62, 3, -(2**63))


def test_fill_diagonal_of_a_transposed_result():
    for rows in range(1, 9):
        x = varlib.ones(2, rows, requires_grad=True)
        filled, expected = (x * 1).T.fill_diagonal_(0, wrap=True), np.ones((rows, 2))
        np.fill_diagonal(expected, 0, wrap=True)
        assert filled.tolist() == varlib.autograd.grad(filled.sum(), x)[0].T.tolist()
        assert filled.tolist() == expected.tolist()


def test_tensor_split_at_indices_out_of_order():
    pieces = varlib.arange(5).tensor_split(varlib.tensor([3, 1, -1, 9]))
    assert [piece.tolist() for piece in pieces] == [[0, 1, 2], [], [1, 2, 3], [4], []]
