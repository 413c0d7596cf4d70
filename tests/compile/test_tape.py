"""The tape's passes: each removes what it should, and a replay gives eager's bits."""

import math
import random

import numpy as np
import pytest
from support import assert_allclose

import varlib
from varlib._varext import _Recorder

LONG = 5003  # elements that make several blocks of a fused loop, and a short last one


def record(function, tensors, generators=()):
    recorder = _Recorder(tensors, generators)
    with recorder:
        results = function(*tensors)
    recording = recorder.finish(results)
    assert recording is not None, recorder.refusal
    return recording


def normals(*shapes, dtype=np.float64):
    """A function from a seed to tensors of these shapes."""

    def make(seed):
        rng = np.random.default_rng(seed)
        return [varlib.tensor(np.asarray(rng.normal(size=shape), dtype)) for shape in shapes]

    return make


def assert_same(got, want, tolerance=0.0):
    for ours, theirs in zip(got, want, strict=True):
        a, b = ours.detach().numpy(), theirs.detach().numpy()
        if tolerance:
            assert_allclose(a, b, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(a, b, strict=True)
            assert (np.signbit(a) == np.signbit(b))[a == 0].all()


def checked(function, make, tolerance=0.0):
    """Describes the recording, once replays on other values have agreed with eager calls."""
    recording = record(function, make(0))
    for seed in (1, 2):
        ours, theirs = make(seed), make(seed)
        results = recording.replay(ours)
        assert results is not None
        assert_same([*results, *ours], [*function(*theirs), *theirs], tolerance)
    return recording.describe()


def steps_left(function, *shapes, tolerance=0.0):
    return checked(function, normals(*shapes), tolerance)["steps"]


# Constants.


def test_constants_fold():
    def function(x):
        table = varlib.arange(4.0).exp() + varlib.tensor([1.0, 2.0, 3.0, 4.0]).sum()
        return [x * table]

    assert steps_left(function, 4) == 1


def test_a_constant_made_in_several_steps_folds():
    def function(x):
        matrix = varlib.zeros(3, 3, dtype=x.dtype)
        matrix[0] = 2
        matrix.diagonal().add_(1)
        return [x + matrix]

    assert steps_left(function, (3, 3)) == 1


def test_a_constant_that_changes_between_reads_keeps_both_values():
    def function(x):
        level = varlib.ones(3, dtype=x.dtype)
        before = x + level
        level += 1
        return [before, x + level]

    checked(function, normals(3))


def test_zeros_that_are_added_to_start_afresh_in_each_run():
    def function(x):
        total = varlib.zeros(3, dtype=x.dtype)
        total[1:] += x
        return [total * 2]

    checked(function, normals(2))


def test_long_fills_keep_their_bits():
    for value in (0.0, -0.0, 3.0):
        checked(lambda x, value=value: [x[1:-1].fill_(value)], normals(20_000))


def test_a_guard_on_constants_goes():
    def function(x):
        return [x + 1 if varlib.arange(3.0).sum() > 2 else x - 1]

    assert steps_left(function, 3) == 1


def test_folding_is_bounded_in_memory():
    def function(x):
        for i in range(1500):
            x = x + varlib.arange(i, i + 2000, dtype=x.dtype)[:200]
        return [x]

    assert checked(function, normals(200))["nbytes"] < 1500 * 2000 * 8 / 3


def test_a_uniform_temporary_has_one_element():
    def function(x, scale):
        return [x * (scale.expand(100_000) / 3).exp()]

    assert checked(function, normals(100_000, ()))["nbytes"] < 50_000


def test_multiplying_by_one_goes():
    assert steps_left(lambda x: [(1 * x.exp() * 1.0 / 1).sin()], 5) == 2


def test_what_only_looks_neutral_stays():
    def make(_):
        return [varlib.tensor([-0.0, 0.0, math.inf, math.nan, 2.0])]

    checked(lambda x: [x + 0, x * 0, 0 - x, x - x, x / x, 1 / x, x.double() * 1], make)


def test_a_single_element_of_another_dtype_is_converted_in_each_run():
    def make(seed):
        return [*normals(LONG, dtype=np.float32)(seed), *normals(())(seed)]

    checked(lambda x, scale: [x[:5] * scale + 0.1, x * scale + 0.1], make)


# Repeats.


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x * 2.5,
        lambda x: x.sum(1),
        lambda x: x.max(1).values,
        lambda x: x @ x.T,
        lambda x: x.expand(2, 3, 3) @ x.expand(2, 3, 3).mT,
        varlib.linalg.inv,
    ],
)
def test_repeats_merge(compute):
    def once(x):
        value = compute(x)
        return [value + value]

    assert steps_left(lambda x: [compute(x) + compute(x)], (3, 3)) == steps_left(once, (3, 3))


def test_steps_that_differ_in_one_thing_stay_apart():
    def function(x):
        values = [x * 2, x * 3, x + 2, 2 - x, x - 2, x[0] * 2, x[1] * 2, x[:, 0] * 2, x * 0.0]
        values += [x * -0.0, x.sum(0), x.sum(1), x.mean(1), x.amax(1), x @ x, x @ x.T, x.T @ x]
        values += [varlib.addmm(x[0], x, x), varlib.linalg.inv(x), varlib.linalg.inv(x.T)]
        values += [varlib.linalg.solve_triangular(x, x, upper=upper) for upper in (True, False)]
        return [-value for value in values]

    checked(function, normals((3, 3)))


def test_a_write_ends_a_repeat():
    def function(x):
        first = x.exp()
        x[1] = 5
        second, third = x.exp(), x.exp()
        third *= 2
        return [first + second + third]

    checked(function, normals(3))


def test_draws_are_not_repeats_and_never_dead():
    def function():
        varlib.rand(3)
        return [varlib.rand(3) - varlib.rand(3)]

    recording = record(function, [])
    varlib.manual_seed(1)
    ours = [*recording.replay([]), varlib.rand(2)]
    varlib.manual_seed(1)
    assert_same(ours, [*function(), varlib.rand(2)])


# Copies and dead steps.


def test_readers_of_a_copy_go_to_its_source():
    assert steps_left(lambda x: [x[1:].clone().clone()[1:].exp()], 5) == 1


def test_a_copy_outlives_a_write_to_its_source():
    def function(x):
        old = x.clone().clone()
        x += 1
        x[1:] = x[:-1]
        return [old * x]

    checked(function, normals(5))


def test_the_parts_of_a_stack_are_computed_in_place():
    def function(x):
        return [varlib.cat([varlib.stack([x.exp(), x.sin()]), x.cos()[None]])]

    assert steps_left(function, 4) == 3


def test_a_copy_that_is_written_takes_over_a_dying_source():
    assert steps_left(lambda x: [x.exp().clone().add_(x)], 4) == 2


def test_a_copy_that_is_written_leaves_a_living_source_alone():
    def function(x):
        source = x.exp()
        stacked = varlib.stack([source, source]).clone()
        stacked += 1
        return [stacked, source * 2]

    checked(function, normals(4))


def test_dead_steps_go():
    def function(x):
        (x.exp() @ x).log()
        result = x.sin()
        result[:2] = x[2:]
        result[2:] = x[:2]
        return [result]

    assert steps_left(function, 4) == 2


def test_a_write_to_an_input_is_not_dead():
    def function(x, y):
        x[::2] = y
        x[1] = 0
        return []

    assert steps_left(function, 4, 2) == 2


def test_temporaries_share_places():
    def function(x, matrix):
        for _ in range(50):
            x = (x @ matrix).tanh()
        return [x]

    assert checked(function, normals((1000, 8), (8, 8)))["nbytes"] < 5 * 64_000


# Aliases.


@pytest.mark.parametrize("size", [6, LONG])
def test_overlapping_inputs_see_each_other(size):
    def make(seed):
        (base,) = normals(size + 1)(seed)
        return [base[1:], base[:-1]]

    def function(a, b):
        before, copy = b.exp(), b.clone()
        a.fill_(3)
        after = b.exp() + copy
        a.copy_(after)
        a *= 2
        return [before + after, b + 1]

    checked(function, make)


# Undo.


def draw_and_write(count, generator):
    def function(x, y, flag):
        x[1:4] += varlib.rand(count)[:3]
        y[::2] = varlib.randn(1, generator=generator, dtype=y.dtype)
        if flag[0] > 0:
            x.mul_(2).add_(1)
            x[0] = varlib.randn(count)[0]
        if flag[1] > 0:
            y.zero_()
        return [x + varlib.rand(1)]

    return function


@pytest.mark.parametrize("count", [3, 700, 2000])  # none, one and several twists
@pytest.mark.parametrize("drawn", [0, 5])  # a stream is seeded when it is first drawn from
@pytest.mark.parametrize("size", [6, LONG])
@pytest.mark.parametrize("flags", [[-1.0, 1.0], [1.0, -1.0]])
def test_a_failed_guard_undoes_writes_and_draws(count, drawn, size, flags):
    generator = varlib.Generator()
    function = draw_and_write(count, generator)

    def start(flags):
        for stream in (varlib.default_generator, generator):
            varlib.randn(drawn, generator=stream.manual_seed(7), dtype=varlib.float64)
        return [*normals(size, 5)(1), varlib.tensor(flags)]

    def next_draws():
        return [varlib.randn(3, generator=generator, dtype=varlib.float64), varlib.rand(700)]

    recording = record(function, start([1.0, 1.0]), [generator])
    tensors = start(flags)
    assert recording.replay(tensors) is None
    assert_same([*tensors, *next_draws()], [*start(flags), *next_draws()])

    tensors = start([1.0, 1.0])
    ours = [*recording.replay(tensors), *tensors, *next_draws()]
    tensors = start([1.0, 1.0])
    assert_same(ours, [*function(*tensors), *tensors, *next_draws()])


def test_a_failed_guard_undoes_writes_to_overlapping_inputs():
    def function(a, b, flag):
        a += 1
        b *= 2
        return [a + 1] if flag else []

    base = varlib.arange(6.0)
    recording = record(function, [base[:4], base[2:], varlib.tensor(True)])
    base = varlib.arange(6.0)
    assert recording.replay([base[:4], base[2:], varlib.tensor(False)]) is None
    assert base.tolist() == [0, 1, 2, 3, 4, 5]


def test_only_what_a_guard_could_need_is_saved():
    def function(x):
        x[:10] += 1
        if x[0] < 100:
            x *= 2
        return []

    assert checked(function, normals(100_000))["nbytes"] < 50_000


def test_a_write_by_index_that_is_the_last_guard_needs_no_copy():
    def function(table, index):
        table[index] = 1.0
        return []

    table = varlib.zeros(100_000)
    recording = record(function, [table, varlib.tensor([1, 2])])
    assert recording.describe()["nbytes"] < 50_000
    assert recording.replay([table, varlib.tensor([3, 100_000])]) is None
    assert recording.replay([table, varlib.tensor([4, -1])]) == ()
    assert table.nonzero().flatten().tolist() == [1, 2, 4, 99_999]


# Fused loops.


@pytest.fixture(params=[1, 3])
def threads(request):
    before = varlib.get_num_threads()
    varlib.set_num_threads(request.param)
    yield
    varlib.set_num_threads(before)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("size", [LONG, 400_001])
def test_a_chain_is_one_step(size):
    def function(x, y):
        hidden = (x * y + 1).tanh()
        y -= hidden * 0.5
        return [hidden, varlib.where(hidden > 0, x, y).float()]

    assert steps_left(function, size, size) == 1


def test_a_chain_keeps_its_temporaries_out_of_memory():
    description = checked(lambda x: [((x - 1).square() * x).mean()], normals(400_000), 1e-12)
    assert description["steps"] == 1
    assert description["nbytes"] < 400_000 * 8 / 2


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("columns", [3, 40])
def test_rows_fuse_with_what_is_broadcast_and_reduced(columns):
    def function(x, centers):
        scores = -(x[:, None] - centers).square()
        weights = (scores - scores.logsumexp(1, keepdim=True)).exp()
        return [weights, weights.max(1).indices, weights.sum(0), (weights.sum(1) * x).sum()]

    assert steps_left(function, 2001, columns, tolerance=1e-11) == 1


def test_small_steps_do_not_cut_a_chain():
    def function(x, scale):
        residuals = x - 1
        loss = residuals.square().sum() * 0.5
        return [loss, residuals * scale.exp()]

    assert steps_left(function, LONG, (), tolerance=1e-11) == 3


def test_what_is_not_row_by_row_does_not_fuse():
    def function(x):
        y = x.exp()
        z = y[1:] - y[:-1]
        z = z * z[0] - z.amax()
        x[:-1] = z * 2
        return [z, y - y.mean()]

    checked(function, normals(LONG), 1e-12)


def test_a_fused_sum_does_not_depend_on_the_threads():
    tensors = normals(1_000_003, dtype=np.float32)(0)
    recording = record(lambda x: [(x * x).sum()], tensors)
    before, sums = varlib.get_num_threads(), set()
    for count in (1, 2, 5, before):
        varlib.set_num_threads(count)
        sums.add(recording.replay(tensors)[0].item())
    (total,) = sums
    assert total == pytest.approx(math.fsum(tensors[0].double().square().tolist()), rel=2e-7)


@pytest.mark.parametrize(("dtype", "huge"), [(varlib.float32, 3e38), (varlib.float64, 1.7e308)])
def test_a_fused_sum_overflows_only_if_its_result_does(dtype, huge):
    recording = record(lambda x: [(-x).mean(), (-x).sum()], [varlib.ones(LONG, dtype=dtype)])
    assert recording.describe()["steps"] == 1
    x = varlib.full((LONG,), huge, dtype=dtype)
    assert [y.item() for y in recording.replay([x])] == [pytest.approx(-huge), -math.inf]
    x[0] = math.nan
    assert all(y.isnan() for y in recording.replay([x]))


# Random programs.


def random_program(seed, rows, columns):
    """A function of two matrices, a row, a column and a number, and its operands' shapes."""

    def function(*tensors):
        rng = random.Random(seed)
        whole, small = list(tensors[:2]), list(tensors[2:])
        cut = rng.randrange(1, rows)

        def pick():
            return rng.choice(whole[-4:] if rng.random() < 0.7 else whole)

        def operand():
            return rng.choice([pick(), pick(), rng.choice(small), rng.choice([1, 2.0, -0.5])])

        def assign(target, source):
            to, origin = rng.choice(
                [
                    (slice(cut), slice(cut)),
                    (slice(cut, None), slice(cut, None)),
                    (slice(1, None), slice(-1)),
                    (slice(None, None, 2), slice(None, None, 2)),
                    (0, -1),
                    (..., ...),
                ]
            )
            target[to] = (
                source[origin] * rng.choice([1, 3]) if rng.random() < 0.5 else source[origin]
            )
            return target

        def add_small():
            small.append(rng.choice([rng.choice(small).cos(), pick()[0, 0] * 2, pick()[-1]]))
            return pick()

        def branch(x):
            return x if (x != x.clone()).any() | True else None

        makers = [
            lambda: pick() + operand(),
            lambda: pick() * operand(),
            lambda: operand() - pick(),
            lambda: pick() * 1,
            lambda: pick().tanh(),
            lambda: pick().clone(),
            lambda: pick().clone(),
            lambda: pick().add_(operand()),
            lambda: pick().mul_(0.5),
            lambda: pick().float().to(tensors[0].dtype),
            lambda: varlib.where(pick() > 0, pick(), operand()),
            lambda: varlib.full_like(pick(), rng.choice([0, 1])),
            lambda: rng.choice(small).expand(rows, columns) * 2,
            lambda: varlib.cat([pick()[cut:] + 1, pick()[:cut].sin()]),
            lambda: varlib.stack([pick(), -pick()])[rng.randrange(2)],
            lambda: pick() - pick().amax(rng.randrange(2), keepdim=True),
            lambda: pick().softmax(1),
            lambda: pick().T.contiguous().T,
            lambda: varlib.rand_like(pick()),
            lambda: assign(pick(), pick()),
            lambda: assign(pick(), pick()),
            lambda: branch(pick()),
            add_small,
        ]
        makers = rng.sample(makers, rng.randrange(4, len(makers)))
        for _ in range(rng.randrange(5, 50)):
            whole.append(rng.choice(makers)())
        return [whole[-1], pick(), pick() + small[-1]]

    return function, [(rows, columns), (rows, columns), columns, (rows, 1), ()]


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize(
    ("rows", "columns", "count"),
    [(2, 1, 150), (4, 3, 150), (70, 5, 60), (3501, 1, 60), (801, 9, 60)],
)
def test_random_programs(rows, columns, count):
    for seed in range(rows, rows + count):
        function, shapes = random_program(seed, rows, columns)
        make = normals(*shapes, dtype=np.float32 if seed % 2 else np.float64)
        recording = record(function, make(0))
        ours, theirs = make(1), make(1)
        varlib.manual_seed(seed)
        results = recording.replay(ours)
        varlib.manual_seed(seed)
        assert_same([*results, *ours], [*function(*theirs), *theirs])
