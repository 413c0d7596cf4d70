"""Optimizers, and schedules for their learning rates."""

import typing as _typing

from varlib._support import absent as _absent, exports as _exports
from varlib.optim import lr_scheduler as lr_scheduler
from varlib.optim._scipy import ScipyObjective as ScipyObjective
from varlib.optim.adagrad import Adagrad as Adagrad
from varlib.optim.adam import Adam as Adam
from varlib.optim.adamw import AdamW as AdamW
from varlib.optim.lbfgs import LBFGS as LBFGS
from varlib.optim.optimizer import Optimizer as Optimizer
from varlib.optim.rmsprop import RMSprop as RMSprop
from varlib.optim.sgd import SGD as SGD

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals(), "lr_scheduler")
    __getattr__ = _absent.explain_absences(__name__)
