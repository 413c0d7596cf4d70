"""Large kernels: the thread pool, tiled walks, and what other threads may do meanwhile."""

import itertools
import sys
import threading

import numpy as np
import pytest
from support import not_sanitized, run_python, switch_interval

import varlib

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="counts threads through /proc")
NO_LIMITS = dict.fromkeys(
    ["VARLIB_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], ""
)


@pytest.fixture(autouse=True)
def three_threads():
    before = varlib.get_num_threads()
    varlib.set_num_threads(3)
    yield
    varlib.set_num_threads(before)


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def stored_in_order(array, order):
    """The same values, with the dimensions lying in memory in this order."""
    return varlib.tensor(array.transpose(order).copy()).permute(*np.argsort(order).tolist())


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.int64])
@pytest.mark.parametrize("shape", [(301, 259), (3, 67, 103), (40_001, 3), (2, 3, 9001), (9, 17)])
def test_tiles_cover_every_element_in_any_layout(shape, dtype):
    a, b, c = ((100 * normal(shape, seed=seed)).astype(dtype) for seed in range(3))
    orders = list(itertools.permutations(range(len(shape))))
    for first, second in itertools.product(orders, orders):
        x, y, z = stored_in_order(a, first), stored_in_order(b, second), stored_in_order(c, second)
        np.testing.assert_array_equal((x - y).numpy(), a - b)
        np.testing.assert_array_equal((x - y[0]).numpy(), a - b[0])
        np.testing.assert_array_equal(varlib.where(x > 0, y, z).numpy(), np.where(a > 0, b, c))
        np.testing.assert_array_equal(x.clone().sub_(y).numpy(), a - b)
        np.testing.assert_array_equal(x.double().copy_(y).numpy(), b.astype(np.float64))


def test_overlapping_windows_add_up_their_gradients():
    x = varlib.zeros(100_000, requires_grad=True)
    x.unfold(0, 3, 1).sum().backward()
    assert x.grad.tolist() == [1, 2] + [3] * 99_996 + [2, 1]


REDUCTIONS = {
    "sum": (varlib.sum, np.sum),
    "mean": (varlib.mean, np.mean),
    "var": (varlib.var, lambda a, axis: np.var(a, axis, ddof=1)),
    "norm": (lambda x, dim: x.norm(dim=dim), lambda a, axis: np.sqrt((a * a).sum(axis))),
    "amax": (varlib.amax, np.max),
    "argmin": (varlib.argmin, np.argmin),
    "cumsum": (varlib.cumsum, np.cumsum),
    "logsumexp": (varlib.logsumexp, lambda a, axis: np.log(np.exp(a).sum(axis))),
}


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1_100_003,), (3, 70_001), (70_001, 3), (5, 67, 1031)])
def test_slices_give_the_same_bits_at_any_thread_count(name, dtype, shape):
    ours, reference = REDUCTIONS[name]
    array = normal(shape, dtype) + 5
    x = varlib.tensor(array)
    for dim in range(len(shape)):
        results = []
        for count in (1, 2, 7):
            varlib.set_num_threads(count)
            results.append(ours(x, dim).numpy())
        assert len({result.tobytes() for result in results}) == 1
        tolerance = 5e-7 if dtype == np.float32 else 1e-12
        np.testing.assert_allclose(results[0], reference(array.astype(np.float64), dim), tolerance)


@pytest.mark.parametrize("optimizer", ["SGD", "Adam", "RMSprop", "Adagrad"])
def test_optimizers_give_the_same_bits_at_any_thread_count(optimizer):
    results = []
    for count in (1, 3):
        varlib.set_num_threads(count)
        weight = varlib.tensor(normal(100_003), requires_grad=True)
        stepper = getattr(varlib.optim, optimizer)([weight], lr=0.1)
        for seed in (1, 2):
            weight.grad = varlib.tensor(normal(100_003, seed=seed))
            stepper.step()
        results.append(weight.detach())
    assert varlib.equal(*results)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"OMP_NUM_THREADS": "5"}, 5),
        ({"OMP_NUM_THREADS": "6,2"}, 6),
        ({"OPENBLAS_NUM_THREADS": "7"}, 7),
        ({"MKL_NUM_THREADS": "3", "OMP_NUM_THREADS": "5"}, 3),
        ({"VARLIB_NUM_THREADS": "9", "MKL_NUM_THREADS": "3"}, 9),
        ({"MKL_NUM_THREADS": "many", "OMP_NUM_THREADS": "5"}, 5),
        ({"OMP_NUM_THREADS": "99999999999999999999"}, 256),
    ],
)
def test_environment_sets_the_thread_count(variables, expected):
    code = "import varlib; print(varlib.get_num_threads())"
    assert int(run_python(code, **NO_LIMITS | variables)) == expected


@needs_proc
def test_pool_starts_on_demand_and_survives_fork():
    code = """
import os, varlib
def threads(): return len(os.listdir("/proc/self/task"))
def work(): return int((varlib.ones(1_000_000) * 2).sum())
varlib.ones(100).exp().sum()
print(threads(), work(), threads(), flush=True)
if os.fork() == 0:
    print(threads(), work(), threads(), flush=True)
    os._exit(0)
print(os.wait()[1], work())
"""
    printed = run_python(code, VARLIB_NUM_THREADS="4", PYTHONWARNINGS="error").split()
    assert printed == ["1", "2000000", "4", "1", "2000000", "4", "0", "2000000"]


def run_beside(busy, meddle, rounds):
    """Call `meddle` that many times while another thread keeps calling `busy`."""
    done, failures = threading.Event(), []

    def keep_busy():
        try:
            while not done.is_set():
                busy()
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        for _ in range(rounds):
            meddle()
    finally:
        done.set()
        thread.join()
    assert not failures


def test_long_kernels_let_other_threads_run():
    x, go, ran = varlib.ones(2_000_000), threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    other.start()
    with switch_interval(1000):  # now only a kernel can hand the GIL over
        go.set()
        assert any(x.exp() is None or ran for _ in range(5000))
    other.join()


def replace_data(x):
    x.data = varlib.ones(len(x))


def move_bytes_by_sharing(x):
    copy = x.clone()
    x.fill_(1)
    del copy


def move_bytes_by_resizing(x):
    x.untyped_storage().resize_(x.untyped_storage().nbytes() + 64)


@pytest.mark.parametrize("meddle", [replace_data, move_bytes_by_sharing, move_bytes_by_resizing])
def test_operands_can_be_replaced_while_a_kernel_reads_them(meddle):
    x = varlib.ones(1_000_000)

    def read():
        assert (x + x).sum() == 2_000_000

    def meddle_and_reuse_memory():
        meddle(x)
        varlib.zeros(len(x))

    run_beside(read, meddle_and_reuse_memory, 15)


def test_threads_lose_no_gradient_of_a_large_leaf():
    weight, passes = varlib.zeros(1_000_000, requires_grad=True), []

    def one_pass():
        (weight * 1).sum().backward()
        passes.append(1)

    run_beside(one_pass, one_pass, 30)
    assert weight.grad.min() == weight.grad.max() == len(passes)


def test_fork_beside_a_running_kernel_leaves_the_child_whole():
    code = """
import os, threading, varlib
x = varlib.ones(2_000_000)
def work():
    while True: x.exp()
threading.Thread(target=work, daemon=True).start()
for _ in range(5):
    if os.fork() == 0:
        x.data = x * 2
        os._exit(int(x.sum() != 4_000_000))
    print(os.wait()[1])
"""
    assert run_python(code, VARLIB_NUM_THREADS="3").split() == ["0"] * 5


IN_PLACE_ADDITIONS = {
    "method": lambda total, x: total.add_(x),
    "operator": lambda total, x: total.__iadd__(x),
    "view": lambda total, x: total[:].add_(x),
    "index_add": lambda total, x: total.index_add_(0, varlib.arange(len(x)), x),
    "addmm": lambda total, x: total.addmm_(varlib.eye(len(x)), x),
}


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("add", IN_PLACE_ADDITIONS.values(), ids=IN_PLACE_ADDITIONS)
def test_threads_lose_no_large_write_in_place(add, requires_grad):
    x, total = varlib.ones(2, 200_000, requires_grad=requires_grad), varlib.zeros(2, 200_000)
    start = threading.Barrier(2)

    def add_often():
        start.wait()
        for _ in range(10):
            add(total, x)

    other = threading.Thread(target=add_often)
    other.start()
    add_often()
    other.join()
    assert total.min() == total.max() == 20
    if requires_grad:
        (grad,) = varlib.autograd.grad(total.sum(), x)
        assert grad.min() == grad.max() == 20


WRITES = {
    "fill": lambda x: x.fill_(1),
    "item": lambda x: x.__setitem__(slice(1, None), 1),
    "unary": lambda x: x.neg_(),
    "binary": lambda x: x.bitwise_xor_(x),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_no_thread_runs_while_indices_are_written(write):
    """Its op could check an index, and then use another."""
    x, go, ran = varlib.zeros(500_000, dtype=varlib.int64), threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    with switch_interval(1000):
        other.start()
        go.set()
        for _ in range(50):
            write(x)
        assert not ran
    other.join()


def test_threads_fill_the_rows_of_a_lazy_copy_and_keep_their_history():
    x, blank = varlib.ones(2, requires_grad=True), varlib.zeros(2, 2_000_000)

    def fill(out, start, i):
        row, value = out[i], x[i]
        start.wait()
        row.copy_(value)

    for _ in range(5):
        out, start = blank.clone(), threading.Barrier(2)
        other = threading.Thread(target=fill, args=(out, start, 1))
        other.start()
        fill(out, start, 0)
        other.join()
        assert varlib.autograd.grad(out[:, 0].sum(), x)[0].tolist() == [1, 1]


@not_sanitized
@pytest.mark.parametrize("cpu", ["portable", ""], ids=["portable", "best"])
def test_kernels_fit_the_smallest_thread_stack(cpu):
    code = """
import threading, varlib
from varlib.nn import functional as F
def ones(*shape): return varlib.ones(shape, requires_grad=True)
cases = [
    lambda: ones(3, 8, 64) @ ones(3, 60, 64).mT,
    lambda: F.linear(ones(300), ones(100, 300)),
    lambda: F.conv1d(ones(1, 30, 3), ones(50, 30, 3)),
    lambda: F.conv2d(ones(2, 3, 12, 12), ones(8, 3, 3, 3), stride=2),
    lambda: F.scaled_dot_product_attention(*[ones(2, 8, 16)] * 3),
    lambda: varlib.linalg.solve_triangular(ones(70, 70).T, ones(70, 1), upper=True),
    lambda: ones(50, 300).double().softmax(0).var(0),
    lambda: ones(300, 300).T.exp() + ones(300, 300),
    lambda: ones(35_000, 3)[:, :2].atan2(varlib.arange(70_000).view(-1, 2)),
    lambda: F.grid_sample(ones(2, 3, 5, 6), ones(2, 9, 9, 2), align_corners=True),
    lambda: F.grid_sample(ones(1, 1, 5, 6).double(), ones(1, 9, 9, 2).double(), align_corners=True),
]
def run_all(): print(len([case().sum().backward() for case in cases]))
run_all()  # an import needs a larger stack
try:
    threading.stack_size(32768)
except ValueError:  # this platform's smallest is larger
    pass
threading.Thread(target=run_all).start()
"""
    assert run_python(code, VARLIB_CPU=cpu).split() == ["11", "11"]


@not_sanitized
def test_factorizations_refuse_a_stack_that_is_too_small():
    code = """
import threading, varlib
a = varlib.rand(100, 100, requires_grad=True)
r = varlib.linalg.qr(varlib.cat([a, a]))[1].sum()
cases = [lambda: varlib.linalg.eigvals(a), lambda: r.backward(retain_graph=True)]
compiled, data = varlib.compile(lambda x: varlib.linalg.qr(x)[1], fullgraph=True), a.detach()
cases += [lambda: compiled(data)]
while not varlib.compiler.explain(compiled).replayed:
    compiled(data)
def run_all():
    for case in cases:
        try:
            case()
        except RecursionError as error:
            print("refused" if "stack" in str(error) else error)
run_all()
threading.stack_size(32768)
threading.Thread(target=run_all).start()
"""
    try:
        threading.stack_size(threading.stack_size(32768))
    except ValueError:
        pytest.skip("the smallest stack here is larger")
    assert run_python(code).split() == ["refused"] * 3


def test_ctc_targets_that_another_thread_overwrites():
    code = """
import sys, threading, varlib
x, targets = varlib.zeros(300, 8, 5), varlib.ones(8, 50, dtype=varlib.int64)
def loss(): return varlib.nn.functional.ctc_loss(x, targets, [300] * 8, [50] * 8).item()
def overwrite():
    while True:
        targets.fill_(2**40), targets.fill_(1)
expected, checked = loss(), 0
sys.setswitchinterval(1e-5)
threading.Thread(target=overwrite, daemon=True).start()
while checked < 20:
    try:
        assert loss() == expected
        checked += 1
    except RuntimeError as error:
        assert "out of bounds" in str(error)
print(checked)
"""
    assert run_python(code).split() == ["20"]
