"""Datasets, and loading them in batches."""

import typing as _typing

from varlib import _exports
from varlib.utils.data.collate import *  # noqa: F403
from varlib.utils.data.datasets import *  # noqa: F403
from varlib.utils.data.loader import *  # noqa: F403
from varlib.utils.data.samplers import *  # noqa: F403
from varlib.utils.data.worker_info import *  # noqa: F403

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals())
