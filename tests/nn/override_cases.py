"""Programs that override a method, or change an attribute, which a shortcut might pass over.

Each takes a library and asserts what PyTorch does. tests/peers runs them on PyTorch too.
"""

import collections
import copy
import math
import pickle

import pytest

CASES = []


def case(function):
    CASES.append(function)
    return function


def doubling(lib):
    class Doubling(lib.nn.Module):
        def __getattr__(self, name):
            value = super().__getattr__(name)
            return 2 * value if isinstance(value, lib.Tensor) else value

    return Doubling


def linear(lib, cls=None):
    layer = (cls or lib.nn.Linear)(1, 1)
    layer.load_state_dict({"weight": lib.ones(1, 1), "bias": lib.ones(1)})
    return layer


# Module.


@case
def getattr_sees_every_kind_of_member(lib):
    seen = []

    class Watching(lib.nn.Module):
        def __getattr__(self, name):
            value = super().__getattr__(name)
            seen.append(name)
            return value

    module = Watching()
    module.w, module.b = lib.nn.Parameter(lib.ones(1)), lib.nn.Buffer(lib.ones(1))
    module.m, module.plain = lib.nn.Tanh(), 1
    module.b = lib.zeros(1)
    module._parameters["v"] = None
    for each in module, copy.deepcopy(module), module.double():
        seen.clear()
        assert [each.w.item(), each.b.item(), each.m.training, each.v, each.plain] == [
            1,
            0,
            1,
            None,
            1,
        ]
        assert seen == ["w", "b", "m", "v"] and "w" in dir(each)
    with pytest.raises(TypeError):
        module.w = lib.ones(1)
    with pytest.raises(KeyError):
        module.register_buffer("w", None)
    del module.w
    assert not hasattr(module, "w") and list(module.state_dict()) == ["b"]


@case
def getattr_of_a_layer_survives_loading_and_stand_ins(lib):
    class Layer(lib.nn.Linear, doubling(lib)):
        pass

    layer, x = linear(lib, Layer), lib.ones(1)
    given = {"bias": lib.zeros(1)}
    assert (layer(x).item(), lib.func.functional_call(layer, given, x).item()) == (4, 2)
    assert (layer(x).item(), given["bias"].item()) == (4, 0)


@case
def getattr_comes_and_goes_with_the_class(lib):
    layer, x = linear(lib), lib.ones(1)
    layer.__class__ = type("Layer", (lib.nn.Linear, doubling(lib)), {})
    assert layer(x).item() == 4
    layer.__class__ = lib.nn.Linear
    assert layer(x).item() == 2
    assert lib.nn.Module.__getattr__(layer, "bias") is layer.bias


@case
def getattr_can_be_patched_into_a_class(lib):
    class Layer(lib.nn.Linear):
        pass

    Layer.__getattr__ = lambda self, name: -lib.nn.Module.__getattr__(self, name)
    assert linear(lib, Layer)(lib.ones(1)).item() == -2


@case
def setattr_sees_parameters_and_modes(lib):
    seen = []

    class Watching:
        def __setattr__(self, name, value):
            seen.append(name)
            super().__setattr__(name, value)

    nn = lib.nn
    for cls, *arguments in (
        *[(nn.Linear, 1, 1), (nn.Conv1d, 1, 1, 1), (nn.LayerNorm, 1), (nn.RMSNorm, 1)],
        *[(nn.BatchNorm1d, 1), (nn.LSTM, 1, 1), (nn.GRUCell, 1, 1), (nn.MultiheadAttention, 1, 1)],
    ):
        seen.clear()
        layer = type("Layer", (Watching, cls), {})(*arguments).eval()
        assert {"training", *dict(layer.named_parameters(recurse=False))} <= set(seen)


@case
def a_later_base_takes_part(lib):
    class Base:
        def __init__(self, size):
            self.size = size

        def __setattr__(self, name, value):
            super().__setattr__(name, 2 * value if name == "size" else value)

    class Both(lib.nn.Module, Base):
        call_super_init = True

    assert Both(3).size == 6
    with pytest.raises(TypeError):
        lib.nn.Module(3)


@case
def a_subclass_has_its_own_private_names(lib):
    class Busy(lib.nn.Linear):
        _hooks = _register = _settings = ()

        def add_module(self, module):
            self.extra = module

    layer = linear(lib, Busy)
    layer.add_module(lib.nn.Tanh())
    assert list(layer.state_dict()) == ["weight", "bias"] and "Tanh" in repr(layer)


@case
def conversions_reach_hidden_members_without_calling_to(lib):
    class Hiding(lib.nn.BatchNorm1d):
        def named_parameters(self, *args, **kwargs):
            return iter(())

        named_buffers = named_parameters

        def to(self, device):
            raise AssertionError

    layer = Hiding(1).double().cpu()
    assert layer.weight.dtype == layer.running_mean.dtype == lib.float64


@case
def to_heeds_its_options(lib):
    layer = lib.nn.Conv2d(2, 2, 2)
    layer.weight.data = layer.weight.data.transpose(0, 1)
    assert layer.to(lib.float64, memory_format=lib.contiguous_format).weight.is_contiguous()
    with pytest.raises(RuntimeError):
        layer.to("cpu", copy=True)


@case
def walks_can_be_overridden(lib):
    class Sorted(lib.nn.Linear):
        def _named_members(self, *args, **kwargs):
            return iter(sorted(super()._named_members(*args, **kwargs)))

    assert [p.ndim for p in Sorted(1, 1).parameters()] == [1, 2]
    net = lib.nn.Sequential(shared := lib.nn.Linear(1, 1), shared)
    assert len(list(net.modules(remove_duplicate=False))) == 3
    assert list(net._named_members(lambda m: [("n", len(m._modules))])) == [("n", 2), ("0.n", 0)]
    shared.named_modules = lambda *args: iter(())
    assert list(net.parameters()) == []


@case
def dotted_names_follow_properties(lib):
    class Aliased(lib.nn.Sequential):
        last = property(lambda self: self[-1])

    net = Aliased(lib.nn.Linear(1, 1))
    assert net.get_parameter("last.bias") is net[0].bias


@case
def calls_can_be_overridden_and_hook_dicts_edited(lib):
    class Negated(lib.nn.Identity):
        def _call_impl(self, *args):
            return -super()._call_impl(*args)

    assert lib.nn.Sequential(Negated())(1) == -1
    layer, hook = lib.nn.Identity(), lambda module, args, result: result + 1
    layer._forward_hooks = collections.OrderedDict(mine=hook)
    assert layer(0) == 1
    layer.register_forward_hook(hook)
    assert (list(layer._forward_hooks.values()), layer(0)) == ([hook, hook], 2)


@case
def a_hook_added_during_a_call_runs_in_it(lib):
    layer = lib.nn.Identity()
    layer.register_forward_pre_hook(lambda m, _: m.register_forward_hook(lambda *_: 5) and None)
    assert layer(0) == 5


@case
def own_ways_to_copy_need_not_know_of_attributes(lib):
    class Slim(lib.nn.Linear):
        def __getstate__(self):
            return {**self.__dict__, "_modules": {}}

        def __setstate__(self, state):
            self.__dict__.update(state)

    layer = Slim(1, 1)
    layer.cache = lib.nn.Tanh()
    twin = copy.deepcopy(layer)
    twin._parameters["bias"] = None
    assert (hasattr(twin, "cache"), twin.bias, layer.cache.training) == (False, None, True)


@case
def persistence_counts_by_truth_and_can_be_edited(lib):
    module = lib.nn.Module()
    for name, persistent in ("a", None), ("b", 2), ("c", True):
        module.register_buffer(name, lib.ones(1), persistent)
    module._non_persistent_buffers_set.add("c")
    assert list(pickle.loads(pickle.dumps(module)).state_dict()) == ["b"]


# State dicts.


@case
def versions_and_notes_reach_the_loader(lib):
    seen = []

    class Versioned(lib.nn.Module):
        _version = 3

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            seen.append(dict(metadata))
            super()._load_from_state_dict(state, prefix, metadata, *rest)

    net = lib.nn.Sequential(Versioned())
    net[0].register_state_dict_post_hook(lambda m, state, prefix, notes: notes.update(unit="kg"))
    state = net.state_dict()
    assert state._metadata == {"": {"version": 1}, "0": {"version": 3, "unit": "kg"}}
    for each in copy.deepcopy(state), dict(state):
        net.load_state_dict(each)
    assert seen == [{"version": 3, "unit": "kg"}, {}]


@case
def batch_norm_loads_its_first_version(lib):
    layer = lib.nn.BatchNorm1d(1)
    state = layer.state_dict()
    del state["num_batches_tracked"]
    assert layer.load_state_dict(dict(state)) == ([], [])
    with pytest.raises(RuntimeError, match="num_batches_tracked"):
        layer.load_state_dict(state)


@case
def what_a_post_hook_returns_is_not_dropped(lib):
    module = lib.nn.Module()
    module.register_load_state_dict_post_hook(lambda module, keys: keys)
    module.register_state_dict_post_hook(lambda *_: {})
    with pytest.raises(AssertionError):
        module.load_state_dict({})
    with pytest.raises(RuntimeError):
        module.state_dict()


# Containers and layers.


@case
def sequential_runs_in_the_order_of_its_iter(lib):
    class Backwards(lib.nn.Sequential):
        def __iter__(self):
            return reversed(self._modules.values())

        def append(self, module):
            raise AssertionError

    net = Backwards(lib.nn.Threshold(0, 5), lib.nn.Tanh(), lib.nn.ReLU6())
    del net[1]
    assert net(lib.tensor(-1.0)).item() == 5 and net[0].value == 5
    net[1].max_val = 2
    assert net(lib.tensor(3.0)).item() == 2


@case
def repeating_a_sequential_in_place_changes_it(lib):
    net = alias = lib.nn.Sequential(lib.nn.Tanh())
    net *= 3
    assert len(alias) == 3


@case
def parameter_lists_use_their_own_items(lib):
    class Offset(lib.nn.ParameterList):
        def __getitem__(self, index):
            return super().__getitem__(index) + 1

        def __setitem__(self, index, value):
            super().__setitem__(index, value * 10)

    assert list(Offset([1, 2])) == [11, 21]


@case
def parts_of_layers_can_be_overridden(lib):
    nn, x = lib.nn, lib.ones(1, 1, 1)

    class Conv(nn.Conv1d):
        def _conv_forward(self, input, weight, bias):
            return super()._conv_forward(input, weight * 0, None)

    class AnyRank(nn.BatchNorm2d):
        def _check_input_dim(self, input):
            pass

    class Unpadded(nn.Embedding):
        def _fill_padding_idx_with_zero(self):
            pass

    class Encoder(nn.TransformerEncoderLayer):
        def _sa_block(self, x, attn_mask, key_padding_mask, is_causal=False):
            return attn_mask.clamp(min=-2) + is_causal

        def _ff_block(self, x):
            return x

    assert (Conv(1, 1, 1)(x).item(), AnyRank(1).eval()(x).shape) == (0, (1, 1, 1))
    assert Unpadded(1, 1, 0).weight.item() != 0
    layer = Encoder(2, 1, norm_first=True)
    layer.norm2 = nn.Identity()
    layer.norm2.eps = 0
    encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)
    assert encoder(lib.zeros(2, 2), lib.ones(2, 2).triu(1).bool()).tolist() == [[2, -2], [2, 2]]


@case
def attributes_of_layers_are_read_at_each_call(lib):
    rnn = lib.nn.RNN(1, 1)
    lib.nn.utils.vector_to_parameters(lib.ones(4), rnn.parameters())
    rnn.mode = "RNN_RELU"
    assert rnn(lib.ones(1, 1))[0].item() == 3
    cell = lib.nn.RNNCell(1, 1)
    cell.nonlinearity = "gelu"
    with pytest.raises(RuntimeError):
        cell(lib.ones(1))
    attention, x = lib.nn.MultiheadAttention(4, 2), lib.ones(3, 4)
    attention.num_heads = 4
    assert attention(x, x, x, average_attn_weights=False)[1].shape == (4, 3, 3)
    layer = lib.nn.Linear(1, 1)
    layer.weight = lib.nn.Parameter(lib.ones(1, 10_000))
    layer.reset_parameters()
    assert layer.weight.abs().max() <= 0.0101


@case
def the_causal_hint_stands_for_the_mask(lib):
    attention, x = lib.nn.MultiheadAttention(2, 1), lib.arange(6.0).view(3, 2)
    hinted, _ = attention(x, x, x, need_weights=False, attn_mask=lib.zeros(3, 3), is_causal=True)
    masked, _ = attention(x, x, x, attn_mask=lib.full((3, 3), -math.inf).triu(1))
    assert lib.allclose(hinted, masked, atol=1e-5)


@case
def inference_gives_zeros_for_padded_ends(lib):
    layer = lib.nn.TransformerEncoderLayer(4, 2, 3, batch_first=True)
    encoder, x = lib.nn.TransformerEncoder(layer, 2).eval(), lib.arange(24.0).view(2, 3, 4).sin()
    ends, gap = lib.tensor([[[0, 0, 1], [0, 1, 1]], [[0, 1, 0], [0, 0, 1]]]).bool()
    recorded = encoder(x, src_key_padding_mask=ends)
    with lib.no_grad():
        inferred = encoder(x, src_key_padding_mask=ends)
        assert recorded.all() and encoder(x, src_key_padding_mask=gap).all()
    assert lib.allclose(inferred, recorded * ~ends[..., None], atol=1e-4)


@case
def old_loss_flags_count_by_truth(lib):
    with pytest.warns(UserWarning):
        losses = lib.nn.MSELoss(0), lib.nn.L1Loss(reduce=0), lib.nn.NLLLoss(reduce=2)
    assert [loss.reduction for loss in losses] == ["sum", "none", "mean"]


@case
def misplaced_arguments_are_refused(lib):
    for make, error in [
        (lambda: lib.nn.MSELoss(lib.ones(3), lib.zeros(3)), RuntimeError),
        (lambda: lib.nn.LSTM(1, 1, 2, 0.5), TypeError),
        (lambda: lib.nn.GRU(1, 1, 2, True, True, True), ValueError),
        (lambda: lib.nn.Hardtanh(1, 0), AssertionError),
    ]:
        with pytest.raises(error):
            make()


# Optimizers and schedules.


def descent(lib, cls=None):
    weight = lib.zeros(1, requires_grad=True)
    weight.grad = lib.ones(1)
    return weight, (cls or lib.optim.SGD)([weight], lr=1.0)


def rates(scheduler, count, *metric):
    found = [scheduler.get_last_lr()[0]]
    for _ in range(count):
        scheduler.optimizer.step()
        scheduler.step(*metric)
        found += scheduler.get_last_lr()
    return found


@case
def a_group_may_compute_its_options(lib):
    class Slowed(dict):
        def __getitem__(self, key):
            return 0.25 if key == "lr" else super().__getitem__(key)

    weight, optimizer = descent(lib)
    optimizer.param_groups[0] = Slowed(optimizer.param_groups[0])
    optimizer.step()
    assert weight.item() == -0.25


@case
def a_step_assigned_to_the_class_has_hooks(lib):
    class Patched(lib.optim.SGD):
        _hooks = _update = ("mine",)

    Patched.step, seen = lambda self: seen.append("step"), []
    _, optimizer = descent(lib, Patched)
    optimizer.register_step_pre_hook(lambda *_: seen.append("hook"))
    optimizer.step()
    assert seen == ["hook", "step"]


@case
def parts_of_schedules_can_be_overridden(lib):
    schedules = lib.optim.lr_scheduler

    class Eager(schedules.ReduceLROnPlateau):
        def _is_better(self, metric, best):
            return False

        def _reduce_lr(self, epoch):
            self.optimizer.param_groups[0]["lr"] = epoch

    class Stepped(schedules.OneCycleLR):
        _annealing_cos = staticmethod(lambda start, end, progress: end)

    class Asking(schedules.LRScheduler):
        def get_lr(self):
            return [float(self._get_lr_called_within_step)]

    assert rates(Eager(descent(lib)[1], patience=0), 2, 0.0) == [1, 1, 2]
    assert rates(Stepped(descent(lib)[1], 7.0, 10), 1) == [7, 7]
    asking = Asking(descent(lib)[1])
    assert (rates(asking, 1), asking.get_lr()) == ([1, 1], [0])


@case
def a_milestone_of_zero_skips_the_first_schedule(lib):
    schedules, (_, optimizer) = lib.optim.lr_scheduler, descent(lib)
    parts = [schedules.ConstantLR(optimizer, 0.125), schedules.ExponentialLR(optimizer, 0.5)]
    assert rates(schedules.SequentialLR(optimizer, parts, [0]), 2) == [1, 0.5, 0.25]


@case
def a_group_without_a_rate_is_refused(lib):
    _, optimizer = descent(lib)
    scheduler = lib.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.5)
    optimizer.add_param_group({"params": [lib.ones(1)]})
    with pytest.raises(ValueError):
        rates(scheduler, 1)


# Likely mistakes, each of which gives one UserWarning.


def with_schedule(lib):
    _, optimizer = descent(lib)
    scheduler = lib.optim.lr_scheduler.StepLR(optimizer, 1)
    optimizer.step()
    return scheduler


def backward_hook_on_a_list(lib):
    layer = lib.nn.Identity()
    layer.register_full_backward_hook(print)
    layer([lib.ones(1, requires_grad=True)])


def failing_hook_after_a_failure(lib):
    layer = lib.nn.Module()
    layer.register_forward_hook(lambda *_: 1 / 0, always_call=True)
    with pytest.raises(NotImplementedError):
        layer()


def masks_of_two_kinds(lib):
    x = lib.ones(2, 2)
    lib.nn.TransformerEncoderLayer(2, 1, 2)(x, x.triu(1).bool(), x[0])


MISTAKES = {
    "empty generator": lambda lib: lib.nn.utils.clip_grad_norm_(lib.nn.Tanh().parameters(), 1),
    "meta device": lambda lib: lib.nn.PReLU(device="meta").load_state_dict({"weight": lib.ones(1)}),
    "no elements": lambda lib: lib.nn.Linear(0, 1),
    "only one": lambda lib: lib.nn.RNN(1, 1, dropout=0.5),
    "old spellings": lambda lib: lib.nn.BCEWithLogitsLoss(reduce=False),
    "result of type list": backward_hook_on_a_list,
    "is silenced": failing_hook_after_a_failure,
    "padding mask": masks_of_two_kinds,
    "duplicate": lambda lib: lib.optim.AdamW([lib.ones(1)] * 2),
    "came before": lambda lib: lib.optim.lr_scheduler.StepLR(descent(lib)[1], 1).step(),
    "epoch argument": lambda lib: with_schedule(lib).step(0.3),
    "get_last_lr": lambda lib: with_schedule(lib).get_lr(),
}
