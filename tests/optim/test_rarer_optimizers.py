"""swa_utils, and what is particular to the rarer optimizers."""

import pytest

import varlib
from optim.cases import run_schedule, two_groups
from varlib import nn, optim
from varlib.optim import swa_utils


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 3), ({"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.5)}, 3.75)],
)
def test_an_averaged_model(options, expected):
    model = nn.Linear(1, 1, bias=False)
    average = swa_utils.AveragedModel(model, **options)
    for value in (1, 2, 6):
        nn.init.constant_(model.weight, value)
        average.update_parameters(model)
    assert (average(varlib.ones(1)).item(), average.n_averaged.item()) == (expected, 3)


def test_update_bn_measures_anew_and_restores_the_settings():
    layer = nn.BatchNorm1d(1).eval()
    swa_utils.update_bn([varlib.tensor([[0.0], [2]]), [varlib.tensor([[4.0], [6]])]], layer)
    assert (layer.running_mean.item(), layer.momentum, layer.training) == (3, 0.1, False)


def test_swalr_anneals_and_stays():
    optimizer = two_groups(varlib)
    rates = run_schedule(optimizer, swa_utils.SWALR(optimizer, 0.3, 2, "linear"), 4)
    assert [second for _, second in rates] == pytest.approx([0.5, 0.4, 0.3, 0.3])


@pytest.mark.parametrize("kind", [optim.Adafactor, optim.Muon])
def test_optimizers_of_matrices_descend(kind):
    p = varlib.tensor([[1.0, -2, 3], [2, 1, -1]], requires_grad=True)
    optimizer = kind([p], lr=0.1)
    for _ in range(20):
        p.grad = p.detach().clone()
        optimizer.step()
    assert p.norm() < 2
    with pytest.raises(ValueError, match="must be at least 0"):
        kind([p], lr=-1)


def test_hooks_can_be_shared_under_pytorchs_private_names():
    first, second, calls = two_groups(varlib), two_groups(varlib), []
    second._optimizer_step_pre_hooks = first._optimizer_step_pre_hooks
    first.register_step_pre_hook(lambda optimizer, *_: calls.append(optimizer))
    second.step()
    assert calls == [second]
