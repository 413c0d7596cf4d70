"""Answers about devices and kernel libraries, most of which varlib does not have."""

import contextlib
from types import SimpleNamespace

import varlib

ON, OFF = True, False


def no() -> bool:
    return False


def yes() -> bool:
    return True


def zero() -> int:
    return 0


def one() -> int:
    return 1


def none() -> None:
    return None


def wait_for_cpu(device: object = None) -> None:
    """An op on the CPU has finished when it returns."""


def seed_none(seed: int) -> None:
    """Scripts seed every kind of device, and there is none of this kind."""


def choose_kernel(enabled: bool) -> None:
    """This chooses only speed, and varlib has one way to compute attention."""


def speed_setting(*values: object, **named: object) -> contextlib.nullcontext[None]:
    """A block with settings for what varlib does not use, such as cuDNN. They choose only speed."""
    return contextlib.nullcontext()


def current_accelerator(check_available: bool = False) -> varlib.device | None:
    return varlib.device("cuda") if varlib.cuda.is_available() else None


#: Permissions to be less exact for the sake of speed, which varlib never uses.
matmul = SimpleNamespace(
    allow_tf32=False,
    allow_fp16_reduced_precision_reduction=False,
    allow_bf16_reduced_precision_reduction=False,
    fp32_precision="ieee",
)
