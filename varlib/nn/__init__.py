"""Building blocks for neural networks."""

import typing as _typing

from varlib._support import absent as _absent
from varlib._support import exports as _exports
from varlib.nn import functional as functional
from varlib.nn import init as init
from varlib.nn import modules as modules
from varlib.nn import parameter as parameter
from varlib.nn import utils as utils
from varlib.nn.modules import *  # noqa: F403
from varlib.nn.parameter import Buffer as Buffer
from varlib.nn.parameter import Parameter as Parameter

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(
        globals(), "functional", "init", "modules", "parameter", "utils"
    )
    __getattr__ = _absent.explain_absences(__name__)
