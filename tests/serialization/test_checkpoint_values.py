"""save and load: the values that survive, plain safetensors files, and damaged files."""

import collections
import io
import json
import math
import random
from pathlib import Path

import numpy as np
import pytest

import varlib
from varlib import nn
from varlib.serialization import CheckpointError
from varlib.utils.data import DataLoader, TensorDataset

DATA = Path(__file__).parents[1] / "data"


def saved(state):
    stream = io.BytesIO()
    varlib.save(state, stream)
    return stream.getvalue()


def loaded(data, **options):
    return varlib.load(io.BytesIO(data), **options)


def every_kind():
    """What data/v1.checkpoint holds."""
    return {
        "plain": [None, True, -(2**70), 0.1, -0.0, math.inf, "é\n", b"\x00\xff", (), {3}],
        "keys": {
            1: "int",
            "1": "str",
            (2, None): collections.Counter([5, 5]),
            "__metadata__": varlib.ones(1),
        },
        "ordered": collections.OrderedDict(b=varlib.arange(6).view(2, 3).T, a=varlib.tensor(True)),
        "a.b": varlib.ones(0, 2, dtype=varlib.int8),
        "a": {"b": varlib.tensor([1.5, math.nan], dtype=varlib.float64, requires_grad=True)},
        "parameter": nn.Parameter(varlib.ones(2), requires_grad=False),
        "volatile": varlib.Variable([1.0], volatile=True),
        "types": [varlib.Size([2, 3]), varlib.int16, varlib.device("cuda:1")],
        "numpy": [np.array([[1, 2**32 - 1]], np.uint32), np.float32(0.5), np.bool_(True)],
    }


def test_every_kind_of_value_comes_back():
    assert repr(loaded(saved(every_kind()))) == repr(every_kind())


def test_the_stored_sample_of_format_version_1_loads():
    assert repr(varlib.load(DATA / "v1.checkpoint")) == repr(every_kind())


def test_tied_weights_are_stored_once():
    weight = varlib.arange(10_000.0)
    state = loaded(data := saved([weight, weight.detach(), weight[:2], weight * 1]))
    state[0].zero_()
    assert [x[1].item() for x in state] == [0, 0, 0, 1]
    assert len(data) < 2 * 40_000 + 1000
    assert weight.clone().is_cow()


def test_a_resumed_run_matches_an_unbroken_one_bit_for_bit(tmp_path):
    def start():
        model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        optimizer = varlib.optim.Adam(model.parameters())
        return [model, optimizer, varlib.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3])]

    def train(model, optimizer, scheduler, generator):
        rows = TensorDataset(varlib.linspace(0, 1, 36).view(12, 3).cos())
        for _ in range(2):
            for (batch,) in DataLoader(rows, 4, shuffle=True, generator=generator):
                optimizer.zero_grad()
                model(batch).square().mean().backward()
                optimizer.step()
            scheduler.step()
        return [x.tolist() for x in model.state_dict().values()]

    parts, generator = start(), varlib.Generator()
    train(*parts, generator)
    varlib.save(
        [[p.state_dict() for p in parts], generator, varlib.get_rng_state()], tmp_path / "run"
    )
    unbroken = train(*parts, generator)

    parts, (states, generator, default_state) = start(), varlib.load(tmp_path / "run")
    for part, state in zip(parts, states, strict=True):
        part.load_state_dict(state)
    varlib.set_rng_state(default_state)
    assert train(*parts, generator) == unbroken


@pytest.mark.parametrize(
    "location", ["meta", varlib.device("meta"), {"cpu": "meta"}, lambda x, _: x.to("meta")]
)
def test_map_location(location):
    (weight,) = loaded(saved([nn.Parameter(varlib.ones(2))]), map_location=location)
    assert (type(weight), weight.is_meta, weight.requires_grad) == (nn.Parameter, True, True)


@pytest.mark.parametrize("device", ["cuda:15", "mps", r"\ud800"])
def test_a_missing_device_says_how_to_load_onto_the_cpu(device):
    data = saved([varlib.ones(1)])
    data = with_header(
        data,
        lambda h: h["__metadata__"].update(
            {"varlib.tree": h["__metadata__"]["varlib.tree"].replace("cpu", device)}
        ),
    )
    with pytest.raises(RuntimeError, match="map_location='cpu'"):
        loaded(data)
    assert loaded(data, map_location=lambda storage, _: storage)[0].tolist() == [1]


def test_what_needs_code_is_refused_and_the_old_file_stays(tmp_path):
    varlib.save("old", path := tmp_path / "file")
    with pytest.raises(TypeError, match=r"save: a Linear at 'net\.0' .*state_dict\(\).*pickle"):
        varlib.save({"net": [nn.Linear(1, 1)]}, path)
    with pytest.raises(RuntimeError, match="meta"):
        varlib.save(varlib.ones(1, device="meta"), path)
    assert varlib.load(path) == "old"


@pytest.mark.parametrize("number", [1 + 2j, 2.5j, 1.5 - 0.001j, complex(math.inf, 1.5e-300)])
def test_complex_numbers_keep_all_their_digits(number):
    assert loaded(saved(number)) == number


def safetensors_file(header, elements):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + elements


def with_header(data, change):
    end = 8 + int.from_bytes(data[:8], "little")
    change(header := json.loads(data[8:end]))
    return safetensors_file(header, data[end:])


def storage_of(layout, count=1):
    return {"varlib.storages": json.dumps([[["value"], {"value": layout}]] * count)}


def test_plain_safetensors_with_half_precision():
    header = {
        "half": {"dtype": "F16", "shape": [1], "data_offsets": [0, 2]},
        "brain": {"dtype": "BF16", "shape": [], "data_offsets": [2, 4]},
    }
    state = loaded(safetensors_file(header, b"\x00\x3e\xc0\xbf"))
    assert (state["half"].tolist(), state["half"].dtype) == ([1.5], varlib.float16)
    assert (state["brain"].tolist(), state["brain"].dtype) == (-1.5, varlib.bfloat16)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h: h["__metadata__"].update({"varlib.format": "3"}), "version 3.*upgrade"),
        (lambda h: h["__metadata__"].update({"varlib.tree": '["code"]'}), "unknown entry"),
        (lambda h: h["__metadata__"].update({"varlib.tree": "[" * 100_000}), "tree is damaged"),
        (lambda h: h["__metadata__"].update({"varlib.tree": '["tuple",["ref",0]]'}), "not defined"),
        (lambda h: h["__metadata__"].update({"varlib.storages": "[[]]"}), "damaged storage"),
        (lambda h: h["__metadata__"].update(storage_of([0, [2], [1]])), "do not agree"),
        (lambda h: h["__metadata__"].update(storage_of([-1, [4], [1]])), "layout of its view"),
        (lambda h: h["__metadata__"].update(storage_of([0, [4], [2**40]])), "is damaged"),
        (lambda h: h["__metadata__"].update(storage_of([0, [4], [1]], 2)), "used twice"),
        (lambda h: h["value"].update(shape=[2**40]), "do not agree"),
        (lambda h: h["value"].update(shape=[-1, -4]), "do not agree"),
        (lambda h: h["value"].update(dtype="F8_E4M3"), "no dtype for F8_E4M3"),
        (lambda h: h.update(twin=h["value"]), "do not agree"),
        (lambda h: h.update(value=7), "header is damaged"),
        (lambda h: h["value"].pop("shape"), "header is damaged at 'value'"),
        (lambda h: h.update(other=h.pop("value")), "needs the tensor 'value'"),
        (lambda h: h["__metadata__"].pop("varlib.tree"), "should have text for"),
        (lambda h: h["__metadata__"].update({"varlib.format": 1}), "should have text for"),
        (lambda h: h["__metadata__"].update({"varlib.tree": '["dict","ab"]'}), "unknown entry"),
        (lambda h: h["__metadata__"].update({"varlib.tree": '["bytes","!"]'}), "tree is damaged"),
        (
            lambda h: h["__metadata__"].update({"varlib.tree": '["array","value","int8"]'}),
            "'value' cannot be an array of int8",
        ),
    ],
)
def test_an_inconsistent_file_is_refused(change, message):
    with pytest.raises(CheckpointError, match=f"load: cannot read the file: .*{message}"):
        loaded(with_header(saved(varlib.ones(4)), change))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["v1.checkpoint", "torch_state.pt"])
def test_truncation_and_stray_bytes_give_clear_errors(name):
    data, rng, refused = (DATA / name).read_bytes(), random.Random(0), 0
    for length in range(0, len(data), 13):
        with pytest.raises(CheckpointError):
            loaded(data[:length])
    for _ in range(300):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.randrange(256)
        try:
            loaded(bytes(damaged), map_location="cpu")
        except CheckpointError:
            refused += 1
    assert refused > 100
