"""Forward mode of each op against reverse mode, which test_gradients.py checks by differences."""

from functools import partial

import numpy as np

import varlib
from varlib._varext import _new_leaf, _push_forward

from .cases import for_each_op, seeded, smooth_cases
from .compare import checking, read
from .dtypes import FLOAT32, FLOAT64
from .gradcheck import floating_results, pull_back, random_weights
from .layouts import laid_out, transposed


def random_like(tensors, rng):
    return [varlib.tensor(rng.standard_normal(tuple(x.shape)), dtype=x.dtype) for x in tensors]


def inner(left, right):
    return sum((a * b).sum() for a, b in zip(left, right, strict=True))


def assert_close(actual, expected, tolerance=1e-9):
    for a, b in zip(actual, expected, strict=True):
        a, b = read(a), read(b)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        scale = 1 + np.abs(b).max(initial=0)
        assert np.abs(a - b).max(initial=0) <= tolerance * scale, f"{a} is not {b}"


def push(function, primals, tangents):
    results, pushed = _push_forward(function, tuple(primals), tuple(tangents))
    return [varlib.zeros_like(y) if t is None else t for y, t in zip(results, pushed, strict=True)]


class Problem:
    """A case as a function of some of its float64 tensors, with a direction and weights."""

    def __init__(self, case, positions=None, form=None):
        self.run, self.tensors = partial(case.run, form=form), case.tensors()
        self.positions = positions or [i for i, x in enumerate(case.arrays) if x.dtype == FLOAT64]
        self.point = [self.tensors[i] for i in self.positions]
        rng = seeded(case)
        self.direction = random_like(self.point, rng)
        self.weights = [varlib.tensor(x) for x in random_weights(self(*self.point), rng)]

    def __call__(self, *point):
        given = dict(zip(self.positions, point, strict=True))
        return tuple(
            floating_results(self.run([given.get(i, x) for i, x in enumerate(self.tensors)]))
        )

    def gradient(self, *point, create_graph=False):
        leaves = [x if x.requires_grad else _new_leaf(x) for x in point]
        return pull_back(self(*leaves), leaves, self.weights, create_graph)

    def tangent(self, *point):
        return push(self, point, self.direction)

    def check_first_order(self):
        forward = inner(self.tangent(*self.point), self.weights)
        assert_close(
            [forward.double()], [inner(self.gradient(*self.point), self.direction)], self.tolerance
        )

    @property
    def tolerance(self):
        return 1e-9 if all(x.dtype == varlib.float64 for x in self.weights) else 1e-4

    def check_second_order(self):
        """The Hessian times the direction, by each of the other three nestings of the modes."""
        leaves = [_new_leaf(x) for x in self.point]
        expected = pull_back(self.gradient(*leaves, create_graph=True), leaves, self.direction)
        assert_close(push(self.gradient, self.point, self.direction), expected, self.tolerance)
        assert_close(
            pull_back(tuple(self.tangent(*leaves)), leaves, self.weights), expected, self.tolerance
        )
        twice = inner(push(self.tangent, self.point, self.direction), self.weights)
        assert_close([twice.double()], [inner(expected, self.direction)], self.tolerance)


@for_each_op(lambda op: op.gradient)
def test_tangents_agree_with_gradients(op):
    for case in smooth_cases(op):
        with checking(case):
            problem = Problem(case)
            problem.check_first_order()
            problem.check_second_order()
        for i in problem.positions if len(problem.positions) > 1 else ():
            with checking(case, f"tensor {i} alone"):
                Problem(case, [i]).check_first_order()
        if op.has("inplace") and case.fits_in_place:
            with checking(case, "in place"):
                check_in_place(op, case, problem)
        if op.strided:
            with checking(case, "transposed"):
                check_other_layouts(problem)
        with checking(case, "float32"):
            check_float32(case, problem)


def check_in_place(op, case, plain):
    def on_a_copy(tensor, *args, **kwargs):
        target = tensor.clone()
        op.inplace(target, *args, **kwargs)
        return target

    def on_a_view(tensor, *args, **kwargs):
        base = varlib.stack([tensor, tensor])
        op.inplace(base[1], *args, **kwargs)
        return base[1]

    for form in on_a_copy, on_a_view:
        problem = Problem(case, form=form)
        assert_close(problem.tangent(*problem.point), plain.tangent(*plain.point))
        problem.check_second_order()
        if len(problem.positions) > 1:
            Problem(case, problem.positions[1:], form).check_first_order()


def check_other_layouts(problem):
    expected = problem.tangent(*problem.point)
    point, direction = (
        [laid_out(read(x), transposed) for x in xs] for xs in (problem.point, problem.direction)
    )
    assert_close(push(problem, point, problem.direction), expected, problem.tolerance)
    assert_close(push(problem, problem.point, direction), expected, problem.tolerance)


def check_float32(case, wide):
    arrays = [x.astype(FLOAT32) if x.dtype == FLOAT64 else x for x in case.arrays]
    narrow = Problem(case.with_arrays(arrays), wide.positions)
    narrow.direction = [x.float() for x in wide.direction]
    pairs = zip(wide.tangent(*wide.point), narrow(*narrow.point), strict=True)
    assert_close(narrow.tangent(*narrow.point), [t.to(y.dtype) for t, y in pairs], 2e-3)
