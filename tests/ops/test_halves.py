"""float16 and bfloat16: every op gives its float32 result, rounded."""

import copy

import numpy as np
import pytest

import varlib
from varlib import nn
from varlib.nn import functional as F

from .cases import cases, for_each_op
from .compare import as_tuple, checking
from .dtypes import FLOAT32

HALVES = (varlib.float16, varlib.bfloat16)
# Their results depend on the format, and have tests of their own.
BY_FORMAT = {"nextafter", "nan_to_num", "bincount", "float", "half", "bfloat16", "frexp"}
ROUNDINGS = {"diff": 2}  # one for each order


def operands(case, dtype, requires_grad=False):
    """The case's tensors as halves, and the same values as float32."""
    halves = [x.to(dtype) if x.dtype is varlib.float32 else x for x in case.tensors()]
    floats = [x.float() if x.dtype is dtype else x.clone() for x in halves]
    for x in (*halves, *floats):
        x.requires_grad = requires_grad and x.is_floating_point()
    return halves, floats


def half_cases(op):
    """The samples take turns with the two dtypes."""
    for i, case in enumerate(cases(op, [FLOAT32])):
        arguments = (*case.args, *case.sample.kwargs.values())
        names_dtype = any(isinstance(x, np.dtype) for x in arguments)
        if not names_dtype and {x.dtype for x in case.arrays if x.dtype.kind == "f"} == {FLOAT32}:
            yield case, HALVES[i % 2]


def assert_rounded(results, exact, dtype, roundings=0):
    for result, wide in zip(as_tuple(results), as_tuple(exact), strict=True):
        if not isinstance(wide, varlib.Tensor):
            assert result == wide
            continue
        expected = wide.detach().to(dtype) if wide.dtype is varlib.float32 else wide.detach()
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        found, wanted = (x.detach().cpu().cdouble().numpy() for x in (result, expected))
        size = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(found, wanted, 0, roundings * varlib.finfo(dtype).eps * size)


def views_among(results, tensors):
    storages = [x.untyped_storage() for x in tensors]
    return [varlib.is_tensor(y) and y.untyped_storage() in storages for y in as_tuple(results)]


def computes_on_floats(op):
    return FLOAT32 in op.dtypes and op.name not in BY_FORMAT


@for_each_op(computes_on_floats)
def test_results_are_those_of_float32_rounded(op):
    for case, dtype in half_cases(op):
        with checking(case):
            halves, floats = operands(case, dtype)
            results, exact = case.run(halves), case.run(floats)
            assert_rounded(results, exact, dtype, ROUNDINGS.get(op.name, 0))
            assert views_among(results, halves) == views_among(exact, floats)
            if op.has("inplace") and case.fits_in_place:
                assert case.run(halves, op.inplace) is halves[0]
                assert_rounded(halves[0], case.run(floats, op.inplace), dtype)


@for_each_op(lambda op: computes_on_floats(op) and op.gradient)
def test_gradients_are_near_those_of_float32(op):
    for case, dtype in half_cases(op):
        if not (case.sample.is_random and case.expected):
            continue
        with checking(case):
            gradients = []
            for tensors in operands(case, dtype, requires_grad=True):
                results = [y for y in as_tuple(case.run(tensors)) if y.requires_grad]
                varlib.autograd.backward(results, [varlib.ones_like(y) for y in results])
                gradients.append(tuple(x.grad for x in tensors if x.grad is not None))
            assert_rounded(*gradients, dtype, roundings=8)


each_half = pytest.mark.parametrize("dtype", HALVES, ids=str)


def every_value(dtype):
    return varlib.arange(-(2**15), 2**15).short().view(dtype)


@pytest.mark.usefixtures("cpu_target")
def test_conversions_of_every_float16_and_of_the_ties_between_them():
    x = every_value(varlib.float16)
    np.testing.assert_array_equal(x.float().numpy(), x.numpy().astype(np.float32))
    finite = x[x.isfinite()].float()
    ties = (finite[1:] + finite[:-1]) / 2
    for values in ties, ties[::3], ties * (1 + 2**-23), ties * (1 - 2**-23):
        np.testing.assert_array_equal(values.half().numpy(), values.numpy().astype(np.float16))


@each_half
def test_nextafter_steps_to_the_neighbour_of_every_value(dtype):
    x = every_value(dtype)
    ordered = x[~x.isnan()].unique()
    assert ordered[:-1].nextafter(ordered[-1]).equal(ordered[1:])
    assert ordered[1:].nextafter(ordered[0]).equal(ordered[:-1])
    assert ordered.nextafter(ordered).equal(ordered)


@each_half
def test_ops_that_depend_on_the_format(dtype):
    x = varlib.tensor([0.1, float("inf")], dtype=dtype)
    assert x.nan_to_num()[1].item() == varlib.finfo(dtype).max
    assert (x == 0.1).tolist() == (x <= 0.1).tolist() == [True, False]
    assert varlib.arange(2).bincount(x).dtype is varlib.float64
    assert isinstance(
        x, {"Half": varlib.HalfTensor, "BFloat16": varlib.BFloat16Tensor}[x.type()[6:-6]]
    )
    assert x.new([1]).dtype is dtype


def test_what_lies_between_operands_and_result_does_not_overflow_or_round():
    x = varlib.full((5000,), 300.0, dtype=varlib.float16)
    assert (x.mean().item(), x.norm().item(), x.sum(dtype=varlib.float32).item()) == (
        300,
        21216,
        1.5e6,
    )
    assert (x * 1e-6)[0].item() == np.float16(3e-4)
    bias = varlib.zeros(1, dtype=varlib.float16, requires_grad=True)
    (x + bias).backward(varlib.ones_like(x))
    bias[varlib.zeros(3000).long()].backward(x.new_ones(3000))
    assert bias.grad.tolist() == [8000]


def test_attention_whose_scores_float16_cannot_hold():
    x = varlib.tensor([[400.0, 0], [0, 400]], dtype=varlib.float16)
    assert F.scaled_dot_product_attention(x, x, x).equal(x)


@each_half
def test_rounded_probabilities_are_valid(dtype):
    weights = varlib.linspace(0.1, 1, 600).view(100, 6).to(dtype)
    assert varlib.distributions.Categorical(weights, validate_args=True).entropy().dtype is dtype
    assert varlib.distributions.StudentT(weights).log_prob(weights).isfinite().all()


def test_an_outer_product_promotes_as_mul_does():
    assert varlib.outer(varlib.ones(1).half(), varlib.ones(1)).dtype is varlib.float32


def test_result_dtypes():
    x, floats = varlib.ones(2, 2, dtype=varlib.float16), varlib.ones(2, 2)
    halves = [x @ x, x.numpy() @ x, F.mse_loss(x, x), floats.sum(dtype=x.dtype)]
    halves += [x.long().softmax(0, dtype=x.dtype), x.max(0).values, x.lerp(x, varlib.tensor(0.5))]
    halves += [F.layer_norm(x, [2], floats[0]), F.group_norm(x, 1, floats[0], floats[0])]
    halves += [varlib.cumsum(floats, 0, out=x.clone()), varlib.mm(x, x, out=x.clone())]
    assert {y.dtype for y in halves} == {varlib.float16}
    wider = [x + x.bfloat16(), F.mse_loss(x, floats), x.mean(dtype=floats.dtype)]
    wider += [varlib.einsum("ij,ij->ij", x, floats)]
    assert {y.dtype for y in wider} == {varlib.float32}
    for product in varlib.matmul, F.linear, varlib.tensordot, varlib.Tensor.__matmul__:
        with pytest.raises(RuntimeError, match="one dtype, but got float16 and float32"):
            product(x, floats)
    with pytest.raises(NotImplementedError, match="not implemented for dtype float16"):
        x & x


@each_half
def test_factories_and_the_default_dtype(dtype):
    def made():
        ramps = [varlib.arange(0.0, 3000, 7), varlib.linspace(-1, 1, 9), varlib.logspace(0, 2, 3)]
        return (*ramps, varlib.eye(2), varlib.full((1,), 0.1), varlib.arange(3).sqrt())

    exact = made()
    varlib.set_default_dtype(dtype)
    try:
        assert_rounded(made(), exact, dtype)
    finally:
        varlib.set_default_dtype(varlib.float32)


@each_half
def test_uniform_draws_never_round_up_to_their_bound(dtype):
    varlib.manual_seed(0)
    assert varlib.rand(50_000, dtype=dtype).max() < 1


def test_a_view_that_a_widening_op_takes_is_of_the_half_itself():
    x = varlib.zeros(2, 3, dtype=varlib.float16)
    varlib.einsum("ij->ji", x)[0].fill_(1)
    assert x.tolist() == [[1, 0, 0]] * 2 and x.sum_to_size(2, 3) is x


@pytest.mark.parametrize("dtype", HALVES)
def test_a_number_is_compared_as_the_half_that_it_rounds_to(dtype):
    x = varlib.tensor([0.1, 0.3, 0.7], dtype=dtype)
    for at, number in enumerate((0.1, 0.3, 0.7)):
        for value in (number, varlib.tensor(number)):
            assert varlib.searchsorted(x, value) == at
            assert varlib.bucketize(value, x, right=True) == at + 1
            assert varlib.isin(value, x)
            assert varlib.isin(x, value).nonzero().tolist() == [[at]]
    assert varlib.histc(x, 2, 0.1, 0.7).tolist() == [2, 1]


@pytest.mark.parametrize("index", [0, slice(1), [0], varlib.tensor([True, False])])
def test_a_number_beyond_the_range_is_assigned_as_infinity(index):
    x = varlib.ones(2, dtype=varlib.float16)
    x[index] = -1e9
    assert x.tolist() == [-np.inf, 1]
    x[index] = 65510
    assert x.tolist() == [65504, 1]


def test_integers_are_finite_under_a_half_default():
    varlib.set_default_dtype(varlib.float16)
    try:
        x = varlib.tensor([70000, -(2**63)])
        assert x.isfinite().all()
        assert not (x.isinf() | x.isposinf() | x.isneginf()).any()
    finally:
        varlib.set_default_dtype(varlib.float32)


def test_an_in_place_op_gives_its_target_whatever_dtype_it_computes_in():
    x = varlib.ones(2)
    assert x.cumsum_(0, dtype=varlib.float16) is x


def test_a_product_with_a_half_goes_to_the_other_operands_override():
    class Other:
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            return function.__name__

    x = varlib.ones(2, dtype=varlib.float16)
    assert (x @ Other(), Other() @ x) == ("matmul", "__rmatmul__")


def test_writes_follow_the_rules_of_the_graph():
    w = varlib.ones(2, 2, dtype=varlib.float16, requires_grad=True)
    with pytest.raises(RuntimeError, match="a leaf Variable that requires grad"):
        w.cumsum_(0)
    assert (w.tolist(), w._version) == ([[1, 1], [1, 1]], 0)
    x = w.detach().clone()
    product, shares = x @ w, w.softmax(0)
    x.add_(1), shares.add_(1)
    for result in product, shares:
        with pytest.raises(RuntimeError, match="modified"):
            result.sum().backward()
    y = w.clone()
    y.addmm_(y, y).sum().backward()
    assert (y.tolist(), w.grad.tolist()) == ([[3, 3], [3, 3]], [[5, 5], [5, 5]])


@each_half
def test_a_training_step_is_near_that_in_float32(dtype):
    varlib.manual_seed(0)
    layers = nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2)
    model = nn.Sequential(*layers).to(dtype)
    twin, x = copy.deepcopy(model).float(), varlib.randn(8, 3, dtype=dtype)
    for net, inputs in (model, x), (twin, x.float()):
        F.cross_entropy(net(inputs), varlib.arange(8) % 2).backward()
        varlib.optim.SGD(net.parameters(), 0.5, 0.9).step()
    assert_rounded(*(tuple(net.state_dict().values()) for net in (model, twin)), dtype, 4)
    assert model[1].running_mean.any()


def test_adam_takes_a_step_that_float16_arithmetic_would_make_infinite():
    w = varlib.ones(2, dtype=varlib.float16, requires_grad=True)
    w.grad = w.new_tensor([1e-4, 0])
    (optimizer := varlib.optim.Adam([w], 0.25)).step()
    assert w.tolist() == [0.75, 1] and optimizer.state[w]["exp_avg"].dtype is w.dtype


def mixture(x):
    y = (x @ x.T * 0.3).softmax(0).neg().cumsum_(1)
    return F.layer_norm(y + x[[0, 0]].var(1), [2]) + x.unfold(1, 2, 1)[:, 0] * (x.sum() > 0.1)


@each_half
def test_transforms(dtype):
    xs = varlib.linspace(-1, 2, 72).view(12, 2, 3).sin().to(dtype)
    each = [mixture(x) for x in xs]
    assert varlib.vmap(mixture)(xs).equal(varlib.stack(each))
    compiled = varlib.compile(mixture, fullgraph=True)
    varlib.testing.assert_close([compiled(x) for x in xs], each)
    assert varlib.compiler.explain(compiled).replayed
    forward, backward = (f(mixture)(xs[0]) for f in (varlib.func.jacfwd, varlib.func.jacrev))
    assert_rounded(forward, backward.float(), dtype, 8)


@pytest.mark.usefixtures("nvrtc")
def test_cuda():
    x = varlib.rand(2, 3, dtype=varlib.float16, device="cuda")
    assert_rounded((x @ x.T).cpu(), x.cpu().float() @ x.cpu().float().T, x.dtype, 1)
    assert x.__cuda_array_interface__["typestr"][1:] == "f2"
