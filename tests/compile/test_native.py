"""The native tier against the tape, on each instruction set that this CPU has."""

import gc
import math
import operator
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from ops.cases import cases, for_each_op, seeded
from ops.compare import assert_matches, checking, tensors_in
from ops.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from support import assert_allclose

import varlib
from varlib import _varext

F = varlib.nn.functional
RARE = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 1e-40, 3e38, 5e-324, -1.7e308]
each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(params=[t for t in _varext._cpu_targets() if t != "portable"], autouse=True)
def target(request):
    previous = _varext._set_cpu_target(request.param)
    yield request.param
    _varext._set_cpu_target(previous)


def record(function, tensors):
    """The recording, or None."""
    recorder = _varext._Recorder(tensors, ())
    with recorder:
        results = function(*tensors)
    return recorder.finish(tensors_in(results))


def tensors_of(arrays):
    return [varlib.tensor(x) for x in arrays]


def normals(seed, shapes, dtype=np.float64, rare_share=0.0):
    rng = np.random.default_rng(seed)
    with np.errstate(over="ignore"):
        return [
            np.where(rng.random(s) < rare_share, rng.choice(RARE, s), rng.normal(size=s)).astype(
                dtype
            )
            for s in shapes
        ]


def assert_same(got, want, ulps=0):
    """Without `ulps` even the signs of zeros agree. With them, errors count against the largest."""
    for ours, theirs in zip(got, want, strict=True):
        a, b = ours.detach().numpy(), theirs.detach().numpy()
        if ulps and b.dtype.kind == "f":
            tolerance = ulps * np.finfo(b.dtype).eps
            scale = np.abs(b[np.isfinite(b)]).max(initial=0)
            assert_allclose(a, b, rtol=tolerance, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(a, b, strict=True)
            assert (np.signbit(a) == np.signbit(b))[a == 0].all()


class Tiers:
    """Two recordings of a function, of which one has gone native if it can."""

    def __init__(self, function, arrays):
        self.tape, self.native = (record(function, tensors_of(arrays)) for _ in range(2))
        self.is_native = self.native.go_native()
        self.steps = self.native.describe()["steps"]

    def agree(self, arrays, ulps=0):
        """Compares the results and the inputs afterwards. Returns whether the guards held."""
        ours, theirs = tensors_of(arrays), tensors_of(arrays)
        got, want = self.native.replay(ours), self.tape.replay(theirs)
        assert (got is None) == (want is None)
        assert_same([*(got or ()), *ours], [*(want or ()), *theirs], ulps)
        return got is not None


def check(function, *shapes, dtype=np.float64, ulps=8, rare_share=0.0):
    """Returns whether the whole function became one piece of machine code."""
    tiers = Tiers(function, normals(0, shapes, dtype))
    assert tiers.agree(normals(1, shapes, dtype), ulps)
    for seed in range(2, 12 if rare_share else 2):
        tiers.agree(normals(seed, shapes, dtype, rare_share), ulps)
    return tiers.is_native and tiers.steps == 1


# Random programs, of ops whose results are the same to the bit.

UNARY = [
    *(operator.neg, abs, varlib.sqrt, varlib.floor, varlib.ceil, varlib.trunc, varlib.round),
    *(varlib.relu, varlib.sign, varlib.square, varlib.reciprocal, varlib.log1p, varlib.tanh),
    *(varlib.erf, varlib.nan_to_num, varlib.clone, varlib.zeros_like),
    lambda x: x.double() if x.dtype == varlib.float32 else x.float(),
    lambda x: x.flip(0),
    lambda x: x.sort().values,  # which stays a kernel, and so ends a segment
    lambda x: x.isnan().to(x.dtype),
    *(lambda x, c=c: x + c for c in (0.0, -0.0, 2.5)),
    *(lambda x, c=c: x - c for c in (0.0, -0.0)),
    *(lambda x, c=c: x * c for c in (0.0, 1.0, -1.0)),
    *(lambda x, c=c: x / c for c in (1.0, 4.0, 3.0)),
]
BINARY = [
    *(operator.add, operator.sub, operator.mul, operator.truediv) * 4,
    *(varlib.maximum, varlib.minimum, varlib.atan2, varlib.hypot),
    lambda x, y: varlib.where(x < y, x, y),
    lambda x, y: varlib.where((x >= y) | (y == 0), y, -x),
    lambda x, y: x.masked_fill((x != y) & ~(y.float() <= 0), 2.0),
    lambda x, y: ((x > 0) ^ (y > x)).to(y.dtype),
]


def random_program(seed, longest):
    def function(*inputs):
        rng = random.Random(seed)
        values, masks = list(inputs), []

        def piece(length):
            """Any stretch, with any stride, of enough values to have one."""
            x = rng.choice(values)
            if rng.random() < 0.1:
                return x[rng.randrange(len(x))].expand(length)
            while len(x) < length:
                x = varlib.cat([x, rng.choice(values).to(x.dtype)])
            step = rng.choice([1, 1, 1, min(3, len(x) // length)])
            start = rng.choice([0, rng.randint(0, len(x) - 1 - (length - 1) * step)])
            return x[start::step][:length]

        for _ in range(120):
            length, kind = rng.choice([longest, rng.randint(1, longest)]), rng.random()
            if kind < 0.3:
                values.append(rng.choice(UNARY)(piece(length)))
            elif kind < 0.85:
                values.append(rng.choice(BINARY)(piece(length), piece(length)))
            elif kind < 0.9:
                masks.append(piece(length) < piece(length))
            else:
                target = rng.choice([x for x in values if x.is_contiguous()])
                target = target[rng.randrange(len(target)) :]
                rng.choice([target.add_, target.copy_])(piece(len(target)))
        # All are used again at the end, so that more are live than there are registers.
        return [*masks, *rng.sample(values, 10), varlib.cat([x[-1:].double() for x in values])]

    return function


@pytest.mark.parametrize("longest", [1, 2, 3, 4, 7, 8, 16, 21, 40])
@pytest.mark.parametrize("seed", range(4))
def test_random_programs_give_the_tapes_bits(seed, longest):
    def inputs(which, rare_share):
        shapes = [longest, longest + 3, 1]
        other = np.float32 if seed % 4 else np.float64
        first = np.float32 if seed % 4 == 1 else np.float64
        return [
            *normals(which, shapes, first, rare_share),
            *normals(which + 9, shapes, other, rare_share),
        ]

    tiers = Tiers(random_program(seed, longest), inputs(0, 0))
    assert tiers.is_native
    for which, rare_share in enumerate([0, 0.05, 0.3, 0.9]):
        assert tiers.agree(inputs(which, rare_share))


def test_more_buffers_than_pointer_registers():
    def function(*xs):
        return [x * y + z for x, y, z in zip(xs, xs[7:], xs[::-1], strict=False)]

    assert check(function, *[3] * 40, ulps=0)


def test_values_outlast_kernels_that_read_and_overwrite_their_memory():
    def function(x, order):
        before = x * 2
        x.copy_(x.sort().values)
        doubled = x + before
        doubled[1:3].index_add_(0, (order > 0).long(), order)
        return before, doubled - x

    assert not check(function, 5, 2, ulps=0)


# Every op.


def with_rare_values(case):
    rng = seeded(case.op)
    with np.errstate(over="ignore"):
        return case.with_arrays(
            np.where(rng.random(x.shape) < 0.5, rng.choice(RARE, x.shape), x).astype(x.dtype)
            if x.dtype in (FLOAT32, FLOAT64)
            else x
            for x in case.arrays
        )


@for_each_op()
def test_op_matches_the_tape(op):
    dtypes = [d for d in op.dtypes if d in (BOOL, INT64, FLOAT32, FLOAT64)] or op.dtypes
    for case in cases(op, dtypes):
        tape, native = (
            record(lambda *tensors, case=case: case.run(tensors), case.tensors()) for _ in range(2)
        )
        if native is None or not native.go_native():
            continue
        for values in [case, with_rare_values(case)] if op.elementwise else [case]:
            with checking(values):
                got, want = native.replay(values.tensors()), tape.replay(values.tensors())
                assert (got is None) == (want is None)
                if want is not None:
                    assert_matches(got, tuple(x.numpy() for x in want), op.tolerance)


@each_float
@pytest.mark.parametrize("length", [1, 2, 4, 5, 8, 16, 19])
@pytest.mark.parametrize(
    "name",
    ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "sin", "cos", "tan", "lgamma", "erfinv"],
)
def test_functions_at_rare_values(name, length, dtype):
    tiers = Tiers(getattr(varlib, name), normals(0, [length], dtype))
    assert tiers.is_native or (name in ("lgamma", "erfinv") and length > 8)
    for value in [*RARE, 1e6, -700.0, 0.3]:
        with np.errstate(over="ignore"):
            assert tiers.agree([np.full(length, value).astype(dtype)], ulps=2)


@each_float
@pytest.mark.parametrize("length", [1, 5, 16])
def test_powers_at_rare_values(length, dtype):
    assert check(lambda x, y: (x**y, y**x), length, length, dtype=dtype, ulps=2, rare_share=0.6)


@each_float
@pytest.mark.parametrize("length", [1, 6])
def test_a_single_element_of_another_dtype(length, dtype):
    def function(x, y):
        return varlib.where(y[0] > 0, x, -x), x * y[0].float(), x / y[0].double(), x + (y[0] < 1)

    assert check(function, length, 1, dtype=dtype, ulps=0, rare_share=0.3)


def test_rows_of_a_large_input():
    assert check(lambda x: x[0] * x[-1] + x[40_000], (50_000, 3), ulps=0)


def test_a_large_map_stays_a_kernel(target):
    most = 24 * (8 if target == "avx512" else 4)
    assert check(lambda x, y: x * y + x, most, most, ulps=0)
    assert not check(lambda x, y: x * y + x, most + 1, most + 1, ulps=0)


def test_copies_and_views_leave_only_loads_and_stores():
    def function(x):
        table = varlib.zeros(4, 4, dtype=x.dtype)
        table[1], table[:, 2] = x, x
        return varlib.stack([table.T.contiguous().triu(), table.tril(-1)])[0, 1, 2:].clone()

    tiers = Tiers(function, normals(0, [4]))
    assert tiers.agree(normals(1, [4]))
    assert tiers.steps == 1
    assert tiers.native.describe()["scalar_ops"] <= 6


@each_float
def test_constant_indices(dtype):
    def function(x, y):
        sums = y.index_add(0, varlib.tensor([2, 0, 2]), x.flip(0, 1)[:, 0])
        y[[3, 1, 3]] = x[[0, -1, 1], [1, 1, 0]]
        return sums, x.roll(1, 0), x.gather(1, varlib.tensor([[1], [0], [1]]))

    assert check(function, (3, 2), 4, dtype=dtype, ulps=0, rare_share=0.3)
    assert check(lambda x: x.flip(0) + 1, 64, ulps=0)
    assert not check(lambda x: x.flip(0) + 1, 65, ulps=0)


def test_indices_that_are_inputs_are_read_and_checked_in_each_run():
    x = np.arange(4.0)
    tiers = Tiers(lambda x, index: (x + 1)[index.clone()] * 2, [x, np.array([0, 1])])
    assert tiers.is_native
    assert tiers.agree([x, np.array([3, -2])])
    assert not tiers.agree([x, np.array([3, 4])])


# Reductions.

ALONG = {
    "sum": varlib.sum,
    "mean": varlib.mean,
    "norm": lambda x, dim: x.norm(dim=dim),
    "max": varlib.max,
    "min": varlib.min,
    "cumsum": varlib.cumsum,
    "cumprod": varlib.cumprod,
    "softmax": varlib.softmax,
    "log_softmax": varlib.log_softmax,
    "logsumexp": varlib.logsumexp,
}


@each_float
@pytest.mark.parametrize("name", ALONG)
def test_along_a_dimension(name, dtype):
    def along(dim):
        return lambda x: ALONG[name](x, dim)

    assert check(along(1), (2, 3), dtype=dtype)
    for shape in [(1, 1, 1), (1, 2, 1), (1, 7, 1), (3, 5, 1), (2, 3, 4), (1, 256, 1), (1, 257, 1)]:
        check(along(1), shape, dtype=dtype, ulps=32, rare_share=0.2 * (shape[1] < 9))
    check(lambda x: along(0)(x.T[::2]), (3, 8), dtype=dtype)


@each_float
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_gradients(name, dtype):
    def function(x, weights):
        x = x.detach().requires_grad_()
        return varlib.autograd.grad(ALONG[name](x, 1), x, weights)

    assert check(function, (4, 3), (4, 3), dtype=dtype)


@each_float
def test_sums_and_norms_do_not_leave_the_range_on_the_way(dtype):
    huge, tiny = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
    tiers = Tiers(lambda x: (x.sum(), x.mean(), x.norm()), normals(0, [4], dtype))
    assert tiers.steps == 1
    for row in (
        [huge, huge, -huge, -huge / 2],
        [huge, -huge / 2, huge, -huge],
        [huge / 4] * 4,
        [huge] * 4,
        [tiny * 4, tiny * 3, 0, 0],
    ):
        assert tiers.agree([np.array(row, dtype)], ulps=2)
    assert tiers.agree([np.full(4, -0.0, dtype)])


def test_float32_is_summed_in_float64():
    tiers = Tiers(varlib.sum, normals(0, [4], np.float32))
    assert tiers.native.replay([varlib.tensor([1e8, 1.0, 1.0, -1e8])])[0].item() == 2


# Products.


@each_float
@pytest.mark.parametrize("m", [1, 2, 3, 4, 8, 15, 60])
def test_products(m, dtype):
    for k, n in [(1, 3), (2, 2), (3, 1), (4, 4), (4, 1), (5, 7), (15, 1), (16, 16), (60, 4)]:
        is_native = check(varlib.matmul, (m, k), (k, n), dtype=dtype, ulps=32)
        assert is_native or m * k * n > 64
        check(lambda a, b: a.T @ b.T, (k, m), (n, k), dtype=dtype, ulps=32)
        check(F.linear, (m, k), (n, k), n, dtype=dtype, ulps=32)


@each_float
def test_batched_strided_and_cross_products(dtype):
    assert check(varlib.matmul, (2, 1, 2, 3), (3, 3, 2), dtype=dtype)
    assert check(lambda a, b: a[::2, 1::3] @ b[1:].expand(2, 2), (6, 6), (2, 1), dtype=dtype)
    assert check(varlib.dot, 9, 9, dtype=dtype)
    assert check(varlib.linalg.cross, (2, 3), (2, 3), dtype=dtype, ulps=0, rare_share=0.3)


@each_float
def test_a_recurrence_shares_the_gathering_of_its_weights(dtype):
    def function(weights, state):
        for _ in range(20):
            state = (state @ weights.T / 4).tanh()
        return state

    assert check(function, (12, 12), (2, 12), dtype=dtype, ulps=64)


@each_float
@pytest.mark.parametrize("kind", ["LSTMCell", "GRUCell"])
@pytest.mark.parametrize(("rows", "width"), [(1, 1), (1, 4), (3, 5), (2, 16), (5, 32)])
def test_recurrent_cells(kind, rows, width, dtype):
    cell = getattr(varlib.nn, kind)(2, width, bias=False)

    def step(*leaves):
        x, h, c, of_x, of_h = (leaf.detach().requires_grad_() for leaf in leaves)
        weights, state = {"weight_ih": of_x, "weight_hh": of_h}, (h, c) if "LSTM" in kind else h * c
        results = tensors_in(varlib.func.functional_call(cell, weights, (x, state)))
        gradients = varlib.autograd.grad(sum(y * c for y in results).sum(), [x, h, c, of_x, of_h])
        return [*(y.detach() for y in results), *gradients]

    shapes = (rows, 2), (rows, width), (rows, width), cell.weight_ih.shape, cell.weight_hh.shape
    is_one_piece = check(step, *shapes, dtype=dtype, ulps=64)
    assert is_one_piece or rows > 1


def test_a_constant_zero_factor_keeps_a_nan():
    tiers = Tiers(lambda x: varlib.eye(2, dtype=x.dtype) @ x, normals(0, [2]))
    assert tiers.is_native
    assert tiers.agree([np.array([math.inf, 1.0])])


# Factorizations.

linalg = varlib.linalg
FACTORIZATIONS = {
    "solve": linalg.solve,
    "solve_vector": lambda a, b: linalg.solve(a.mT, b[..., 0]),
    "inv": lambda a, b: linalg.inv(a),
    "det": lambda a, b: linalg.det(a),
    "slogdet": lambda a, b: linalg.slogdet(a),
    "cholesky": lambda a, b: linalg.cholesky(a.abs() + 30 * varlib.eye(a.shape[-1])),
    "lower": lambda a, b: linalg.solve_triangular(a, b, upper=False),
    "unit_upper": lambda a, b: linalg.solve_triangular(a, b, upper=True, unitriangular=True),
}


@each_float
@pytest.mark.parametrize("name", FACTORIZATIONS)
def test_factorizations(name, dtype):
    for n in range(1, 8):
        is_native = check(FACTORIZATIONS[name], (n, n), (n, 2), dtype=dtype, ulps=256)
        assert is_native == (n <= 4) or n in (5, 6)
    assert check(FACTORIZATIONS[name], (2, 2, 2), (2, 2, 1), dtype=dtype, ulps=64)


@pytest.mark.parametrize("n", [2, 3, 4])
def test_the_same_matrices_are_singular(n):
    """Small integers have many ties among their pivots, and are often singular."""
    rng = np.random.default_rng(n)
    first = [np.eye(n)]
    inverse = Tiers(linalg.inv, first)
    cholesky = Tiers(linalg.cholesky, first)
    determinant = Tiers(lambda a: (linalg.det(a), linalg.slogdet(a)[0]), first)
    assert inverse.steps == cholesky.steps == determinant.steps == 1
    outcomes = set()
    for _ in range(150):
        a = rng.integers(-1, 4, (n, n)).astype(float)
        a[rng.integers(n)] = a[rng.integers(n)]
        outcomes.add((inverse.agree([a], ulps=64), cholesky.agree([a + 3 * np.eye(n)])))
        assert determinant.agree([a])
    assert outcomes >= {(True, True), (False, True), (True, False)}


def test_determinants_at_rare_values():
    tiers = Tiers(lambda a: (linalg.det(a), *linalg.slogdet(a)), [np.eye(3)])
    assert tiers.steps == 1
    assert tiers.agree([np.diag([1e200, 1e200, 1e-300])], ulps=4)
    for seed in range(30):
        assert tiers.agree(normals(seed, [(3, 3)], rare_share=0.2), ulps=64)


# Guards.


@each_float
def test_a_failed_guard_undoes_writes_and_names_itself(dtype):
    def function(x, y):
        x += 1
        if x[0] > 0:
            y.copy_(y.sort().values)
            x *= 2
        return x * 3 if y[0] else x

    tiers = Tiers(function, [np.ones(3, dtype), np.ones(2, dtype)])
    assert tiers.is_native
    for x, y, holds in [(2, 5, True), (-4, 5, False), (2, 0, False), (2, math.nan, True)]:
        assert tiers.agree([np.full(3, x, dtype), np.array([y, 9], dtype)]) == holds


@each_float
@pytest.mark.parametrize("length", [1, 3, 8, 21])
def test_guards_on_arguments_see_every_element(length, dtype):
    def function(scale, probabilities, outcomes):
        normal = varlib.distributions.Normal(0.0, scale)
        flips = varlib.distributions.Bernoulli(probabilities).log_prob(outcomes)
        return normal.scale * 2, flips, F.binary_cross_entropy(scale, outcomes, reduction="none")

    usual = [np.full(length, x, dtype) for x in (0.5, 0.25, 1)]
    tiers = Tiers(function, usual)
    assert tiers.is_native
    assert tiers.agree(usual, ulps=4)
    for which, bad in [(0, 0.0), (0, 1.5), (0, math.nan), (1, -0.1), (1, 1.1), (2, 0.5)]:
        for position in range(length):
            arrays = [x.copy() for x in usual]
            arrays[which][position] = bad
            assert not tiers.agree(arrays)


def test_a_guard_on_the_bits_of_a_result_keeps_the_tapes_rounding():
    arrays = normals(0, [13, ()])
    of_result = Tiers(lambda x, y: x * x.exp().sum().item(), arrays)
    of_input = Tiers(lambda x, y: x * y.item(), arrays)
    assert (of_result.is_native, of_input.is_native) == (False, True)
    assert of_result.agree(arrays)
    assert of_input.agree(arrays)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_code_is_never_writable_and_goes_with_its_recording():
    def anonymous_code():
        rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
        return {(row[0], row[1]) for row in rows if "x" in row[1] and len(row) == 5}

    gc.collect()
    before = anonymous_code()
    tiers = Tiers(lambda x: x * x + 1, normals(0, [3]))
    assert {permissions for _, permissions in anonymous_code() - before} == {"r-xp"}
    del tiers
    assert anonymous_code() == before


def test_the_portable_target_keeps_the_tape():
    _varext._set_cpu_target("portable")
    tiers = Tiers(lambda x: x * x + 1, normals(0, [3]))
    assert not tiers.is_native
    assert tiers.agree(normals(1, [3]))
