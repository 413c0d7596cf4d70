"""A small sample of each target, and proof that each notices a fault."""

import os
import signal
import sys
import time

import numpy as np
import pytest

import varlib
from fuzz import TARGETS, runner, samples, try_seed
from varlib import functional
from varlib._core import state
from varlib.serialization import _layouts, _pickles, _views


@pytest.mark.parametrize("target", TARGETS)
def test_a_sample_passes_with_both_outcomes(target):
    assert {try_seed(target, seed) for seed in range(100)} == {True, False}


def ignores_strides(real):
    def unpickle(*record):
        x = real(*record)
        is_matrix = isinstance(x, varlib.Variable) and x.ndim == 2 and not x.is_meta
        return x.detach().as_strided(x.shape, (0, 0)) if is_matrix else x

    return unpickle


class RoundsSteps(varlib.Variable):
    def __getitem__(self, index):
        if type(index) is slice and index.step == 3:
            index = slice(index.start, index.stop, 2)
        return super().__getitem__(index)

    def __setitem__(self, index, value):
        super().__setitem__(index[:-1] if type(index) is tuple else index, value)


def as_native(values):
    return values.view(np.dtype(values.dtype).newbyteorder("="))


# What to replace, and a function from the real thing to a faulty one.
PLANTED = {
    "pickle": (varlib, "_unpickle", ignores_strides),
    "state": (state, "_can_be_slot", lambda real: lambda *_: True),
    "checkpoint": (_views.Tensors, "stored", lambda real: lambda self, name: self._stored[name]),
    "views": (_layouts, "_tightened", lambda real: lambda views: [x.dense() for x in views]),
    "torch": (_pickles.Reader, "_top", lambda real: lambda self: self._stack[-1]),
    "old-torch": (_pickles.Reader, "_recall", lambda real: lambda self, at: self._memo[at]),
    "index": (samples, "in_some_layout", lambda real: lambda *args: RoundsSteps(real(*args))),
    "einsum": (functional, "_einsum", lambda real: lambda text, xs: real(text.swapcase(), xs)),
    "device": (varlib, "device", lambda real: lambda text: real(text.partition("\0")[0])),
    "buffer": (varlib, "from_numpy", lambda real: lambda values: real(as_native(values))),
}


@pytest.mark.parametrize("target", TARGETS)
def test_a_planted_fault_is_noticed(target, monkeypatch):
    owner, name, spoil = PLANTED[target]
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, spoil(getattr(owner, name)))
        for seed in range(TARGETS[target][1]):
            try:
                try_seed(target, seed)
            except Exception:
                break
        else:
            pytest.fail("no input showed the fault")
    try_seed(target, seed)  # the fault was to blame


def misbehave(target, seed):
    if seed == 7 and target == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    if seed == 7 and target == "hangs":
        time.sleep(60)
    if seed == 7 and target == "hoards":
        bytes(2 * runner.SPARE_MEMORY)
    return True


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("target", ["dies", "hangs", "hoards"])
def test_the_runner_names_the_seed_that_stopped_it(target, capfd):
    if target == "hoards" and not runner.can_cap_memory():
        pytest.skip("memory cannot be capped here")
    assert not runner.supervise(target, range(5, 9), 0.5 if target == "hangs" else 60, misbehave)
    assert f"--target {target} --seed 7 --count 1" in capfd.readouterr().out
