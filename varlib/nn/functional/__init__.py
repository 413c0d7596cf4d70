"""The functions behind the layers of neural networks, in one module per family."""

import typing as _typing

from varlib._support import absent as _absent
from varlib._support import exports as _exports
from varlib.nn.functional._activations import *  # noqa: F403
from varlib.nn.functional._attention import *  # noqa: F403
from varlib.nn.functional._convolution import *  # noqa: F403
from varlib.nn.functional._dense import *  # noqa: F403
from varlib.nn.functional._distance import *  # noqa: F403
from varlib.nn.functional._dropouts import *  # noqa: F403
from varlib.nn.functional._embeddings import embedding as embedding
from varlib.nn.functional._embeddings import one_hot as one_hot
from varlib.nn.functional._loss import *  # noqa: F403
from varlib.nn.functional._normalization import *  # noqa: F403
from varlib.nn.functional._padding import *  # noqa: F403
from varlib.nn.functional._pooling import *  # noqa: F403

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals())
    __getattr__ = _absent.explain_absences(__name__)
