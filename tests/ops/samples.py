"""How a record describes the arguments of a call, before a dtype and values are chosen."""

from dataclasses import dataclass, replace

import numpy as np

from .dtypes import ALL_DTYPES, BOOL, FLOAT64, FLOATS

# One element, less than a vector, vectors and a tail, and several rounds of an unrolled loop.
LENGTHS = (1, 7, 67, 300)
SPECIAL_FLOATS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 2.0)


@dataclass(frozen=True)
class Domain:
    """The closed ranges that random values come from. Integers are also held to their dtype."""

    floats: tuple = (-3, 3)
    integers: tuple = (-100, 200)  # Wide enough for 8-bit arithmetic to wrap around.
    nonzero: bool = False

    def draw(self, rng, shape, dtype):
        if dtype in FLOATS:
            values = rng.uniform(*self.floats, shape)
            if self.nonzero:
                values = values + np.copysign(0.25, values)
        else:
            low, high = _limits(dtype)
            low, high = max(low, self.integers[0]), min(high, self.integers[1])
            values = rng.integers(low, high, shape, endpoint=True)
            if self.nonzero:
                values = np.where(values == 0, 1, values)
        return np.array(values, dtype)

    def special_values(self, dtype):
        """Floats have a result everywhere. Integers keep the domain's sign and its ban on zero."""
        if dtype in FLOATS:
            return np.array(SPECIAL_FLOATS, dtype)
        low, high = _limits(dtype)
        low = 0 if self.integers[0] >= 0 else low
        values = sorted(v for v in {low, -2, 0, 1, 2, high - 1, high} if low <= v <= high)
        return np.array([v for v in values if v or not self.nonzero], dtype)


def _limits(dtype):
    return (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


ANY = Domain()
NONZERO = Domain(nonzero=True)
POSITIVE = Domain(floats=(0.2, 4), integers=(1, 200))
FEW_INTEGERS = Domain(integers=(-2, 2))  # Makes ties common.


class T:
    """A tensor of this shape with random values, in the dtype under test unless one is given."""

    def __init__(self, *shape, dtype=None):
        self.shape, self.dtype = shape, dtype

    def make(self, rng, dtype, domain):
        return domain.draw(rng, self.shape, self.dtype or dtype)

    def make_complex(self, rng, domain):
        """A subclass whose values have a structure, such as symmetry, needs its own."""
        return self.make(rng, FLOAT64, domain) + 1j * rng.uniform(-1, 1, self.shape)


class Given(T):
    """A tensor with these values in their own dtype, such as an index or a mask."""

    def __init__(self, values, dtype=None):
        self.values = np.array(values, dtype)

    def make(self, rng, dtype, domain):
        return self.values.copy()


class Holding:
    """A tensor with these values, cast to the dtype under test."""

    def __init__(self, values):
        self.values = np.asarray(values)

    def make(self, rng, dtype, domain):
        return self.values.astype(dtype)


class Special:
    """A vector of NaN, infinities, signed zeros and integer limits.

    Each value is repeated `run` times, so `Special()` and `Special(run=10)` meet in every pair.
    """

    def __init__(self, run=1):
        self.run = run

    def make(self, rng, dtype, domain):
        return np.resize(np.repeat(domain.special_values(dtype), self.run), 103)


@dataclass(frozen=True)
class Sample:
    args: tuple
    kwargs: dict
    dtypes: tuple = ALL_DTYPES

    def on(self, dtypes):
        """This sample, for some dtypes only."""
        return replace(self, dtypes=dtypes)

    @property
    def is_random(self):
        """Chosen values sit on kinks, ties and poles, where finite differences say nothing."""
        return not any(isinstance(x, Holding | Special) for x in leaves(self.args))

    def make(self, rng, dtype, domains):
        """The positional arguments, with arrays for tensors. The last domain serves the rest."""

        def make_argument(argument, domain):
            if isinstance(argument, list):
                return [make_argument(item, domain) for item in argument]
            if isinstance(argument, T | Holding | Special):
                return argument.make(rng, dtype, domain)
            return argument

        last = len(domains) - 1
        return [make_argument(x, domains[min(i, last)]) for i, x in enumerate(self.args)]


def call(*args, **kwargs):
    """A sample, written like the call it stands for. Tensors are positional, or in a list."""
    return Sample(args, kwargs)


def leaves(args):
    """The arguments, with lists opened."""
    return [leaf for x in args for leaf in (x if isinstance(x, list) else [x])]
