"""Training leaves memory and reference counts flat. `make test-long` takes a million steps each."""

import builtins
import contextlib
import copy
import gc
import mmap
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from support import SANITIZED, not_free_threaded

import varlib
from varlib import nn, optim
from varlib.nn import functional as F
from varlib.utils.checkpoint import checkpoint

pytestmark = not_free_threaded

STEPS = int(os.environ.get("VARLIB_TEST_STEPS", "200"))
WARM_UP = max(STEPS // 100, 100)
# What may change however many steps there are, as Python's own caches turn over.
SLACK = 40
BLOCK_SLACK = SLACK if STEPS < 100_000 else 200  # more of those caches have their turn by then
RESIDENT_SLACK = 1 << 20
STATM = Path("/proc/self/statm")


class Trainer:
    """A small network with its data. Each generator below trains one, and yields after a step."""

    def __init__(self):
        varlib.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
        self.weight = self.model[0].weight
        self.x, self.labels = varlib.randn(5, 4), varlib.tensor([0, 1, 2, 1, 0])
        self.optimizer = optim.SGD(self.model.parameters(), lr=1e-3, momentum=0.5)

    def descend(self, output):
        self.optimizer.zero_grad()
        loss = F.cross_entropy(output, self.labels)
        loss.backward()
        self.optimizer.step()
        return loss.item()


def optimizers(t):
    kinds = [optim.Adam, optim.AdamW, optim.RMSprop, optim.Adagrad, optim.SGD]
    steppers = [kind(t.model.parameters(), lr=1e-3, weight_decay=0.01) for kind in kinds]
    schedule = optim.lr_scheduler.CosineAnnealingLR(steppers[0], 50)
    while True:
        for t.optimizer in steppers:
            yield t.descend(t.model(t.x))
        schedule.step()
        nn.utils.clip_grad_norm_(t.model.parameters(), 1.0)


def hooks(t):
    t.model[1].register_forward_hook(lambda module, inputs, output: output * 1)
    t.weight.register_post_accumulate_grad_hook(lambda weight: None)
    while True:
        output = t.model(t.x)
        output.retain_grad()
        output.register_hook(lambda grad, cycle=output: grad * 1)
        output.grad_fn.register_hook(lambda inputs, outputs: None)
        with t.weight.register_hook(varlib.clone):
            yield t.descend(output)


class Twice(varlib.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(x)
        ctx.factor, signs = factor, x > 0
        ctx.mark_non_differentiable(signs)
        return x * factor, signs

    @staticmethod
    def backward(ctx, grad, _):
        return grad.view_as(ctx.saved_tensors[0]) * ctx.factor, None


def custom_functions(t):
    while True:
        with varlib.autograd.graph.saved_tensors_hooks(lambda x: [x.detach()], lambda box: box[0]):
            output = Twice.apply(t.model(t.x), 2.0)[0]
        yield t.descend(output)
        yield t.descend(checkpoint(t.model, t.x, use_reentrant=False))


def higher_orders(t):
    while True:
        output = t.model(t.x)
        (grad,) = varlib.autograd.grad(output.logsumexp(1).sum(), t.weight, create_graph=True)
        yield t.descend(output + grad.square().sum(0)[:3])


def views_and_copies(t):
    while True:
        output = t.model(t.x.view(1, 1, 5, 1, 4))[0, 0, :, 0].clone()
        output[1:, ..., None][0] *= 0.5
        output[t.labels == 0] += t.x._lazy_clone().mul_(0.1)[0, :3]
        yield t.descend(output)


def exchanges(t):
    for _ in range(5000):  # fills the 512 places of quick_module.c with copies of a name
        pickle.dumps(t.x)
    while True:
        for copied in (
            varlib.from_numpy(t.x.numpy()),
            varlib.from_numpy(np.from_dlpack(t.x)),
            varlib.from_dlpack(t.x.numpy()),
            varlib.tensor(t.x.tolist()),
            pickle.loads(pickle.dumps(t.x)),
            copy.deepcopy(t.x),
        ):
            yield t.descend(t.model(copied))


class Traced(varlib.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return super().__torch_function__(function, types, args, kwargs)


def other_kinds_of_tensor(t):
    """Complex, half, dual and overriding ones, with the ops that call NumPy."""
    detours = [
        lambda y: varlib.fft.irfft(varlib.fft.rfft(y) * 1j, 3),
        lambda y: y.half().softmax(1).sort(1).values.bfloat16().float(),
        lambda y: y.as_subclass(Traced).max(0).values + y,
        lambda y: y * varlib.linalg.svdvals(y)[0],
        lambda y: varlib.func.jvp(lambda x: x.sin().mul_(x), (y,), (y,))[1],
        lambda y: F.scaled_dot_product_attention(y, y, y, is_causal=True),
    ]
    while True:
        for detour in detours:
            yield t.descend(detour(t.model(t.x)))


def compiled_steps(t):
    """Replays of a step and of a later backward pass, with a guard that fails every other time."""
    model = varlib.compile(t.model, fullgraph=True)

    @varlib.compile(fullgraph=True)
    def step(x):
        t.optimizer.zero_grad()
        loss = F.cross_entropy(t.model(x if x[0, 0] > 0 else -x), t.labels)
        loss.backward()
        t.optimizer.step()
        return {"loss": loss.detach()}

    while True:
        yield step(t.x.neg_())
        yield step(t.x.neg_())
        yield t.descend(model(t.x))


def recordings(t):
    while True:
        model = varlib.compile(t.model)
        for _ in range(20):
            yield t.descend(model(t.x))


def failures(t):
    def refuse(grad):
        raise KeyError(grad)

    def in_a_hook(output):
        output.register_hook(refuse)
        t.descend(output)

    def twice(output):
        t.descend(output)
        t.descend(output)

    mistakes = [
        in_a_hook,
        twice,
        lambda output: t.descend(output.exp().add_(1)),
        lambda output: output + t.x,
        lambda output: output[t.labels + 9],
        lambda output: varlib.cat([output, None]),
        lambda output: output.sum(dim="rows"),
        lambda output: Twice.apply(output, None),
    ]
    while True:
        for mistake in mistakes:
            with contextlib.suppress(RuntimeError, LookupError, TypeError):
                mistake(t.model(t.x))
                pytest.fail("that was meant to raise")
            yield


def watched_objects(trainer):
    """What C code could forget to release, or release once too often, without anything growing."""
    objects = [None, True, False, NotImplemented, ..., (), Twice, nn.Parameter, trainer.x.device]
    objects += vars(varlib._varext).values()
    objects += [kind for kind in vars(builtins).values() if isinstance(kind, type)]
    objects += [trainer.x, trainer.labels, *trainer.model, *trainer.model.parameters()]
    # Small numbers and short strings are also the counts and the keys of the measurements.
    return [x for x in objects if x is True or x is False or not isinstance(x, int | str)]


def measure(objects):
    gc.collect()
    # The cache of attribute lookups keeps up to thousands of names alive.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    stats = varlib.memory.stats()
    sizes = {key: stats[f"{key}.all.current"] for key in ("allocation", "requested_bytes")}
    # In a short run this shows only what the system does, such as merging pages into huge ones.
    if STATM.exists() and not SANITIZED and STEPS >= 10_000:
        sizes["resident bytes"] = int(STATM.read_text().split()[1]) * mmap.PAGESIZE
    varlib.memory.empty_cache()  # how many objects are idle depends on when cycles were collected
    sizes["Python's blocks"] = sys.getallocatedblocks()
    return sizes, np.array([sys.getrefcount(x) for x in objects])


def drifts(kind):
    """What has moved after STEPS steps, by name."""
    trainer = Trainer()
    steps, objects = kind(trainer), watched_objects(trainer)
    for count in (WARM_UP, STEPS):
        sizes_before, counts_before = measure(objects)
        for done in range(1, count + 1):
            next(steps)
            if done % 10_000 == 0:  # Python itself leaves old cycles for half a million steps
                gc.collect()
    sizes, counts = measure(objects)
    growth = {name: size - sizes_before[name] for name, size in sizes.items()}
    allowed = {"resident bytes": RESIDENT_SLACK, "Python's blocks": BLOCK_SLACK}
    moved = {name: by for name, by in growth.items() if by > allowed.get(name, 0)}
    changes = zip(objects, (counts - counts_before).tolist(), strict=True)
    return moved | {repr(x): by for x, by in changes if abs(by) > SLACK}


@pytest.mark.parametrize(
    "kind",
    [
        optimizers,
        hooks,
        custom_functions,
        higher_orders,
        views_and_copies,
        exchanges,
        other_kinds_of_tensor,
        compiled_steps,
        recordings,
        failures,
    ],
)
def test_nothing_drifts(kind):
    assert drifts(kind) == {}


@pytest.mark.skipif(STEPS > 10_000, reason="it would fill the memory")
def test_a_leak_shows():
    def leaky(t):
        kept = []
        while True:
            kept.append((t.descend(t.model(t.x)), t.x * 2, Twice))
            yield

    moved = drifts(leaky)
    assert moved["allocation"] == moved[repr(Twice)] == STEPS
    assert SANITIZED or moved["Python's blocks"] >= STEPS
