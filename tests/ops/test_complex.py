"""What the records cannot say of complex numbers: special values, numbers, and their gradients."""

import cmath
import itertools
import math

import numpy as np
import pytest
from support import run_python

import varlib
from varlib.autograd import Function, functional, gradcheck, gradgradcheck

from .compare import read
from .complex_cases import COMPLEX64, COMPLEX128, assert_near, check_derivatives

INF, NAN = math.inf, math.nan
SIZES = [0.0, 1e-25, 1e-4, 0.5, 1.0, 1.125, 2.0, 30.0, 70.0, 1e25, INF]
PARTS = [*SIZES, *[-x for x in SIZES], NAN]
GRID = [complex(x, y) for x, y in itertools.product(PARTS, PARTS)]

for_both_dtypes = pytest.mark.parametrize("dtype", [COMPLEX64, COMPLEX128], ids=str)


def tensor(values, **options):
    return varlib.tensor(values, dtype=varlib.complex128, **options)


@for_both_dtypes
@pytest.mark.usefixtures("cpu_target")
def test_cuts_zeros_and_infinities_follow_annex_g(dtype):
    scattered = np.random.default_rng(0).normal(size=(2000, 2)) @ [1, 1j]
    points = np.array([*GRID, *scattered], dtype)
    if np.lib.NumpyVersion(np.__version__) < "2.0.0":  # which has other choices for NaN
        points = points[~np.isnan(points)]
    names = "sqrt exp log sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
    for name in names.split():
        with np.errstate(all="ignore"):
            wanted = getattr(np, name.replace("a", "arc", name[0] == "a"))(points.astype(complex))
            wanted = wanted.astype(dtype)
            got = read(getattr(varlib, name)(varlib.tensor(points)))
            bound = 8 * np.finfo(dtype).eps * np.abs(wanted) + np.finfo(dtype).tiny
            for ours, theirs in (got.real, wanted.real), (got.imag, wanted.imag):
                is_near = np.isfinite(bound) & (np.abs(ours - theirs) <= bound)
                is_right = is_near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
                is_right &= (theirs != 0) | (ours != 0) | (np.signbit(ours) == np.signbit(theirs))
                assert is_right.all(), (name, points[~is_right][:3], got[~is_right][:3])


@for_both_dtypes
@pytest.mark.usefixtures("cpu_target")
def test_no_result_depends_on_the_position_or_the_layout(dtype):
    rng = np.random.default_rng(0)
    a, b = (varlib.tensor((rng.normal(size=(300, 2)) @ [1, 1j]).astype(dtype)) for _ in range(2))
    for function in varlib.mul, varlib.div, lambda x, y: (x.exp() + y.log()).tanh() * x.abs():
        whole = function(a, b)
        assert varlib.equal(whole[::7], function(a[::7], b[::7]))
        assert varlib.equal(whole[5:8], function(a[5:8], b[5:8]))


@for_both_dtypes
@pytest.mark.usefixtures("cpu_target")
def test_nothing_overflows_or_vanishes_on_the_way(dtype):
    info = np.finfo(dtype)
    for scale in float(info.max) / 5.5, float(info.smallest_subnormal) * 1024:
        z, w = (varlib.tensor(np.full(70, x * scale, dtype)) for x in (3 + 4j, 5 - 5j))
        assert_near(z / w, np.full(70, -0.1 + 0.7j, dtype), 4)
        assert_near(z.abs().double() / scale, np.full(70, 5.0), 4 * info.eps / 2**-52)
        assert_near(w.sgn(), np.full(70, (1 - 1j) / 2**0.5, dtype), 4)
        assert_near(z.sqrt() / scale**0.5, np.full(70, 2 + 1j, dtype), 4)


@pytest.mark.parametrize(
    ("compute", "z", "expected"),
    [
        (varlib.abs, complex(NAN, -INF), INF),
        (varlib.angle, complex(-1, -0.0), -math.pi),
        (varlib.sgn, 0j, 0),
        (varlib.sgn, complex(-INF, 3), -1),
        (varlib.reciprocal, complex(INF, -INF), 0),
        (lambda z: z / 0, 1 - 2j, complex(INF, -INF)),
        (lambda z: z**0, 0j, 1),
        (lambda z: z ** (1 + 1j), 0j, 0),
        (lambda z: z**3, 1j, -1j),
        (lambda z: z**0.5, complex(-4, -0.0), -2j),
        (varlib.exp2, 10 + 0j, 1024),
        (varlib.expm1, 1e-20 - 1e-20j, 1e-20 - 1e-20j),
        (varlib.log1p, 1e-20 - 1e-20j, 1e-20 - 1e-20j),
        (varlib.log1p, complex(-2, -0.0), -math.pi * 1j),
        (varlib.sigmoid, -1000 + 2j, 0),
        (varlib.sigmoid, 1000 + 2j, 1),
        (lambda z: varlib.logaddexp(z, z), complex(-INF, 0), -INF),
        (lambda z: z.nan_to_num(1, 2), complex(NAN, INF), 1 + 2j),
        (varlib.isnan, complex(1, NAN), True),
        (varlib.isinf, complex(1, -INF), True),
        (varlib.isfinite, complex(1, INF), False),
        (varlib.logical_not, 1j, False),
        (lambda z: z.isclose(z), complex(INF, 1), True),
    ],
)
def test_a_special_point(compute, z, expected):
    assert compute(tensor(z)).item() == expected


def test_a_complex_number_promotes_a_real_operand():
    x = varlib.tensor([1.0, -2.0])
    assert (x * 1j).tolist() == (1j * x).tolist() == (x * np.complex64(1j)).tolist() == [1j, -2j]
    assert ((x + 1j).dtype, (x.double() + 1j).dtype) == (varlib.cfloat, varlib.cdouble)
    assert varlib.where(x > 0, x, 3j).tolist() == [1, 3j]
    assert (x == 1 + 1j).tolist() == [False, False]
    assert varlib.add(1j, 2).dtype == varlib.complex64


def test_complex_numbers_as_arguments():
    z = tensor([1, 1j])
    assert z.addcmul(z, z, value=1j).tolist() == [1 + 1j, 0]
    assert z.add(z, alpha=tensor(1j)).tolist() == [1 + 1j, -1 + 1j]
    assert varlib.rsub(z, 1, alpha=1j).tolist() == [1 - 1j, 2]
    assert z.lerp(3 * z, 1j).tolist() == [1 + 2j, -2 + 1j]
    assert z.masked_fill(z == 1, 2j).tolist() == [2j, 1j]
    assert varlib.full((2,), 1j).tolist() == z.new_full((2,), 1j).tolist() == [1j, 1j]
    assert varlib.linspace(0, 2 + 4j, 3).tolist() == [0, 1 + 2j, 2 + 4j]
    assert varlib.logspace(0, 1j, 2, base=math.e)[1].item() == pytest.approx(cmath.exp(1j))
    assert varlib.tensor([1, 2.5, 1j, tensor(2j)]).dtype == varlib.complex128
    z[0], z[varlib.tensor([1])] = 2j, 3j
    assert [complex(x) for x in z] == [2j, 3j]
    assert z.fill_(1 - 1j).tolist() == [1 - 1j] * 2
    assert float(tensor(2)) == 2


@pytest.mark.parametrize(
    "lose",
    [
        lambda x: x.mul_(1j),
        lambda x: x.fill_(1j),
        lambda x: x.__setitem__(0, 1j),
        lambda x: x.__setitem__(x > 0, 1j),
        lambda x: x.__setitem__(varlib.tensor([0]), 1j),
        lambda x: x.masked_fill_(x > 0, 1j),
        lambda x: x.add_(x, alpha=1j),
        lambda x: x.addcmul_(x, x, value=1j),
        lambda x: x.lerp_(x, 1j),
        lambda x: x.clamp_(1j),
        lambda x: varlib.exp(x * 1j, out=x),
        lambda x: varlib.full_like(x, 1j),
        lambda x: varlib.linspace(0, 1j, 2, dtype=x.dtype),
        lambda x: x.new_tensor([1j]),
        lambda x: float(x[0] * 1j),
        lambda x: (x * 1j).abs_(),
        lambda x: varlib.nn.functional.binary_cross_entropy(x, x, x * 1j),
        lambda x: varlib.nn.functional.binary_cross_entropy_with_logits(x, x, pos_weight=x * 1j),
    ],
)
def test_an_imaginary_part_is_never_dropped_unasked(lose):
    x = varlib.ones(2)
    with pytest.raises((RuntimeError, TypeError)):
        lose(x)
    assert x.tolist() == [1, 1]


def test_every_cast_that_drops_an_imaginary_part_warns():
    """The warning comes once in a process, so each cast gets a child of its own."""
    silent = run_python("""
        import os, warnings, varlib
        x, z, first = varlib.ones(1), varlib.tensor(1j), varlib.tensor([0])
        array = z[None].numpy()
        warnings.filterwarnings("ignore")
        warnings.filterwarnings("error", "Casting complex")
        for cast in [
            "z.float()", "x.copy_(z)", "z.sum(dtype=x.dtype)", "z.cumprod(0, dtype=x.dtype)",
            "x.index_fill(0, first, z)", "x[x > 0] = z", "varlib.tensor(z, dtype=x.dtype)",
            "varlib.as_tensor(z, dtype=x.dtype)", "varlib.tensor(array, dtype=x.dtype)",
            "varlib.tensor([array], dtype=x.dtype)", "varlib.as_tensor(array, dtype=x.dtype)",
            "varlib.linalg.solve_triangular(x[None], z[None, None], upper=True)",
        ]:
            if not os.fork():
                try:
                    exec(cast)
                except UserWarning:
                    os._exit(0)
                os._exit(1)
            if os.wait()[1]:
                print(cast)
    """)
    assert not silent


def test_ops_that_need_an_order_refuse():
    z = tensor([1, 1j])
    binary = "lt ge maximum fmin clamp_min floor_divide remainder fmod atan2 copysign"
    unary = "sign floor round frac relu signbit isposinf deg2rad erf max argsort"
    for name in binary.split():
        with pytest.raises(RuntimeError, match=f"^{name}: "):
            getattr(varlib, name)(z, z)
    for name in unary.split():
        with pytest.raises(RuntimeError, match=f"^{name}: "):
            getattr(varlib, name)(z)


@pytest.mark.parametrize("build", [varlib.complex, varlib.polar])
def test_building_from_two_reals(build):
    a, b = np.array([[0.5], [2.0]]), np.array([-1.0, 0.25, 3.0])
    expected = a + 1j * b if build is varlib.complex else a * np.exp(1j * b)
    assert_near(build(varlib.tensor(a), varlib.tensor(b)), expected, 4)
    check_derivatives(lambda xs: build(*xs), [a, b])
    with pytest.raises(RuntimeError, match="float64 and float32"):
        build(varlib.tensor(a), varlib.ones(1))


def test_a_gradient_points_uphill_and_a_real_input_gets_its_real_part():
    z, x = tensor([3 + 4j], requires_grad=True), varlib.tensor([2.0], requires_grad=True)
    for passes in 1, 2:
        (z * x).abs().square().sum().backward()
        assert z.grad.item() == pytest.approx(passes * 8 * (3 + 4j))
        assert x.grad.item() == pytest.approx(passes * 100)


@pytest.mark.parametrize("function", [varlib.abs, varlib.angle, varlib.sgn])
def test_the_derivatives_at_zero_are_zero(function):
    z = tensor([0], requires_grad=True)
    function(z).real.sum().backward()
    assert z.grad.item() == varlib.func.jvp(function, (z,), (tensor([1 + 1j]),))[1].item() == 0


def test_a_seed_must_be_given_and_of_the_outputs_kind():
    z = tensor(1j, requires_grad=True)
    with pytest.raises(RuntimeError, match="only for real scalar outputs"):
        (z * z).backward()
    for output, seed in (z * z, varlib.ones(())), (z.abs(), tensor(1)):
        with pytest.raises(RuntimeError, match="gradient 0 has dtype"):
            output.backward(seed)


def test_values_that_hooks_have_packed_are_conjugated_too():
    z = tensor([1 + 2j], requires_grad=True)
    with varlib.autograd.graph.saved_tensors_hooks(lambda x: x.detach(), lambda x: x):
        y = z * z
    y.backward(tensor([1]))
    assert z.grad.item() == 2 - 4j


def squaring(adjust):
    class Square(Function):
        @staticmethod
        def forward(ctx, z):
            ctx.save_for_backward(z)
            ctx.save_for_forward(z)
            return z * z

        @staticmethod
        def backward(ctx, grad):
            return 2 * adjust(ctx.saved_tensors[0]) * grad

        @staticmethod
        def jvp(ctx, tangent):
            return 2 * ctx.saved_tensors[0] * tangent

    return Square.apply


@pytest.mark.parametrize("fast_mode", [False, True])
def test_gradcheck_notices_a_missing_conjugate(fast_mode):
    z, right = tensor([1 + 2j, -0.5j], requires_grad=True), squaring(varlib.conj)
    assert gradcheck(right, z, check_forward_ad=True, check_batched_grad=True, fast_mode=fast_mode)
    assert gradgradcheck(right, z, fast_mode=fast_mode)
    assert not gradcheck(squaring(lambda z: z), z, raise_exception=False, fast_mode=fast_mode)


def test_jacobians_and_their_products():
    z, v = tensor([1 + 2j, 3j]), tensor([1j, 2])
    assert functional.jvp(varlib.square, z, v)[1].tolist() == (2 * z * v).tolist()
    assert functional.vjp(varlib.square, z, v)[1].tolist() == (2 * z.conj() * v).tolist()
    forward = functional.jacobian(varlib.square, z, strategy="forward-mode")
    assert forward.tolist() == (2 * z).diag().tolist()
    for transform in varlib.func.jacrev, varlib.func.jacfwd:
        for function, point in (varlib.abs, z), (lambda x: x * 1j, z.real):
            with pytest.raises(RuntimeError, match="must be real"):
                transform(function)(point)


def test_a_module_takes_a_complex_dtype():
    module = varlib.nn.BatchNorm1d(2).to(varlib.complex64).to(varlib.complex128)
    assert module.weight.dtype == module.running_mean.dtype == varlib.complex128
    assert module.num_batches_tracked.dtype == varlib.int64
