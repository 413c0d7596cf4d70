"""DLPack both ways: against NumPy, PyTorch, and a producer and a consumer written with ctypes."""

import ctypes as c
import gc
import threading
import weakref

import numpy as np
import pytest
from support import run_python

import varlib
from varlib.utils.dlpack import from_dlpack, to_dlpack

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64"]
LAYOUTS = {
    "dense": lambda a: a,
    "transposed": lambda a: a.T,
    "strided": lambda a: a[1:, ::2],
    "scalar": lambda a: a[1, 2, ...],
    "empty": lambda a: a[3:],
}
READ_ONLY, IS_COPIED = 1, 2
needs_numpy_2_1 = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs NumPy's versioned capsules"
)

Deleter = c.CFUNCTYPE(None, c.c_void_p)  # calling one releases the GIL


class Managed(c.Structure):
    """DLManagedTensorVersioned, with the structures inside it spelled out."""

    _fields_ = (
        ("major", c.c_uint32),
        ("minor", c.c_uint32),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_index", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


def python_api(name, *types):
    return c.PYFUNCTYPE(*types)((f"PyCapsule_{name}", c.pythonapi))


new_capsule = python_api("New", c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
capsule_name = python_api("GetName", c.c_char_p, c.py_object)
capsule_pointer = python_api("GetPointer", c.c_void_p, c.py_object, c.c_char_p)
rename_capsule = python_api("SetName", c.c_int, c.py_object, c.c_char_p)
VERSIONED, USED = b"dltensor_versioned", b"used_dltensor_versioned"


def contents(capsule):
    return Managed.from_address(capsule_pointer(capsule, VERSIONED))


def consume(variable):
    """Take a Variable's tensor as a C library does. The caller must call its deleter."""
    capsule = variable.__dlpack__(max_version=(1, 0))
    managed = contents(capsule)
    rename_capsule(capsule, USED)
    return managed


def int64s(*values):
    return (c.c_int64 * len(values))(*values)


class Producer:
    """Offers the floats 0 to 5 as a 2x3 matrix, with any fields replaced. Outlives its loan."""

    def __init__(self, **changes):
        self.values = np.arange(8, dtype=np.float32)
        self.deletions = deletions = []
        fields = {"major": 1, "deleter": Deleter(deletions.append), "data": self.values.ctypes.data}
        fields |= {"device_type": 1, "ndim": 2, "shape": int64s(2, 3)}
        self.managed = Managed(**{**fields, "code": 2, "bits": 32, "lanes": 1, **changes})
        self.capsule = new_capsule(c.addressof(self.managed), VERSIONED, None)


class Legacy:
    """A producer from before DLPack 1.0."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


def is_exported(variable):
    return not variable._lazy_clone().is_cow()


@pytest.mark.parametrize("wrap", [lambda source: source, Legacy], ids=["versioned", "legacy"])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_shares_memory_both_ways(dtype, layout, wrap):
    whole = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    array, variable = layout(whole), layout(varlib.tensor(whole))
    for ours, theirs in [
        (from_dlpack(wrap(array)), array),
        (variable, np.from_dlpack(wrap(variable))),
    ]:
        assert (ours.dtype, theirs.dtype) == (getattr(varlib, dtype), dtype)
        assert ours.shape == theirs.shape == array.shape
        assert ours.tolist() == theirs.tolist() == array.tolist()
        assert array.size == 0 or ours.const_data_ptr() == theirs.ctypes.data


@pytest.mark.parametrize("dtype", DTYPES)
def test_pytorch_shares_memory_both_ways(dtype):
    torch = pytest.importorskip("torch")
    whole = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    for layout in LAYOUTS.values():
        tensor, variable = layout(torch.tensor(whole)), layout(varlib.tensor(whole))
        for ours, theirs in [
            (varlib.from_dlpack(tensor), tensor),
            (varlib.from_dlpack(torch.to_dlpack(tensor)), tensor),
            (variable, torch.from_dlpack(variable)),
            (variable, torch.from_dlpack(to_dlpack(variable))),
        ]:
            assert (ours.dtype, theirs.dtype) == (getattr(varlib, dtype), getattr(torch, dtype))
            assert ours.tolist() == theirs.tolist() == layout(whole).tolist()
            assert ours.const_data_ptr() == theirs.data_ptr()


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_numpy_dtypes_that_varlib_lacks_are_named(dtype):
    with pytest.raises(TypeError, match=f"from_dlpack: varlib has no dtype {dtype}"):
        from_dlpack(np.ones(2, dtype))


@pytest.mark.parametrize(
    ("max_version", "name"),
    [(None, b"dltensor"), ((0, 8), b"dltensor"), ((1, 0), VERSIONED), ((7, 3), VERSIONED)],
)
def test_a_capsule_is_consumed_once(max_version, name):
    x = varlib.ones(2)
    capsule = x.__dlpack__(max_version=max_version)
    assert capsule_name(capsule) == name
    y = from_dlpack(capsule)
    assert capsule_name(capsule) == b"used_" + name
    with pytest.raises(RuntimeError, match="from_dlpack: the capsule was consumed already"):
        from_dlpack(capsule)
    del capsule
    y += 1
    assert x.tolist() == [2, 2] and is_exported(x)
    del y
    assert not is_exported(x)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_an_unconsumed_capsule_holds_the_storage_until_it_dies(max_version):
    x = varlib.ones(4)
    capsule = x.__dlpack__(max_version=max_version)
    with pytest.raises(RuntimeError, match="DLPack capsule still uses it"):
        x.resize_(100)
    del capsule
    assert x.resize_(100).shape == (100,)


def test_the_memory_outlives_its_first_owner_and_no_longer():
    array = np.arange(3.0)
    owner = weakref.ref(array)
    view = from_dlpack(array)[1:]
    del array
    gc.collect()
    assert view.tolist() == [1, 2] and owner() is not None
    del view
    assert owner() is None


def test_exporting_separates_lazy_clones():
    x = varlib.zeros(3)
    before = x._lazy_clone()
    alias = from_dlpack(x)
    during = x._lazy_clone()
    alias += 1
    assert (x.tolist(), before.tolist(), during.tolist()) == ([1] * 3, [0] * 3, [0] * 3)


def test_copies_are_flagged_and_independent():
    x = varlib.ones(3)
    shared, copied = (x.__dlpack__(max_version=(1, 0), copy=copy) for copy in (False, True))
    assert (contents(shared).major, contents(shared).flags) == (1, 0)
    assert contents(copied).flags == IS_COPIED
    from_dlpack(copied).zero_()
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize("offer", [lambda a: a, Legacy, lambda a: a.__dlpack__()])
@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("copy", [None, False, True])
def test_from_dlpack_copies_only_when_asked(offer, device, copy):
    array = np.zeros(3)
    x = from_dlpack(offer(array), device=device, copy=copy)
    array += 1
    assert x.tolist() == [0 if copy else 1] * 3


def test_from_dlpack_to_another_device():
    x = from_dlpack(np.zeros((2, 3)), device="meta")
    assert x.is_meta and x.shape == (2, 3)
    with pytest.raises(BufferError, match="from cpu to meta needs a copy"):
        from_dlpack(np.zeros(3), device="meta", copy=False)


def test_negative_strides_are_copied_unless_that_is_forbidden():
    array = np.arange(6.0).reshape(2, 3)[::-1, ::-2]
    capsule = array.__dlpack__()
    with pytest.raises(BufferError, match="copy=False"):
        from_dlpack(capsule, copy=False)
    assert from_dlpack(capsule).tolist() == [[5, 3], [2, 0]]


@needs_numpy_2_1
def test_read_only_memory_is_borrowed_and_never_written():
    array = np.arange(3.0)
    array.flags.writeable = False
    x = from_dlpack(array, copy=False)
    assert x.const_data_ptr() == array.ctypes.data
    x += 1
    assert (x.tolist(), array.tolist()) == ([1, 2, 3], [0, 1, 2])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [[0, 1, 2], [3, 4, 5]]),
        ({"byte_offset": 8, "minor": 9}, [[2, 3, 4], [5, 6, 7]]),
        ({"strides": int64s(0, 2), "flags": READ_ONLY}, [[0, 2, 4], [0, 2, 4]]),
        ({"strides": int64s(-3, 1), "byte_offset": 12}, [[3, 4, 5], [0, 1, 2]]),
        ({"ndim": 0, "shape": None, "byte_offset": 4}, 1),
        ({"shape": int64s(2, 0), "data": None}, [[], []]),
        ({"device_type": 3}, [[0, 1, 2], [3, 4, 5]]),
    ],
)
def test_every_legal_description_is_read_and_deleted_once(changes, expected):
    producer = Producer(**changes)
    assert from_dlpack(producer.capsule).tolist() == expected
    assert producer.deletions == [c.addressof(producer.managed)]


def test_a_producer_may_have_no_deleter():
    producer = Producer(deleter=Deleter())
    assert from_dlpack(producer.capsule).sum().item() == 15


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"major": 2}, BufferError, r"DLPack 2\.0"),
        ({"device_type": 7}, BufferError, r"device \(7, 0\)"),
        ({"ndim": 65}, BufferError, "65 dimensions"),
        ({"ndim": -1}, BufferError, "-1 dimensions"),
        ({"shape": None}, BufferError, "no shape"),
        ({"data": None}, BufferError, "no data"),
        ({"strides": int64s(2**62, 1)}, BufferError, "overflows"),
        ({"shape": int64s(2, -3)}, RuntimeError, "negative size"),
        ({"shape": int64s(2**40, 2**40)}, RuntimeError, "overflows"),
        ({"lanes": 4}, TypeError, "4 lanes"),
        ({"code": 99}, TypeError, "code 99"),
    ],
)
def test_a_refused_capsule_stays_unconsumed(changes, error, message):
    producer = Producer(**changes)
    with pytest.raises(error, match=f"^from_dlpack: .*{message}"):
        from_dlpack(producer.capsule)
    assert capsule_name(producer.capsule) == VERSIONED and not producer.deletions


def test_bad_arguments():
    x = varlib.ones(2)
    assert x.__dlpack_device__() == (1, 0)
    assert from_dlpack(x.__dlpack__(stream=-1, dl_device=(1, 0))).tolist() == [1, 1]
    for error, message, call in [
        (BufferError, "detach", varlib.ones(2, requires_grad=True).__dlpack__),
        (BufferError, "meta", x.to("meta").__dlpack__),
        (BufferError, "meta", x.to("meta").__dlpack_device__),
        (BufferError, "stream=5", lambda: x.__dlpack__(stream=5)),
        (BufferError, r"\(7, 0\)", lambda: x.__dlpack__(dl_device=(7, 0))),
        (BufferError, "pinned", lambda: x.__dlpack__(dl_device=(3, 0))),
        (TypeError, "dl_device", lambda: x.__dlpack__(dl_device=(2**32 + 1, 0))),
        (TypeError, "max_version", lambda: x.__dlpack__(max_version=())),
        (TypeError, "copy", lambda: from_dlpack(x, copy="no")),
        (TypeError, "not list", lambda: to_dlpack([1])),
        (RuntimeError, "not list", lambda: from_dlpack([1])),
        (RuntimeError, "kind of capsule", lambda: from_dlpack(new_capsule(1, b"other", None))),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not is_exported(x)


def test_to_dlpack_leaves_the_graph_behind():
    x = varlib.ones(2, requires_grad=True)
    y = from_dlpack(to_dlpack(x))
    assert not y.requires_grad and y.const_data_ptr() == x.const_data_ptr()


def test_deleters_run_on_any_thread_without_the_gil():
    x = varlib.ones(4)

    def delete(tensors):
        for managed in tensors:
            managed.deleter(c.addressof(managed))

    shares = [[consume(x) for _ in range(200)] for _ in range(4)]
    threads = [threading.Thread(target=delete, args=[share]) for share in shares]
    assert is_exported(x)
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not is_exported(x)


def test_deleters_run_on_foreign_threads_and_after_python_has_exited():
    libc = c.CDLL(None)
    if not (hasattr(libc, "__cxa_atexit") and hasattr(libc, "pthread_create")):
        pytest.skip("needs the C library's exit handlers and threads")
    output = run_python(f"""
        import ctypes as c, runpy, varlib
        tests = runpy.run_path({__file__!r})
        libc, x, thread = c.CDLL(None), varlib.ones(4), c.c_void_p()

        managed = tests["consume"](x)
        assert libc.pthread_create(c.byref(thread), None, managed.deleter, c.byref(managed)) == 0
        assert libc.pthread_join(thread, None) == 0
        print(tests["is_exported"](x))

        managed = tests["consume"](x)
        assert libc["__cxa_atexit"](managed.deleter, c.byref(managed), None) == 0
        alive_at_exit = x.__dlpack__(), varlib.from_dlpack(x)
    """)
    assert output == "False\n"


def test_a_long_chain_of_loans_ends_without_recursion():
    output = run_python("""
        import varlib
        first = x = varlib.ones(1)
        for _ in range(200_000):
            x = varlib.from_dlpack(x)
        del x
        print(first.resize_(2).numel())
    """)
    assert output == "2\n"
