"""Reference functions that keep nearly every digit of any float type, long double included."""

from functools import partial

import numpy as np

BERNOULLI = [(1, 6), (-1, 30), (1, 42), (-1, 30), (5, 66), (-691, 2730), (7, 6), (-3617, 510)]
SHIFT = 20  # from here up, those terms give every digit


def pi_like(x):
    return 4 * np.arctan(x.dtype.type(1))


def exp_of_square(x, rate):
    """The square of the leading bits is exact."""
    x = np.clip(x, -50, 50)
    high = np.round(x * 2**16) / 2**16
    return np.exp(rate * high * high) * np.exp(rate * (x - high) * (x + high))


def small_erf(x):
    """By the power series, for |x| < 1.5."""
    total = np.zeros_like(x)
    for n in range(32, 0, -1):
        total = (1 + total) * (2 * x * x) / (2 * n + 1)
    return 2 / np.sqrt(pi_like(x)) * x * np.exp(-x * x) * (1 + total)


def right_erfcx(x):
    """For x >= 0. From 1 up, by Laplace's continued fraction."""
    result = np.exp(x * x)
    near, far = x < 1, x[x >= 1]
    result[near] *= 1 - small_erf(x[near])
    bottom = far
    for n in range(300, 0, -1):
        bottom = far + n / 2 / bottom
    result[x >= 1] = 1 / bottom / np.sqrt(pi_like(x))
    return result


def erfcx(x):
    right = right_erfcx(np.abs(x))
    return np.where(x < 0, 2 * exp_of_square(x, 1) - right, right)


def erfc(x):
    tail = exp_of_square(x, -1) * right_erfcx(np.abs(x))
    return np.where(x < 0, 2 - tail, tail)


def erf(x):
    return np.where(np.abs(x) < 1, small_erf(np.clip(x, -1, 1)), 1 - erfc(x))


def ndtr(x):
    tail = exp_of_square(x, -0.5) * right_erfcx(np.abs(x) / np.sqrt(x.dtype.type(2))) / 2
    return np.where(x < 0, tail, 1 - tail)


def inverse_erf(y, complement):
    """By Newton's steps, where the complement is 1 - |y|."""
    x = np.sqrt(-np.log(np.where(np.abs(y) < 0.5, 1, complement * (2 - complement)))) * 0.9
    slope = 2 / np.sqrt(pi_like(y))
    near, far = np.abs(y) < 0.5, np.abs(y) >= 0.5
    for _ in range(6):
        u, v = x[near], x[far]
        x[near] -= (small_erf(u) - np.abs(y[near])) * np.exp(u * u) / slope
        scaled = right_erfcx(v)
        x[far] += np.log(scaled * exp_of_square(v, -1) / complement[far]) * scaled / slope
    return np.copysign(x, y)


def asymptotic_series(x, divisor):
    terms = (
        x.dtype.type(top) / (bottom * divisor(2 * k)) * (1 / x) ** (2 * k)
        for k, (top, bottom) in enumerate(BERNOULLI, 1)
    )
    return sum(terms)


def lgamma(x):
    z = x + SHIFT
    series = z * asymptotic_series(z, lambda n: n * (n - 1))
    stirling = (z - 0.5) * np.log(z) - z + np.log(2 * pi_like(x)) / 2 + series
    return stirling - sum(np.log(x + k) for k in range(SHIFT))


def digamma(x):
    z = x + SHIFT
    skipped = sum(1 / (x + k) for k in reversed(range(SHIFT)))
    return np.log(z) - 0.5 / z - asymptotic_series(z, lambda n: n) - skipped


def bessel_series(n, x, sign=1, weight=lambda m: 1, count=100):
    """I of order n, or J with a sign of -1. The series of K and Y weigh its terms."""
    term = (x / 2) ** n
    total = term * weight(0)
    for m in range(1, count):
        term = term * sign * x * x / (4 * m * (m + n))
        total = total + term * weight(m)
    return total


def scaled_i(n, x):
    """By the power series, and from 40 up by the asymptotic one."""
    size = np.abs(x)
    result, near, far = np.full_like(x, np.nan), size < 40, size[size >= 40]
    result[near] = bessel_series(n, size[near]) * np.exp(-size[near])
    series = 1
    for m in range(30, 0, -1):
        series = 1 + series * ((m - 0.5) ** 2 - n * n) / (2 * m * far)
    result[size >= 40] = series / np.sqrt(2 * pi_like(x)) / np.sqrt(far)
    return np.copysign(result, x) if n else result


def modified_i(n, x):
    half = np.exp(np.abs(x) / 2)
    return np.where(np.isinf(x), x if n else np.inf, scaled_i(n, x) * half * half)


def second_kind_series(n, x, sign):
    """K of order n, or -pi / 2 times Y with a sign of -1."""
    psi = digamma(np.ones(1, x.dtype)) + np.cumsum([0, *1 / np.arange(1, 26, dtype=x.dtype)])
    log = np.log(x) - np.log(x.dtype.type(2))
    series = bessel_series(n, x, sign, lambda m: (psi[m] + psi[m + n]) / 2 - log, 24)
    return np.where(x == 0, np.inf, 1 / x - sign * series if n else series)


def scaled_k(n, x):
    """From 1 up, by the trapezoid rule on an integral with a Gaussian in it."""
    result, near, far = np.full_like(x, np.nan), (x >= 0) & (x < 1), x[x >= 1]
    result[near] = second_kind_series(n, x[near], 1) * np.exp(x[near])
    squares = (np.arange(44, dtype=x.dtype)[::-1] * 2 + 1) ** 2 * 25 / 64**2
    total = sum(np.exp(-u) * (1 + n * u / far) / np.sqrt(1 + u / far / 2) for u in squares)
    result[x >= 1] = total * 5 / 32 * np.sqrt(x.dtype.type(2)) / np.sqrt(far)
    return result


def sigmoid(x):
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


def softplus(x):
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


TRIGONOMETRY = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
FROM_NUMPY = ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", *TRIGONOMETRY]
OF_TWO = {
    "pow": np.power,
    "atan2": np.arctan2,
    "hypot": np.hypot,
    "fmod": np.fmod,
    "logaddexp": np.logaddexp,
    "logaddexp2": np.logaddexp2,
}
FUNCTIONS = {
    **{name: getattr(np, name) for name in FROM_NUMPY},
    **{f"a{name}": getattr(np, f"arc{name}") for name in TRIGONOMETRY},
    **{f.__name__: f for f in (erf, erfc, erfcx, ndtr, lgamma, digamma, sigmoid)},
    **OF_TWO,
    **{f"i{n}": partial(modified_i, n) for n in (0, 1)},
    **{f"i{n}e": partial(scaled_i, n) for n in (0, 1)},
    **{f"modified_bessel_k{n}": lambda x, n=n: scaled_k(n, x) * np.exp(-x) for n in (0, 1)},
    **{f"scaled_modified_bessel_k{n}": partial(scaled_k, n) for n in (0, 1)},
    "spherical_bessel_j0": lambda x: np.where(x == 0, 1, np.where(np.isinf(x), 0, np.sin(x) / x)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erfinv": lambda y: inverse_erf(y, 1 - np.abs(y)),
    "ndtri": lambda p: inverse_erf(2 * p - 1, 2 * np.minimum(p, 1 - p)) * np.sqrt(2 + 0 * p),
    "logit": lambda p: np.where(p < 0.25, np.log(p / (1 - p)), np.log1p((2 * p - 1) / (1 - p))),
    "softplus": lambda x: np.where(x > 20, x, softplus(x)),
    "logsigmoid": lambda x: 0 - softplus(-x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "silu": lambda x: x * sigmoid(x),
    "mish": lambda x: x * np.tanh(softplus(x)),
    "gelu": lambda x: x * ndtr(x),
}


def has_normal_gate(x):
    return x > np.log(np.finfo(x.dtype).tiny)


def is_clear_of(x, *roots):
    """The references above cancel near the roots of the gamma family."""
    return (x > 0) & np.isfinite(x) & np.all([np.abs(x - root) > 0.25 for root in roots], axis=0)


# Where a bound holds and the reference can check it, if that is not everywhere.
DOMAINS = {
    "erfinv": lambda y: np.abs(y) < 1,
    "ndtri": lambda p: (p >= np.finfo(p.dtype).tiny) & (p < 1),
    "lgamma": lambda x: is_clear_of(x, 1, 2),
    "digamma": lambda x: is_clear_of(x, 1.46),
    "logaddexp": lambda x, y: ~((np.maximum(x, y) > -2) & (np.maximum(x, y) < 1)),
    "logaddexp2": lambda x, y: ~((np.maximum(x, y) > -2) & (np.maximum(x, y) < 1)),
    "silu": has_normal_gate,
    "mish": has_normal_gate,
    "gelu": lambda x: has_normal_gate(-(np.minimum(x, 0) ** 2) / 2 - 5),
}
