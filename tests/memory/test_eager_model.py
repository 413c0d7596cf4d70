"""Random programs of copies, views, writes and exports, against a model that copies eagerly.

The model of a Storage is a flat NumPy array. The model of a Variable is an array of positions in
it, so NumPy's own indexing says what each view shows. For a longer search:

    VARLIB_MODEL_EXAMPLES=5000 pytest tests/memory/test_eager_model.py
"""

import copy
import ctypes
import os
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import HealthCheck, seed, settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from support import SEED

import varlib

# Below every threshold, large enough to pickle out of band, and large enough to clone lazily.
SHAPES = [(2, 3), (16, 16), (64, 128)]
MOST_LIVE = 8

choices = st.integers(0, MOST_LIVE - 1)
numbers = st.integers(-9, 9)


@dataclass(eq=False)
class Memory:
    values: np.ndarray
    borrowed: bool = False  # and writable, so it can never move
    exports: int = 0


@dataclass(eq=False)
class Model:
    memory: Memory
    positions: np.ndarray

    @classmethod
    def of(cls, values, **options):
        return cls(
            Memory(values.flatten(), **options), np.arange(values.size).reshape(values.shape)
        )

    def read(self):
        return self.memory.values[self.positions]

    def write(self, values):
        self.memory.values[self.positions] = values

    def fits(self):
        return self.positions.max() < self.memory.values.size

    def overlaps_itself(self):
        return np.bincount(self.positions.ravel()).max() > 1

    def shows_everything(self):
        return np.bincount(self.positions.ravel(), minlength=self.memory.values.size).min() > 0


def positions_of(x):
    steps = (np.arange(size) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return sum(np.ix_(*steps), x.storage_offset())


def model_of_copy(x, values):
    """A copy may lay its elements out in any order."""
    model = Model(Memory(np.zeros(x.untyped_storage().nbytes() // 8, np.int64)), positions_of(x))
    model.write(values)
    return model


def elements(x):
    """Reads the memory directly, since an export would end the sharing that is under test."""
    storage = x.untyped_storage()
    raw = ctypes.string_at(storage.const_data_ptr(), storage.nbytes())
    return np.frombuffer(raw, np.int64)[positions_of(x)]


VIEWS = {
    "transpose": lambda a: a.T,
    "whole": lambda a: a[:],
    "lower half": lambda a: a[a.shape[0] // 2 :],
    "even columns": lambda a: a[:, ::2],
    "first row": lambda a: a[:1],
}

# What each does to a Variable, given a number and another Variable, and the values that result.
WRITES = {
    "zero_": (lambda x, n, y: x.zero_(), lambda x, n, y: 0),
    "fill_": (lambda x, n, y: x.fill_(n), lambda x, n, y: n),
    "neg_": (lambda x, n, y: x.neg_(), lambda x, n, y: -x),
    "add_ a number": (lambda x, n, y: x.add_(n), lambda x, n, y: x + n),
    "through .data": (lambda x, n, y: x.data.sub_(n), lambda x, n, y: x - n),
    "copy_": (lambda x, n, y: x.copy_(y), lambda x, n, y: y),
    "sub_": (lambda x, n, y: x.sub_(y), lambda x, n, y: x - y),
    "assign": (lambda x, n, y: x.__setitem__(..., y), lambda x, n, y: y),
    "out=": (lambda x, n, y: varlib.add(y, n, out=x), lambda x, n, y: y + n),
}

EXPORTS = {
    "numpy": lambda x: x.numpy(),
    "buffer": lambda x: np.asarray(memoryview(x)),
    "dlpack": lambda x: varlib.from_dlpack(x).numpy(),
}


class Program(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.live = []  # (Variable, Model)
        self.exports = []  # (array, Model)
        self.streams = []  # (pickle, its buffers, a Model of each Variable in it)
        self.lent = []  # (read-only array, its bytes)

    def keep(self, x, model):
        self.live = [*self.live, (x, model)][-MOST_LIVE:]

    def pick(self, choice):
        usable = [pair for pair in self.live if pair[1].fits()]
        if not usable:
            self.create(SHAPES[choice % len(SHAPES)], "own", choice)
            return self.live[-1]
        return usable[-1 - choice % len(usable)]

    @initialize(shape=st.sampled_from(SHAPES))
    def start(self, shape):
        self.create(shape, "own", 0)

    @rule(
        shape=st.sampled_from(SHAPES),
        source=st.sampled_from(["own", "array", "bytes"]),
        start=numbers,
    )
    def create(self, shape, source, start):
        values = np.arange(start, start + np.prod(shape), dtype=np.int64).reshape(shape)
        model = Model.of(values, borrowed=source == "array")
        if source == "array":
            self.exports.append((values, model))
            model.memory.exports += 1
        elif source == "bytes":
            values = np.frombuffer(values.tobytes(), np.int64).reshape(shape)
            self.lent.append((values, values.tobytes()))
        self.keep(varlib.tensor(values) if source == "own" else varlib.from_numpy(values), model)

    @rule(choice=choices)
    def delete(self, choice):
        if self.live:
            del self.live[choice % len(self.live)]

    @rule(choice=choices, view=st.sampled_from([*VIEWS, "expand"]))
    def view(self, choice, view):
        x, model = self.pick(choice)
        if view == "expand":
            shown = x[:1].expand(2, -1), model.positions[[0, 0]]
        else:
            shown = VIEWS[view](x), VIEWS[view](model.positions)
        self.keep(shown[0], Model(model.memory, shown[1]))

    @rule(choice=choices, other=choices)
    def assign_data(self, choice, other):
        (x, _), (y, model) = self.pick(choice), self.pick(other)
        x.data = y
        self.live = [(z, model if z is x else old) for z, old in self.live]

    @rule(choice=choices, method=st.sampled_from(["clone", "_lazy_clone"]))
    def clone(self, choice, method):
        x, model = self.pick(choice)
        clone = getattr(x, method)()
        if method == "clone":
            self.keep(clone, model_of_copy(clone, model.read()))
        else:
            self.keep(clone, Model(Memory(model.memory.values.copy()), model.positions))

    @rule(picks=st.lists(choices, min_size=1, max_size=3))
    def deep_copy(self, picks):
        variables, models = zip(*dict(map(self.pick, picks)).items(), strict=True)
        memories = {model.memory: Memory(model.memory.values.copy()) for model in models}
        for twin, model in zip(copy.deepcopy(variables), models, strict=True):
            self.keep(twin, Model(memories[model.memory], model.positions))

    @rule(choice=choices, write=st.sampled_from(list(WRITES)), number=numbers, other=choices)
    def write(self, choice, write, number, other):
        x, model = self.pick(choice)
        # Among them are x itself, its lazy copies, and views that overlap it.
        operands = [(y, m.read()) for y, m in self.live if m.fits()]
        operands += [(y.T, values.T) for y, values in operands]
        operands = [(y, values) for y, values in operands if y.shape == x.shape]
        y, y_values = operands[other % len(operands)]
        perform, result = WRITES[write]
        if not model.overlaps_itself():
            perform(x, number, y)
            model.write(result(model.read(), number, y_values))
        elif write == "neg_":
            with pytest.raises(RuntimeError):
                perform(x, number, y)

    @rule(choice=choices, number=numbers)
    def write_one_element(self, choice, number):
        x, model = self.pick(choice)
        x[-1, 0] = number
        model.memory.values[model.positions[-1, 0]] = number

    @rule(choice=choices, number=numbers)
    def write_through_a_pointer_that_predates_a_clone(self, choice, number):
        x, model = self.pick(choice)
        first = ctypes.c_int64.from_address(x.data_ptr())
        self.clone(choice, "_lazy_clone")
        first.value = model.memory.values[model.positions[0, 0]] = number

    @rule(choice=choices, export=st.sampled_from(list(EXPORTS)))
    def export(self, choice, export):
        x, model = self.pick(choice)
        self.exports.append((EXPORTS[export](x), model))
        model.memory.exports += 1

    @rule(choice=choices, number=numbers, release=st.booleans())
    def write_through_an_export(self, choice, number, release):
        if self.exports:
            array, model = self.exports[choice % len(self.exports)]
            array[-1] = model.memory.values[model.positions[-1]] = number
            if release:
                del self.exports[choice % len(self.exports)]
                model.memory.exports -= 1

    def resize_memory(self, x, memory, size, resize):
        """Runs a call that needs `size` elements of storage, and tells whether it was allowed."""
        old = memory.values.size
        if size != old and (memory.exports or memory.borrowed):
            with pytest.raises(RuntimeError, match="cannot resize"):
                resize()
            return False
        resize()
        memory.values = np.concatenate([memory.values[:size], np.zeros(max(size - old, 0), int)])
        if size > old:  # new bytes are not initialized
            raw = ctypes.string_at(x.untyped_storage().const_data_ptr(), 8 * size)
            memory.values[old:] = np.frombuffer(raw, np.int64)[old:]
        return True

    @rule(choice=choices, shape=st.sampled_from(SHAPES))
    def resize(self, choice, shape):
        x, model = self.pick(choice)
        if shape == x.shape:
            return
        positions = model.positions[0, 0] + np.arange(np.prod(shape)).reshape(shape)
        size = max(model.memory.values.size, int(positions.max()) + 1)
        if self.resize_memory(x, model.memory, size, lambda: x.resize_(shape)):
            resized = Model(model.memory, positions)
            self.live = [(z, resized if z is x else old) for z, old in self.live]

    @rule(choice=choices, factor=st.sampled_from([0, 0.5, 1.5]))
    def resize_storage(self, choice, factor):
        x, model = self.pick(choice)
        size = int(model.memory.values.size * factor)
        self.resize_memory(x, model.memory, size, lambda: x.untyped_storage().resize_(8 * size))

    @rule(picks=st.lists(choices, min_size=1, max_size=3), protocol=st.sampled_from([4, 5, None]))
    def dump(self, picks, protocol):
        variables, models = zip(*dict(map(self.pick, picks)).items(), strict=True)
        buffers = []
        options = {"buffer_callback": buffers.append} if protocol is None else {}
        stream = pickle.dumps(variables, protocol or 5, **options)
        self.streams = [*self.streams[-2:], (stream, buffers, copy.deepcopy(models))]

    @rule(choice=choices, last_time=st.booleans())
    def load(self, choice, last_time):
        if not self.streams:
            return
        stream, buffers, models = self.streams[choice % len(self.streams)]
        for x, model in zip(
            pickle.loads(stream, buffers=buffers), copy.deepcopy(models), strict=True
        ):
            if model.shows_everything():
                self.keep(x, model)
                model.memory.borrowed, model.memory.exports = False, 0
            else:
                self.keep(x, model_of_copy(x, model.read()))
        if last_time:
            del self.streams[choice % len(self.streams)]

    @invariant()
    def everything_matches_its_model(self):
        for x, model in self.live:
            if model.fits():
                assert np.array_equal(elements(x), model.read())
                assert x.sum().item() == model.read().sum()
            else:
                with pytest.raises(RuntimeError, match="resized"):
                    x.sum()
        for array, model in self.exports:
            assert np.array_equal(array, model.read())
        for array, original in self.lent:
            assert array.tobytes() == original


TestProgram = seed(SEED)(Program).TestCase
TestProgram.settings = settings(
    max_examples=int(os.environ.get("VARLIB_MODEL_EXAMPLES", "100")),
    stateful_step_count=40,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
