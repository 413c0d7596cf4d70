"""Size, dtype, device, ops as objects, and Variable under Python's built-in functions."""

import copy
import ctypes
import operator
import pickle

import pytest

import varlib
from variable.helpers import constant, leaf
from varlib import Size, device


def test_size_is_a_tuple_that_stays_a_size():
    size = varlib.ones(2, 3, 4).shape
    assert size == (2, 3, 4) and hash(size) == hash((2, 3, 4))
    assert (size.numel(), Size().numel(), size[-1]) == (24, 1, 4)
    assert repr(size).endswith(".Size([2, 3, 4])")
    derived = [size[1:], operator.add(size, (5,)), size[:1] * 2]
    assert derived == [(3, 4), (2, 3, 4, 5), (2, 2)]
    assert {type(each) for each in derived} == {Size}
    with pytest.raises(TypeError):
        Size([1.5])


@pytest.mark.parametrize(
    ("name", "itemsize", "floating", "signed"),
    [
        ("bool", 1, False, False),
        ("uint8", 1, False, False),
        ("int8", 1, False, True),
        ("int16", 2, False, True),
        ("int32", 4, False, True),
        ("int64", 8, False, True),
        ("float32", 4, True, True),
        ("float64", 8, True, True),
    ],
)
def test_dtypes(name, itemsize, floating, signed):
    dtype = getattr(varlib, name)
    assert (dtype.itemsize, dtype.is_floating_point) == (itemsize, floating)
    assert dtype.is_signed is signed and repr(dtype).endswith(f".{name}")
    assert varlib.ones(1, dtype=dtype).dtype is pickle.loads(pickle.dumps(dtype)) is dtype


def test_devices():
    cpu = varlib.ones(1).device
    assert (cpu.type, cpu.index, str(cpu), repr(cpu)) == ("cpu", None, "cpu", "device(type='cpu')")
    assert len({cpu, device("cpu"), device(cpu), device("meta")}) == 2
    assert device("cpu:0") == device("cpu", 0) != cpu
    for text in ("", "abacus", "cpu:", "cpu:-1", "cpu:x", "cpu\0"):
        with pytest.raises(RuntimeError):
            device(text)


@pytest.mark.parametrize("protocol", range(2, 6))
@pytest.mark.parametrize(
    "thing",
    [Size([2, 3]), device("cpu", 0), varlib.exp, varlib.Tensor.add_, varlib.autograd.grad],
    ids=repr,
)
def test_pickling_and_copying(thing, protocol):
    for twin in (pickle.loads(pickle.dumps(thing, protocol)), copy.deepcopy(thing)):
        assert twin == thing and type(twin) is type(thing)


def test_a_bound_method_pickles_with_its_variable():
    assert pickle.loads(pickle.dumps(constant([1.0, 2.0]).sum))().item() == 3


def test_len_and_iteration():
    x = leaf([[1.0, 2.0], [3.0, 4.0]])
    first, second = x
    (first * second).sum().backward()
    assert (len(x), x.grad.tolist()) == (2, [[3, 4], [1, 2]])
    assert [row.tolist() for row in reversed(x)] == [[3, 4], [1, 2]]
    assert (3 in x, 5 in x, list(varlib.ones(0, 2))) == (True, False, [])
    for function in (len, iter):
        with pytest.raises(TypeError):
            function(constant(1.0))


def test_conversion_to_numbers():
    x = constant([[-2.75]])
    converted = [float(x), int(x), bool(x), int(varlib.tensor(True)), float(varlib.tensor(3))]
    assert [repr(number) for number in converted] == ["-2.75", "-2", "True", "1", "3.0"]
    assert int(varlib.tensor(2**63 - 1)) == 2**63 - 1
    assert "abc"[varlib.tensor([1])] == "b"


@pytest.mark.parametrize(
    ("function", "data", "error"),
    [
        (bool, [1, 2], RuntimeError),
        (bool, [], RuntimeError),
        (float, [1.0, 2.0], ValueError),
        (int, [1, 2], ValueError),
        (int, float("nan"), ValueError),
        (int, float("inf"), OverflowError),
        (operator.index, 1.0, TypeError),
        (operator.index, [1, 2], TypeError),
        (varlib.Tensor.item, [1, 2], RuntimeError),
        ("{:.2f}".format, [1.0], TypeError),
    ],
)
def test_refused_conversions(function, data, error):
    with pytest.raises(error):
        function(varlib.tensor(data))


def test_format():
    assert f"{leaf(1.256):.2f} {varlib.tensor(7):03d} {constant(0.5)}" == "1.26 007 0.5"
    assert f"{varlib.ones(2)}" == str(varlib.ones(2))


def test_variables_hash_by_identity():
    a, b = varlib.ones(2), varlib.ones(2)
    table = {a: "a", b: "b"}
    a.add_(1)
    assert (table[a], table[b]) == ("a", "b")
    assert operator.eq(a, None) is False and operator.ne(a, "text") is True


def test_the_sequence_protocol_counts_from_the_end_once():
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_ssize_t)
    item = signature(("PySequence_GetItem", ctypes.pythonapi))
    x = varlib.tensor([5, 6, 7])
    assert [item(x, i).item() for i in (0, 2, -1, -3)] == [5, 7, 7, 5]
    for outside in (3, -4):
        with pytest.raises(IndexError):
            item(x, outside)


def test_sizes_that_are_kept_for_reuse_are_never_confused():
    shapes = [
        (a, b, c)[:rank]
        for a in range(-1, 9)
        for b in (0, 1, 2**63)
        for c in range(9)
        for rank in range(4)
    ]
    for shape in shapes * 2:
        size = Size(shape)
        assert (size, size[1:], size[::-1], size + size) == (
            shape,
            shape[1:],
            shape[::-1],
            shape * 2,
        )
        assert type(size[1:]) is type(shape + size) is Size
    assert type(Size([True])[0]) is int
