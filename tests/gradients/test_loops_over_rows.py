"""Gradients of loops that read or write one part of a Variable at a time."""

import random

import pytest

import varlib
from varlib import memory
from varlib.autograd import grad, gradcheck, gradgradcheck


def bytes_requested_by(work):
    before = memory.stats()["requested_bytes.all.allocated"]
    work()
    return memory.stats()["requested_bytes.all.allocated"] - before


def read_rows(x):
    return sum((x[i] ** 2).sum() for i in range(len(x)))


def read_columns_and_whole(x):
    rows = x.t()
    return sum((rows[:, i : i + 1] ** 2).sum() for i in range(len(x))) + (rows * 0).t().sum()


def write_rows(x):
    out = varlib.zeros_like(x)
    for i in range(len(x)):
        out[i] = x[i] ** 2
    return out.sum()


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("loop", [read_rows, read_columns_and_whole, write_rows])
def test_the_backward_pass_of_a_loop_takes_linear_memory(loop, create_graph):
    x = varlib.arange(1200.0).view(300, 4).requires_grad_()
    loss, found = loop(x), []
    used = bytes_requested_by(lambda: found.extend(grad(loss, x, create_graph=create_graph)))
    assert found[0].equal(2 * x)
    assert used < 30 * x.nbytes


def random_index(rng):
    def item():
        start = rng.randrange(3)
        return rng.choice([start, slice(start, None), slice(None, None, 2), slice(start, start)])

    return item(), item()


@pytest.mark.parametrize("seed", range(20))
def test_mixed_reads_and_writes_have_right_derivatives(seed):
    def program(x):
        rng, y, total = random.Random(seed), x.sin(), x.sum()
        for _ in range(8):
            index, step = random_index(rng), rng.randrange(4)
            if step == 0:
                y[index] = x[index] ** 3
            elif step == 1:
                y[index] += x[rng.randrange(3), 0]
            else:
                total = total + (y.t() if step == 2 else y)[index].exp().sum()
        return total + y.exp().sum()

    x = varlib.linspace(-1, 1, 9, dtype=varlib.float64).view(3, 3).requires_grad_()
    assert gradcheck(program, x) and gradgradcheck(program, x)


def test_gradients_that_others_can_see_are_left_alone():
    x = varlib.ones(3, requires_grad=True)
    out, seen, seed = varlib.zeros(3), [], varlib.full((3,), 5.0)
    out[0] = x[0]
    out.register_hook(seen.append)
    out[1] = x[1]
    out.grad_fn.register_hook(lambda _, outputs: seen.append(outputs[0].clone()))
    out[2] = x[2]
    out.backward(seed)
    assert [g.tolist() for g in [seed, *seen, x.grad]] == [[5, 5, 5], [5, 5, 0], [5, 0, 0], [5] * 3]

    first, y = x[0], x + 0
    assert grad([first, y], x, [varlib.tensor(1.0), seed])[0].tolist() == [6, 5, 5]
    assert seed.tolist() == [5, 5, 5]
