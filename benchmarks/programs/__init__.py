"""Whole programs, each written for every library that can differentiate.

A module has three builders: `for_torch(lib, size, jit)`, which serves varlib too,
`for_autograd(size)` and `for_jax(size, jit)`. Each does the set-up and returns the function to
time. The first passes one step of its loop to `jit`, which may be `varlib.compile`. Eager JAX loops
in Python, as the others do. With `jit`, its loops become `lax.scan` and the whole function is
compiled, taking its data as arguments so that the compiler cannot fold the work away.
`transforms` holds several short programs, and its builders take one of them first.
"""

from collections.abc import Callable
from typing import Any

Array = Any  # of whichever library is being timed
Program = Callable[[], Any]
Jit = Callable[[Callable], Callable]


def eagerly(function: Callable) -> Callable:
    return function
