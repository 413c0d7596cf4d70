"""Trials in which Python code runs in the middle of a call, and changes the call's operands.

The call may raise or finish, and every operand must be whole afterwards.
"""

import contextlib
import ctypes
import functools
import gc
import math
import random
import threading
import warnings
import weakref
from dataclasses import dataclass, replace

import numpy as np

import varlib
from varlib import Variable
from varlib.autograd.graph import saved_tensors_hooks

from . import specimens
from .aftermath import FEW, use, variables_in
from .arguments import Call, Tensor
from .mutations import add_keyword
from .supervisor import Fault, allowing_refusal

CHANGES = """
x.data = varlib.ones(1, dtype=x.dtype)
x.data = varlib.ones(1, 1, 1, 1, 1, 2)
x.data = varlib.ones(x.shape, dtype=varlib.uint8)
x.data = varlib.ones(x.shape, dtype=varlib.float32)
x.data = varlib.empty(x.shape, device="meta")
x.data = varlib.ones((), dtype=x.dtype).expand(x.shape)
x.data = x.detach().clone()
x.resize_(5000)
x.resize_(0)
x.data.resize_(5000)
varlib.neg(varlib.ones(2, 700, dtype=x.dtype), out=x)
x.untyped_storage().resize_(0)
x.untyped_storage().resize_(x.untyped_storage().nbytes() + 4096)
x.unsqueeze_(0)
x.transpose_(0, -1)
x.__init__([1.0])
x.__init__(x, requires_grad=True)
x.__init__(x[...])
x.__setstate__((varlib.ones(()), None, None, False, False))
x.grad = None
x.grad = varlib.ones_like(x)
x.grad_fn = None
x.grad_fn = node()
x.detach_()
x.requires_grad = not x.requires_grad
x.volatile = not x.volatile
x.backward_hooks = None
x.retain_grad()
x.twin = x._lazy_clone()
x.twin = x.detach()._lazy_clone(); x.data.mul_(1); del x.twin
x.__dict__.clear()
x.data.fill_(100)
x.data.fill_(-1)
x.mul_(leaf(varlib.ones((), dtype=x.dtype)))
x.data_ptr()
x.sum().backward()
varlib.set_default_dtype(varlib.float64)
varlib.set_grad_enabled(not varlib.is_grad_enabled())
varlib.memory.empty_cache()
end_recording()
""".strip().splitlines()
COMPILED = {text: compile(text, text, "exec") for text in CHANGES}


class Meddler:
    """Makes a random change to one of its victims at some of the chances that it is given."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.eagerness = self.rng.choice([0.05, 0.2, 0.6, 1])
        self.changes = self.rng.sample(CHANGES, self.rng.choice([1, 3, len(CHANGES)]))
        self.victims, self.containers = [], []
        self.armed, self.fault, self.count = False, None, 0

    def __call__(self, *seen):
        if not self.armed or self.count > 100 or self.rng.random() > self.eagerness:
            return
        self.armed = False
        self.count += 1
        try:
            with allowing_refusal():
                self.victims += variables_in(seen)
                self._change_something()
        except Fault as fault:  # which a callback could not pass on
            self.fault = fault
        finally:
            self.armed = True

    def _change_something(self):
        if self.containers and self.rng.random() < 0.1:
            self.rng.choice(self.containers).clear()
            self.victims.clear()  # so that only the call keeps the items alive
            return
        x = self.rng.choice(self.victims)
        x = self.rng.choice([other for other in (x, x, x._base, x.grad) if other is not None])
        if x.numel() <= FEW:
            exec(COMPILED[self.rng.choice(self.changes)], vars(specimens), {"x": x})


# The ways in. Each takes the meddler and the arguments, and yields the arguments to use.


class _Number:
    def __init__(self, value, meddle):
        self.value, self.meddle = value, meddle

    def __index__(self):
        self.meddle()
        return self.value

    def __bool__(self):
        return bool(self.__index__())


class _Real(np.float32):
    def __float__(self):
        self.meddle()
        return self.value


class _Items(list):
    def __len__(self):
        self.meddle()
        return super().__len__()

    def __getitem__(self, position):
        self.meddle()
        return super().__getitem__(position)

    def __iter__(self):
        for item in super().__iter__():
            self.meddle()
            yield item


def _disguised(value, meddle, in_dict=False):
    kind, keeps_type = type(value), meddle.rng.random() < 0.3
    if kind is slice:
        return slice(*_disguised((value.start, value.stop, value.step), meddle))
    if kind is dict:
        return {key: _disguised(x, meddle, True) for key, x in value.items()}
    if kind in (list, tuple):
        items = (kind if keeps_type or kind is tuple else _Items)(
            _disguised(x, meddle) for x in value
        )
        if type(items) is _Items:
            items.meddle = meddle
        return items
    if kind is float and not keeps_type:
        real = _Real(value)
        real.value, real.meddle = value, meddle
        return real
    is_whole = kind is int or (kind is bool and in_dict)
    return _Number(int(value), meddle) if is_whole and not keeps_type else value


@contextlib.contextmanager
def conversions(meddle, args, kwargs):
    yield _disguised(tuple(args), meddle), {k: _disguised(x, meddle) for k, x in kwargs.items()}


@contextlib.contextmanager
def collections(meddle, *arguments):
    """Python 3.11 collects at an allocation. Later ones wait for the next bytecode."""
    thresholds = gc.get_threshold()
    gc.callbacks.append(meddle)
    gc.set_threshold(1, 10**6, 10**6)
    try:
        yield arguments
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(meddle)


_meddlers = []


@functools.cache
def _talkative_allocator():
    libc, address, size = ctypes.PyDLL(None), ctypes.c_void_p, ctypes.c_size_t
    libc.malloc.restype, libc.malloc.argtypes, libc.free.argtypes = address, [size], [address]

    @ctypes.PYFUNCTYPE(address, size)
    def allocate(nbytes):
        for meddle in _meddlers:
            meddle()
        return libc.malloc(nbytes)

    @ctypes.PYFUNCTYPE(None, address, size)
    def free(data, nbytes):
        ctypes.memset(data, 0x7F, nbytes)
        libc.free(data)
        for meddle in _meddlers:
            meddle()

    return varlib.memory.PluggableAllocator(allocate, free)


@contextlib.contextmanager
def allocations(meddle, *arguments):
    """This reaches every place where a storage is made or freed."""
    _meddlers[:] = [meddle]
    try:
        with varlib.memory.use_allocator(_talkative_allocator()):
            yield arguments
    finally:
        _meddlers.clear()


class _Mortal:
    def __init__(self, meddle):
        self.meddle = meddle

    def __call__(self, *grads):
        self.meddle(*grads)

    def __del__(self):
        self.meddle()


@contextlib.contextmanager
def finalizers(meddle, *arguments):
    """Whatever an operand lets go of, such as its gradient, hooks, node or memory, calls back."""
    references = []
    for x in variables_in(arguments):
        with allowing_refusal():
            lender = x.numpy(force=True).copy()
            references.append(weakref.ref(lender, meddle))
            x.data = varlib.from_numpy(lender)
            x.grad = varlib.ones_like(x)
            references.append(weakref.ref(x.grad, meddle))
            x.register_hook(_Mortal(meddle))
            x.grad_fn.metadata["mortal"] = _Mortal(meddle)
    lender = None
    yield arguments


@contextlib.contextmanager
def hooks(meddle, *arguments):
    def pack(x):
        meddle(x)
        return x, _Mortal(meddle)

    def unpack(packed):
        meddle(packed)
        return packed[0]

    with saved_tensors_hooks(pack, unpack), warnings.catch_warnings(action="always"):
        warnings.showwarning = meddle
        yield arguments


def _hook_every_node(results, meddle):
    nodes = [x.grad_fn for x in variables_in(results)]
    for node in nodes:
        if node and len(nodes) < 50 and meddle.rng.random() < 0.7:
            node.register_prehook(meddle)
            node.register_hook(meddle)
            nodes += [source for source, _ in node.next_functions]


@contextlib.contextmanager
def another_thread(meddle, *arguments):
    """It meddles whenever it gets the GIL, which is mostly while a kernel has let go of it."""
    done = threading.Event()

    def keep_meddling():
        while not done.wait(2e-5):
            meddle()

    thread = threading.Thread(target=keep_meddling)
    thread.start()
    try:
        yield arguments
    finally:
        done.set()
        thread.join()


def _containers_in(value):
    if not isinstance(value, list | tuple | dict):
        return []
    items = value.values() if isinstance(value, dict) else value
    own = [] if isinstance(value, tuple) else [value]
    return own + [found for item in items for found in _containers_in(item)]


def _check_whole(x):
    """It can be read and written to its end, and its data can be replaced, so it is not pinned."""
    with allowing_refusal():
        if x.numel() <= FEW:
            x.data.copy_(x.data.clone())
    try:
        Variable.__init__(x, [1.0])
    except RuntimeError as error:
        raise Fault(f"an operand is left in use: {error}") from None


@dataclass(frozen=True)
class Meddled:
    call: Call
    way_in: object
    seed: int

    @classmethod
    def draw(cls, call, rng):
        ways_in = [
            conversions,
            collections,
            collections,
            allocations,
            allocations,
            finalizers,
            hooks,
        ]
        return cls(_in_varied_states(call, rng), rng.choice(ways_in), rng.getrandbits(32))

    def __str__(self):
        changes = Meddler(self.seed).changes
        what = " or ".join(changes) if len(changes) < len(CHANGES) else "any change"
        return f"{self.call}, with {what} from {self.way_in.__name__}"

    def run(self):
        meddle, operands = Meddler(self.seed), []
        with allowing_refusal(), self.way_in(meddle, *self.call.make()) as (args, kwargs):
            meddle.victims = variables_in((args, kwargs))
            meddle.containers = _containers_in((*args, *kwargs.values()))
            operands = [weakref.ref(x) for x in meddle.victims]
            try:
                self._call_and_use(meddle, args, kwargs)
            finally:
                meddle.eagerness = 0
        if meddle.fault:
            raise meddle.fault
        for x in (operand() for operand in operands):
            if x is not None:
                _check_whole(x)
        return "meddled with" if meddle.count else "left alone"

    def _call_and_use(self, meddle, args, kwargs):
        meddle.armed = meddle.rng.random() < 0.7  # otherwise only in the backward passes
        results = self.call.function(*args, **kwargs)
        meddle.victims += variables_in(results)
        if self.way_in is hooks:
            _hook_every_node(results, meddle)
        meddle.armed = True
        use(results)


class Raced(Meddled):
    """With operands large enough for the kernels to release the GIL."""

    @classmethod
    def draw(cls, call, rng):
        shapes = [x.shape for x in call.parts() if isinstance(x, Tensor)]
        factor = min(
            (
                int((FEW / 2 / math.prod(sizes)) ** (1 / len(sizes)))
                for shape in shapes
                if (sizes := [size for size in shape if size > 1])
            ),
            default=1,
        )

        def enlarged(x):
            return replace(x, shape=tuple(size * factor if size > 1 else size for size in x.shape))

        call = _in_varied_states(call.with_tensors(enlarged), rng)
        return cls(call, another_thread, rng.getrandbits(32))

    def _call_and_use(self, meddle, args, kwargs):
        meddle.eagerness = 1
        for _ in range(8):  # on a busy machine, the other thread is often not awake in time
            super()._call_and_use(meddle, args, kwargs)
            if meddle.count:
                break


def _in_varied_states(call, rng):
    steps = ["leaf", "result", "result", "view", "stale_view", "shared", "transposed", "with_grad"]
    steps += ["left_behind", "lagged_behind"]
    call = add_keyword(call, rng, spoiling=0) if rng.random() < 0.3 else call
    if "out" in call.kwargs:  # which takes nothing that requires grad
        steps = ["shared", "transposed"]
    return call.with_tensors(lambda x: x.then(rng.choice(steps)) if rng.random() < 0.8 else x)
