"""set_default_device, `with device` and set_default_tensor_type."""

import threading

import pytest

import varlib


@pytest.fixture(autouse=True)
def restore_defaults():
    yield
    varlib.set_default_tensor_type(varlib.FloatTensor)


def test_factories_use_the_default_device():
    x = varlib.ones(2)
    varlib.set_default_device("meta")
    made = [
        *(varlib.zeros(2, 3), varlib.randn(2, device=None), varlib.arange(3), varlib.tensor(x)),
        *(varlib.as_tensor([1], None, None), varlib.tril_indices(2, 2), varlib.randperm(2)),
        varlib.nn.Linear(2, 2).weight,
    ]
    kept = [varlib.ones(2, device="cpu"), varlib.as_tensor([1], None, "cpu"), varlib.ones_like(x)]
    assert all(y.is_meta for y in made) and all(y.is_cpu for y in [*kept, x.new_ones(1), x + 1])
    assert varlib.get_default_device() == varlib.device("meta")
    thread = threading.Thread(target=lambda: made.append(varlib.ones(1)))
    thread.start()
    thread.join()
    varlib.set_default_device(None)
    assert made[-1].is_cpu and varlib.ones(1).is_cpu


def test_blocks_nest_and_compile_follows_them():
    compiled = varlib.compile(lambda: varlib.ones(2) * 2)
    assert all(compiled().is_cpu for _ in range(5))
    with varlib.device("meta") as device:
        with varlib.device("cpu"):
            assert compiled().is_cpu
        assert compiled().device == device
    assert compiled().is_cpu
    with pytest.raises(RuntimeError, match="without having been entered"):
        device.__exit__(None, None, None)


def test_a_tensor_type_sets_the_dtype():
    for kind in (varlib.DoubleTensor, "torch.DoubleTensor"):
        varlib.set_default_dtype(varlib.float32)
        varlib.set_default_tensor_type(kind)
        assert varlib.ones(1).dtype == varlib.float64
    for kind in (varlib.LongTensor, "text", 3):
        with pytest.raises(TypeError):
            varlib.set_default_tensor_type(kind)
    assert varlib.get_default_dtype() == varlib.float64
