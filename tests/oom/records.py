"""Scenarios from the records of the ops: every form, two orders of derivatives, tangents and vmap.

Each record gives real cases, and complex and half ones if its op takes those.
"""

import contextlib
import functools
import zlib

from ops.cases import Case, cases, typical_cases
from ops.compare import as_tuple, tensors_in
from ops.complex_cases import complex_cases
from ops.dtypes import FLOAT32
from ops.records import OPS
from support import SEED

import varlib
from varlib.autograd import forward_ad

from .sweep import Scenario


class HalfCase(Case):
    def __repr__(self):
        return super().__repr__().replace("float32[", "float16[")

    def tensors(self):
        return [x.half() if x.dtype is varlib.float32 else x for x in super().tensors()]


def half_cases(op):
    found = cases(op, [FLOAT32]) if FLOAT32 in op.dtypes else []
    halves = [HalfCase(x.op, x.sample, x.args, x.dtype) for x in found]
    return [x for x in halves if any(array.dtype == FLOAT32 for array in x.arrays)]


def _is_inexact(x):
    return x.is_floating_point() or x.is_complex()


def _tensors(case, device, requires_grad=False):
    plain = [x.to(device) for x in case.tensors()]
    return [x.requires_grad_(requires_grad and _is_inexact(x)) for x in plain]


def _strided(case):
    orders = [(x, [*reversed(range(x.ndim))]) for x in case.tensors()]
    return [x.permute(order).contiguous().permute(order) for x, order in orders]


def _dual(x):
    return forward_ad.make_dual(x, x.cos()) if _is_inexact(x) else x


def _dual_target(case, device):
    tensors, twin = _lazy_target(case, device)
    return [*map(_dual, tensors)], twin


def _lazy_target(case, device):
    """The first write has to separate the target from its twin, which comes last."""
    twin, *others = _tensors(case, device)
    return [twin._lazy_clone(), *others], twin


def _recorded_target(case, device):
    leaf, *others = _tensors(case, device, True)
    return [leaf.clone(), *others], leaf


def _outs(case, device, make):
    tensors = _tensors(case, device)
    return tensors, [make(x) for x in as_tuple(case.run(tensors))]


def _pull_back(outputs, inputs, **options):
    outputs = [x for x in outputs if x is not None and x.requires_grad]
    seeds = [x.detach().cos().requires_grad_() for x in outputs]
    return lambda: varlib.autograd.grad(outputs, inputs, seeds, allow_unused=True, **options)


def _backward(case, device, order, **options):
    tensors = _tensors(case, device, True)
    inputs, outputs = [x for x in tensors if x.requires_grad], tensors_in(case.run(tensors))
    if order == 2:
        outputs = _pull_back(outputs, inputs, create_graph=True)()
    return _pull_back(outputs, inputs, retain_graph=True, **options), inputs, outputs


def _writes_at_once(case):
    """Whether it has an in-place form that cannot stop partway."""
    wraps = case.op.name == "fill_diagonal" and case.args[2:] == [True]
    return case.op.has("inplace") and case.starts_with_tensor and not wraps


def _forms(case, device):
    """The name of each form, what prepares its inputs, and the call."""
    op = case.op
    yield "plain", lambda: (_tensors(case, device),), case.run
    if op.strided and device == "cpu" and any(x.ndim > 1 for x in case.arrays):
        yield "strided", lambda: (_strided(case),), case.run
    if case.arrays:
        mapped = varlib.vmap(lambda tensors: case.run(tensors))
        yield "batched", lambda: ([varlib.stack([x, x]) for x in _tensors(case, device)],), mapped
    if _writes_at_once(case):
        for make in _lazy_target, _recorded_target:
            yield (
                make.__name__,
                functools.partial(make, case, device),
                lambda tensors, _: case.run(tensors, op.inplace),
            )
    if op.has("out"):
        outs = {
            "lazy": lambda x: varlib.ones_like(x)._lazy_clone(),
            "empty": lambda x: x.new_empty(0),
        }
        for name, make in outs.items():
            yield (
                f"{name} out",
                functools.partial(_outs, case, device, make),
                lambda tensors, outs: case.run_into(outs, tensors),
            )
    if op.gradient is not False:
        yield "recorded", lambda: (_tensors(case, device, True),), case.run
        passes = {"backward": (1, False), "create_graph": (1, True), "double backward": (2, False)}
        for name, (order, create_graph) in passes.items():
            prepare = functools.partial(_backward, case, device, order, create_graph=create_graph)
            yield name, prepare, lambda run, *_: run()


def _dual_forms(case, device):
    """The same, for those that need a level of forward mode."""
    op = case.op
    if op.gradient is not False:
        yield "dual", lambda: ([*map(_dual, _tensors(case, device))],), case.run
        if _writes_at_once(case):
            prepare = functools.partial(_dual_target, case, device)
            yield "dual target", prepare, lambda tensors, _: case.run(tensors, op.inplace)


def _applies(scenario):
    """Not every sample has every form: its result may not fit in place, or have no gradient."""
    try:
        with scenario.context():
            scenario.call(*scenario.prepare())
    except (RuntimeError, TypeError, ValueError, AttributeError):
        return False
    return True


def scenarios_of(case, device="cpu"):
    for forms, context in (_forms, contextlib.nullcontext), (_dual_forms, forward_ad.dual_level):
        for name, prepare, call in forms(case, device):
            scenario = Scenario(f"{case} {name}", prepare, call, context=context)
            if name == "plain" or _applies(scenario):
                yield scenario


def _lot(thing):
    return zlib.crc32(repr(thing).encode(), SEED)


def scenarios(one_in=1, samples_each=None, device="cpu"):
    """Of one record in `one_in`, with a seeded choice of its samples."""
    for op in OPS:
        if _lot(op) % one_in == 0:
            found = typical_cases(op) + complex_cases(op) + half_cases(op)
            for case in sorted(found, key=_lot)[:samples_each]:
                yield from scenarios_of(case, device)
