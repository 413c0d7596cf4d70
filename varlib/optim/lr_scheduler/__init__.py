"""Schedules for an optimizer's learning rates. Call ``step()`` after the optimizer's.

Most schedules scale whatever rate a group has at the time, so several can act on one optimizer.
"""

import typing as _typing

from varlib._support import absent as _absent, exports as _exports
from varlib.optim.lr_scheduler._base import LRScheduler as LRScheduler
from varlib.optim.lr_scheduler._combinations import (
    ChainedScheduler as ChainedScheduler,
    SequentialLR as SequentialLR,
)
from varlib.optim.lr_scheduler._cycles import (
    CosineAnnealingLR as CosineAnnealingLR,
    CosineAnnealingWarmRestarts as CosineAnnealingWarmRestarts,
    CyclicLR as CyclicLR,
    OneCycleLR as OneCycleLR,
)
from varlib.optim.lr_scheduler._decays import (
    ConstantLR as ConstantLR,
    ExponentialLR as ExponentialLR,
    LambdaLR as LambdaLR,
    LinearLR as LinearLR,
    MultiplicativeLR as MultiplicativeLR,
    MultiStepLR as MultiStepLR,
    PolynomialLR as PolynomialLR,
    StepLR as StepLR,
)
from varlib.optim.lr_scheduler._plateau import ReduceLROnPlateau as ReduceLROnPlateau

_LRScheduler = LRScheduler  # PyTorch's older name, which many programs subclass

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals())
    _exports.adopt(__name__, *map(globals().get, __all__))
    __getattr__ = _absent.explain_absences(__name__)
