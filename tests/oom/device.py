"""Scenarios on the simulated CUDA driver, each with the ways in which it is made to fail."""

import dataclasses
import functools

import varlib
from varlib.cuda import _compiler, _driver

from . import calls
from .injection import Driver
from .inputs import INPUTS
from .observation import describe
from .sweep import Scenario, expect

PINNING_AND_EVENTS = "cuMemHostAlloc", "cuEventCreate"
QUEUEING = "cuLaunchKernel", "cuMemcpyHtoDAsync", "cuMemcpyDtoDAsync", "cuMemsetD8Async"

TRANSFERS = [
    lambda x: (x.cpu(), x.T.cpu(), x[:, ::2].cpu().float().cuda()),
    lambda x: _scattered(x).cpu(),
    lambda x: _scattered(x).copy_(varlib.zeros(12, 3, 3, dtype=x.dtype)),
    lambda x: x.cpu().pin_memory().to(x.device, non_blocking=True),
    lambda leaf: leaf.to("cpu", non_blocking=True).shape,
    lambda lazy, array: lazy[0].copy_(varlib.from_numpy(array)),
    lambda lazy: varlib.from_dlpack(lazy[0]),
    lambda lazy: varlib.as_tensor(_Lent(lazy[0])),
    lambda lazy: _on_another_stream(lazy[0].add, 1),
    lambda lazy: _on_another_stream(lazy[0]._lazy_clone),
    lambda leaf: varlib.autograd.grad(_on_another_stream(leaf.exp).sum(), leaf),
]

# A write that the device refuses leaves its target as it was, lazy or not.
WRITES = [
    lambda lazy: lazy[0].fill_(2),
    lambda lazy: lazy[0].zero_(),
    lambda lazy: lazy[0].mul_(2),
    lambda lazy, y: lazy[0].copy_(y),
    lambda lazy, array: lazy[0].copy_(varlib.from_numpy(array)),
    lambda lazy, x: varlib.add(x, x, out=lazy[0]),
    lambda x, vector: varlib.add(x, x, out=vector),
    lambda result, leaf: result.mul_(leaf),
]


def _scattered(x):
    """In so many pieces that a transfer packs them on the device."""
    return x.view(12, 1, 1).repeat(1, 10, 10)[:, :9:3, :9:3]


class _Lent:
    def __init__(self, x):
        self.x = x

    @property
    def __cuda_array_interface__(self):
        return self.x.__cuda_array_interface__


@functools.cache
def _side_stream():
    return varlib.cuda.Stream()


def _on_another_stream(method, *args):
    stream = _side_stream()
    method.__self__.record_stream(stream)
    stream.wait_stream(varlib.cuda.current_stream())
    with varlib.cuda.stream(stream):
        result = method(*args)
    result.record_stream(varlib.cuda.current_stream())
    varlib.cuda.current_stream().wait_stream(stream)
    return result


def load_all_but_the_driver():
    """So that each child process need not."""
    _driver._bindings()
    _compiler.version()
    _compiler._files()


def _start_and_compute():
    """With the caching allocator, a new stream, and a kernel that has to be loaded."""
    varlib.cuda.set_allocator("caching")
    return _on_another_stream(varlib.ones(3, device="cuda").exp).cpu()


FIRST_USE = Scenario("the first use of a device", tuple, _start_and_compute)


def _optimizer_of_three_launches(name, steps):
    parameters = [INPUTS["x"]("cuda") for _ in range(3)]
    for parameter in parameters:
        parameter.grad = varlib.ones_like(parameter)
    groups = [{"params": [p], "lr": 0.1 * i} for i, p in enumerate(parameters, 1)]
    optimizer = calls.OPTIMIZERS[name](groups)
    for _ in range(steps):
        optimizer.step()
    return parameters, [optimizer.state.get(p) for p in parameters], optimizer


def _each_parameter_is_whole(inputs, before, after):
    """It is as it was, and so is its state, or both have taken the step."""
    parameters, _, optimizer = inputs
    for i, parameter in enumerate(parameters):
        end = before if describe(parameter) == before[0][i] else after
        expect(describe(parameter), end[0][i], f"parameter {i}")
        state = describe(optimizer.state.get(parameter))
        expect(state, end[2]["state"].get(i), f"the state of parameter {i}")


def _interrupted_steps():
    for name, steps in ("SGD", 0), ("Adam", 0), ("Adam", 1):
        prepare = functools.partial(_optimizer_of_three_launches, name, steps)
        step = Scenario(f"step {steps + 1} of {name}", prepare, lambda *inputs: inputs[2].step())
        yield dataclasses.replace(step, check_partial=_each_parameter_is_whole)


def trials(simulator, host):
    """Pairs of a scenario and an injector."""
    memory = Driver(simulator, "cuMemAlloc")
    for call in TRANSFERS:
        for injector in memory, host, *(Driver(simulator, name) for name in PINNING_AND_EVENTS):
            yield calls.scenario_of(call, "cuda"), injector
    for call in WRITES:
        for injector in memory, *(Driver(simulator, name) for name in QUEUEING):
            yield calls.scenario_of(call, "cuda"), injector
    for scenario in _interrupted_steps():
        yield scenario, Driver(simulator, "cuLaunchKernel")
