"""Module and the layers, in one file per family."""

import typing as _typing

from varlib._support import absent as _absent, exports as _exports
from varlib.nn.modules.activation import *  # noqa: F403
from varlib.nn.modules.adaptive import *  # noqa: F403
from varlib.nn.modules.batchnorm import *  # noqa: F403
from varlib.nn.modules.channelshuffle import *  # noqa: F403
from varlib.nn.modules.container import *  # noqa: F403
from varlib.nn.modules.conv import *  # noqa: F403
from varlib.nn.modules.distance import *  # noqa: F403
from varlib.nn.modules.dropout import *  # noqa: F403
from varlib.nn.modules.flatten import *  # noqa: F403
from varlib.nn.modules.fold import *  # noqa: F403
from varlib.nn.modules.instancenorm import *  # noqa: F403
from varlib.nn.modules.linear import *  # noqa: F403
from varlib.nn.modules.loss import *  # noqa: F403
from varlib.nn.modules.module import Module as Module
from varlib.nn.modules.normalization import *  # noqa: F403
from varlib.nn.modules.padding import *  # noqa: F403
from varlib.nn.modules.pixelshuffle import *  # noqa: F403
from varlib.nn.modules.pooling import *  # noqa: F403
from varlib.nn.modules.rnn import *  # noqa: F403
from varlib.nn.modules.sparse import *  # noqa: F403
from varlib.nn.modules.transformer import *  # noqa: F403
from varlib.nn.modules.upsampling import *  # noqa: F403

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals())
    __getattr__ = _absent.explain_absences(__name__)
