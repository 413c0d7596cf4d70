"""Turns the samples of a record into concrete calls with expected results."""

import functools
import zlib
from dataclasses import dataclass, replace

import numpy as np
import pytest

import varlib

from .compare import as_tuple, varlib_dtype
from .dtypes import BOOL, FLOAT64, FLOATS, INT64, result_type
from .record import Op
from .records import OPS
from .samples import Sample, leaves


def for_each_op(condition=lambda op: True):
    """Parametrize a test over the records that meet a condition."""
    return pytest.mark.parametrize("op", [op for op in OPS if condition(op)], ids=repr)


def seeded(*keys):
    """A generator that depends on its keys alone, so that no test changes another's values."""
    return np.random.default_rng(zlib.crc32(repr(keys).encode()))


def normal(*shape, dtype=np.float64):
    """Standard normal numbers, which are the same for the same shape."""
    return seeded(shape).standard_normal(shape).astype(dtype)


@dataclass(frozen=True, repr=False)
class Case:
    """One call of an op, with arrays in the place of tensors. The arrays are never written."""

    op: Op
    sample: Sample
    args: list
    dtype: np.dtype

    def __repr__(self):
        words = [_describe(x) for x in self.args]
        words += [f"{key}={value!r}" for key, value in self.sample.kwargs.items()]
        return f"{self.op}({', '.join(words)})"

    @functools.cached_property
    def arrays(self):
        return [x for x in leaves(self.args) if isinstance(x, np.ndarray)]

    @functools.cached_property
    def expected(self):
        """The reference's results, as a tuple of arrays."""
        dtype = self._result_dtype(as_tuple(self.op.result)[0])
        wide = [x.astype(_working_dtype(x.dtype, dtype)) for x in self.arrays]
        with np.errstate(all="ignore"):
            results = as_tuple(self.op.reference(*self._args_with(wide), **self.sample.kwargs))
            rules = self.op.result
            rules = rules if isinstance(rules, tuple) else [rules] * len(results)
            return tuple(
                np.asarray(result).astype(self._result_dtype(rule))
                for result, rule in zip(results, rules, strict=True)
            )

    @property
    def starts_with_tensor(self):
        return isinstance(self.args[0], np.ndarray)

    @property
    def fits_in_place(self):
        """Whether the result has the shape of the first argument."""
        return self.starts_with_tensor and self.expected[0].shape == self.args[0].shape

    def with_arrays(self, arrays):
        return replace(self, args=self._args_with(arrays))

    def tensors(self, requires_grad=False):
        """New contiguous tensors for the arrays. Only floating ones can require a gradient."""
        return [
            varlib.tensor(x, requires_grad=requires_grad and x.dtype in FLOATS) for x in self.arrays
        ]

    def run(self, tensors, form=None, **extra):
        """Call `form`, by default the op, with these tensors in the place of the arrays."""
        args = map(_for_varlib, self._args_with(tensors))
        kwargs = {key: _for_varlib(value) for key, value in self.sample.kwargs.items()}
        return (form or self.op)(*args, **kwargs, **extra)

    def run_into(self, outs, tensors=None):
        """Call the function with `out=`, given one tensor for each result."""
        out = tuple(outs) if len(outs) > 1 else outs[0]
        return self.run(tensors or self.tensors(), self.op.function, out=out)

    def _args_with(self, replacements):
        remaining = iter(replacements)

        def substitute(x):
            if isinstance(x, list):
                return [substitute(item) for item in x]
            return next(remaining) if isinstance(x, np.ndarray) else x

        return substitute(self.args)

    def _result_dtype(self, rule):
        for argument in (*self.args, *self.sample.kwargs.values()):
            if isinstance(argument, np.dtype):
                return argument
        if self.op.follows is not None:
            return rule(self.arrays[self.op.follows].dtype)
        return rule(result_type(*(self.args if self.op.elementwise else self.arrays)))


def _working_dtype(operand, result):
    if operand in FLOATS or result in FLOATS:
        return FLOAT64
    return BOOL if operand == result == BOOL else INT64


def _for_varlib(argument):
    return varlib_dtype(argument) if isinstance(argument, np.dtype) else argument


def _describe(argument):
    if isinstance(argument, list):
        return f"[{', '.join(map(_describe, argument))}]"
    if isinstance(argument, np.ndarray):
        return f"{argument.dtype}{list(argument.shape)}"
    return repr(argument)


def make_case(op, sample, dtype, seed=0):
    return Case(op, sample, sample.make(seeded(op, dtype.name, seed), dtype, op.domains), dtype)


@functools.cache
def _cases_of(op, dtype):
    samples = enumerate(op.samples)
    return [make_case(op, sample, dtype, i) for i, sample in samples if dtype in sample.dtypes]


def cases(op, dtypes=None):
    """Every sample of the op in each supported dtype, or in the supported ones of `dtypes`."""
    chosen = [dtype for dtype in op.dtypes if dtypes is None or dtype in dtypes]
    return _some([case for dtype in chosen for case in _cases_of(op, dtype)], op)


def typical_cases(op):
    """The cases of one dtype, the widest supported: for checks that no kernel affects."""
    return cases(op, op.dtypes[-1:])


def out_cases(op, dtypes=None):
    """The cases that `out=` applies to. A function may refuse it after a leading number."""
    return _some([c for c in cases(op, dtypes) if not isinstance(c.args[0], int | float)], op)


def smooth_cases(op):
    """The float64 cases that have derivatives."""
    smooth = [
        case
        for case in cases(op, [FLOAT64])
        if case.sample.is_random
        and any(x.dtype == FLOAT64 for x in case.arrays)
        and any(x.dtype in FLOATS for x in case.expected)
        and all(np.isfinite(x).all() for x in case.expected)
    ]
    return _some(smooth, op)


def _some(found, op):
    assert found, f"{op} has no sample for this test"
    return found
