"""Files from torch.save and from the safetensors package, and ours read by that package."""

import argparse
import collections
import io
import warnings

import pytest
import safetensors.torch
import torch

import varlib


def as_text(state):
    return repr(state).replace("torch.", "varlib.")


def test_a_training_checkpoint_from_torch_save(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2])
    model(torch.randn(3, 2)).sum().backward()
    optimizer.step()
    others = [
        model[0].bias,
        torch.ones(0, 2),
        torch.eye(2).bool().T,
        torch.Size([2]),
        torch.int8,
        b"\xff",
        {1},
    ]
    state = [part.state_dict() for part in (model, optimizer, scheduler)] + others
    torch.save(state, tmp_path / "file")
    assert "".join(as_text(varlib.load(tmp_path / "file")).split()) == "".join(
        as_text(state).split()
    )


def test_safetensors_both_ways(tmp_path):
    names = ("bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64")
    names += ("float16", "bfloat16", "complex64")
    theirs = {name: torch.arange(3).to(getattr(torch, name)) for name in names}
    safetensors.torch.save_file(theirs, tmp_path / "theirs")
    varlib.save(varlib.load(tmp_path / "theirs"), tmp_path / "ours")
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "ours"), theirs)


def test_safetensors_reads_a_state_dict_of_views_under_its_own_names(tmp_path):
    def buffers(lib):
        flat, x = lib.arange(12.0), lib.arange(6).view(2, 3)
        return {
            **{"left": flat.view(3, 4)[:, :2], "right": flat.view(3, 4)[:, 2:]},
            **{"whole": x, "turned": x.T, "row": x[1], "wide": lib.ones(1).expand(3)},
        }

    (state := collections.OrderedDict(buffers(varlib)))._metadata = {}  # as a module's has
    varlib.save(state, tmp_path / "file")
    found = safetensors.torch.load_file(tmp_path / "file")
    torch.testing.assert_close({name: found[name] for name in buffers(torch)}, buffers(torch))


def described(value):
    if isinstance(value, torch.Tensor | varlib.Tensor):
        layout = tuple(value.shape), value.stride(), value.storage_offset()
        return as_text(value.dtype), layout, value.tolist(), value.requires_grad, vars(value)
    if isinstance(value, dict):
        items = [(key, described(item)) for key, item in value.items()]
        return type(value), items, getattr(value, "__dict__", None)
    return [*map(described, value)] if type(value) is list else as_text(value)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_every_protocol_in_both_formats(protocol, is_zip, mmap, tmp_path):
    if protocol == 1 and not is_zip:
        pytest.skip("PyTorch cannot read this either")
    x = torch.arange(600.0).view(20, 30)
    x.unit = ["kg", x.shape[0]]
    state = {
        "model": torch.nn.BatchNorm1d(2).state_dict(),
        "views": [x, x.T[2:], x[0].expand(2, 30), x[:0], torch.tensor(True), torch.ones(0).long()],
        "negated": torch.ones(2)._neg_view(),
        "leaf": torch.ones(2, dtype=torch.float64, requires_grad=True),
        "plain": [b"", b"\xff", bytearray(b"a"), bytearray(), 1j, {1}, 2**80, "\ud800", (None,)],
        "types": [torch.Size([2]), torch.device("cuda", 1), torch.int8, collections.Counter("aa")],
        "options": argparse.Namespace(rate=0.5) if protocol > 1 else None,
    }
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": is_zip}
    torch.save(state, tmp_path / "file", **options)
    with varlib.serialization.safe_globals([argparse.Namespace]):
        assert described(varlib.load(tmp_path / "file", mmap=mmap)) == described(state)


class OnAnotherDevice:
    def __reduce__(self):
        arguments = torch.arange(4.0)[1:], torch.float32, "xla:0", True
        return torch._utils._rebuild_device_tensor_from_cpu_tensor, arguments


class TheirTensor(torch.Tensor):
    pass


class OurTensor(varlib.Tensor):
    pass


def through_a_file(state, **options):
    torch.save(state, stream := io.BytesIO())
    return varlib.load(io.BytesIO(stream.getvalue()), **options)


def test_subclasses_and_devices_without_storages():
    (theirs := torch.ones(2).as_subclass(TheirTensor)).note = 1
    with varlib.serialization.safe_globals([(OurTensor, f"{__name__}.TheirTensor")]):
        ours = through_a_file(theirs)
    assert (type(ours), ours.tolist(), ours.note) == (OurTensor, [1, 1], 1)
    x = through_a_file(OnAnotherDevice(), map_location="cpu")
    assert (x.tolist(), x.requires_grad) == ([1, 2, 3], True)
    with pytest.raises(RuntimeError, match=r"xla:0.*map_location"):
        through_a_file(OnAnotherDevice())


def test_what_varlib_lacks_is_refused_by_name(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(torch.nn.ReLU(), torch.ones(1)).save(tmp_path / "script")
    with pytest.raises(varlib.serialization.CheckpointError, match="TorchScript"):
        varlib.load(tmp_path / "script")
    for x, name in [
        (torch.ones(1).to_sparse(), "_rebuild_sparse_tensor"),
        (torch.ones(1).to(torch.float8_e5m2), "float8_e5m2"),
    ]:
        with pytest.raises(varlib.serialization.CheckpointError, match=f"needs .*{name}"):
            through_a_file(x)
