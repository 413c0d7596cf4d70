"""Pickling within one process. test_pickle_format.py has the streams themselves."""

import copy
import gc
import pickle
import tracemalloc
import warnings
import weakref

import numpy as np
import pytest

import varlib
from varlib import Variable

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64"]
LAYOUTS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.T,
    "strided": lambda x: x[1:, ::2],
    "scalar": lambda x: x[1, 2],
    "empty": lambda x: x[2:, 1:1],
    "expanded": lambda x: x[1].expand(5, 2, -1),
    "six dimensions": lambda x: x.reshape(1, 3, 1, 2, -1, 1),
}


@pytest.fixture(params=range(pickle.HIGHEST_PROTOCOL + 1))
def reload(request):
    return lambda value: pickle.loads(pickle.dumps(value, request.param))


def out_of_band(value):
    buffers = []
    return pickle.dumps(value, 5, buffer_callback=buffers.append), buffers


def address(buffer):
    return np.frombuffer(buffer, np.uint8).ctypes.data


def double(grad):
    return grad * 2


class Named(Variable):
    def __new__(cls, name, data):
        self = super().__new__(cls, data, requires_grad=True)
        self.name = name
        return self


class Slotted(Variable):
    __slots__ = ("unit", "unset")


class WithoutCache(Variable):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "cache"}


class RebuildsCache(WithoutCache):
    def __setstate__(self, state):
        vars(self).update(state, cache="rebuilt")


class ExtendsState(Variable):
    def __getstate__(self):
        return super().__getstate__(), self.name

    def __setstate__(self, state):
        super().__setstate__(state[0])
        self.name = state[1]


class ReducesToText(Variable):
    def __reduce__(self):
        return str, ("text",)


class Recorder:
    def __init__(self, variable):
        self.variable = variable

    def __call__(self, grad):
        self.variable.last_grad = grad.tolist()


@pytest.mark.parametrize("columns", [4, 400], ids=["small", "large"])
def test_values_survive_in_every_dtype_and_layout(reload, columns):
    for dtype in DTYPES:
        whole = varlib.tensor((np.arange(3 * columns).reshape(3, -1) % 7 - 2).astype(dtype))
        for layout in LAYOUTS.values():
            x = layout(whole)
            y = reload(x)
            assert (type(y), y.dtype, y.shape) == (Variable, x.dtype, x.shape)
            assert y.tolist() == x.tolist()


def test_floats_keep_their_bits(reload):
    bits = np.array([0x7FF8_0000_0000_0123, -(2**63), 1, 0x7FF0 << 48])
    assert reload(varlib.tensor(bits.view(np.float64))).numpy().tobytes() == bits.tobytes()


@pytest.mark.parametrize("flags", [{}, {"requires_grad": True}, {"volatile": True}])
def test_flags(reload, flags):
    x = Variable([1.0], **flags)
    y = reload(x)
    assert (y.requires_grad, y.volatile, y.grad, y.is_leaf) == (
        x.requires_grad,
        x.volatile,
        None,
        True,
    )


def test_the_gradient_goes_on_accumulating(reload):
    x = varlib.tensor([1.0, 2.0], requires_grad=True)
    (x * x).sum().backward()
    y = reload(x)
    y.sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([2, 4], [3, 5])


def test_a_gradient_with_a_graph_is_saved_without_it(reload):
    x = varlib.tensor([3.0], requires_grad=True)
    (x * x).sum().backward(create_graph=True)
    grad = reload(x).grad
    assert grad.tolist() == [6] and not grad.requires_grad


def test_a_gradient_of_replaced_data_is_left_out(reload):
    x = varlib.ones(2, requires_grad=True)
    x.grad = varlib.ones(2)
    x.data = varlib.ones(3)
    assert reload(x).grad is None


@pytest.mark.parametrize("save", [pickle.dumps, copy.deepcopy, Variable.__getstate__])
def test_a_variable_with_a_graph_is_refused(save):
    x = varlib.ones(2, requires_grad=True)
    for result in x * 2, x[1:]:
        with pytest.raises(RuntimeError, match=r"detach\(\)"):
            save(result)


def test_a_shrunk_storage_is_refused():
    x = varlib.ones(4)
    x.untyped_storage().resize_(4)
    with pytest.raises(RuntimeError, match=r"^pickle: .*resized to 4"):
        pickle.dumps(x)


def test_the_meta_device_costs_no_bytes(reload):
    x = varlib.empty(2**20, 2**20, device="meta", requires_grad=True)
    y, transposed, row = reload([x, x.detach().T, x.detach()[1]])
    assert (y.is_meta, y.shape, y.requires_grad, row.shape) == (True, x.shape, True, (2**20,))
    assert transposed.untyped_storage() is y.untyped_storage()


def test_dtypes_devices_sizes_and_ops(reload):
    values = [varlib.int16, varlib.device("meta"), varlib.Size([2, 3]), varlib.exp, Variable.exp]
    assert reload(values) == values
    assert type(reload(varlib.Size([2]))) is varlib.Size


# Subclasses and attributes


def test_a_subclass_is_rebuilt_without_its_constructor(reload):
    x = Named("w", [1.0, 2.0])
    x.grad = varlib.ones(2)
    y = reload(x)
    assert (type(y), y.name, y.requires_grad) == (Named, "w", True)
    assert (y.tolist(), y.grad.tolist()) == ([1, 2], [1, 1])


def test_attributes_and_slots(reload):
    plain, slotted = varlib.ones(1), Slotted([1.0])
    plain.note, slotted.note, slotted.unit = "a", "b", "kg"
    plain, slotted = reload([plain, slotted])
    assert (vars(plain), vars(slotted), slotted.unit) == ({"note": "a"}, {"note": "b"}, "kg")
    assert not hasattr(slotted, "unset")


@pytest.mark.parametrize(
    ("cls", "cache"), [(WithoutCache, None), (RebuildsCache, "rebuilt"), (ExtendsState, None)]
)
def test_a_subclass_may_choose_its_state(reload, cls, cache):
    x = cls([1.0, 2.0], requires_grad=True)
    x.name, x.cache, x.grad = "w", lambda: None, varlib.ones(2)
    x.register_hook(double)
    for y, hooks in (reload(x), [double]), (copy.deepcopy(x), []):
        assert (type(y), y.name, getattr(y, "cache", None)) == (cls, "w", cache)
        assert (y.tolist(), y.grad.tolist(), y.requires_grad) == ([1, 2], [1, 1], True)
        assert list((y.backward_hooks or {}).values()) == hooks


def test_a_subclass_may_reduce_itself(reload):
    assert reload(ReducesToText([1.0])) == "text"


def test_cycles_are_kept_and_then_collected(reload):
    a, b = varlib.ones(1), Slotted([2.0])
    a.grad, b.grad, a.me, b.unit = b, a, a, [a, b]
    a = reload(a)
    assert a.grad.grad is a.me is a.grad.unit[0] is a
    assert a.grad.unit[1] is a.grad
    reference = weakref.ref(a)
    del a
    gc.collect()
    assert reference() is None


# Hooks


def test_hooks_keep_their_order_and_may_lead_back_to_the_variable(reload):
    x = varlib.ones(2, requires_grad=True)
    x.register_hook(double)
    x.register_hook(varlib.exp).remove()
    x.register_hook(Recorder(x))
    y = reload(x)
    y.register_hook(varlib.neg)
    y.sum().backward()
    assert (y.last_grad, y.grad.tolist()) == ([2, 2], [-2, -2])
    assert not hasattr(x, "last_grad")


def double_grad(x):
    x.grad *= 2


def test_hooks_that_follow_accumulation_are_pickled_but_not_copied(reload):
    x = varlib.ones(1, requires_grad=True)
    x.register_post_accumulate_grad_hook(double_grad)
    for twin, expected in (reload(x), 2), (copy.deepcopy(x), 1):
        twin.backward()
        assert twin.grad.item() == expected
    x.register_post_accumulate_grad_hook(lambda _: None)
    with pytest.warns(UserWarning, match="leaving out the hook"):
        reload(x)


def test_a_hook_that_cannot_be_pickled_is_left_out_with_one_warning(reload):
    x = varlib.ones(2, requires_grad=True)
    x.register_hook(lambda grad: grad * 100)
    x.register_hook(Recorder(x))
    with pytest.warns(UserWarning, match="pickle: leaving out the hook .*lambda") as caught:
        y = reload(x)
    assert [warning.filename for warning in caught] == [__file__]
    y.sum().backward()
    assert y.last_grad == [1, 1] and len(x.backward_hooks) == 2


def test_hooks_are_still_kept_after_a_warning_was_raised_as_an_error():
    x, y = varlib.ones(1, requires_grad=True), varlib.ones(1, requires_grad=True)
    x.register_hook(lambda grad: grad)
    y.register_hook(double)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning):
        pickle.dumps(x)
    assert list(pickle.loads(pickle.dumps(y)).backward_hooks.values()) == [double]


class Owner:
    """Counts how often it is pickled, in trials too."""

    times_pickled = 0

    def __getstate__(self):
        Owner.times_pickled += 1
        return vars(self)

    def halve(self, grad):
        return grad / 2


def test_hooks_that_share_an_owner_share_one_trial(reload):
    owner, Owner.times_pickled = Owner(), 0
    owner.weights = [varlib.ones(1, requires_grad=True) for _ in range(20)]
    for weight in owner.weights:
        weight.register_hook(owner.halve)
    weights = reload(owner).weights
    sum(weights).backward()
    assert ([weight.grad.item() for weight in weights], Owner.times_pickled) == ([0.5] * 20, 2)

    owner.weights[7].register_hook(lambda grad: grad)
    with pytest.warns(UserWarning, match="lambda") as caught:
        weights = reload(owner).weights
    assert (len(caught), [len(weight.backward_hooks) for weight in weights]) == (1, [1] * 20)


# Aliasing


@pytest.mark.parametrize("rows", [2, 2000], ids=["small", "large"])
def test_variables_that_cover_a_storage_come_back_aliasing(reload, rows):
    x = varlib.zeros(rows, 3)
    y, same, transposed, flat, storage, row, clone = reload(
        [x, x, x.T, x.view(-1), x.untyped_storage(), x[1], x._lazy_clone()]
    )
    assert same is y and storage is y.untyped_storage() and transposed.stride() == (1, 3)
    transposed[2, 1] = 7
    assert y[1, 2].item() == flat[5].item() == 7
    assert row.sum().item() == clone.sum().item() == x.sum().item() == 0


@pytest.mark.parametrize("protocol", [4, 5])
def test_only_the_elements_shown_are_written_and_only_once(protocol):
    x = varlib.ones(500, 500)
    assert len(pickle.dumps([x, x.T, x.detach()], protocol)) < 4 * x.numel() + 400
    for view in x[7], x[:, 7], x[7].expand(1000, 500):
        assert len(pickle.dumps(view, protocol)) < 4 * 500 + 200


def test_sliding_windows_are_written_once_and_alias_a_storage_that_they_cover(reload):
    x = varlib.arange(500.0)
    inner = x[100:].unfold(0, 200, 1).expand(2, -1, -1)
    assert len(pickle.dumps(inner)) < 4 * 400 + 200
    assert varlib.equal(reload(inner), inner)
    series, windows = reload([x, x.unfold(0, 200, 2)])
    series.zero_()
    assert (windows.shape, windows.any().item()) == ((151, 200), False)


def test_loaded_aliases_guard_saved_values(reload):
    x = varlib.ones(2, requires_grad=True)
    y, alias = reload([x, x.detach()])
    loss = (y * y).sum()
    alias += 1
    with pytest.raises(RuntimeError, match=r"in-?place"):
        loss.backward()


@pytest.mark.parametrize("size", [0, 3, 3000])
def test_a_loaded_variable_can_be_written_and_resized(reload, size):
    y = reload(varlib.ones(size))
    assert y.resize_(size + 5)[:size].add_(1).tolist() == [2] * size


# Protocol 5


def test_out_of_band_buffers_are_not_copied_on_either_side():
    x = varlib.ones(512, 512)
    start = x.const_data_ptr()
    tracemalloc.start()
    try:
        stream, buffers = out_of_band([x, x.T])
        y, _ = pickle.loads(stream, buffers=buffers)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(stream) < 300 and peak < 50_000
    assert [address(buffer) for buffer in buffers] == [start] == [y.const_data_ptr()]
    assert y.clone().const_data_ptr() == start


def test_small_variables_stay_in_band():
    assert out_of_band(varlib.ones(255))[1] == []


@pytest.mark.parametrize("exported", [False, True])
def test_buffers_are_a_snapshot(exported):
    x = varlib.ones(1000)
    writer = x.numpy() if exported else x
    stream, buffers = out_of_band(x)
    writer += 1
    first, second = (pickle.loads(stream, buffers=buffers) for _ in range(2))
    first += 10
    second.numpy()[:] += 20
    del writer
    x.resize_(5000)
    assert buffers[0].raw().readonly and (np.frombuffer(buffers[0], np.float32) == 1).all()
    assert [value[999].item() for value in (x, first, second)] == [2, 11, 21]


def test_the_source_takes_its_bytes_back_once_the_buffers_are_gone():
    x = varlib.ones(1000)
    start = x.const_data_ptr()
    out_of_band(x)
    pickle.dumps(x, 5)
    assert x.add_(1).const_data_ptr() == start


@pytest.mark.parametrize("misalignment", [0, 1, 4])
def test_a_writable_buffer_is_borrowed_if_aligned_and_never_written(misalignment):
    stream, [buffer] = out_of_band(varlib.arange(1000.0, dtype=varlib.float64))
    received = memoryview(bytearray(bytes(misalignment) + bytes(buffer.raw())))[misalignment:]
    y = pickle.loads(stream, buffers=[received])
    assert (y.const_data_ptr() == address(received)) == (misalignment == 0)
    assert y.neg_().sum().item() == -499_500
    assert received == buffer.raw()


def test_a_loaded_variable_outlives_the_source_and_the_buffers():
    stream, buffers = out_of_band(varlib.full((1000,), 3.0))
    y = pickle.loads(stream, buffers=buffers)
    buffers.pop().release()
    reuser = varlib.zeros(1000)
    assert (y + reuser).sum().item() == 3000
