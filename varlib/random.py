"""The default streams of random numbers: seeding them, saving them and setting them aside."""

from collections.abc import Iterable, Iterator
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


Places = list[tuple[Generator, Variable | int]]


def _save_places(for_cuda: Iterable[Generator] = _cuda_generators) -> Places:
    """Where the default generators are. This does not touch the CUDA driver."""
    return [(generator, generator._place()) for generator in (default_generator, *for_cuda)]


def _restore_places(places: Places) -> None:
    for generator, place in places:
        generator._set_place(place)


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
        places = []
    elif device_type == "cpu":
        places = _save_places(())
    elif devices is None:
        places = _save_places()
    else:
        from varlib.cuda._seeding import generator_of

        places = _save_places(map(generator_of, devices))
    try:
        yield
    finally:
        _restore_places(places)
