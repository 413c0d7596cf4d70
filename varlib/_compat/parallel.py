"""The wrappers that spread a model over devices. varlib runs a model on one."""

from collections.abc import Sequence
from typing import Any

from varlib.nn import Module


class DataParallel(Module):
    """Calls `module` where it is, as PyTorch's does without a GPU."""

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        if device_ids is not None and len(device_ids) > 1:
            raise NotImplementedError(
                f"DataParallel: varlib runs a model on one device, not on {list(device_ids)}"
            )
        self.module, self.dim = module, dim
        self.device_ids, self.output_device = list(device_ids or ()), output_device

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)


class DistributedDataParallel(Module):
    """For ``isinstance``. Making one raises."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("DistributedDataParallel: varlib runs in one process")
