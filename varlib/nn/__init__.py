"""Building blocks for neural networks."""

import typing as _typing

from varlib._support import absent as _absent, exports as _exports
from varlib.nn import (
    functional as functional,
    init as init,
    modules as modules,
    parallel as parallel,
    parameter as parameter,
    utils as utils,
)
from varlib.nn.modules import *  # noqa: F403
from varlib.nn.parallel import DataParallel as DataParallel
from varlib.nn.parameter import (
    Buffer as Buffer,
    Parameter as Parameter,
    UninitializedBuffer as UninitializedBuffer,
    UninitializedParameter as UninitializedParameter,
)

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(
        globals(), "functional", "init", "modules", "parallel", "parameter", "utils"
    )
    __getattr__ = _absent.explain_absences(__name__)
