"""Random nestings of the transforms, for any library and any implementation of them.

Every function here takes two vectors of SIZE elements and returns one, so they nest in any order.
"""

import random

SIZE = 3


def vector(lib, *values):
    return lib.tensor(values, dtype=lib.float64)


def arguments(lib, shift=0.0):
    return vector(lib, 0.3, -0.7, 1.1) + shift, vector(lib, 0.9, 0.4, -0.6) - shift


def elementwise(lib, x, w):
    return (x * w).sin() + x.tanh() * w.exp() / (2 + x**2)


def reducing(lib, x, w):
    return (x * w).softmax(0) * x.logsumexp(0) + (x * x).cumsum(0) * w.mean()


def indexing(lib, x, w):
    return lib.stack([x[0] * w[2], (x[1:] * w[:2]).prod(), x.flip(0) @ w]).sin()


def writing(lib, x, w):
    y = x * w
    y[1:] += x[:2].cos()
    y[0] = w[1] * x[2]
    return y.tanh_()


def solving(lib, x, w):
    return lib.linalg.solve(lib.outer(x, w).sin() + 4 * lib.eye(SIZE, dtype=x.dtype), x * w)


def choosing(lib, x, w):
    return lib.where(x > w, x.exp(), w * x * x) + (x * w).max() * x


FORMULAS = [elementwise, reducing, indexing, writing, solving, choosing]


def operands(rng, lib):
    """What a transform gets as a point and as a direction. Either may be a constant."""
    constant = vector(lib, 0.5, -0.2, 0.8)
    return rng.choice(
        [
            lambda x, w: (x, w.cos()),
            lambda x, w: (x * w, constant),
            lambda x, w: (constant, x * w),
        ]
    )


def with_free_argument(rng, f):
    """f as a function of a point alone. It captures the rest, as a constant or not."""
    return rng.choice(
        [
            lambda x, w: lambda p: f(p, w),
            lambda x, w: lambda p: f(x, p),
            lambda x, w: lambda p: f(p, p.cos()),
        ]
    )


def through_vmap(rng, lib, func, f):
    dims = rng.choice([(0, None), (None, 0), (1, 0), (0, 1)])
    mapped = func.vmap(f, dims, 1, chunk_size=rng.choice([None, None, 1]))
    weights = vector(lib, 0.7, -0.4)

    def batch(x, dim):
        return x if dim is None else lib.stack([x, x.sin() + 0.2], dim)

    return lambda x, w: mapped(batch(x, dims[0]), batch(w, dims[1])) @ weights


def derivative(take):
    def through(rng, lib, func, f):
        choose, fix = operands(rng, lib), with_free_argument(rng, f)
        return lambda x, w: take(func, fix(x, w), *choose(x, w))

    return through


def by_grad(func, f, point, direction):
    gradient, value = func.grad_and_value(lambda p: f(p) @ direction)(point)
    return gradient + value


def by_vjp(func, f, point, direction):
    value, pull = func.vjp(f, point)
    return value + pull(direction)[0]


def by_jvp(func, f, point, direction):
    return sum(func.jvp(f, (point,), (direction,)))


TRANSFORMS = {
    "vmap": through_vmap,
    "grad": derivative(by_grad),
    "vjp": derivative(by_vjp),
    "jvp": derivative(by_jvp),
    "jacrev": derivative(lambda func, f, point, direction: func.jacrev(f)(point) @ direction),
    "jacfwd": derivative(lambda func, f, point, direction: direction @ func.jacfwd(f)(point)),
    "compile": lambda rng, lib, func, f: getattr(func, "compile", lambda f: f)(f),
}


class ByLoops:
    """The transforms, from ``autograd.grad`` alone."""

    def __init__(self, lib):
        self.lib = lib

    def vmap(self, f, in_dims, out_dim, chunk_size):
        def sample(args, i):
            return [x if d is None else x.select(d, i) for x, d in zip(args, in_dims, strict=True)]

        return lambda *args: self.lib.stack([f(*sample(args, i)) for i in range(2)], out_dim)

    def value_and_jacobian(self, f, point):
        x = point.clone() if point.requires_grad else point.clone().requires_grad_()
        y = f(x)
        parts = y.view(-1) + 0 * x.sum()  # which depend on x even if f is constant
        rows = [self.lib.autograd.grad(part, x, create_graph=True)[0] for part in parts]
        return y, self.lib.stack(rows).view(*y.shape, len(x))

    def grad_and_value(self, f):
        return lambda point: self.value_and_jacobian(f, point)[::-1]

    def vjp(self, f, point):
        value, jacobian = self.value_and_jacobian(f, point)
        return value, lambda v: (v @ jacobian,)

    def jvp(self, f, primals, tangents):
        value, jacobian = self.value_and_jacobian(f, *primals)
        return value, jacobian @ tangents[0]

    def jacrev(self, f):
        return lambda point: self.value_and_jacobian(f, point)[1]

    jacfwd = jacrev


def nesting(seed, lib, func):
    """A function, and a description of it."""
    rng = random.Random(seed)
    formula = rng.choice(FORMULAS)
    function, text = lambda x, w: formula(lib, x, w), formula.__name__
    for name in rng.choices(list(TRANSFORMS), k=rng.choice([2, 3, 3])):
        function, text = TRANSFORMS[name](rng, lib, func, function), f"{name}({text})"
    return function, text
