"""What all optimizers share: groups, state dicts, pickling, hooks and subclassing."""

import copy
import pickle

import pytest
from support import run_python
from variable.helpers import constant, leaf

import varlib
from optim.cases import FULLEST, rosenbrock
from varlib import optim
from varlib.optim.optimizer import register_optimizer_step_pre_hook, required


def descend(optimizer, steps):
    (x,) = optimizer.param_groups[0]["params"]

    def closure():
        optimizer.zero_grad()
        loss = rosenbrock(x) / 100
        loss.backward()
        return loss

    with varlib.no_grad():  # the closure records all the same
        return [optimizer.step(closure).item() for _ in range(steps)]


def test_optim_loads_on_first_use_and_without_numpy():
    code = """
        import sys, varlib
        print("varlib.optim" in sys.modules, varlib.optim.Adam.__name__, "numpy" in sys.modules)
    """
    assert run_python(code).split() == ["False", "Adam", "False"]


def test_groups_take_the_defaults_that_they_lack():
    a, b, c = leaf([1.0]), leaf([2.0]), leaf([3.0])
    given = {"params": iter([a]), "lr": 0.5, "label": "first"}
    optimizer = optim.SGD([given, {"params": b}], lr=0.1, momentum=0.9)
    optimizer.add_param_group({"params": (c,), "momentum": 0})
    assert optimizer.param_groups[0] is given
    summary = [(g["params"][0].item(), g["lr"], g["momentum"]) for g in optimizer.param_groups]
    assert summary == [(1, 0.5, 0.9), (2, 0.1, 0.9), (3, 0.1, 0)]
    assert "Parameter Group 2\n    dampening: 0\n" in repr(optimizer)


X = leaf([1.0])


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        (X, TypeError, "iterable"),
        ([], ValueError, "empty parameter list"),
        ([1.0], TypeError, "not float"),
        ([X * 2], ValueError, "non-leaf"),
        ([{"params": {X}}], TypeError, "set's order"),
        ([{"params": X}, X], TypeError, "must be a dict"),
        ([{"params": X}, {"params": X}], ValueError, "more than one"),
        ([("x", X), leaf([1.0])], ValueError, "names"),
        ([{"params": [("x", X)]}, {"params": leaf([1.0])}], ValueError, "named"),
        ([{"params": X, "lr": -1}], ValueError, "lr must be at least 0, but is -1"),
    ],
)
def test_bad_parameters(params, error, message):
    with pytest.raises(error, match=f"SGD: .*{message}"):
        optim.SGD(params)


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("SGD", {"nesterov": True}, ValueError),
        ("SGD", {"lr": varlib.ones(2)}, ValueError),
        ("SGD", {"lr": float("nan")}, ValueError),
        ("SGD", {"differentiable": True}, NotImplementedError),
        ("Adam", {"betas": (0.9, 1.0)}, ValueError),
        ("Adam", {"betas": (0.9,)}, ValueError),
        ("Adam", {"capturable": True}, NotImplementedError),
        ("AdamW", {"fused": True, "foreach": True}, RuntimeError),
        ("RMSprop", {"alpha": -0.1}, ValueError),
        ("Adagrad", {"lr_decay": -1}, ValueError),
        ("LBFGS", {"lr": -1}, ValueError),
        ("LBFGS", {"history_size": 0}, ValueError),
    ],
)
def test_bad_options(name, options, error):
    with pytest.raises(error, match=f"{name}: {next(iter(options))}"):
        getattr(optim, name)([X], **options)


def test_zero_grad():
    x, unused = leaf([3.0]), leaf([1.0])
    optimizer = optim.SGD([x, unused])
    (x.grad,) = varlib.autograd.grad((x**2).sum(), x, create_graph=True)
    grad = x.grad
    optimizer.zero_grad(set_to_none=False)
    assert x.grad is grad
    assert (grad.item(), grad.requires_grad, unused.grad) == (0, False, None)
    optimizer.zero_grad()
    assert x.grad is None


def reloaded(optimizer):
    x = optimizer.param_groups[0]["params"][0].detach().clone().requires_grad_()
    fresh = type(optimizer)([x])
    fresh.load_state_dict(optimizer.state_dict())
    return fresh


@pytest.mark.parametrize(
    "duplicate", [reloaded, copy.deepcopy, lambda o: pickle.loads(pickle.dumps(o))]
)
@pytest.mark.parametrize(
    ("name", "options"), [*FULLEST, ("LBFGS", {"max_iter": 3, "line_search_fn": "strong_wolfe"})]
)
def test_a_copy_carries_on_bit_for_bit_and_shares_nothing(name, options, duplicate):
    original = getattr(optim, name)([leaf([-0.5, 0.3, 0.8])], **options)
    original.register_step_post_hook(lambda *arguments: None)
    descend(original, 3)
    twin = duplicate(original)
    # As in PyTorch, loading gives their single numbers the parameter's dtype.
    tolerance = 1e-7 if duplicate is reloaded and name in ("NAdam", "ASGD") else 0
    assert descend(twin, 3) == pytest.approx(descend(original, 3), rel=tolerance, abs=0)


def test_state_dict_layout():
    a, b, c = leaf([1.0]), leaf([2.0]), leaf([3.0])
    optimizer = optim.Adam([{"params": [("a", a), ("b", b)]}, {"params": [("c", c)]}])
    c.grad = constant([1.0])
    optimizer.step()
    saved = optimizer.state_dict()
    assert {key: list(entry) for key, entry in saved["state"].items()} == {
        2: ["step", "exp_avg", "exp_avg_sq"]
    }
    groups = [(group["params"], group["param_names"]) for group in saved["param_groups"]]
    assert groups == [([0, 1], ["a", "b"]), ([2], ["c"])]


def test_loading_casts_state_and_completes_old_checkpoints():
    x = leaf([1.0])
    state = {7: {"step": 4, "exp_avg": varlib.ones(1), "exp_avg_sq": varlib.ones(1)}, "epoch": 2}
    optimizer = optim.AdamW([("x", x)])
    group = {"params": [7], "lr": 0.5, "decoupled_weight_decay": False}
    optimizer.load_state_dict({"state": state, "param_groups": [group]})
    x.grad = constant([1.0])
    optimizer.step()
    entry, (loaded,) = optimizer.state[x], optimizer.param_groups
    assert (entry["exp_avg"].dtype, entry["step"].dtype) == (varlib.float64, varlib.float32)
    assert (entry["step"].item(), optimizer.state["epoch"]) == (5, 2)
    assert (loaded["lr"], loaded["param_names"], loaded["decoupled_weight_decay"]) == (
        0.5,
        ["x"],
        True,
    )
    assert (state[7]["step"], group["params"]) == (4, [7])


@pytest.mark.parametrize("groups", [[], [{"params": [0, 1]}], [{"params": [0], "lr": -1}]])
def test_a_load_that_fails_changes_nothing(groups):
    optimizer = optim.Adam([leaf([1.0, 2.0])])
    descend(optimizer, 1)
    before = repr(optimizer.state_dict())
    with pytest.raises(ValueError, match=r"doesn't match|lr must be"):
        optimizer.load_state_dict({"state": {}, "param_groups": groups})
    assert repr(optimizer.state_dict()) == before


class SignDescent(optim.Optimizer):
    def __init__(self, params, lr=required):
        super().__init__(params, {"lr": lr})

    @varlib.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for p in group["params"]:
                self.state[p]["calls"] = self.state[p].get("calls", 0) + 1
                p.add_(p.grad.sign(), alpha=-group["lr"])


def test_a_subclass_of_optimizer():
    x, calls = leaf([1.0, 1.0]), []
    x.grad = constant([5.0, -5.0])
    with pytest.raises(ValueError, match="required option 'lr'"):
        SignDescent([x])
    optimizer = SignDescent([{"params": [x], "lr": 0.25}])
    optimizer.register_step_post_hook(lambda *arguments: calls.append(x.tolist()))
    optimizer.step()
    assert calls == [[0.75, 1.25]]
    assert pickle.loads(pickle.dumps(optimizer)).state_dict()["state"] == {0: {"calls": 1}}
    with pytest.raises(NotImplementedError):
        optim.Optimizer([x], {}).step()


def test_step_hooks_run_once_in_order_and_can_replace_the_arguments():
    class Clipped(optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    optimizer, calls = Clipped([leaf([1.0])]), []
    optimizer.register_step_post_hook(lambda *arguments: calls.append("after"))
    replace = optimizer.register_step_pre_hook(
        lambda o, args, kwargs: (args, {"closure": lambda: calls.append("closure") or 7})
    )
    with register_optimizer_step_pre_hook(lambda *arguments: calls.append("global")):
        assert optimizer.step() == 7
    replace.remove()
    assert optimizer.step() is None
    assert calls == ["global", "closure", "after", "after"]
    optimizer.register_step_pre_hook(lambda *arguments: 1)
    with pytest.raises(RuntimeError, match="pre-hook"):
        optimizer.step()


def test_state_dict_hooks():
    optimizer, calls = optim.SGD([leaf([1.0])]), []
    optimizer.register_state_dict_pre_hook(lambda o: calls.append("second"))
    optimizer.register_state_dict_pre_hook(lambda o: calls.append("first"), prepend=True)
    optimizer.register_state_dict_post_hook(lambda o, saved: {"wrapped": saved})
    optimizer.register_load_state_dict_pre_hook(lambda o, saved: saved["wrapped"])
    optimizer.register_load_state_dict_post_hook(lambda o: calls.append("loaded"))
    optimizer.load_state_dict(optimizer.state_dict())
    assert calls == ["first", "second", "loaded"]
