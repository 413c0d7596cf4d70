"""Optimizers, and schedules for their learning rates."""

import typing as _typing

from varlib._support import absent as _absent, exports as _exports
from varlib.optim import lr_scheduler as lr_scheduler
from varlib.optim._scipy import ScipyObjective as ScipyObjective
from varlib.optim._unfused import Adafactor as Adafactor, Muon as Muon
from varlib.optim.adadelta import Adadelta as Adadelta
from varlib.optim.adagrad import Adagrad as Adagrad
from varlib.optim.adam import Adam as Adam
from varlib.optim.adamax import Adamax as Adamax
from varlib.optim.adamw import AdamW as AdamW
from varlib.optim.asgd import ASGD as ASGD
from varlib.optim.lbfgs import LBFGS as LBFGS
from varlib.optim.nadam import NAdam as NAdam
from varlib.optim.optimizer import Optimizer as Optimizer
from varlib.optim.radam import RAdam as RAdam
from varlib.optim.rmsprop import RMSprop as RMSprop
from varlib.optim.rprop import Rprop as Rprop
from varlib.optim.sgd import SGD as SGD

if _typing.TYPE_CHECKING:
    from varlib.optim import swa_utils as swa_utils
else:
    __all__ = _exports.gathered_names(globals(), "lr_scheduler", "swa_utils")
    _explain_absence = _absent.explain_absences(__name__)

    def __getattr__(name: str) -> object:
        if name == "swa_utils":  # on first use, since it imports nn
            return __import__(f"{__name__}.{name}", fromlist=["*"])
        return _explain_absence(name)
