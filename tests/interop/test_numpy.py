"""NumPy arrays and the buffer protocol, in both directions."""

import array as stdlib_array
import gc
import hashlib
import io
import operator
import re
import weakref

import numpy as np
import pytest
from support import run_python

import varlib

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64"]
LAYOUTS = [
    lambda a: a,
    lambda a: a.T,
    lambda a: a[1:, ::2],
    lambda a: a[1, 2, ...],
    lambda a: a[:, None, 1],
    lambda a: a[3:],
]
BORROWERS = [varlib.from_numpy, varlib.as_tensor]
EXPORTERS = {
    "numpy": varlib.Variable.numpy,
    "asarray": np.asarray,
    "__array__": varlib.Variable.__array__,
    "memoryview": lambda x: np.asarray(memoryview(x)),
}
each_exporter = pytest.mark.parametrize("export", EXPORTERS.values(), ids=EXPORTERS)
LARGE = 2**15  # elements: enough for a clone to be lazy


def matrix(dtype):
    return (np.arange(12).reshape(3, 4) % 5).astype(dtype)


def read_only(array):
    array.flags.writeable = False
    return array


def unaligned(array):
    result = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


def field_of_packed_record(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("pad", np.uint8)])
    records["value"] = array
    return records["value"]


def byte_swapped(array):
    return array.astype(array.dtype.newbyteorder())


ODD_ARRAYS = {
    "read-only": read_only,
    "reversed": lambda a: a[::-1, ::-2],
    "unaligned": unaligned,
    "packed": field_of_packed_record,
    "byte-swapped": byte_swapped,
    "broadcast": lambda a: np.broadcast_to(a[:, None], (3, 2, 4)),
    "windows": lambda a: np.lib.stride_tricks.sliding_window_view(a, 2, axis=1),
    "all at once": lambda a: read_only(unaligned(byte_swapped(a))[::-1].T),
}


# Arrays in


@pytest.mark.parametrize("borrow", BORROWERS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_arrays_are_borrowed(borrow, dtype):
    for layout in LAYOUTS:
        array = layout(matrix(dtype))
        x = borrow(array)
        assert (x.dtype, x.shape) == (getattr(varlib, dtype), array.shape)
        assert x.tolist() == array.tolist()
        x.fill_(1)
        assert (array == 1).all()
        array[...] = 0
        assert x.sum().item() == 0


@pytest.mark.parametrize("make", ODD_ARRAYS.values(), ids=ODD_ARRAYS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_odd_arrays_are_read_correctly(dtype, make):
    array = make(matrix(dtype))
    zero = varlib.zeros((), dtype=getattr(varlib, dtype))
    for convert in [*BORROWERS, varlib.tensor, lambda a: a + zero]:
        x = convert(array)
        assert (x.dtype, x.tolist()) == (zero.dtype, array.tolist())
        assert x.sum().item() == array.sum()
    assert varlib.as_tensor(array, dtype=varlib.float64).tolist() == array.tolist()
    assert varlib.Variable(array).tolist() == array.tolist()


def test_any_nonzero_byte_is_true():
    x = varlib.from_numpy(np.array([0, 1, 2, 255], np.uint8).view(bool))
    assert x.sum().item() == 3 and (~x).tolist() == [True, False, False, False]
    plain, true = varlib.tensor([False, True, True, True]), varlib.tensor(True)
    for compare in operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge:
        assert compare(x, true).tolist() == compare(plain, true).tolist()


def test_conversions_and_constructors_copy():
    array = np.zeros(3)
    copies = [varlib.as_tensor(array, varlib.float32), varlib.tensor(array), varlib.Variable(array)]
    array += 1
    assert [x.tolist() for x in copies] == [[0, 0, 0]] * 3


def test_as_tensor_keeps_variables_and_their_graphs():
    x = varlib.ones(2, requires_grad=True)
    assert varlib.as_tensor(x) is x
    varlib.as_tensor(x, dtype=varlib.float64).sum().backward()
    assert x.grad.tolist() == [1, 1]
    assert varlib.as_tensor([1, 2]).dtype == varlib.int64


@pytest.mark.parametrize(
    "dtype",
    ["longdouble", "datetime64[s]", "<U3", "object", [("a", "f4")]],
)
def test_a_missing_dtype_is_named(dtype):
    array = np.zeros(2, dtype)
    for convert in [*BORROWERS, varlib.tensor, varlib.Variable, varlib.ones(2).__mul__]:
        with pytest.raises(TypeError, match=re.escape(f"no dtype {array.dtype}")):
            convert(array)


def test_from_numpy_takes_only_arrays():
    with pytest.raises(TypeError, match="from_numpy: expected a NumPy array, not list"):
        varlib.from_numpy([1.0])


@pytest.mark.parametrize("write", [lambda x: x.add_(1), lambda x: x.numpy().fill(1)])
def test_read_only_memory_is_copied_at_the_first_write(write):
    array = read_only(np.zeros(4))
    x = varlib.from_numpy(array)
    view = x[2:]
    assert x.is_cow() and x.const_data_ptr() == array.ctypes.data
    write(view)
    assert (x.tolist(), array.tolist()) == ([0, 0, 1, 1], [0] * 4)


def test_a_broadcast_array_cannot_be_written():
    x = varlib.from_numpy(np.broadcast_to(np.zeros(2), (3, 2)))
    assert x.stride() == (0, 1)
    with pytest.raises(RuntimeError):
        x += 1


@pytest.mark.parametrize(("mode", "stored"), [("r", 0), ("c", 0), ("r+", 1)])
def test_mapped_files(tmp_path, mode, stored):
    path = tmp_path / "values.npy"
    np.save(path, np.zeros(LARGE))
    mapped = np.load(path, mmap_mode=mode)
    x = varlib.from_numpy(mapped)
    assert x.const_data_ptr() == mapped.ctypes.data
    del mapped
    assert x.add_(1).sum().item() == LARGE
    del x
    assert (np.load(path) == stored).all()


@pytest.mark.parametrize("window", [lambda a: a, lambda a: read_only(a[:])])
def test_a_clone_of_memory_that_others_can_write_is_eager(window):
    array = np.zeros(LARGE)
    x = varlib.from_numpy(window(array))
    clones = x.clone(), x._lazy_clone()
    array += 1
    assert [value.sum().item() for value in (x, *clones)] == [LARGE, 0, 0]


def test_a_clone_of_an_array_that_can_be_made_writable_again_is_eager():
    array = read_only(np.zeros(LARGE))
    clone = varlib.from_numpy(array).clone()
    array.flags.writeable = True
    array += 1
    assert clone.sum().item() == 0


def test_a_clone_of_immutable_memory_is_lazy():
    array = np.frombuffer(bytes(8 * LARGE))
    assert varlib.from_numpy(array).clone().const_data_ptr() == array.ctypes.data


def test_a_borrowed_array_lives_as_long_as_needed_and_cannot_be_resized():
    array = np.arange(4.0)
    reference = weakref.ref(array)
    x = varlib.from_numpy(array)
    del array
    with pytest.raises(RuntimeError, match="borrowed"):
        x.resize_(10)
    assert x.tolist() == [0, 1, 2, 3]
    del x
    assert reference() is None


def test_two_loans_of_one_array_are_seen_to_overlap():
    array = np.arange(100.0)
    expected = array[1:] + array[:-1]
    varlib.from_numpy(array[1:]).add_(varlib.from_numpy(array[:-1]))
    assert array[1:].tolist() == expected.tolist()


def test_a_long_chain_of_loans_ends_without_recursion():
    output = run_python("""
        import varlib
        first = x = varlib.ones(1)
        for _ in range(50_000):
            x = varlib.from_numpy(x.numpy())
        del x
        print(first.resize_(2).numel())
    """)
    assert output == "2\n"


# Arrays out


@each_exporter
@pytest.mark.parametrize("dtype", DTYPES)
def test_exports_share_memory(export, dtype):
    for layout in LAYOUTS:
        x, expected = layout(varlib.tensor(matrix(dtype))), layout(matrix(dtype))
        array = export(x)
        assert (type(array), array.dtype, array.shape) == (np.ndarray, dtype, expected.shape)
        assert array.tolist() == expected.tolist()
        array[...] = 1
        assert x.sum().item() == x.numel()


def test_numpy_copies_when_asked():
    x = varlib.zeros(3)
    copies = [np.array(x), np.asarray(x, np.float64), x.__array__(copy=True), np.array([x, x])[0]]
    x += 1
    assert [array.tolist() for array in copies] == [[0, 0, 0]] * 4
    with pytest.raises(ValueError, match="needs a copy"):
        x.__array__(np.float64, copy=False)


@each_exporter
def test_an_export_separates_clones_until_it_dies(export):
    x = varlib.zeros(LARGE)
    before = x.clone()
    array = export(x)[1:]
    during = x.clone()
    array += 1
    assert [value[-1].item() for value in (x, before, during)] == [1, 0, 0]
    with pytest.raises(RuntimeError, match="still uses it"):
        x.resize_(2 * LARGE)
    del array
    assert x.clone().is_cow() and x.resize_(2 * LARGE).numel() == 2 * LARGE


@each_exporter
def test_an_export_outlives_the_variable_and_its_data(export):
    x = varlib.full((4,), 3.0)
    reference = weakref.ref(x)
    array = x.cycle = export(x)
    x.data = varlib.zeros(4)
    del x
    gc.collect()
    reusers = [varlib.zeros(4) for _ in range(10)]
    assert reference() is None and (array + reusers[0].numpy()).tolist() == [3] * 4


@each_exporter
def test_what_cannot_be_exported(export):
    with pytest.raises(RuntimeError, match=r"detach\(\)"):
        export(varlib.ones(2, requires_grad=True))
    with pytest.raises(TypeError, match="meta"):
        export(varlib.ones(2, device="meta"))
    shrunk = varlib.ones(2)
    shrunk.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="resized"):
        export(shrunk)


def test_force_exports_a_variable_that_requires_grad():
    assert (varlib.ones(2, requires_grad=True) * 2).numpy(force=True).tolist() == [2, 2]


def test_the_buffer_protocol():
    x = varlib.tensor(matrix("int16"))
    view = memoryview(x.T)
    assert (view.format, view.shape, view.strides, view.readonly) == ("h", (4, 3), (2, 8), False)
    assert view.tolist() == x.T.tolist()
    assert io.BytesIO(stdlib_array.array("h", range(12))).readinto(x) == 24
    assert x.view(-1).tolist() == list(range(12))
    assert hashlib.sha256(x).digest() == hashlib.sha256(np.arange(12, dtype="h")).digest()
    with pytest.raises(BufferError, match="not contiguous"):
        hashlib.sha256(x.T)


def test_numpy_functions_take_variables():
    x = varlib.tensor([[0.0, 1.0], [4.0, 9.0]])
    root = np.sqrt(x)
    assert type(root) is varlib.Variable and root.tolist() == [[0, 1], [2, 3]]
    assert np.concatenate([x, x]).shape == (4, 2)
    assert np.allclose(x, x.numpy()) and float(np.linalg.norm(x[1] - x[0] - 4)) == 4
    assert np.arange(5)[varlib.tensor([3, 1])].tolist() == [3, 1]


# Arrays as operands


@pytest.mark.parametrize(
    "other", [np.array([[2.0, 3.0], [4.0, 5.0]]), np.array(2.0), np.float64(2), np.int32(2)]
)
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow"])
def test_operators_keep_the_graph_in_either_order(name, other):
    op = getattr(operator, name)
    x = varlib.tensor([1.5, 2.5], dtype=varlib.float64, requires_grad=True)
    wrapped = varlib.tensor(other)
    for result, expected in (op(other, x), op(wrapped, x)), (op(x, other), op(x, wrapped)):
        assert type(result) is varlib.Variable and result.tolist() == expected.tolist()
        grads = [varlib.autograd.grad(value.sum(), x)[0].tolist() for value in (result, expected)]
        assert grads[0] == pytest.approx(grads[1])


def test_matmul_and_comparisons_give_variables():
    x = varlib.ones(2, dtype=varlib.float64, requires_grad=True)
    array = np.array([[1.0, 2.0], [3.0, 4.0]])
    (array @ x).sum().backward()
    assert x.grad.tolist() == [4, 6]
    assert type(array > x) is type(np.float64(2) == x) is varlib.Variable


def test_a_numpy_scalar_promotes_as_a_python_number():
    assert (np.float64(2) * varlib.ones(2)).dtype == varlib.float32


def test_writing_to_an_array_operand_later_does_not_change_the_gradient():
    x, array = varlib.ones(2, requires_grad=True), np.array([2.0, 3.0])
    loss = (array * x).sum()
    array[:] = 0
    loss.backward()
    assert x.grad.tolist() == [2, 3]
