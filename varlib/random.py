"""The default streams of random numbers: seeding them, saving them and setting them aside."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from varlib._varext import (
    Generator,
    Variable,
    _cuda_generators,
    default_generator,
    device,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)

__all__ = [
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]


Places = tuple[Sequence[Generator], list[Variable | int]]


def _save_places(
    generators: Sequence[Generator] = (default_generator, *_cuda_generators),
) -> Places:
    """Where the generators are. This does not touch the CUDA driver."""
    return generators, list(map(Generator._place, generators))


def _restore_places(places: Places) -> None:
    list(map(Generator._set_place, *places))


@contextmanager
def fork_rng(
    devices: Iterable[device | str | int] | None = None,
    enabled: bool = True,
    *,
    device_type: str | None = None,
) -> Iterator[None]:
    """Put the default generators back as they were when the block ends.

    That covers the CPU's, and those of the CUDA ``devices``, which are all of them by default.
    """
    if device_type not in (None, "cuda", "cpu", "meta"):
        raise RuntimeError(f"fork_rng: there is no device type {device_type!r}")
    if not enabled or device_type == "meta":
        places = _save_places([])
    elif device_type == "cpu":
        places = _save_places([default_generator])
    elif devices is None:
        places = _save_places()
    else:
        from varlib.cuda.random import generator_of

        places = _save_places([default_generator, *map(generator_of, devices)])
    try:
        yield
    finally:
        _restore_places(places)
