"""The wrappers that PyTorch spreads over devices. Here a model runs on one."""

from varlib.nn.parallel.data_parallel import DataParallel
from varlib.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]
