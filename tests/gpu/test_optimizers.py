"""Optimizers, and the rest of a training loop, with parameters on a device."""

import copy
import io
import pickle

import pytest

import varlib
from varlib import nn, optim

from .extent import TAKES_ALL

pytestmark = pytest.mark.usefixtures("nvrtc")

DTYPES = [varlib.float32, varlib.float64] if TAKES_ALL else [varlib.float32]
RULES = [
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "maximize": True}),
    (optim.Adam, {"weight_decay": 0.1}),
    (optim.AdamW, {"amsgrad": True}),
    (optim.RMSprop, {}),
    (optim.RMSprop, {"momentum": 0.5, "centered": True}),
    (optim.Adagrad, {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    (optim.Adadelta, {}),
    (optim.Adamax, {}),
    (optim.NAdam, {}),
    (optim.RAdam, {}),
    (optim.Rprop, {}),
    (optim.ASGD, {"t0": 1}),
]


def train(make_optimizer, starts, device, steps=3):
    """The parameters after some steps along made-up gradients. The first misses the first step."""
    parameters = [start.to(device).clone().requires_grad_() for start in starts]
    optimizer, source = make_optimizer(parameters), varlib.Generator().manual_seed(0)
    for step in range(steps):
        for p in parameters[step == 0 :]:
            p.grad = varlib.randn(p.shape, dtype=p.dtype, generator=source).to(device)
        optimizer.step()
    return [p.tolist() for p in parameters]


@pytest.mark.usefixtures("either_allocator")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("kind", "options"), RULES)
def test_steps_match_the_cpu_bit_for_bit(kind, options, dtype):
    varlib.manual_seed(0)
    starts = [varlib.randn(size, dtype=dtype) for size in (3, (), 0, 257, 1024, 1025, *[2] * 30)]
    starts.insert(3, varlib.randn(3, 4, dtype=dtype).T)

    def make(parameters):
        groups = [{"params": parameters[:-2]}, {"params": parameters[-2:], "lr": 0.5}]
        return kind(groups, lr=0.1, **options)

    assert train(make, starts, "cuda") == train(make, starts, "cpu")


@pytest.mark.filterwarnings("ignore:.*duplicate parameters")
@pytest.mark.usefixtures("either_allocator")
def test_parameters_that_share_memory_are_updated_in_turn():
    def run(device):
        whole = varlib.arange(8.0).to(device)
        a, b, c = whole[:5].detach(), whole[2:].detach(), varlib.ones(5, device=device)
        a.grad, b.grad, c.grad = varlib.ones_like(a), varlib.ones_like(b), whole[3:]
        optim.SGD([c, a, b, a], lr=0.5, weight_decay=0.5).step()
        return whole.tolist(), c.tolist()

    assert run("cuda") == run("cpu")


@pytest.mark.filterwarnings("ignore:.*duplicate parameters")
def test_a_parameter_listed_twice_counts_two_steps():
    def make(parameters):
        return optim.Adam([*parameters, *parameters], lr=0.1)

    starts = [varlib.ones(3), varlib.ones(2)]
    assert train(make, starts, "cuda") == train(make, starts, "cpu")


def test_one_optimizer_serves_several_devices(two_gpus):
    parameters = [varlib.ones(2, device=device) for device in ("cuda:0", "cpu", "cuda:1", "cuda:0")]
    for p in parameters:
        p.grad = varlib.ones_like(p)
    optim.SGD(parameters, lr=0.25).step()
    assert [p.tolist() for p in parameters] == [[0.75, 0.75]] * 4


def test_a_lazy_copy_keeps_its_values_through_a_step():
    p = varlib.ones(4, device="cuda")
    p.grad, before = varlib.ones_like(p), p._lazy_clone()
    optim.SGD([p], lr=0.25).step()
    assert (p.tolist(), before.tolist()) == ([0.75] * 4, [1] * 4)


def stepped(device="cuda"):
    varlib.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)).to(device)
    optimizer = optim.Adam(model.parameters())
    take_step(model, optimizer)
    return model, optimizer


def take_step(model, optimizer):
    for p in model.parameters():
        p.grad = p.detach() + 1
    optimizer.step()


def values(model):
    return {name: x.tolist() for name, x in model.state_dict().items()}


def test_a_step_is_one_launch_and_nothing_waits(sim):
    model, optimizer = stepped()
    before = sim.counts()
    optimizer.step()
    assert (sim.counts() - before)[:2] == (1, 0)
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    nn.utils.clip_grad_value_(model.parameters(), 0.1)
    optimizer.zero_grad(set_to_none=False)
    optimizer.zero_grad()
    take_step(model, optim.Adagrad(model.parameters()))
    used = sim.counts() - before
    assert (used.waits, used.host_to_device, used.device_to_host) == (0, 0, 0)


def test_clipping_matches_the_cpu_with_gradients_on_several_devices():
    def clipped(*devices):
        parameters = [varlib.zeros(2, device=device) for device in devices]
        for p, gradient in zip(parameters, ([3.0, 4.0], [0.0, 12.0]), strict=True):
            p.grad = varlib.tensor(gradient, device=p.device)
        total = nn.utils.clip_grad_norm_(parameters, 1.0)
        assert total.device == parameters[0].device
        return [total.item(), *parameters[0].grad.tolist(), *parameters[1].grad.tolist()]

    for devices in [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")]:
        assert clipped(*devices) == pytest.approx(clipped("cpu", "cpu"))


def through_a_file(model, optimizer, map_location):
    file = io.BytesIO()
    varlib.save([model.state_dict(), optimizer.state_dict()], file)
    weights, state = varlib.load(io.BytesIO(file.getvalue()), map_location=map_location)
    assert weights["0.weight"].is_cuda == (map_location != "cpu")
    model, optimizer = stepped()
    take_step(model, optimizer)
    model.load_state_dict(weights)
    optimizer.load_state_dict(state)
    return model, optimizer


@pytest.mark.parametrize(
    "restore",
    [
        lambda *pair: through_a_file(*pair, None),
        lambda *pair: through_a_file(*pair, "cpu"),
        lambda *pair: through_a_file(*pair, "cuda"),
        lambda *pair: pickle.loads(pickle.dumps(pair)),
        lambda *pair: copy.deepcopy(pair),
    ],
)
def test_a_restored_run_goes_on_alike_with_its_counts_on_the_host(restore):
    original = stepped()
    model, optimizer = restore(*original)
    for entry in optimizer.state.values():
        assert (entry["step"].is_cuda, entry["exp_avg"].is_cuda) == (False, True)
    take_step(*original)
    take_step(model, optimizer)
    assert values(model) == values(original[0])


def test_moving_a_model_and_all_of_its_state_by_hand():
    (model, optimizer), expected = stepped("cpu"), stepped("cpu")
    weight = model[0].weight
    old_graph = weight * 2
    assert model.cuda() is model
    assert model[0].weight is weight
    assert (weight.is_cuda, weight.grad.is_cuda, model[1].running_mean.is_cuda) == (True,) * 3
    with pytest.raises(RuntimeError, match=r"exp_avg.* on cpu.* on cuda:0"):
        optimizer.step()
    for entry in optimizer.state.values():
        entry.update({key: value.cuda() for key, value in entry.items()})
    take_step(model, optimizer)
    take_step(*expected)
    assert values(model) == values(expected[0])
    assert not optimizer.state[weight]["step"].is_cuda
    weight.grad = None
    (weight.sum() + old_graph.sum()).backward()
    assert (weight.grad.is_cuda, weight.grad.tolist()) == (True, [[3, 3]] * 3)


def test_a_kernel_that_cannot_be_loaded_changes_nothing(two_gpus, sim):
    p = varlib.ones(2, dtype=varlib.float64, device="cuda:1")
    p.grad = varlib.ones_like(p)
    optimizer = optim.Adagrad([p])
    with sim.failing("cuModuleLoadData", 999), pytest.raises(RuntimeError, match="cuModuleLoad"):
        optimizer.step()
    assert (p.tolist(), optimizer.state[p]["step"].item()) == ([1, 1], 0)


def test_lbfgs_minimizes_on_the_device():
    x = varlib.zeros(3, device="cuda", requires_grad=True)
    target = varlib.tensor([1.0, -2.0, 3.0], device="cuda")
    optimizer = optim.LBFGS([x], line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        value = ((x - target) * (x - target) * target * target).sum()
        value.backward()
        return value

    optimizer.step(loss)
    assert x.tolist() == pytest.approx([1, -2, 3], abs=1e-3)


def test_a_step_that_is_not_launched_is_not_counted(any_sim):
    parameters = [varlib.ones(3, device="cuda", requires_grad=True) for _ in range(2)]
    optimizer = varlib.optim.Adam(parameters)
    sum(parameters).sum().backward()
    optimizer.step()
    with any_sim.failing("cuLaunchKernel", 999), pytest.raises(RuntimeError, match="CUDA"):
        optimizer.step()
    assert [optimizer.state[p]["step"].item() for p in parameters] == [1, 1]
