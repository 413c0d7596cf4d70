"""Module: members, state dicts, conversions, hooks, copies and containers."""

import copy
import gc
import math
import pickle
import weakref
from pathlib import Path

import pytest

import varlib
from varlib import nn
from varlib.func import functional_call


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(varlib.tensor(2.0))
        self.first, self.second = nn.Linear(2, 2), nn.Linear(2, 2, bias=False)
        self.second.weight = self.first.weight
        self.register_buffer("steps", varlib.tensor(0))
        self.register_buffer("cache", varlib.zeros(2), persistent=False)
        self.note = varlib.ones(1)

    def forward(self, x, shift=0):
        return self.second(self.first(x)) * self.scale + shift


KEYS = ["scale", "steps", "first.weight", "first.bias", "second.weight"]
X = varlib.ones(1, 2)


def values(module):
    return {key: value.tolist() for key, value in module.state_dict().items()}


def test_members_are_found_once_each_and_in_order():
    net = Net()
    assert [name for name, _ in net.named_parameters()] == ["scale", "first.weight", "first.bias"]
    assert len(list(net.named_parameters(remove_duplicate=False))) == 4
    assert [name for name, _ in net.named_buffers("net")] == ["net.steps", "net.cache"]
    assert list(net.modules()) == [net, net.first, net.second]
    assert list(net.state_dict()) == KEYS
    assert net.get_parameter("second.weight") is net.get_submodule("first").weight
    with pytest.raises(AttributeError, match="Linear has no buffer 'bias'"):
        net.get_buffer("first.bias")


def test_assignment_and_deletion_keep_attributes_and_registries_together():
    net = Net()
    net.note = nn.Parameter(varlib.ones(1))
    net.steps, net.scale, net.cache = varlib.tensor(5), None, varlib.ones(2)
    net.second = nn.Parameter(varlib.ones(1))
    del net.first
    assert values(net) == {"note": [1], "second": [1], "steps": 5}
    assert (net.scale, hasattr(net, "first")) == (None, False)
    net._parameters["note"] = replacement = varlib.zeros(1)
    net._buffers.pop("steps")
    assert (net.note is replacement, hasattr(net, "steps")) == (True, False)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda net: setattr(net, "scale", varlib.ones(())), TypeError),
        (lambda net: setattr(net, "scale", nn.Tanh()), TypeError),
        (lambda net: setattr(net, "first", 3), TypeError),
        (lambda net: setattr(net, "steps", 3), TypeError),
        (lambda net: net.register_buffer("a.b", None), KeyError),
        (lambda net: net.register_parameter("forward", None), KeyError),
        (lambda net: net.add_module(1, None), TypeError),
        (lambda net: net.to(varlib.int64), TypeError),
        (lambda net: net.train("yes"), ValueError),
        (lambda net: setattr(Net.__new__(Net), "early", nn.Tanh()), AttributeError),
        (lambda net: nn.Module()(X), NotImplementedError),
    ],
)
def test_misuse_raises_and_changes_nothing(change, error):
    net = Net()
    before = values(net)
    with pytest.raises(error):
        change(net)
    assert values(net) == before


def test_a_module_is_freed_without_the_collector():
    gc.disable()
    try:
        watch = weakref.ref(Net().first.weight)
        assert watch() is None
    finally:
        gc.enable()


def test_loading_copies_or_assigns():
    net, other = Net(), Net()
    weight = net.first.weight
    assert repr(net.load_state_dict(other.state_dict())) == "<All keys matched successfully>"
    assert (values(net), net.first.weight is weight) == (values(other), True)
    with pytest.raises(RuntimeError, match="meta"):
        float(net.to("meta").scale)
    net.load_state_dict(other.state_dict(), assign=True)
    assert net.scale.requires_grad
    assert net.scale.const_data_ptr() == other.scale.const_data_ptr()


@pytest.mark.parametrize("assign", [False, True])
def test_a_failed_load_lists_every_fault_and_changes_nothing(assign):
    net, state = Net(), Net().state_dict()
    before, weight = values(net), net.first.weight
    del state["steps"]
    state |= {"first.bias": varlib.ones(3), "scale": 2.0, "cache": X, "third.weight": X}
    with pytest.raises(RuntimeError) as caught:
        net.load_state_dict(state, assign=assign)
    assert str(caught.value).split("\n\t") == [
        "Error(s) in loading state_dict for Net:",
        'Missing key(s) in state_dict: "steps".',
        'Unexpected key(s) in state_dict: "cache", "third.weight".',
        "scale must be a Variable, but the state dict has a float.",
        "size mismatch for first.bias: the state dict has shape [3], and the model has [2].",
    ]
    assert (values(net), net.first.weight is weight) == (before, True)


def test_a_lenient_load_reports_the_keys():
    net = Net()
    result = net.load_state_dict({"steps": varlib.tensor([7]), "extra": X}, strict=False)
    assert result == ([key for key in KEYS if key != "steps"], ["extra"])
    assert net.steps.item() == 7


def test_extra_state_and_state_dict_hooks():
    class Counter(nn.Module):
        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            self.count = state

    net = nn.Sequential(Counter())
    net.register_state_dict_pre_hook(lambda *_: setattr(net[0], "count", 3))
    net.register_state_dict_post_hook(lambda _, state, *__: state.update(old=1, stray=2))
    net.register_load_state_dict_pre_hook(lambda _, state, *__: state.pop("old"))
    net.register_load_state_dict_post_hook(lambda _, keys: keys.unexpected_keys.remove("stray"))
    state = net.state_dict()
    assert state == {"0._extra_state": 3, "old": 1, "stray": 2}
    net.load_state_dict(state | {"0._extra_state": 4})
    assert net[0].count == 4


def test_conversion_keeps_parameters_and_integer_buffers():
    net = Net()
    net(X).sum().backward()
    weight = net.first.weight
    assert net.double().second.weight is weight
    assert {weight.dtype, weight.grad.dtype, net.cache.dtype} == {varlib.float64}
    assert (net.steps.dtype, net.note.dtype) == (varlib.int64, varlib.float32)
    assert net.to("cpu").scale.dtype == varlib.float64
    assert net.to(X)(X).dtype == varlib.float32
    assert not net.to(device="meta").to_empty(device="cpu").cache.is_meta


def test_modes_gradients_and_apply():
    net, visited = Net().eval(), []
    assert net.apply(lambda m: visited.append((type(m), m.training))) is net
    assert visited == [(nn.Linear, False), (nn.Linear, False), (Net, False)]
    net(X).sum().backward(create_graph=True)
    net.zero_grad(set_to_none=False)
    assert all(not p.grad.any() and not p.grad.requires_grad for p in net.parameters())
    net.zero_grad()
    assert net.scale.grad is None
    assert not net.requires_grad_(False)(X).requires_grad


def test_forward_hooks_run_in_order_and_can_be_removed():
    layer = nn.Identity()
    handles = [
        layer.register_forward_pre_hook(lambda _, args: args[0] + "a"),
        layer.register_forward_hook(lambda _, args, out: out + "c"),
        layer.register_forward_hook(
            lambda _, args, kw, out: out + "b", prepend=True, with_kwargs=True
        ),
    ]
    assert layer("") == "abc"
    for handle in handles:
        handle.remove()
    layer.register_forward_pre_hook(lambda *_: ((), {"input": "k"}), with_kwargs=True)
    assert (layer(""), nn.Identity()("")) == ("k", "")


def test_only_always_call_hooks_run_after_a_failure():
    layer, seen = nn.Linear(3, 1), []
    layer.register_forward_hook(lambda *_: seen.append("usual"))
    layer.register_forward_hook(lambda _, args, out: seen.append(out), always_call=True)
    with pytest.raises(RuntimeError):
        layer(X)
    assert seen == [None]


def test_backward_hooks_see_and_replace_gradients():
    net, seen = Net(), []
    x = varlib.ones(1, 2, requires_grad=True)
    (plain,) = varlib.autograd.grad(net(x).sum(), x)
    net.register_full_backward_pre_hook(lambda _, outs: (outs[0] * 2,))
    net.register_full_backward_hook(lambda _, ins, outs: seen.append((ins[1], outs[0].tolist())))
    handle = net.register_full_backward_hook(lambda _, ins, outs: (-ins[0], None))
    net(x, 1).sum().backward()
    assert varlib.equal(x.grad, -2 * plain)
    handle.remove()
    with pytest.warns(UserWarning, match="no input requires grad"):
        net(X, 1).sum().backward()
    assert seen == [(None, [[2, 2]])] * 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_is_independent_and_keeps_ties(duplicate):
    net = Net()
    twin, before = duplicate(net), values(net)
    assert (values(twin), twin.first.weight is twin.second.weight) == (before, True)
    nn.init.zeros_(twin.first.weight)
    twin._parameters["scale"] = None
    assert (values(net), twin.scale) == (before, None)


def test_a_deep_copy_costs_no_buffer_until_it_is_written():
    layer = nn.Linear(300, 300)
    before = varlib.memory.stats()["allocation.all.allocated"]
    twin = copy.deepcopy(layer)
    assert varlib.memory.stats()["allocation.all.allocated"] == before
    assert twin.weight.const_data_ptr() == layer.weight.const_data_ptr()


def test_functional_call_substitutes_tied_members_and_restores_them():
    net = Net()
    before, weight = values(net), varlib.eye(2, requires_grad=True)
    given = [{"first.weight": weight * 3}, {"first.bias": None, "unknown": X}]
    result = functional_call(net, given, X, {"shift": 1})
    result.sum().backward()
    assert (result.tolist(), weight.grad.tolist()) == ([[19, 19]], [[36, 36], [36, 36]])
    with pytest.raises(RuntimeError):
        functional_call(net, {"first.weight": varlib.ones(5, 5)}, X)
    with pytest.raises(ValueError, match="tied"):
        functional_call(net, {"first.weight": weight, "second.weight": weight * 1}, X)
    with pytest.raises(RuntimeError, match=r"missing keys \['scale'"):
        functional_call(net, {}, X, strict=True)
    assert (values(net), net.first.weight.grad) == (before, None)


def test_repr_nests_and_folds_repeats():
    net = nn.ModuleDict({"blocks": nn.ModuleList([nn.Tanh(), nn.Tanh(), nn.Linear(1, 2)])})
    assert repr(net).splitlines() == [
        "ModuleDict(",
        "  (blocks): ModuleList(",
        "    (0-1): 2 x Tanh()",
        "    (2): Linear(in_features=1, out_features=2, bias=True)",
        "  )",
        ")",
    ]


@pytest.mark.parametrize("make", [nn.ModuleList, lambda modules: nn.Sequential(*modules)])
def test_sequences_of_modules_act_as_lists(make):
    a, b, c, d = (nn.Linear(1, 1, bias=False) for _ in range(4))
    modules = make([a, b])
    modules += [c]
    modules.insert(-1, d)
    assert modules.pop(0) is a
    modules[-1] = a
    assert (list(modules), list(modules[1:])) == ([b, d, a], [d, a])
    assert list(modules.state_dict()) == ["0.weight", "1.weight", "2.weight"]
    with pytest.raises(IndexError):
        modules[3]
    with pytest.raises(TypeError):
        modules.insert(0, varlib.tanh)
    assert list(modules) == [b, d, a]


def test_containers_of_parameters_wrap_plain_variables():
    listed = nn.ParameterList([X]).append("text").extend([nn.Parameter(X)])
    named = nn.ParameterDict({"b": X, "a": X})
    named["c"] = named.pop("a")
    assert (list(listed.state_dict()), listed[-2], len(listed[1:])) == (["0", "2"], "text", 2)
    assert (list(named), named.b is named["b"], named.get("a")) == (["b", "c"], True, None)
    assert all(isinstance(p, nn.Parameter) for p in [*listed.parameters(), *named.values()])


def test_a_model_pickled_by_the_first_release_still_loads_and_trains():
    """Such a pickle names classes by their modules, and holds their attributes."""
    sample = Path(__file__).parents[1] / "data" / "v1_model.pickle"
    model, optimizer, scheduler = pickle.loads(sample.read_bytes())
    assert model.eval()(X).item() == pytest.approx(math.tanh(3 / math.sqrt(1 + 1e-5)))
    model(X).backward()
    optimizer.step()
    scheduler.step()
    assert model[0].bias.item() == pytest.approx(0.5)
    assert scheduler.get_last_lr() == [pytest.approx(0.05)]


class Wrapper(nn.Module):
    __slots__ = ("label",)

    def __init__(self, module):
        super().__init__()
        self.module, self.label = module, "wrapped"

    def __getattr__(self, name):
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("module"), name)


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy])
def test_a_subclass_may_delegate_attributes_and_have_slots(copied):
    twin = copied(Wrapper(nn.Linear(2, 3)))
    assert (twin.in_features, twin.label) == (2, "wrapped")
    assert list(twin.state_dict()) == ["module.weight", "module.bias"]


def test_editing_the_state_leaves_the_module_whole():
    net = Net()
    del net.__getstate__()["note"]
    assert net.note.tolist() == [1]


def test_assigning_a_registry_replaces_the_attributes():
    net, layer = Net(), nn.Tanh()
    net._modules = {"first": layer}
    assert (net.first, hasattr(net, "second")) == (layer, False)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", varlib.tensor(0))
        self.gain = varlib.tensor(1.0)

    def forward(self, x):
        self.calls = self.calls + 1
        return x * self.gain


def test_functional_call_substitutes_plain_attributes_and_hands_back_assignments():
    net, gain = nn.Sequential(Counting()), varlib.tensor(3.0, requires_grad=True)
    given = {"0.gain": gain, "0.calls": varlib.tensor(5), "1.gain": gain}
    functional_call(net, given, varlib.tensor(2.0)).backward()
    assert (gain.grad.item(), given["0.calls"].item()) == (2, 6)
    assert (net[0].gain.item(), net[0].calls.item(), list(net.state_dict())) == (1, 0, ["0.calls"])


def test_a_call_passes_any_arguments_to_whichever_forward_the_module_has_now():
    class Echo(nn.Module):
        def forward(self, *args, **kwargs):
            return args, kwargs

    echo = Echo()
    for count in (0, 1, 7, 8, 20):
        assert echo(*range(count)) == (tuple(range(count)), {})
    assert echo(1, self_=2) == ((1,), {"self_": 2})
    net = nn.Sequential(echo)
    assert net(1) == ((1,), {})
    echo.forward = lambda x: x + 1
    assert (echo(1), net(1)) == (2, 2)
    echo.register_forward_hook(lambda module, args, result: result * 10)
    assert (echo(1), net(1)) == (20, 20)
    Echo.__call__ = lambda self, x: -nn.Module.__call__(self, x)
    assert (echo(1), net(1)) == (-20, -20)


def test_a_sequential_that_changes_or_contains_itself_raises():
    net = nn.Sequential(nn.Identity())
    net[0].forward = lambda x: net.append(nn.Identity())
    with pytest.raises(RuntimeError, match="added or removed"):
        net(1)
    net[0] = net
    with pytest.raises(RecursionError):
        net(1)
    with pytest.raises(RecursionError):
        varlib.func.functional_call(net, {}, 1)
    assert list(net.parameters()) == []
    looping = nn.Module()
    vars(looping)["forward"] = looping
    with pytest.raises(RecursionError):
        looping()


def test_listing_parameters_follows_overridden_walks():
    class Sealed(nn.Sequential):
        def named_modules(self, memo=None, prefix="", remove_duplicate=True):
            yield prefix, self

    class Frozen(nn.Linear):
        def named_parameters(self, prefix="", recurse=True):
            yield "bias", self.bias

    net = nn.Sequential(nn.Linear(1, 1, bias=False), Sealed(nn.Linear(1, 1)))
    assert [name for name, _ in net.named_parameters("net")] == ["net.0.weight"]
    assert len(list(net.parameters())) == 1
    assert [p.shape for p in Frozen(2, 3).parameters()] == [(3,)]


def by_copy(net):
    return copy.copy(net)


def by_assigning_the_dict(net):
    twin = object.__new__(type(net))
    twin.__dict__ = net.__dict__.copy()
    return twin


def by_assigning_registries(net):
    twin = nn.BatchNorm1d(1)
    twin._parameters, twin._buffers = net._parameters, net._buffers
    return twin


@pytest.mark.parametrize("share", [by_copy, by_assigning_the_dict, by_assigning_registries])
def test_modules_that_share_registries_see_each_others_changes(share):
    net = nn.BatchNorm1d(1)
    twin = share(net)
    net.weight, twin.bias = (nn.Parameter(varlib.full([1], x)) for x in (2.0, 3.0))
    net.double()
    for module in net, twin:
        assert (module.weight.item(), module.bias.item()) == (2, 3)
        assert module.running_mean.dtype == varlib.float64
    del twin.bias
    assert not hasattr(net, "bias")
    for restored in copy.deepcopy(twin), pickle.loads(pickle.dumps(twin)):
        restored.weight = None
    twin._parameters = dict(twin._parameters)
    twin.weight = None
    assert net.weight.item() == 2


def test_a_replaced_registry_no_longer_reaches_the_module():
    layer = nn.Linear(1, 1)
    old, weight = layer._parameters, varlib.ones(1, 1)
    layer._parameters = {"weight": weight, "bias": None}
    old["weight"] = varlib.zeros(1, 1)
    assert layer.weight is weight
    layer._parameters = old
    assert layer._parameters is old and layer.weight is old["weight"]


def test_functional_call_uses_a_value_for_an_attribute_or_raises():
    class Scaled(nn.Module):
        shift = None
        twice = property(lambda self: self.scale * 2)

        def forward(self):
            return self.scale + self.shift

    module, one = Scaled(), varlib.ones(())
    module.scale, module.rate = None, 0.5
    assert functional_call(module, {"scale": one, "shift": one}).item() == 2
    assert (module.scale, module.shift) == (None, None)
    with pytest.raises(RuntimeError, match="'twice' is computed"):
        functional_call(module, {"twice": one})
    with pytest.raises(TypeError, match="'rate' is a float"):
        functional_call(module, {"rate": one})
