"""Data from other libraries arrives whole and in order, and no write to it is lost."""

import copy
import operator
import pickle

import numpy as np
import pytest
from support import run_python
from variable.helpers import constant, leaf

import varlib

COPIERS = {
    "tensor": varlib.tensor,
    "as_tensor": varlib.as_tensor,
    "asarray": varlib.asarray,
    "Tensor": varlib.Tensor,
    "DoubleTensor": varlib.DoubleTensor,
    "new_tensor": varlib.ones(1).new_tensor,
    "new": varlib.ones(1).new,
    "in a list": lambda data: varlib.tensor([data])[0],
}
each_copier = pytest.mark.parametrize("make", COPIERS.values(), ids=COPIERS)


class Convertible:
    def __init__(self, values, dtype=None):
        self.values, self.conversions = np.array(values, dtype), 0

    def __array__(self, dtype=None, copy=None):
        self.conversions += 1
        return self.values


class Labelled(Convertible):
    """As a pandas Series that was sorted: `[0]` is the item with that label, which is the last."""

    def __len__(self):
        return len(self.values)

    def __getitem__(self, label):
        return self.values[::-1][label]


@each_copier
@pytest.mark.parametrize("kind", [Convertible, Labelled])
@pytest.mark.parametrize("dtype", ["float64", "uint16", "object"])
def test_anything_with_an_array_is_read_by_position(make, kind, dtype):
    data = kind([[1, 2], [3, 4]], dtype)
    x = make(data)
    assert x.tolist() == [[1, 2], [3, 4]]
    x.zero_()
    assert data.values.sum() == 10


def test_such_an_object_keeps_its_dtype_and_is_converted_once():
    data = Labelled([0.1, 0.2])
    assert (varlib.tensor(data).dtype, data.conversions) == (varlib.float64, 1)


def test_such_an_object_is_an_index_by_position():
    x = varlib.tensor([10, 11, 12])
    assert x[Labelled([0, 2])].tolist() == [10, 12]
    assert x[Labelled([True, False, False])].tolist() == [10]


@pytest.mark.parametrize("values", [[1.0, None], ["a", "b"]])
def test_what_is_no_number_is_refused(values):
    with pytest.raises(TypeError, match="tensor: varlib has no dtype"):
        varlib.tensor(Labelled(values, object))


@pytest.mark.parametrize(
    ("dtype", "value", "wider"),
    [
        ("uint16", 2**16 - 1, varlib.int32),
        ("uint32", 2**32 - 1, varlib.int64),
        ("uint64", 2**63 - 1, varlib.int64),
        (">u2", 258, varlib.int32),
    ],
)
def test_dtypes_that_varlib_lacks_widen_or_convert(dtype, value, wider):
    array = np.array([value], dtype)
    for make in varlib.tensor, varlib.from_numpy, varlib.as_tensor, lambda a: varlib.tensor([*a]):
        assert (make(array).dtype, make(array).tolist()) == (wider, [value])
    for make in varlib.tensor, varlib.as_tensor, varlib.asarray:
        assert make(array, dtype=varlib.float64).mul_(2).tolist() == [2.0 * value]
    assert (constant([0]) + array).tolist() == [float(value)]
    with pytest.raises(RuntimeError, match="would not reach the array"):
        varlib.from_numpy(array).zero_()


def test_a_uint64_never_wraps_unasked():
    array = np.array([2**64 - 1], np.uint64)
    assert varlib.tensor(array, dtype=varlib.float64).item() == 2.0**64
    for use in varlib.tensor, varlib.from_numpy, varlib.ones(3).__getitem__:
        with pytest.raises(ValueError, match="18446744073709551615 does not fit"):
            use(array)


# Arrays that cannot be shared

UNSHARABLE = {
    "reversed": lambda: np.arange(4.0)[::-1],
    "byte-swapped": lambda: np.arange(4.0).astype(np.dtype(float).newbyteorder()),
    "unaligned": lambda: np.frombuffer(bytearray(33), float, 4, 1),
}
WRITES = {
    "add_": lambda x: x.add_(1),
    "zero_": lambda x: x.zero_(),
    "element": lambda x: x.__setitem__(0, 9.0),
    "view": lambda x: x[1:].detach().fill_(9),
    "data": lambda x: x.data.neg_(),
    "mask": lambda x: x.__setitem__(x >= 0, 9),
    "out": lambda x: varlib.add(x, 1, out=x),
    "random": lambda x: x.uniform_(),
    "recorded": lambda x: x.mul_(leaf(2.0)),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("make", UNSHARABLE.values(), ids=UNSHARABLE)
def test_a_write_that_would_miss_the_array_raises(make, write):
    array = make()
    x = varlib.from_numpy(array)
    with pytest.raises(RuntimeError, match=r"would not reach the array.*clone\(\)"):
        write(x)
    assert (x.tolist(), x._version, x.requires_grad) == (array.tolist(), 0, False)
    for own in x.clone(), x._lazy_clone(), copy.deepcopy(x), pickle.loads(pickle.dumps(x)):
        write(own)


def test_no_other_way_writes_to_the_copy():
    array = np.arange(4.0)[::-1]
    for x in varlib.as_tensor(array), varlib.asarray(array), varlib.from_dlpack(array):
        assert x.numpy().tolist() == [3, 2, 1, 0] and x.data_ptr()
        assert not x.numpy().flags.writeable and memoryview(x).readonly
        with pytest.raises(BufferError, match="clone"):
            x.__dlpack__()
        with pytest.raises(RuntimeError, match="borrowed"):
            x.resize_(9)
        x.requires_grad_().grad = varlib.ones_like(x)
        with pytest.raises(RuntimeError, match="clone"):
            varlib.optim.SGD([x], lr=1).step()
    varlib.from_dlpack(array, copy=True).zero_()
    varlib.asarray(array, copy=True).zero_()


@pytest.mark.parametrize("make", [*UNSHARABLE.values(), lambda: Convertible([1.0]), lambda: [1.0]])
def test_asarray_refuses_a_copy_that_is_forbidden(make):
    with pytest.raises(ValueError, match="copy=False"):
        varlib.asarray(make(), copy=False)


def test_borrowing_a_read_only_array_warns_once():
    output = run_python("""
        import warnings, numpy as np, varlib
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, category, *rest: print(category.__name__, message)
        array = np.broadcast_to(1.0, 3)
        varlib.tensor(array), varlib.from_numpy(np.ones(3)[::-1]), varlib.ones(3) + array
        print("quiet so far")
        varlib.from_numpy(array), varlib.as_tensor(array)
    """)
    quiet, warning = output.splitlines()
    assert quiet == "quiet so far" and warning.startswith(
        "UserWarning the given NumPy array is not"
    )


# NumPy's ufuncs


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow"])
def test_an_array_is_updated_in_place(name):
    update = getattr(operator, name)
    array = np.array([5.0, 7.0])
    assert update(array, constant([2.0, 3.0])) is array
    assert array.tolist() == update(np.array([5.0, 7.0]), np.array([2.0, 3.0])).tolist()
    with pytest.raises(RuntimeError, match="detach"):
        update(array, leaf([2.0, 3.0]))


def test_an_array_or_a_scalar_on_the_left_stays_in_the_graph():
    w = varlib.ones(2, requires_grad=True)
    scaled = np.float64(2) * w
    (np.array([3, 4]) * scaled - np.eye(2, dtype="f") @ w).sum().backward()
    assert (scaled.dtype, w.grad.tolist()) == (varlib.float32, [5, 7])
    assert (np.array([0.0, 2.0]) < w).tolist() == [True, False]
    assert np.float64(0.1) == varlib.tensor(0.1)


def test_other_ufunc_calls_are_numpys_own():
    x = varlib.tensor([1.5, -2.25])
    assert np.maximum(x, 0).tolist() == [1.5, 0] and type(np.add.reduce(x)) is varlib.Tensor
    assert [part.tolist() for part in np.modf(x)] == [[0.5, -0.25], [1, -2]]
    assert np.matmul(np.eye(2), x).dtype == varlib.float64
    assert np.negative(x, out=x, where=x > 0) is x and x.tolist() == [-1.5, -2.25]


def test_a_result_whose_dtype_varlib_lacks_stays_an_array():
    x = varlib.tensor([1, 2], dtype=varlib.uint8)
    results = np.multiply(x, np.uint16(300)), np.array([3], np.uint16) * x
    assert [(type(y), y.dtype) for y in results] == [(np.ndarray, np.uint16)] * 2


def test_complex_and_half_results_become_variables():
    x = varlib.tensor([[0.0, -1.0], [1.0, 0.0]])
    results = (
        np.multiply(x, 1j),
        np.array([1j]) * x,
        np.exp(x.abs().byte()),
        np.float16(2) * x.half(),
    )
    assert [y.dtype for y in results] == [varlib.cfloat, varlib.cdouble, varlib.half, varlib.half]


@pytest.mark.parametrize(
    ("dtype", "value"), [("float16", -1.5), ("complex64", 1 - 2j), ("complex128", 1 - 2j)]
)
def test_half_and_complex_arrays_are_shared_both_ways(dtype, value):
    array = np.zeros((2, 3), dtype)
    for x in varlib.from_numpy(array[:, 1]), varlib.from_dlpack(array[:, 1]):
        array[...] = 0
        assert x.fill_(value).dtype is getattr(varlib, dtype)
        assert array.tolist() == [[0, value, 0]] * 2
        for back in x.numpy(), np.asarray(memoryview(x)), np.from_dlpack(x):
            assert back.dtype == dtype and np.shares_memory(back, array)
    swapped = array.astype(array.dtype.newbyteorder())
    assert varlib.tensor(swapped).tolist() == array.tolist()
    assert varlib.tensor(array[0, 1]).dtype is x.dtype
    assert varlib.utils.data.default_collate(list(array)).dtype is x.dtype


def test_bfloat16_has_no_array_but_goes_through_dlpack():
    x = varlib.tensor(np.array([1, 300], np.uint16), dtype=varlib.bfloat16)
    for export in varlib.Tensor.numpy, np.asarray, memoryview:
        with pytest.raises(TypeError, match=r"no bfloat16; call float\(\) first"):
            export(x)
    assert varlib.from_dlpack(x).neg_().dtype is varlib.bfloat16 and x.tolist() == [-1, -300]


def test_the_typed_constructors_share_an_array_of_their_dtype():
    array = np.ones(2, np.float32)
    varlib.DoubleTensor(array).zero_()
    varlib.FloatTensor(array).add_(1)
    assert array.tolist() == [2, 2]


def test_a_dtype_that_cannot_be_honoured_is_refused():
    x = varlib.ones(2)
    with pytest.raises(RuntimeError, match="zeros: dtype is int64, but out has dtype float32"):
        varlib.zeros(2, dtype=varlib.int64, out=x)
    with pytest.raises(NotImplementedError, match="grad_dtype"):
        x.grad_dtype = varlib.float64
    assert (x.tolist(), x.grad_dtype) == ([1, 1], varlib.float32)


def test_ufuncs_give_arrays_where_numpy_wraps_nothing():
    assert type(np.subtract.outer(np.ones(2), varlib.ones(2))) is np.ndarray
    assert type(np.sum(np.ones(2), where=varlib.tensor([True, False]))) is np.float64
