"""__getstate__, __setstate__, copy.copy and copy.deepcopy."""

import copy

import pytest
from variable.helpers import constant, furnished, leaf, refused

import varlib
from varlib import Variable


def test_the_state_has_five_parts():
    x = furnished()
    data, grad, hooks, requires_grad, volatile = x.__getstate__()
    assert (data.tolist(), data.requires_grad) == ([1, 2], False)
    assert grad is x.grad and hooks is x.backward_hooks
    assert requires_grad is True and volatile is False
    assert Variable([1.0], volatile=True).__getstate__()[1:] == (None, None, False, True)
    assert Variable.__new__(Variable).__getstate__()[0].shape == (0,)


def test_the_state_restores_a_working_leaf():
    x = Variable([0.0], volatile=True)
    x.__setstate__(furnished().__getstate__())
    x.sum().backward()
    assert (x.tolist(), x.grad.tolist(), x.volatile) == ([1, 2], [13, 14], False)
    x.__setstate__((varlib.arange(3), None, None, False, True))
    assert (x.tolist(), *x.__getstate__()[1:]) == ([0, 1, 2], None, None, False, True)


def test_a_variable_can_take_its_own_state():
    x = furnished()
    x.__setstate__((x, *x.__getstate__()[1:]))
    assert (x.tolist(), x.grad.tolist(), x.requires_grad) == ([1, 2], [3, 4], True)


DATA = varlib.ones(3)
BAD_STATES = [
    None,
    [DATA, None, None, False, False],
    (DATA, None, None, False),
    (DATA, None, None, False, False, False),
    (None, None, None, False, False),
    (DATA, [1.0] * 3, None, False, False),
    (DATA, varlib.ones(2), None, False, False),
    (DATA, DATA.double(), None, False, False),
    (DATA, None, [print], False, False),
    (DATA, None, None, 1, False),
    (DATA, None, None, False, None),
    (DATA, None, None, True, True),
    (DATA.long(), None, None, True, False),
]


@pytest.mark.parametrize("state", BAD_STATES)
def test_a_bad_state_changes_nothing(state):
    x = furnished()
    with refused(x, RuntimeError, "__setstate__"):
        x.__setstate__(state)


def test_the_state_cannot_make_a_variable_its_own_gradient():
    x = furnished()
    with refused(x, RuntimeError):
        x.__setstate__((x.data, x, None, True, False))


@pytest.mark.parametrize(
    "action",
    [Variable.__getstate__, copy.deepcopy, lambda y: y.__setstate__(DATA.__getstate__())],
)
def test_a_non_leaf_is_refused(action):
    base = constant([1.0, 2.0])
    view = base[1:]
    base.mul_(leaf(2.0))
    for y in (view, base):
        with pytest.raises(RuntimeError, match=r"detach\(\)"):
            action(y)
        assert not y.is_leaf


def test_copy_is_shallow():
    x = furnished()
    twin = copy.copy(x)
    twin.data.add_(1)
    assert twin is not x and twin.labels is x.labels and twin.requires_grad
    assert (x.tolist(), twin.grad.tolist()) == ([2, 3], [3, 4])


def test_deepcopy_keeps_all_but_hooks_and_shares_nothing():
    x = furnished()
    twin = copy.deepcopy(x)
    assert twin.labels == x.labels and twin.labels is not x.labels
    assert not twin.backward_hooks
    twin.sum().backward()
    twin.data.zero_()
    assert (twin.grad.tolist(), x.grad.tolist(), x.tolist()) == ([4, 5], [3, 4], [1, 2])
    assert copy.deepcopy(Variable([1.0], volatile=True)).volatile
    assert copy.deepcopy(varlib.empty(2, device="meta")).is_meta


@pytest.mark.parametrize("columns", [3, 30_000])
def test_deepcopy_keeps_aliasing(columns):
    x = varlib.zeros(2, columns)
    whole, again, row, transposed = copy.deepcopy([x, x, x[1], x.t()])
    row[2] = 5
    assert whole is again
    assert (whole[1, 2].item(), transposed[2, 1].item(), x.sum().item()) == (5, 5, 0)


def test_deep_copied_views_share_a_version_counter():
    x = constant([1.0, 2.0])
    whole, part = copy.deepcopy([x, x[1:]])
    loss = (leaf(1.0) * whole).sum()
    x.zero_()
    loss.backward(retain_graph=True)
    part.zero_()
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()


def test_deepcopy_follows_cycles():
    x = furnished()
    x.me = x.grad.owner = x
    twin = copy.deepcopy(x)
    assert twin.me is twin.grad.owner is twin is not x
