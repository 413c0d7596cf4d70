"""The fused steps: their arithmetic, and what they make of unusual memory and edited state."""

import gc
import sys

import numpy as np
import pytest
from variable.helpers import constant, leaf

import varlib
from optim.cases import FULLEST, OPTIMIZERS
from varlib import optim

each_rule = pytest.mark.parametrize(("name", "options"), FULLEST, ids=[n for n, _ in FULLEST])


def textbook_steps(name, o, p, grads):
    """The parameter after each gradient, by the published formulas."""
    velocity = mean = square = largest = 0
    total, size, product = o.get("initial_accumulator_value"), o["lr"], np.float32(1)
    for t, g in enumerate(grads, start=1):
        g = -g if o["maximize"] else g
        if o.get("decoupled_weight_decay"):
            p = p * (1 - o["lr"] * o["weight_decay"])
        else:
            g = g + o.get("weight_decay", 0) * p
        if name == "SGD" and o["momentum"]:
            velocity = g if t == 1 else o["momentum"] * velocity + (1 - o["dampening"]) * g
            g = g + o["momentum"] * velocity if o["nesterov"] else velocity
        elif name in ("Adam", "AdamW"):
            b1, b2 = o["betas"]
            mean, square = b1 * mean + (1 - b1) * g, b2 * square + (1 - b2) * g**2
            largest = np.maximum(largest, square) if o["amsgrad"] else square
            g = mean / (1 - b1**t) / (np.sqrt(largest / (1 - b2**t)) + o["eps"])
        elif name == "RMSprop":
            a = o["alpha"]
            mean, square = a * mean + (1 - a) * g, a * square + (1 - a) * g**2
            g = g / (np.sqrt(square - o["centered"] * mean**2) + o["eps"])
            g = velocity = o["momentum"] * velocity + g
        elif name == "Adagrad":
            total = total + g**2
            g = g / (np.sqrt(total) + o["eps"]) / (1 + (t - 1) * o["lr_decay"])
        elif name == "Adadelta":
            square = o["rho"] * square + (1 - o["rho"]) * g**2
            g = g * np.sqrt((mean + o["eps"]) / (square + o["eps"]))
            mean = o["rho"] * mean + (1 - o["rho"]) * g**2
        elif "betas" in o:
            b1, b2 = o["betas"]
            mean, square = b1 * mean + (1 - b1) * g, b2 * square + (1 - b2) * g**2
            largest = np.maximum(b2 * largest, abs(g) + o["eps"])
            if name == "NAdam":
                mu, next_mu = (b1 * (1 - 0.96 ** (k * o["momentum_decay"]) / 2) for k in (t, t + 1))
                so_far = float(product := product * np.float32(mu))
                g = next_mu * mean / (1 - so_far * next_mu) + (1 - mu) * g / (1 - so_far)
                g = g / (np.sqrt(square / (1 - b2**t)) + o["eps"])
            else:
                g = mean / (1 - b1**t) / (largest if name == "Adamax" else 1)
            limit = 2 / (1 - b2) - 1
            if name == "RAdam" and (rho := limit - 2 * t * b2**t / (1 - b2**t)) > 5:
                r = (rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho)
                g = g * np.sqrt(r * (1 - b2**t)) / (np.sqrt(square) + o["eps"])
        elif name == "Rprop":
            agreement = g * velocity
            factor = np.select([agreement < 0, agreement > 0], o["etas"], 1)
            size, velocity = np.clip(size * factor, *o["step_sizes"]), np.where(agreement < 0, 0, g)
            g = np.sign(velocity) * size / o["lr"]
        elif name == "ASGD":
            eta = float(np.float32(o["lr"] / (1 + o["lambd"] * o["lr"] * (t - 1)) ** o["alpha"]))
            g = (g + o["lambd"] * p) * eta / o["lr"]
        p = p - o["lr"] * g
        yield p


def stepped(name, options, params, steps=1):
    optimizer = getattr(optim, name)(params, **options)
    for _ in range(steps):
        for p in params:
            p.grad = p.detach().sin()
        optimizer.step()
    return optimizer


def snapshot(optimizer):
    params = [p for group in optimizer.param_groups for p in group["params"]]
    state = [
        v for entry in optimizer.state.values() if isinstance(entry, dict) for v in entry.values()
    ]
    return [(x.tolist(), x._version) for x in params + state if isinstance(x, varlib.Variable)]


@pytest.fixture(params=varlib._varext._cpu_targets())
def cpu_target(request):
    previous = varlib._varext._set_cpu_target(request.param)
    yield
    varlib._varext._set_cpu_target(previous)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
def test_formulas(dtype, tolerance, cpu_target):
    start, *grads = np.random.default_rng(0).normal(size=(7, 19)).astype(dtype)
    for name, options in OPTIMIZERS:
        p = varlib.tensor(start, requires_grad=True)
        optimizer = getattr(optim, name)([p], **options)
        expected = textbook_steps(name, optimizer.defaults, start, grads)
        for grad, wanted in zip(grads, expected, strict=True):
            p.grad = varlib.tensor(grad)
            optimizer.step()
            np.testing.assert_allclose(
                p.tolist(), wanted, tolerance, tolerance, err_msg=f"{name} {options}"
            )
            assert p.grad.tolist() == grad.tolist()


@pytest.mark.parametrize(("name", "options"), [*FULLEST, ("LBFGS", {"max_iter": 3})])
def test_a_complex_parameter_steps_as_its_two_parts_do(name, options):
    parts = leaf([[0.5, -1.0], [2.0, 0.3]])
    whole = varlib.view_as_complex(parts.detach().clone()).requires_grad_()
    options = options | {"initial_accumulator_value": 0.5} if name == "Adagrad" else options
    for p in parts, whole:
        optimizer = getattr(optim, name)([p], **options)

        def closure(p=p):
            p.grad = None
            loss = (varlib.view_as_real(p) if p.is_complex() else p).pow(4).sum()
            loss.backward()
            return loss.item()

        for _ in range(3):
            optimizer.step(closure)
    assert varlib.view_as_real(whole).tolist() == parts.tolist() != [[0.5, -1.0], [2.0, 0.3]]


def test_infinite_parameters_stay_infinite_and_nan_reaches_the_maximum():
    p = leaf([-np.inf, 1.0])
    p.grad = constant([0.0, np.nan])
    optimizer = optim.Adam([p], amsgrad=True)
    optimizer.step()
    assert p[0].item() == -np.inf
    assert np.isnan(optimizer.state[p]["max_exp_avg_sq"][1].item())


@each_rule
def test_strides_change_nothing(name, options):
    whole = varlib.arange(1.0, 25, dtype=varlib.float64).view(4, 6)
    untouched = whole[:, 1::2].tolist()
    strided = whole[:, ::2].T
    plain = strided.contiguous()
    optimizers = [stepped(name, options, [p]) for p in (strided, plain)]
    # Buffers that interleave in one storage, and a gradient with a single element.
    state = optimizers[0].state[strided]
    keys = [key for key in state if state[key].ndim]
    state.update(zip(keys, varlib.stack([state[key] for key in keys], -1).unbind(-1), strict=True))
    strided.grad, plain.grad = constant(0.5).expand(3, 4), varlib.full_like(plain, 0.5)
    for optimizer in optimizers:
        optimizer.step()
    assert strided.tolist() == plain.tolist()
    assert all(state[key].tolist() == optimizers[1].state[plain][key].tolist() for key in state)
    assert whole[:, 1::2].tolist() == untouched


@each_rule
@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_a_gradient_may_overlap_its_parameter(name, options, shift):
    memory = varlib.linspace(1, 2, 42, dtype=varlib.float64)
    p, apart = memory[1:41], memory[1:41].clone()
    p.grad = memory[1 + shift : 41 + shift]
    apart.grad = p.grad.clone()
    getattr(optim, name)([apart, p], **options).step()
    assert p.tolist() == apart.tolist()


def test_a_gradient_may_be_the_momentum_buffer():
    p = leaf([1.0])
    optimizer = optim.SGD([p], lr=1, momentum=0.5, nesterov=True)
    optimizer.state[p]["momentum_buffer"] = p.grad = constant([2.0])
    optimizer.step()
    assert (p.grad.item(), p.item()) == (3.0, 1 - (2 + 0.5 * 3))


@each_rule
def test_lazy_copies_and_read_only_memory_are_left_alone(name, options):
    array = np.ones(5)
    array.flags.writeable = False
    p = varlib.from_numpy(array)
    optimizer = stepped(name, options, [p])
    written = [p, *optimizer.state[p].values()]
    copies, before = [varlib._lazy_clone(x) for x in written], [x.tolist() for x in written]
    versions = [x._version for x in written]
    optimizer.step()
    assert [x.tolist() for x in copies] == before
    assert p.tolist() != before[0]
    assert [x._version for x in written] == [version + 1 for version in versions]
    assert array.tolist() == [1] * 5


def test_backward_notices_a_step_since_the_forward_pass():
    p = leaf([1.0])
    loss = (p * p).sum()
    stepped("SGD", {}, [p])
    with pytest.raises(RuntimeError, match=r"in-?place"):
        loss.backward()


@each_rule
def test_many_parameters_of_all_kinds(name, options):
    idle, empty, meta = leaf([1.0]), leaf([]), varlib.empty(3, device="meta")
    many, alone = [leaf(float(i)) for i in range(70)], leaf(69.0)
    optimizer = stepped(name, options, [empty, meta, *many], steps=2)
    stepped(name, options, [alone], steps=2)
    optimizer.add_param_group({"params": idle})
    assert many[-1].item() == alone.item() != 69
    optimizer.step()
    assert idle not in optimizer.state
    assert (idle.item(), idle._version) == (1, 0)
    assert all(x.is_meta == (x.ndim > 0) for x in optimizer.state[meta].values())


def test_a_parameter_listed_twice_is_updated_twice():
    twice, once = leaf([1.0]), leaf([1.0])
    with pytest.warns(UserWarning, match="duplicate"):
        optimizer = stepped("Adam", {}, [twice, twice])
    stepped("Adam", {}, [once]).step()
    assert (twice.item(), optimizer.state[twice]["step"].item()) == (once.item(), 2)


def test_options_are_read_at_every_step():
    p, lr = leaf([0.0]), varlib.tensor([1.0])
    p.grad = constant([1.0])
    optimizer = optim.SGD([p], lr=lr)
    optimizer.step()
    lr.fill_(2)
    optimizer.step()
    optimizer.param_groups[0].update(lr=np.float32(4), maximize=1)
    optimizer.step()
    assert p.item() == -1 - 2 + 4


def test_cleared_state_starts_again_in_the_same_dict():
    p = leaf([1.0])
    optimizer = stepped("Adam", {}, [p], steps=3)
    entry = optimizer.state[p]
    entry.clear()
    optimizer.step()
    assert entry["step"].item() == 1

    optimizer = optim.SGD([p], momentum=0.9, dampening=0.5)
    optimizer.state[p].update(momentum_buffer=None, note="kept")
    optimizer.step()
    assert optimizer.state[p]["momentum_buffer"].tolist() == p.grad.tolist()
    assert optimizer.state[p]["note"] == "kept"


def test_state_keeps_working_after_the_parameter_changes_dtype():
    p, reference = varlib.ones(3), leaf([1.0] * 3)
    optimizer = stepped("Adam", {"lr": 0.1}, [p])
    p.data = p.double()
    optimizer.step()
    stepped("Adam", {"lr": 0.1}, [reference]).step()
    assert p.tolist() == pytest.approx(reference.tolist(), rel=1e-6)


def set_state(**values):
    return lambda optimizer, p: optimizer.state[p].update(values)


def set_options(**values):
    return lambda optimizer, p: optimizer.param_groups[1].update(values)


def set_data(data):
    return lambda optimizer, p: setattr(p, "data", data)


DAMAGE = [
    (set_state(exp_avg=[0.0, 0.0]), TypeError, "'exp_avg' must be a Variable, not list"),
    (set_state(exp_avg=varlib.zeros(3)), RuntimeError, r"'exp_avg' is float32 \[3\]"),
    (set_state(exp_avg=varlib.zeros(2).long()), RuntimeError, "'exp_avg' is int64"),
    (set_state(exp_avg=varlib.zeros(1).expand(2)), RuntimeError, "one memory location"),
    (set_state(step=3), TypeError, "'step' must be a Variable"),
    (set_state(step=varlib.zeros(0)), RuntimeError, "'step' must be one number"),
    (lambda o, p: o.state[p].update(exp_avg=p.detach()), RuntimeError, "shares memory"),
    (lambda o, p: o.state[p].update(exp_avg=o.state[p]["exp_avg_sq"]), RuntimeError, "shares"),
    (lambda o, p: o.state[p].pop("exp_avg"), KeyError, "no 'exp_avg'"),
    (lambda o, p: o.state.update({p: 1}), TypeError, "must be a dict, not int"),
    (lambda o, p: o.param_groups[1].pop("eps"), KeyError, "no 'eps'"),
    (set_options(amsgrad=True), KeyError, "no 'max_exp_avg_sq'"),
    (set_options(lr="fast"), TypeError, "'lr' must be a number, not str"),
    (set_options(betas=0.9), ValueError, "two numbers"),
    (set_options(betas=[0.9]), ValueError, "two numbers"),
    (set_options(params=[None]), TypeError, "list of Variables"),
    (set_options(params="w"), TypeError, "'params' must be a list"),
    (set_data(varlib.zeros(5)), RuntimeError, r"'grad' is float64 \[2\]"),
    (set_data(varlib.zeros(1).expand(2)), RuntimeError, "one memory location"),
    (set_data(varlib.zeros(2).long()), RuntimeError, "must be floating point"),
]


@pytest.mark.parametrize(("damage", "error", "message"), DAMAGE)
def test_a_step_that_fails_changes_nothing(damage, error, message):
    first, fresh, last = leaf([1.0]), leaf([2.0]), constant([3.0, 4.0])
    optimizer = optim.Adam([{"params": [first, fresh]}, {"params": [last]}])
    first.grad, last.grad = constant([1.0]), constant([1.0, 1.0])
    optimizer.step()
    fresh.grad = constant([1.0])
    damage(optimizer, last)
    before, references = snapshot(optimizer), sys.getrefcount(first)
    with pytest.raises(error, match=f"Adam.step: .*{message}"):
        optimizer.step()
    assert (snapshot(optimizer), sys.getrefcount(first)) == (before, references)
    first.data = constant([0.0, 0.0])  # which a leftover pin would refuse


@pytest.mark.parametrize("needs", ["state", "stand-in", "private copy"])
def test_running_out_of_memory_changes_nothing(needs):
    small, large = leaf([1.0]), varlib.ones(250, 250)
    optimizer = stepped("Adam", {}, [small, large])
    if needs == "state":
        del optimizer.state[large]
    elif needs == "stand-in":
        large.grad = large.grad.T
    else:
        large.backup = large.clone()
    before = snapshot(optimizer)
    gc.collect()
    varlib.memory.set_limit(varlib.memory.allocated() + 100_000)
    try:
        with pytest.raises(varlib.OutOfMemoryError):
            optimizer.step()
    finally:
        varlib.memory.set_limit(None)
    assert snapshot(optimizer) == before


def test_state_on_another_device_or_beyond_its_storage():
    p = leaf([1.0, 2.0])
    optimizer = stepped("Adagrad", {}, [p])
    optimizer.state[p]["sum"].untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage"):
        optimizer.step()
    optimizer.state[p]["sum"] = varlib.empty(2, device="meta")
    with pytest.raises(RuntimeError, match="on meta"):
        optimizer.step()


def test_code_that_runs_in_the_middle_of_a_step():
    class Rate:
        def __init__(self, action):
            self.action = action

        def __float__(self):
            self.action()
            return 1.0

    def empty_everything():
        copies.append(varlib._lazy_clone(first.detach()))
        first.grad = None
        optimizer.param_groups[1].pop("params").clear()
        optimizer.param_groups.clear()

    first, copies = leaf([1.0]), []
    first.grad = constant([1.0])
    optimizer = optim.SGD([{"params": first}, {"params": leaf([1.0])}], lr=0.5)
    optimizer.param_groups[1]["lr"] = Rate(lambda: setattr(first, "data", constant([])))
    with pytest.raises(RuntimeError):
        optimizer.step()
    optimizer.param_groups[1]["lr"] = Rate(empty_everything)
    optimizer.step()
    assert (first.item(), copies[0].item()) == (0.5, 1.0)
