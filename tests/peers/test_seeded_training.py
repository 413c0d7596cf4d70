"""From one seed, layers and loaders draw PyTorch's numbers and leave the stream where it does."""

import itertools
import random

import numpy as np
import pytest
import torch
from nn.layer_cases import CASES, flattened

import varlib

pytestmark = pytest.mark.filterwarnings("ignore")


def in_both(program):
    """What the program gives in each library, followed by the stream's next number."""
    results = []
    for lib in varlib, torch:
        lib.manual_seed(5)
        results.append([*program(lib), lib.rand(()).item()])
    return results


def assert_close(ours, theirs):
    for got, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "expression",
    [
        *CASES,
        "nn.Linear(40, 30, dtype=lib.float64)",
        "nn.Linear(0, 3)",
        "nn.Linear(3, 3, device='meta').to_empty(device='cpu').apply(nn.Linear.reset_parameters)",
        "nn.Embedding(30, 7, 4)",
        "nn.MultiheadAttention(32, 2, add_bias_kv=True)",
    ],
)
def test_first_values(expression):
    def program(lib):
        layer = eval(expression, {"lib": lib, "nn": lib.nn})
        return [value.tolist() for value in layer.state_dict().values()]

    assert_close(*in_both(program))


@pytest.mark.parametrize("shape", [(5, 3, 4), (1, 3, 4), (5, 1, 4), (5, 4)])
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize(
    "expression",
    [
        "nn.RNN(4, 6, 3, dropout=0.4, **layout)(x)",
        "nn.GRU(4, 6, 2, dropout=0.4, bidirectional=True, **layout)(x)",
        "nn.LSTM(4, 6, 3, dropout=0.4, **layout)(x)",
        "nn.LSTM(4, 6, 2, dropout=0.4, bidirectional=True, proj_size=3, **layout)(x)",
        "nn.Dropout()(nn.LSTM(4, 6, **layout)(x)[0])",
        "nn.Dropout()(nn.LSTM(4, 6, bidirectional=True, **layout).double()(x.double())[0])",
        "nn.Dropout()(nn.GRU(4, 6, 2, **layout)(x)[0])",
        "nn.Dropout()(nn.GRU(4, 6, 2, **layout)(x)[1])",
        "nn.Dropout()(nn.Linear(4, 6)(x.transpose(0, -2)))",
        "nn.Dropout()(nn.LayerNorm(4)(x.transpose(0, -2)))",
        "nn.Dropout()(nn.Conv1d(4, 4, 1)(x.mT))",
        "nn.Dropout()(nn.GroupNorm(2, 4)(x.transpose(1, -1)))",
        "nn.Dropout()(nn.MaxPool1d(1)(x.mT))",
        "nn.Dropout()(nn.Embedding(9, 4)(x.abs().long().mT))",
        "nn.MultiheadAttention(4, 2, 0.4, **layout)(x, x, x)",
        "nn.Dropout()(nn.MultiheadAttention(4, 2, 0.4, **layout)(x, x, x, need_weights=False)[0])",
        "nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 7, 0.4, **layout), 2)(x)",
        "nn.Dropout()(nn.TransformerEncoderLayer(4, 2, 7, 0.4, norm_first=True, **layout)(x))",
    ],
)
def test_dropout_in_and_after_layers(expression, batch_first, shape):
    def program(lib):
        names = {"nn": lib.nn, "x": lib.randn(shape), "layout": {"batch_first": batch_first}}
        return [y.tolist() for y in flattened(eval(expression, names))]

    assert_close(*in_both(program))


class Eager:
    """A sampler that draws as soon as it is started."""

    def __init__(self, lib, generator):
        self.lib, self.generator = lib, generator

    def __iter__(self):
        return iter(self.lib.randperm(10, generator=self.generator).tolist())


@pytest.mark.parametrize("is_private", [False, True])
@pytest.mark.parametrize(
    "workers",
    [{}, {"num_workers": 2}, {"num_workers": 3, "prefetch_factor": 1, "persistent_workers": True}],
)
@pytest.mark.parametrize(
    "arguments",
    [
        "rows, 4",
        "rows, 4, True",
        "rows, 5, True, drop_last=True",
        "rows, None, sampler=Eager(lib, g)",
        "rows, 3, sampler=Eager(lib, g)",
        "rows, 16, sampler=data.RandomSampler(rows, True, 70, g)",
        "rows, 4, sampler=data.RandomSampler(rows, False, 23, g)",
        "rows, None, sampler=data.SubsetRandomSampler([7, 1, 4], g)",
        "rows, 3, sampler=data.WeightedRandomSampler(range(10), 8, generator=g)",
        "rows, 3, sampler=data.WeightedRandomSampler(range(10), 8, False, g)",
        "data.random_split(rows, [0.65, 0.35], *[g][: g is not None])[0], 2, True",
        "stream, 2",
        "stream, 2, drop_last=True",
        "stream, None",
    ],
)
def test_loader(arguments, workers, is_private):
    def program(lib):
        data = lib.utils.data
        generator = lib.Generator().manual_seed(9) if is_private else None

        def noise():
            return [lib.rand(()).item(), random.random(), np.random.rand()]

        class Stream(data.IterableDataset):
            def __iter__(self):
                info = data.get_worker_info()
                return iter([info.seed] * (7 - 3 * info.id) if info else range(5))

        random.seed(0)
        np.random.seed(0)
        names = {"data": data, "lib": lib, "g": generator, "Eager": Eager, "stream": Stream()}
        names |= {"rows": range(10), "more": {**workers, "collate_fn": lambda b: (b, noise())}}
        loader = eval(f"data.DataLoader({arguments}, generator=g, **more)", names)
        # How far PyTorch reads ahead in a stream depends on timing, so each is read to its end.
        for length in [None] * 2 if "stream" in arguments else [2, None, 0, None]:
            for batch in itertools.islice(loader, length):
                yield list(batch), lib.rand((), generator=generator).item()

    ours, theirs = in_both(program)
    assert ours == theirs


@pytest.mark.parametrize(
    "layer",
    [
        "F.batch_norm(x, None, None, training=True)",
        "F.instance_norm(x)",
        "F.logsigmoid(x)",
        "F.softshrink(x)",
        "x.masked_fill(x > 1, 0)",
    ],
)
def test_dropout_after_a_layer_with_a_transposed_input(layer):
    """The mask is drawn in the order of memory, so the layer's result must have PyTorch's."""

    def program(lib):
        names = {"F": lib.nn.functional, "x": lib.randn(2, 5, 3).transpose(1, 2)}
        return [eval(f"F.dropout({layer})", names).tolist()]

    assert_close(*in_both(program))
