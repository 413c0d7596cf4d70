"""Variables to test with, and a way to tell that one has not changed."""

from contextlib import contextmanager

import pytest

import varlib


def leaf(values):
    return varlib.tensor(values, dtype=varlib.float64, requires_grad=True)


def constant(values):
    return varlib.tensor(values, dtype=varlib.float64)


def furnished():
    """A float64 leaf of two elements with a gradient, a hook, an attribute and a version."""
    x = constant([0.5, 1.0]).mul_(2).requires_grad_()
    x.grad = constant([3.0, 4.0])
    x.register_hook(lambda grad: grad * 10)
    x.labels = ["weight"]
    return x


def _snapshot(x):
    layout = (x.shape, x.stride(), x.dtype, x.device, x.const_data_ptr(), x.tolist())
    flags = (x.requires_grad, x.volatile, x.is_leaf, x.output_nr, x._version)
    references = [
        id(part)
        for part in (
            x.grad if x.is_leaf or x.retains_grad else None,
            x.grad_fn,
            x.backward_hooks,
            x._base,
        )
    ]
    return layout, flags, references, dict(vars(x))


@contextmanager
def refused(x, error, match=None):
    """The block must raise `error` and leave `x` as it was."""
    before = _snapshot(x)
    with pytest.raises(error, match=match):
        yield
    assert _snapshot(x) == before
