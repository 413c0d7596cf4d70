"""Sobol's low-discrepancy sequence, with PyTorch's points.

The direction numbers are those of Joe and Kuo (2008), which SciPy ships. Scrambling is a random
linear map of the bits and then a shift (Matousek, 1998).
"""

import functools
import importlib.util
import operator
import os
from typing import Any, Self

import varlib
from varlib._varext import Variable

__all__ = ["SobolEngine"]

_BITS = 30


@functools.cache
def _tables() -> tuple[Any, Any]:
    """Each dimension's primitive polynomial and first numbers. SciPy itself is not imported."""
    scipy = importlib.util.find_spec("scipy")
    if scipy is None or scipy.origin is None:
        raise ImportError("SobolEngine: the direction numbers come with SciPy; pip install scipy")
    import numpy

    path = os.path.join(os.path.dirname(scipy.origin), "stats", "_sobol_direction_numbers.npz")
    with numpy.load(path) as file:
        return file["poly"], file["vinit"]


@functools.lru_cache(16)
def _directions(dimension: int) -> Variable:
    """For each dimension and each bit of the index, the bits that it flips in a point."""
    polynomials, first = (
        varlib.tensor(table[:dimension], dtype=varlib.int64, device="cpu") for table in _tables()
    )
    degrees = polynomials.double().log2().long()
    lags = range(1, int(degrees.max()) + 1)
    coefficients = [(polynomials << lag >> degrees & 1) * (lag <= degrees) for lag in lags]
    numbers: list[Variable] = []
    for bit in range(_BITS):
        number = varlib.zeros_like(degrees)
        for lag, coefficient, earlier in zip(lags, coefficients, numbers[::-1], strict=False):
            number ^= (earlier * coefficient << lag) ^ (earlier * (degrees == lag))
        if bit < first.shape[1]:
            number = varlib.where(bit < degrees, first[:, bit], number)
        numbers.append(number.masked_fill(degrees == 0, 1))
    return varlib.stack(numbers, 1) << varlib.arange(_BITS - 1, -1, -1, device="cpu")


class SobolEngine:
    """Draws points that fill the unit cube of `dimension` dimensions more evenly than random ones.

    With `scramble` they are randomized, from `seed` or else from the default generator.
    """

    MAXBIT = _BITS
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        if not 1 <= operator.index(dimension) <= self.MAXDIM:
            raise ValueError(f"SobolEngine: dimension must be 1 to {self.MAXDIM}, not {dimension}")
        self.dimension, self.scramble, self.seed = dimension, scramble, seed
        self.sobolstate = _directions(operator.index(dimension)).clone()
        self.shift = self.sobolstate.new_zeros(dimension)
        self.num_generated = 0
        if scramble:
            self._scramble()

    def _scramble(self) -> None:
        generator = None if self.seed is None else varlib.Generator().manual_seed(self.seed)
        draw_bits = functools.partial(varlib.randint, 2, generator=generator, device="cpu")
        places = varlib.arange(_BITS, device="cpu")
        self.shift = (draw_bits((self.dimension, _BITS)) << places).sum(1)
        matrices = draw_bits((self.dimension, _BITS, _BITS)).tril(-1)
        matrices.diagonal(0, 1, 2).fill_(1)
        places = places.flip(0)
        bits = self.sobolstate[:, :, None] >> places & 1
        self.sobolstate = ((bits @ matrices.mT & 1) << places).sum(2)

    def draw(
        self, n: int = 1, out: Variable | None = None, dtype: varlib.dtype | None = None
    ) -> Variable:
        """The next `n` points, as rows."""
        start, end = self.num_generated, self._position_after(n)
        indices = varlib.arange(start, end, device="cpu")[:, None]
        gray_codes = indices ^ indices >> 1
        numbers = self.shift.repeat(n, 1)
        for bit in range((end - 1).bit_length()):
            numbers ^= (gray_codes >> bit & 1) * self.sobolstate[:, bit]
        points: Variable = numbers.double() / 2**_BITS
        if start == 0:  # PyTorch keeps the first point in the default dtype
            points[:1] = points[:1].to(varlib.get_default_dtype())
        points = points.to(dtype or varlib.get_default_dtype())
        if out is not None:
            points = out.resize_(points.shape).copy_(points)
        self.num_generated = end
        return points

    def draw_base2(
        self, m: int, out: Variable | None = None, dtype: varlib.dtype | None = None
    ) -> Variable:
        """The next `2 ** m` points. The total must come to a power of 2, which keeps them even."""
        if not 0 <= m <= _BITS or (self.num_generated + 2**m).bit_count() != 1:
            raise ValueError(
                f"SobolEngine: {self.num_generated} + 2 ** {m} points are no power of 2 that "
                f"{_BITS} bits can tell apart; draw() takes any number"
            )
        return self.draw(2**m, out, dtype)

    def fast_forward(self, n: int) -> Self:
        """Skips `n` points."""
        self.num_generated = self._position_after(n)
        return self

    def reset(self) -> Self:
        """Goes back to the first point."""
        self.num_generated = 0
        return self

    def _position_after(self, n: int) -> int:
        left = 2**_BITS - self.num_generated
        if not 0 <= operator.index(n) <= left:
            raise RuntimeError(f"SobolEngine: cannot take {n} of the {left} points that are left")
        return self.num_generated + operator.index(n)

    def __repr__(self) -> str:
        scramble = ", scramble=True" if self.scramble else ""
        seed = "" if self.seed is None else f", seed={self.seed}"
        return f"SobolEngine(dimension={self.dimension}{scramble}{seed})"
