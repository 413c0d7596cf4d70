"""The default generators of the CUDA devices, which are apart from the CPU's and each other's."""

from collections.abc import Iterable

from varlib import _functions
from varlib._varext import Generator, Variable, _cuda_generators, device
from varlib.cuda._devices import device_count


def generator_of(where: int | str | device = "cuda") -> Generator:
    """This needs no driver, so a checkpoint's states can be restored on a machine without one."""
    name = device(where)
    if name.type != "cuda":
        raise ValueError(f"expected a CUDA device, not '{name}'")
    index = _functions._cuda_current_device() if name.index is None else name.index
    if index >= len(_cuda_generators):
        raise RuntimeError(f"there is no device {name}")
    return _cuda_generators[index]


def manual_seed(seed: int) -> None:
    """Seed the current device's default generator. This is safe without CUDA."""
    generator_of().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """``manual_seed`` for each device."""
    for generator in _cuda_generators:
        generator.manual_seed(int(seed))


def seed() -> None:
    """``manual_seed`` with an unpredictable seed."""
    manual_seed(Generator().seed())


def seed_all() -> None:
    """``manual_seed_all`` with an unpredictable seed."""
    manual_seed_all(Generator().seed())


def initial_seed() -> int:
    """The seed that the current device's default generator started from."""
    return generator_of().initial_seed()


def get_rng_state(device: int | str | device = "cuda") -> Variable:
    """The place of a device's default generator in its stream, as bytes on the CPU."""
    return generator_of(device).get_state()


def set_rng_state(new_state: Variable, device: int | str | device = "cuda") -> None:
    """Take a device's default generator to a place that ``get_rng_state`` gave."""
    generator_of(device).set_state(new_state)


def get_rng_state_all() -> list[Variable]:
    """``get_rng_state`` for each device."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[Variable]) -> None:
    """``set_rng_state`` for each device."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
