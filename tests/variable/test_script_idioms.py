"""Small things that scripts written for PyTorch take for granted."""

import copy
import pickle

import numpy as np
import pytest

import varlib
from varlib import nn
from varlib.nn import functional


def test_the_preamble_that_chooses_a_device(monkeypatch):
    monkeypatch.setattr(varlib.backends.cudnn, "deterministic", True)
    assert not varlib.backends.cudnn.is_available()
    x = varlib.ones(1, device="mps" if varlib.backends.mps.is_available() else "cpu")
    assert (x.is_cpu, x.get_device(), x.device) == (True, -1, varlib.get_default_device())
    assert not x.to("meta").is_cpu


@pytest.mark.parametrize("name", ["tril_indices", "triu_indices"])
@pytest.mark.parametrize(
    ("rows", "columns", "offset"), [(3, 3, 0), (2, 4, 1), (4, 3, -2), (0, 2, 0)]
)
def test_indices_of_triangles(name, rows, columns, offset):
    indices = getattr(varlib, name)(rows, columns, offset, dtype=varlib.int32)
    expected = np.array(getattr(np, name)(rows, offset, columns), np.int32)
    np.testing.assert_array_equal(indices.numpy(), expected, strict=True)
    with pytest.raises(RuntimeError, match=f"{name}.*negative"):
        getattr(varlib, name)(-1, columns)


def test_unravel_index():
    positions = np.arange(24).reshape(4, 6)
    coordinates = varlib.unravel_index(varlib.tensor(positions), (2, 3, 4))
    np.testing.assert_array_equal(coordinates, np.unravel_index(positions, (2, 3, 4)))
    with pytest.raises(TypeError, match="integers"):
        varlib.unravel_index(varlib.ones(1), (2,))


@pytest.mark.parametrize("edge_order", [1, 2])
def test_gradient_at_uneven_points(edge_order):
    x = np.array([0, 0.5, 2, 2.25, 4])
    y = np.sin([x, 2 * x]).T
    options = {"spacing": (varlib.tensor(x),), "dim": 0, "edge_order": edge_order}
    (slopes,) = varlib.gradient(varlib.tensor(y), **options)
    np.testing.assert_allclose(slopes.numpy(), np.gradient(y, x, axis=0, edge_order=edge_order))


def test_asarray_shares_unless_told_or_forced_to_copy():
    array = np.zeros(2)
    shared, copied = varlib.asarray(array, copy=False), varlib.asarray(array, copy=True)
    array[0] = 1
    assert (shared.tolist(), copied.tolist()) == ([1, 0], [0, 0])
    assert varlib.asarray(shared) is shared
    assert varlib.asarray([0.1], dtype=varlib.float64).item() == 0.1
    assert varlib.asarray([1.0], requires_grad=True).requires_grad
    for source in (array, [1.0]):
        with pytest.raises(ValueError, match="copy=False"):
            varlib.asarray(source, dtype=varlib.float32, copy=False)
    assert varlib.asarray(bytearray([1, 1, 2, 2]), dtype=varlib.int16).tolist() == [257, 514]


def test_gumbel_softmax_draws_by_the_logits_and_passes_the_soft_gradient():
    chances = varlib.tensor([0.1, 0.3, 0.6])
    logits = chances.log().repeat(4000, 1).requires_grad_()
    gradients = []
    for hard in (False, True):
        varlib.manual_seed(0)
        draws = functional.gumbel_softmax(logits, tau=0.5, hard=hard)
        gradients += varlib.autograd.grad(draws[:, 0].sum(), logits)
    assert draws.unique().tolist() == [0, 1]
    assert draws.mean(0).allclose(chances, atol=0.03)
    assert gradients[0].any()
    assert gradients[0].equal(gradients[1])


def test_a_variance_below_eps_keeps_its_gradient():
    var = varlib.zeros(1, requires_grad=True)
    functional.gaussian_nll_loss(varlib.zeros(1), varlib.ones(1), var, eps=0.5).backward()
    assert (var.item(), var.grad.item()) == (0, -1)


def test_assigning_a_buffer_registers_it():
    module = nn.Module()
    module.kept = None
    module.kept = nn.Buffer(varlib.ones(2))
    module.scratch = nn.Buffer(varlib.zeros(1), persistent=False)
    module.scratch += 1
    for twin in (module, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert [name for name, _ in twin.named_buffers()] == ["kept", "scratch"]
        assert list(twin.state_dict()) == ["kept"]
        assert twin.double().scratch.tolist() == [1]


def test_module_type_converts_integers_too():
    layer = nn.BatchNorm1d(2).type(varlib.DoubleTensor)
    assert {x.dtype for x in layer.state_dict().values()} == {varlib.float64}


@pytest.mark.parametrize("yes", [1, 4, np.int64(1), np.True_, varlib.tensor(True)])
def test_flags_that_count_by_their_truth(yes):
    x = varlib.tensor([[-1.0, 2.0]])
    assert nn.ReLU(yes)(x) is x
    assert functional.dropout1d(x, 0.0, inplace=yes) is x
    assert functional.relu(x, inplace=0) is not x
    assert functional.max_pool1d(x, 2, return_indices=yes)[1].tolist() == [[1]]
    w = varlib.tensor(3.0, requires_grad=True)
    y = w * w
    y.backward(retain_graph=yes)
    assert varlib.autograd.grad(y, w, create_graph=yes)[0].requires_grad
    with pytest.raises(RuntimeError, match="one element"):
        functional.relu(x, x)


def test_one_integer_in_a_vector_is_a_size():
    count = varlib.tensor([2])  # as randint(low, high, (1,)) gives
    assert varlib.zeros(count, 3).view(-1, count).shape == (3, 2)
    assert varlib.arange(3).roll(count).tolist() == [1, 2, 0]
    assert nn.LayerNorm(np.array([2, 3])).weight.shape == (2, 3)
    with pytest.raises(TypeError, match="zeros"):
        varlib.zeros(varlib.tensor([2, 3]))


def test_where_takes_a_byte_mask():
    mask, x = varlib.tensor([0, 2], dtype=varlib.uint8), varlib.tensor([True, True])
    assert varlib.where(mask, x, False).tolist() == [False, True]
    assert x.where(mask, ~x).dtype == varlib.bool


def test_cuts_by_keyword():
    x = varlib.arange(4)
    for pieces in (
        x.tensor_split(sections=2, dim=0),
        x.tensor_split(tensor_indices_or_sections=varlib.tensor([2])),
        varlib.hsplit(x, indices=[2]),
    ):
        assert [piece.tolist() for piece in pieces] == [[0, 1], [2, 3]]


def test_operands_by_numpys_names():
    x = varlib.tensor([1, 2])
    assert varlib.sub(x2=x, x1=x * 3).tolist() == [2, 4]
    assert varlib.sum(a=varlib.neg(x=x), axis=0).item() == -3


def test_results_that_can_be_flattened_detached_and_written_to():
    x = varlib.tensor([[1.0, 2.0], [3.0, 5.0]], requires_grad=True)
    first = varlib.tensor([0])
    assert x.T.index_add(0, first, x[1:]).view(-1).tolist() == [4, 8, 2, 5]
    assert x.T.renorm(1, 0, 9).view(-1).tolist() == [1, 3, 2, 5]
    assert varlib.view_copy(x.T, (4,)).tolist() == [1, 3, 2, 5]
    assert varlib.gradient(x, spacing=x[0, 0], dim=0)[0].view(-1).tolist() == [2, 3, 2, 3]
    assert x.quantile(0.5).detach_().item() == 2.5
    powers = varlib.linalg.vander(x[1]).mul_(2)
    assert varlib.autograd.grad(powers.sum(), x)[0].tolist() == [[0, 0], [2, 2]]
