"""Datasets, and loading them in batches."""

import typing as _typing

from varlib._support import exports as _exports
from varlib.utils.data._utils.collate import *  # noqa: F403
from varlib.utils.data._utils.worker import *  # noqa: F403
from varlib.utils.data.dataloader import *  # noqa: F403
from varlib.utils.data.dataset import *  # noqa: F403
from varlib.utils.data.distributed import *  # noqa: F403
from varlib.utils.data.sampler import *  # noqa: F403

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals())
