"""Optimizers, and schedules for their learning rates."""

import typing as _typing

from varlib._support import absent as _absent
from varlib.optim import lr_scheduler
from varlib.optim._fused import SGD, Adagrad, Adam, AdamW, RMSprop
from varlib.optim._scipy import ScipyObjective
from varlib.optim.lbfgs import LBFGS
from varlib.optim.optimizer import Optimizer

__all__ = [
    "LBFGS",
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "ScipyObjective",
    "lr_scheduler",
]

if not _typing.TYPE_CHECKING:
    __getattr__ = _absent.explain_absences(__name__)
