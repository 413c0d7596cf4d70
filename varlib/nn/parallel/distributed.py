"""A class that programs test their models against, and that nothing is an instance of."""

from typing import Any

from varlib.nn.modules.module import Module

__all__ = ["DistributedDataParallel"]


class DistributedDataParallel(Module):
    """Making one raises, since varlib runs in one process."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("DistributedDataParallel: varlib runs in one process")
