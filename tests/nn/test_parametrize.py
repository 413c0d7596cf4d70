"""Parametrizations, and the older hooks that normalize a weight."""

import copy
import pickle

import pytest

import varlib
from varlib import nn
from varlib.nn import utils
from varlib.nn.utils import parametrizations, parametrize
from varlib.testing import assert_close


class Doubled(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * 2

    def right_inverse(self, y):
        return y / 2


def test_a_parametrization_is_read_assigned_and_removed():
    layer = nn.Linear(2, 2)
    weight, value = layer.weight, layer.weight.detach().clone()
    for _ in range(2):
        parametrize.register_parametrization(layer, "weight", Doubled())
    assert layer.parametrizations.weight.original is weight
    assert_close(weight.detach(), value / 2)  # only the first one's inverse applies
    layer.weight = varlib.ones(2, 2)
    layer.weight.sum().backward()
    assert weight.unique().tolist() == [0.25] and weight.grad.unique().tolist() == [4]
    twin = copy.deepcopy(layer)
    parametrize.remove_parametrizations(layer, "weight")
    assert type(layer) is nn.Linear and layer.weight is weight and weight.equal(twin.weight)
    assert list(layer.state_dict()) == ["bias", "weight"]
    with pytest.raises(RuntimeError, match="state_dict"):
        pickle.dumps(twin)


def test_a_refused_parametrization_changes_nothing():
    layer, step = nn.Linear(2, 2), Doubled()
    step.forward, before = varlib.flatten, layer.weight.tolist()
    with pytest.raises(ValueError, match="unsafe"):
        parametrize.register_parametrization(layer, "weight", step)
    assert type(layer) is nn.Linear and layer.weight.tolist() == before


def test_cached_computes_once():
    step = Doubled()
    layer = parametrize.register_parametrization(nn.Linear(2, 2), "bias", step, unsafe=True)
    with parametrize.cached():
        assert layer.bias is layer.bias
    assert layer.bias is not layer.bias and step.calls == 3


@pytest.mark.parametrize("shape", [(3, 3), (2, 4), (2, 4, 2)])
@pytest.mark.parametrize("kind", ["matrix_exp", "cayley", "householder"])
@pytest.mark.parametrize("trivializes", [True, False])
def test_an_orthogonal_weight_stays_so(shape, kind, trivializes):
    holder = nn.ParameterDict({"w": varlib.randn(shape, dtype=varlib.float64)})
    parametrizations.orthogonal(holder, "w", kind, use_trivialization=trivializes)
    (holder.w * varlib.randn(shape)).sum().backward()
    varlib.optim.SGD(holder.parameters(), 0.5).step()
    w = holder.w.detach()
    assert_close(varlib.linalg.svdvals(w).flatten().unique().round(decimals=9).unique().item(), 1.0)
    if trivializes or kind == "householder":
        holder.w = -w
        assert_close(holder.w.detach(), -w)


@pytest.mark.parametrize("home", [utils, parametrizations])
def test_spectral_norm_tends_to_one(home):
    varlib.manual_seed(0)
    layer = home.spectral_norm(nn.Linear(3, 4), n_power_iterations=30)
    (layer(varlib.ones(3)) + layer(varlib.ones(3))).sum().backward()
    assert varlib.linalg.matrix_norm(layer.weight, 2).item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("kind", ["weight_norm", "spectral_norm"])
def test_the_older_hooks_can_be_pickled_and_removed(kind):
    layer, x = getattr(utils, kind)(nn.Linear(3, 2)).eval(), varlib.ones(3)
    with varlib.no_grad():
        before = layer(x)
    with pytest.raises(RuntimeError, match="no ordinary parameter"):
        getattr(utils, kind)(layer)
    layer = getattr(utils, f"remove_{kind}")(pickle.loads(pickle.dumps(layer)))
    assert list(layer.state_dict()) == ["bias", "weight"] and layer(x).equal(before)


def test_weight_norm_loads_the_older_keys():
    old, new = utils.weight_norm(nn.Linear(3, 2)), parametrizations.weight_norm(nn.Linear(3, 2))
    new.load_state_dict(old.state_dict())
    assert new.weight.equal(old.weight)
    assert_close(new.weight.norm(dim=1), old.weight_g[:, 0])


@pytest.mark.parametrize(
    "wrap",
    [parametrizations.weight_norm, parametrizations.spectral_norm, parametrizations.orthogonal],
)
def test_a_parametrized_layer_replays(wrap):
    layer, x = wrap(nn.Linear(3, 2)), varlib.ones(3)
    twin, compiled = copy.deepcopy(layer), varlib.compile(layer, fullgraph=True)
    for _ in range(5):
        assert_close(compiled(x), twin(x))
        for parameter in *layer.parameters(), *twin.parameters():
            parameter.detach().add_(0.01)
    assert varlib.compiler.explain(compiled).replayed


def test_stand_ins_last_for_a_block():
    layer, bias = utils.skip_init(nn.Linear, 1, 1), varlib.ones(1)
    with utils.stateless._reparametrize_module(layer, {"bias": bias}):
        assert layer.bias is bias
    assert type(layer.bias) is nn.Parameter and layer.bias.is_cpu
    assert utils.stateless.functional_call(layer, {"weight": bias[None], "bias": bias}, bias) == 2
