"""Optimizers, and schedules for their learning rates."""

import typing as _typing

from varlib._support import absent as _absent
from varlib.optim import lr_scheduler
from varlib.optim._scipy import ScipyObjective
from varlib.optim.adagrad import Adagrad
from varlib.optim.adam import Adam
from varlib.optim.adamw import AdamW
from varlib.optim.lbfgs import LBFGS
from varlib.optim.optimizer import Optimizer
from varlib.optim.rmsprop import RMSprop
from varlib.optim.sgd import SGD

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
