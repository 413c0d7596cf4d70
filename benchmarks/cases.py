"""What the libraries race on.

Statements and setups are source text, so that no call of ours stands between the timer and a
30 ns op. They can use `lib` (the library), `data(*shape)` (the same random float32 values in
every library), and the modules `copy` and `pickle`.
"""

from dataclasses import dataclass

from libraries import AUTOGRAD, COMPILED, JAX, JAX_JIT, NUMPY, PYTORCH, VARLIB


@dataclass(frozen=True)
class Form:
    """A case as it is written for one library."""

    setup: str
    statement: str
    result: str | None = None  # what the libraries must agree on, if not the statement's value


@dataclass(frozen=True)
class Case:
    name: str
    forms: dict[str, Form]
    checked_calls: int = 1  # more for a case with a state, which a wrong update would spoil


def op(
    name: str, setup: str, statement: str, numpy: str | None = None, result: str | None = None
) -> Case:
    forms = dict.fromkeys([VARLIB, PYTORCH], Form(setup, statement, result))
    if numpy:
        forms[NUMPY] = Form(setup, numpy)
    return Case(name, forms)


def tiny_op(name: str, statement: str, numpy: str | None = None, shape: str = "4") -> Case:
    """An op on `a` and `b` that JAX runs too, in NumPy's spelling."""
    setup, numpy = f"a, b = data({shape}), data({shape})", numpy or statement
    jax_forms = {
        JAX: Form(setup, f"({numpy}).block_until_ready()"),
        JAX_JIT: Form(
            f"{setup}\nimport jax\nf = jax.jit(lambda a, b: {numpy})", "f(a, b).block_until_ready()"
        ),
    }
    return Case(name, op(name, setup, statement, numpy).forms | jax_forms)


def program(name: str, module: str, size: int, checked_calls: int = 1) -> Case:
    builders = {
        VARLIB: f"for_torch(lib, {size})",
        COMPILED: f"for_torch(lib, {size}, lib.compile)",
        PYTORCH: f"for_torch(lib, {size})",
        AUTOGRAD: f"for_autograd({size})",
        JAX: f"for_jax({size}, jit=False)",
        JAX_JIT: f"for_jax({size}, jit=True)",
    }
    forms = {
        library: Form(f"from programs import {module}\nrun = {module}.{builder}", "run()")
        for library, builder in builders.items()
    }
    return Case(name, forms, checked_calls)


def transformed(name: str, function: str, size: int) -> Case:
    builders = {
        VARLIB: f"for_torch({function}, lib, {size})",
        COMPILED: f"for_torch({function}, lib, {size}, lib.compile)",
        PYTORCH: f"for_torch({function}, lib, {size})",
        JAX: f"for_jax({function}, {size}, jit=False)",
        JAX_JIT: f"for_jax({function}, {size}, jit=True)",
    }
    setup = f"from programs.transforms import for_jax, for_torch, {function}\nrun = "
    return Case(name, {library: Form(setup + call, "run()") for library, call in builders.items()})


def chain(ops: int) -> Case:
    return program(f"gradient of a {ops:,}-op chain", "chain", ops)


LEAF = "w, b = data(4).requires_grad_(), data(4)"
NUMPY_FFT = "lib.fft.fft(a).astype(a.dtype, copy=False)"  # NumPy 1 gives complex128
COMPLEX_PAIR = "a, b = data(4) + 1j * data(4), data(4) + 1j * data(4)"
ROUND_TRIP = "pickle.loads(pickle.dumps(a))"

TINY_ADD = tiny_op("a + b", "a + b")
TRAINING_STEP = program("training step, 8-16-2 net", "network", 16, checked_calls=5)


def tiny_cases() -> list[Case]:
    return [
        op("empty(0)", "", "lib.empty(0)", "lib.empty(0, lib.float32)"),
        op("zeros(4)", "", "lib.zeros(4)", "lib.zeros(4, lib.float32)"),
        TINY_ADD,
        tiny_op("a * 2.0", "a * 2.0"),
        tiny_op("exp", "lib.exp(a)"),
        tiny_op("sum", "a.sum()"),
        tiny_op("clone", "a.clone()", "a.copy()"),
        tiny_op("a[1]", "a[1]"),
        tiny_op("a[1:]", "a[1:]"),
        tiny_op("view", "a.view(2, 2)", "a.reshape(2, 2)"),
        tiny_op("matmul 4x4", "a @ b", shape="4, 4"),
        op("fft, 64 points", "a = data(64) + 1j * data(64)", "lib.fft.fft(a)", NUMPY_FFT),
        op("complex matmul 4x4", "a = b = data(4, 4) + 1j * data(4, 4)", "a @ b", "a @ b"),
        op("complex a * b", COMPLEX_PAIR, "a * b", "a * b"),
        op("complex exp", COMPLEX_PAIR, "lib.exp(a)", "lib.exp(a)"),
        op("recorded mul", LEAF, "w * b"),
        op("sum, backward", LEAF, "w.sum().backward()", result="w.grad"),
        op("pickle round trip", "a = data(4)", ROUND_TRIP, ROUND_TRIP),
    ]


def program_cases(quick: bool) -> list[Case]:
    ops, draws, length, iterations = (10, 2, 3, 3) if quick else (1000, 50, 80, 30)
    return [
        chain(ops),
        TRAINING_STEP,
        program(f"HMC, eight schools, {draws} draws", "eight_schools", draws),
        program(f"Kalman likelihood gradient, {length} steps", "kalman", length),
        program(f"curve fit, {iterations} iterations", "curve_fit", iterations),
        program(f"cart-pole rollout gradient, {length} steps", "rollout", length),
    ]


def transform_cases(quick: bool) -> list[Case]:
    filters = 3 if quick else 256
    return [
        transformed("Jacobian, 50 residuals in 4 parameters", "jacobian", 50),
        transformed("Hessian, 10x10", "hessian", 10),
        transformed("64 per-sample gradients, 8-16-2 net", "per_sample_gradients", 64),
        transformed(f"{filters} Kalman filters, 20 steps", "kalman_filters", filters),
    ]


def square_cases(n: int) -> list[Case]:
    setup = f"a, b = data({n}, {n}), data({n}, {n})"
    with_numpy = {
        "add": "a + b",
        "transposed add": "a + b.T",
        "exp": "lib.exp(a)",
        "tanh": "lib.tanh(a)",
        "sum": "a.sum()",
        "column sums": "a.sum(0)",
        "matmul": "a @ b",
    }
    without = {"erf": "a.erf()", "gelu": "lib.nn.functional.gelu(a)", "softmax": "a.softmax(1)"}
    return [
        op(f"{name} {n}x{n}", setup, statement, statement if name in with_numpy else None)
        for name, statement in (with_numpy | without).items()
    ]


def large_cases(quick: bool) -> list[Case]:
    sides, order, images = ([32], 32, 2) if quick else ([320, 2048], 512, 32)
    system = f"a, b = data({order}, {order}), data({order}, 8)\n"
    system += f"a += {order} * lib.eye({order})"  # well conditioned, so that solutions agree
    solve = "lib.linalg.solve(a, b)"
    convolution = (
        f"x, kernel = data({images}, 8, 28, 28), data(16, 8, 3, 3)\n"
        f"inputs, grad = (x.requires_grad_(), kernel.requires_grad_()), data({images}, 16, 26, 26)"
    )
    both_gradients = "lib.autograd.grad(lib.nn.functional.conv2d(x, kernel), inputs, grad)"
    return [
        *(case for n in sides for case in square_cases(n)),
        op(f"solve {order}x{order}", system, solve, solve),
        op(f"conv2d {images}x8x28x28, backward", convolution, both_gradients),
    ]


def copy_cases(quick: bool) -> list[Case]:
    n = 200 if quick else 4000
    statements = [
        ("clone", "a.clone()", "a.copy()"),
        ("clone, write all", "a.clone().add_(1)", "a.copy().__iadd__(1)"),
        ("deepcopy", "copy.deepcopy(a)", "copy.deepcopy(a)"),
        ("deepcopy, write all", "copy.deepcopy(a).add_(1)", "copy.deepcopy(a).__iadd__(1)"),
    ]
    return [op(f"{name} {n}x{n}", f"a = data({n}, {n})", *forms) for name, *forms in statements]
