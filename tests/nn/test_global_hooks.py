"""Hooks for all modules, and the older and private ways to register one."""

import copy

import pytest

import varlib
from varlib import nn
from varlib.nn.modules import module as hooks
from varlib.utils.hooks import RemovableHandle


def test_global_hooks_run_first_and_leave_no_cost():
    net, order = nn.Sequential(nn.Identity()), []
    net[0].register_forward_hook(lambda *_: order.append("own"))
    with (
        hooks.register_module_forward_pre_hook(lambda module, args: args[0] * 2),
        hooks.register_module_forward_hook(lambda module, *_: order.append(module._get_name())),
    ):
        assert net(varlib.ones(1)).item() == 4
    assert order == ["Identity", "own", "Sequential"]
    assert not net._may_have_hooks and net(varlib.ones(1)).item() == 1


def test_a_compiled_call_notices_a_global_hook():
    call, x = varlib.compile(nn.Sequential(nn.ReLU())), varlib.ones(1)
    assert [call(x).item() for _ in range(4)] == [1] * 4
    with hooks.register_module_forward_hook(lambda module, args, y: y + 1):
        assert [call(x).item() for _ in range(4)] == [3] * 4
        with hooks.register_module_forward_hook(lambda module, args, y: y * 2):
            assert call(x).item() == 10
    assert call(x).item() == 1


def test_global_backward_hooks():
    x = varlib.ones(1, requires_grad=True)
    with (
        hooks.register_module_full_backward_pre_hook(lambda module, out: (out[0] * 2,)),
        hooks.register_module_full_backward_hook(lambda module, into, out: (into[0] + out[0],)),
    ):
        nn.ReLU()(x).backward()
        with pytest.raises(RuntimeError, match="mixed"):
            hooks.register_module_backward_hook(print)
    assert x.grad.item() == 4


def test_the_older_backward_hook_sees_the_last_op():
    x, layer = varlib.ones(1, requires_grad=True), nn.ReLU()
    layer.register_backward_hook(lambda module, into, out: (into[0] * 3,))
    layer(x).backward()
    assert x.grad.item() == 3


def test_registration_hooks_may_replace_the_member():
    seen = []
    with (
        hooks.register_module_parameter_registration_hook(lambda m, n, p: nn.Parameter(p[:1])),
        hooks.register_module_buffer_registration_hook(lambda m, name, b: seen.append(name)),
        hooks.register_module_module_registration_hook(lambda m, n, child: nn.Tanh()),
    ):
        norm, net = nn.BatchNorm1d(3, bias=False), nn.Sequential(nn.ReLU())
    assert norm.weight.shape == (1,) and norm.bias is None and type(net[0]) is nn.Tanh
    assert seen == ["running_mean", "running_var", "num_batches_tracked"]


def test_the_private_hooks_of_state_dicts():
    layer, prefixes = nn.Linear(1, 1), []
    layer._register_load_state_dict_pre_hook(lambda state, prefix, *_: prefixes.append(prefix))
    net = copy.deepcopy(nn.Sequential(layer))
    net.load_state_dict(net.state_dict())
    layer._register_state_dict_hook(lambda module, state, *_: {"count": len(state)})
    assert prefixes == ["0."] and layer.state_dict() == {"count": 2}


def test_a_handle_chooses_its_key():
    table, options = {}, {}
    with RemovableHandle(table, extra_dict=options) as handle:
        table[handle.id] = options[handle.id] = print
    assert table == options == {}


def test_data_parallel_wraps_a_module(monkeypatch):
    monkeypatch.setattr(varlib.cuda, "is_available", lambda: False)
    net, x = nn.DataParallel(nn.Linear(2, 1)), varlib.ones(2)
    assert list(net.state_dict()) == ["module.weight", "module.bias"] and net(x) == net.module(x)
    with pytest.raises(NotImplementedError, match="one process"):
        nn.parallel.DistributedDataParallel(net)


@pytest.mark.parametrize(
    ("layer", "shape", "expected"),
    [
        (nn.Linear(2, 3), [4, 2], [(3,), (4, 2), (2, 3)]),
        (nn.Sequential(nn.Linear(2, 3, bias=False)), [4, 2], [(4, 2), (2, 3)]),
        (nn.Linear(2, 3), [5, 4, 2], [(20, 3)]),
        (nn.LeakyReLU(), [4], [(4,)]),
        (nn.Softplus(), [4], [(4,)]),
        (nn.Conv2d(1, 2, 1, bias=False), [1, 1, 2, 2], [(1, 1, 2, 2), (2, 1, 1, 1), None]),
        (nn.BatchNorm1d(2), [4, 2], [(4, 2), (2,), (2,)]),
        (nn.GroupNorm(1, 2, affine=False), [4, 2, 3], [(4, 2, 3), None, None]),
    ],
)
def test_an_older_hook_sees_and_replaces_gradients_in_pytorchs_order(layer, shape, expected):
    x, seen = varlib.randn(shape, requires_grad=True), []
    leaves = [x, *layer.parameters()]

    def double(module, gradients, of_results):
        seen.extend(None if grad is None else grad.shape for grad in gradients)
        return [None if grad is None else grad * 2 for grad in gradients]

    plain = varlib.autograd.grad(layer(x).pow(3).sum(), leaves)
    with layer.register_backward_hook(double):
        hooked = varlib.autograd.grad(layer(x).pow(3).sum(), leaves)
    assert seen == expected
    varlib.testing.assert_close(hooked, [grad * 2 for grad in plain])
