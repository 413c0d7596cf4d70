"""Random activations, packed sequences and lazy modules."""

import copy
import math
import pickle

import pytest

import varlib
from varlib import nn
from varlib.nn import functional as F
from varlib.nn.utils import rnn
from varlib.testing import assert_close
from varlib.utils.checkpoint import checkpoint


def test_rrelu_draws_a_slope_for_each_negative_element():
    x = varlib.tensor([2.0, *[-1.0] * 50], requires_grad=True)
    y = F.rrelu(x, 0.2, 0.4, training=True)
    y.sum().backward()
    assert y[0] == 2 and 0.2 <= x.grad[1:].min() < 0.3 < x.grad[1:].max() <= 0.4
    assert_close(y, x * x.grad)
    assert_close(F.rrelu(x, 0.2, 0.4), F.leaky_relu(x, 0.3))


def test_alpha_dropout_keeps_the_mean_and_the_variance():
    varlib.manual_seed(0)
    x = varlib.randn(20_000)
    y = F.alpha_dropout(x, 0.3, True)
    assert abs(y.mean()) < 0.03 and abs(y.std() - 1) < 0.03 and (y == y.mode()[0]).sum() > 5000
    assert F.alpha_dropout(x) is x
    channels = F.feature_alpha_dropout(varlib.ones(4, 5, 3), 0.5, True)
    assert len(channels.unique()) == 2 and (channels == channels[..., :1]).all()


def test_the_gradient_of_ctc_is_right_through_log_softmax():
    logits = varlib.randn(4, 2, 3, dtype=varlib.float64, requires_grad=True)
    targets = varlib.tensor([1, 1, 2])
    assert varlib.autograd.gradcheck(
        lambda x: F.ctc_loss(x.log_softmax(2), targets, [4, 3], [2, 1]), logits
    )


def test_an_image_of_bytes_is_resized_to_bytes():
    x = varlib.tensor([[[[0, 255]]]], dtype=varlib.uint8)
    assert F.interpolate(x, (1, 4), mode="bicubic").flatten().tolist() == [0, 58, 197, 255]
    assert F.interpolate(x, (1, 3)).dtype is varlib.uint8


def test_a_grid_reads_nothing_from_far_outside():
    grid = varlib.tensor([[[[1e30, 0.0], [5.0, 5.0]]]])
    assert F.grid_sample(varlib.full((1, 1, 2, 2), math.inf), grid).tolist() == [[[[0, 0]]]]


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_packed_sequences_run_as_each_does_alone(kind):
    layer = kind(2, 3, 2, bidirectional=True)
    sequences = [varlib.randn(length, 2) for length in (2, 4, 1, 2)]
    packed, state = layer(rnn.pack_sequence(sequences, enforce_sorted=False))
    for i, output in enumerate(rnn.unpack_sequence(packed)):
        alone, final = layer(sequences[i])
        assert_close(output, alone)
        assert_close(
            state[1][:, i] if kind is nn.LSTM else state[:, i],
            final[1] if kind is nn.LSTM else final,
        )


def test_packing_and_padding_undo_each_other():
    padded = rnn.pad_sequence([varlib.tensor([1, 2]), varlib.tensor([3, 4, 5])], True, -1)
    packed = rnn.pack_padded_sequence(padded, [2, 3], True, enforce_sorted=False)
    assert packed.data.tolist() == [3, 1, 4, 2, 5] and packed.batch_sizes.tolist() == [2, 2, 1]
    again, lengths = rnn.pad_packed_sequence(pickle.loads(pickle.dumps(packed.double())), True, -1)
    assert again.tolist() == [[1, 2, -1], [3, 4, 5]] and lengths.tolist() == [2, 3]
    for bad in [2, 3], [3, 0], [4, 1], [3]:
        with pytest.raises(RuntimeError, match="lengths"):
            rnn.pack_padded_sequence(padded, bad, True)


LAZY = [name for name in dir(nn) if name.startswith("Lazy")]


@pytest.mark.parametrize("name", LAZY)
def test_a_lazy_layer_becomes_the_usual_one(name):
    args = () if "Norm" in name else (4, 2) if "Conv" in name else (4,)
    x = varlib.randn(2, 3, *[3] * (int(name[-2]) if name[-1] == "d" else 0), dtype=varlib.float64)
    lazy = getattr(nn, name)(*args).double()
    early, copies = list(lazy.parameters()), [copy.deepcopy(lazy), pickle.loads(pickle.dumps(lazy))]
    copies[0].load_state_dict(lazy.state_dict())
    result = lazy(x)
    assert type(lazy) is getattr(nn, name[4:]) and not lazy._forward_pre_hooks
    assert all(
        a is b and type(a) is nn.Parameter for a, b in zip(early, lazy.parameters(), strict=True)
    )
    for twin in copies:
        twin.load_state_dict(lazy.state_dict())
        assert twin(x).equal(result) and repr(twin) == repr(lazy)


def test_an_optimizer_may_come_before_the_first_call():
    layer = nn.LazyLinear(1)
    optimizer = varlib.optim.SGD(layer.parameters(), 1.0)
    layer(varlib.ones(2)).backward()
    before = layer.weight.detach().clone()
    optimizer.step()
    assert_close(layer.weight.detach(), before - 1)


def test_an_uninitialized_parameter_refuses_use():
    weight = nn.LazyLinear(1).weight
    with pytest.raises(ValueError, match="no values"):
        weight * 2
    with pytest.raises(RuntimeError, match="no shape"):
        _ = weight.shape


def test_a_module_converts_to_a_complex_dtype():
    layer = nn.Linear(1, 1).to(varlib.complex64).to(varlib.complex128)
    assert layer.weight.dtype is layer.bias.dtype is varlib.complex128


@pytest.mark.parametrize("kind", [nn.AlphaDropout, nn.FeatureAlphaDropout])
def test_alpha_dropout_layers_leave_their_input_alone(kind):
    x = varlib.ones(1, 2, 1)
    assert kind(inplace=True)(x) is not x
    assert x.tolist() == [[[1], [1]]]


def test_batch_norm_counts_each_batch_that_moves_its_statistics():
    norm, x = nn.BatchNorm1d(1, momentum=None), varlib.tensor([[1.0], [3.0]], requires_grad=True)
    checkpoint(norm, x, use_reentrant=False).sum().backward()
    with pytest.raises(ValueError):
        norm(x[:1])
    assert (norm.num_batches_tracked.item(), norm.running_mean.item()) == (2, 2)
