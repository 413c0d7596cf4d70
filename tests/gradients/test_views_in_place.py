"""In-place ops on views and bases: gradients, version counters and overlap."""

import random
import weakref
from contextlib import nullcontext

import numpy as np
import pytest
from variable.helpers import constant, leaf, refused

import varlib
from varlib.autograd import grad
from varlib.autograd.graph import saved_tensors_hooks

VIEWS = [
    lambda x: x.view(-1),
    lambda x: x.t(),
    lambda x: x[1],
    lambda x: x[:, ::2][1:],
    lambda x: x.unbind()[1],
    lambda x: x.detach(),
]


@pytest.mark.parametrize("view_of", VIEWS)
def test_views_and_detach_share_a_version_counter(view_of):
    base = varlib.zeros(2, 3)
    view = view_of(base)
    view.add_(1)
    base.add_(1)
    assert (base._version, view._version, view.min().item()) == (2, 2, 2)


@pytest.mark.parametrize("other_of", [varlib.clone, lambda x: x._lazy_clone(), lambda x: x.data])
def test_clones_and_data_count_for_themselves(other_of):
    x = varlib.zeros(2).add_(1)
    other = other_of(x)
    other.add_(1).add_(1)[0].add_(1)
    assert (x._version, other._version) == (1, 3)


def test_a_write_through_a_nested_view_reaches_the_base_and_older_views():
    x = leaf([[1.0, 2.0], [3.0, 4.0]])
    base = x.clone()
    row = base[0]
    base.t()[1].mul_(10)
    assert grad(base.sum(), x, retain_graph=True)[0].tolist() == [[1, 10], [1, 10]]
    assert (row.tolist(), grad(row.sum(), x)[0].tolist()) == ([1, 20], [[1, 10], [0, 0]])


def test_a_write_gives_a_constant_and_its_views_a_history():
    x, base = leaf(2.0), constant([0.0, 0.0, 0.0])
    repeated = base[1:].expand(3, 2)
    base[2] = x * x
    assert base.requires_grad and not repeated.is_leaf
    assert grad(repeated.sum(), x)[0].item() == 12


def test_a_view_that_was_made_a_leaf_stays_one():
    x, base = leaf(2.0), constant([1.0, 2.0])
    parameter = base[1:].requires_grad_()
    base[0] = x
    (parameter * 3).backward()
    assert (parameter.is_leaf, parameter.grad.item(), x.grad) == (True, 3, None)


def test_writes_that_the_graph_cannot_follow_are_refused():
    x = leaf([[1.0, 2.0], [3.0, 4.0]])
    y = x * 1
    with varlib.no_grad():
        unrecorded = y[0]
    for target in (x, x[0], x.t()[1:], unrecorded, y.unbind()[0]):
        with refused(target, RuntimeError, "in-place"):
            target.mul_(2)
        with refused(target, RuntimeError, "in-place"):
            target[0] = 1.0


def test_a_failed_write_keeps_values_version_and_history():
    y = leaf([1.0, 2.0]) * 1
    with refused(y, RuntimeError):
        y.add_(varlib.ones(2, 2))


def test_a_variable_that_overlaps_itself_cannot_be_written():
    wide = varlib.ones(1).expand(4)
    for write in (wide.mul_, wide.copy_, lambda x: varlib.neg(x, out=wide)):
        with refused(wide, RuntimeError):
            write(varlib.arange(4.0))
    assert wide.clone().mul_(2).tolist() == [2] * 4


def test_overlapping_operands_give_the_out_of_place_result_and_gradient():
    x = leaf([1.0, 2.0, 3.0, 4.0])
    y = x.clone()
    y[1:].mul_(y[:-1])
    assert (y.tolist(), grad(y.sum(), x)[0].tolist()) == ([1, 2, 6, 12], [3, 4, 6, 3])


# Random programs. Each step is written once, for both varlib and NumPy. NumPy computes on complex
# numbers, so that one tiny imaginary step gives a derivative that is exact to rounding.

SQUARE_VIEWS = ["{}.T", "{}[:]", "{}[None][0]"]
PARTS = ["[1:]", "[:-1]"], ["[0]", "[:, 1]", "[2]"], ["[::2, 1:]", "[:-1, ::2]"], ["[1, 2:]"], [""]


def random_program(rng):
    names, lines = ["a", "b"], ["a = x * 1", "b = zeros + 0.5"]
    for step in range(rng.randint(3, 9)):
        parts = rng.choice(PARTS)
        target, source = (rng.choice(names) + rng.choice(parts) for _ in range(2))
        if rng.random() < 0.35:
            form = rng.choice([*SQUARE_VIEWS, "clone({})", "{} + x"])
            lines.append(f"v{step} = {form.format(rng.choice(names))}")
            names.append(f"v{step}")
        else:
            forms = ["{0} += {1}", "{0} -= {1}", "{0} *= clone({1})", "{0}[...] = {1}", "{0} **= 2"]
            lines.append(rng.choice(forms).format(target, source))
    return "\n".join([*lines, f"loss = (({' + '.join(names)}) * weights * x).sum()"])


def run(program, **names):
    exec(program, names)
    return names["loss"]


@pytest.mark.parametrize("seed", range(10))
def test_random_programs_agree_with_numpy(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    for _ in range(30):
        program = random_program(rng)
        start, weights, u, v = numbers.uniform(-0.7, 0.7, (4, 3, 3))

        def model(x, program=program, weights=weights):
            return run(program, x=x, zeros=np.zeros_like(x), weights=weights, clone=np.copy)

        def slope(at, u=u, model=model):
            return model(at + 1e-30j * u).imag / 1e-30

        x, zeros = leaf(start), constant(np.zeros((3, 3)))
        loss = run(program, x=x, zeros=zeros, weights=constant(weights), clone=varlib.clone)
        assert loss.item() == pytest.approx(model(start)), program
        for create_graph in (False, True):
            (first,) = grad(loss, x, retain_graph=True, create_graph=create_graph)
            along_u = (first * constant(u)).sum()
            assert along_u.item() == pytest.approx(slope(start)), program
        second = (grad(along_u, x)[0] * constant(v)).sum().item()
        expected = (slope(start + 1e-6 * v) - slope(start - 1e-6 * v)) / 2e-6
        assert second == pytest.approx(expected, rel=1e-5, abs=1e-7), program


@pytest.mark.parametrize("packs", [False, True])
def test_second_derivative_passes_through_a_view_that_was_written_to(packs):
    x = varlib.tensor([0.5, 2.0], requires_grad=True)
    base = x * 1
    with saved_tensors_hooks(varlib.clone, varlib.clone) if packs else nullcontext():
        view = base[0].tanh_()
    (slope,) = grad(view, x, create_graph=True)  # 1 - view * view
    by_view, by_base, by_x = grad(slope[0], [view, base, x])
    y = np.tanh(0.5)
    assert by_view.item() == pytest.approx(-2 * y)
    assert by_base.tolist() == pytest.approx([-2 * y, 0])
    assert by_x.tolist() == pytest.approx([-2 * y * (1 - y * y), 0])


def test_the_op_that_wrote_to_a_view_does_not_keep_the_views_node():
    x = varlib.tensor([0.5], requires_grad=True)
    base = x * 1
    view = base[0].tanh_()
    witness = view.grad_fn.metadata["witness"] = varlib.zeros(1)
    reference = weakref.ref(witness)
    del view, witness
    assert reference() is None
    (slope,) = grad(base.sum(), x, create_graph=True)
    y = np.tanh(0.5)
    assert grad(slope, x)[0].item() == pytest.approx(-2 * y * (1 - y * y))
