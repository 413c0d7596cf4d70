"""Limits of dtypes, small queries, the older constructors, memory formats and settings."""

import pickle

import numpy as np
import pytest

import varlib
from varlib import ones, tensor
from varlib._core import printing


def test_limits_agree_with_numpy():
    for name in ("float32", "float64"):
        ours, theirs = varlib.finfo(getattr(varlib, name)), np.finfo(name)
        for field in ("bits", "eps", "max", "min", "tiny", "smallest_normal"):
            assert getattr(ours, field) == float(getattr(theirs, field))
    for name in ("uint8", "int8", "int16", "int32", "int64"):
        ours, theirs = varlib.iinfo(getattr(varlib, name)), np.iinfo(name)
        assert (ours.bits, ours.min, ours.max) == (theirs.bits, theirs.min, theirs.max)
    assert varlib.finfo() == varlib.finfo(varlib.float32) != varlib.finfo(float)
    for info, dtype in [(varlib.finfo, varlib.int8), (varlib.iinfo, varlib.bool)]:
        with pytest.raises(TypeError):
            info(dtype)


def test_queries():
    x = ones(2, 3, dtype=varlib.int16)
    assert (varlib.is_tensor(x), varlib.is_tensor(np.ones(1))) == (True, False)
    assert (varlib.is_floating_point(x), varlib.is_floating_point(x / 2)) == (False, True)
    assert (varlib.numel(x), x.nelement(), x.ndimension(), x.nbytes, x.itemsize) == (6, 6, 2, 12, 2)
    assert not (x.is_complex() or x.dtype.is_complex or x.is_sparse)
    assert x.real is varlib.real(x) is x.conj() is x.resolve_conj() is x.resolve_neg() is x
    assert x.layout is pickle.loads(pickle.dumps(varlib.strided))
    assert reversed(tensor([[1, 2], [3, 4]])).tolist() == [[3, 4], [1, 2]]


def test_dtype_rules():
    operands = [True, 2, 2.5, tensor(1.0).double(), ones(1), ones(1).byte(), ones(1).char()]
    for a in operands:
        for b in operands[3:]:
            assert varlib.result_type(a, b) == (a + b).dtype
    assert varlib.result_type(1, 2.0) == varlib.float32
    assert varlib.promote_types(varlib.uint8, varlib.int8) == varlib.int16
    assert varlib.can_cast(varlib.float64, varlib.float32)
    assert not varlib.can_cast(varlib.float32, varlib.int64)


def test_older_constructors():
    for make in (varlib.LongTensor, tensor([1]).new):
        for args, shape in [((), (0,)), ((2,), (2,)), ((2, 3), (2, 3)), ((ones(4).shape,), (4,))]:
            assert (make(*args).shape, make(*args).dtype) == (shape, varlib.int64)
        assert make([2.5, 3]).tolist() == make(np.array([2.0, 3.0])).tolist() == [2, 3]
        source = tensor([1, 2])
        make(source).zero_()
        assert source.tolist() == [0, 0]
        for bad in (ones(2), 2.0):
            with pytest.raises(TypeError):
                make(bad)
    assert isinstance(ones(1), varlib.FloatTensor)
    assert varlib.FloatTensor in (varlib.FloatTensor | None).__args__
    assert pickle.loads(pickle.dumps(varlib.IntTensor)) is varlib.IntTensor
    assert not isinstance(ones(1), varlib.DoubleTensor)


def test_type_and_type_as():
    x = ones(2, requires_grad=True)
    assert (x.type(), x.bool().type()) == ("torch.FloatTensor", "torch.BoolTensor")
    for kind in (varlib.float64, varlib.DoubleTensor, "torch.DoubleTensor"):
        assert (x.type(kind).dtype, x.type(kind).requires_grad) == (varlib.float64, True)
    assert x.type(varlib.Tensor) is x.type_as(x) is x
    assert x.type_as(ones(1, dtype=varlib.int8, device="meta")).type() == "torch.meta.CharTensor"
    with pytest.raises(ValueError, match="names no type"):
        x.type("FloatTensor")


def test_memory_formats():
    x = ones(2, 3, requires_grad=True).t()
    for copy in (x.clone, lambda **kwargs: x.to(varlib.float64, **kwargs), x.to):
        assert copy(memory_format=varlib.preserve_format).stride() == (1, 3)
        result = copy(memory_format=varlib.contiguous_format)
        assert (result.stride(), result.requires_grad) == ((2, 1), True)
    y = x.contiguous(memory_format=varlib.contiguous_format)
    assert y.clone(memory_format=varlib.contiguous_format).data_ptr() != y.data_ptr()
    with pytest.raises(RuntimeError, match="preserve_format"):
        x.contiguous(memory_format=varlib.preserve_format)


def test_set_printoptions(monkeypatch):
    monkeypatch.setattr(printing, "options", printing.PrintOptions())
    x = tensor([1e-5, 1.5])
    varlib.set_printoptions(precision=2, sci_mode=False)
    assert repr(x) == "tensor([0.00, 1.50])"
    varlib.set_printoptions(sci_mode=True)
    assert repr(x[1]) == "tensor(1.50e+00)"
    varlib.set_printoptions(profile="full")
    with pytest.raises(ValueError, match="precision"):
        varlib.set_printoptions(threshold=1, precision=-1)
    assert "..." not in repr(ones(2000))
    assert repr(x) == "tensor([1.0000e-05, 1.5000e+00])"


def test_thread_count():
    before = varlib.get_num_threads()
    for count in (2, 1, before):
        varlib.set_num_threads(count)
        assert varlib.get_num_threads() == count
    with pytest.raises(RuntimeError, match="positive"):
        varlib.set_num_threads(0)


def test_the_default_dtype_reaches_factories_and_promotion():
    varlib.set_default_dtype(varlib.float64)
    try:
        with pytest.raises(TypeError, match="a floating point dtype"):
            varlib.set_default_dtype(varlib.int32)
        made = [varlib.ones(1), varlib.tensor(0.1), varlib.arange(3) / 2, varlib.arange(3).exp()]
    finally:
        varlib.set_default_dtype(varlib.float32)
    assert {x.dtype for x in made} == {varlib.float64}
    assert made[1].item() == 0.1
