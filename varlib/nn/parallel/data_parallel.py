"""DataParallel, on one device."""

from collections.abc import Sequence
from typing import Any

import varlib
from varlib._varext import Variable
from varlib.nn.modules.module import Module

__all__ = ["DataParallel"]


def _moved(value: Any, device: Any) -> Any:
    if isinstance(value, Variable):
        return value.to(device)
    if isinstance(value, dict):
        return type(value)((key, _moved(item, device)) for key, item in value.items())
    if isinstance(value, (tuple, list)):
        return getattr(value, "_make", type(value))(_moved(item, device) for item in value)
    return value


class DataParallel(Module):
    """Calls ``module`` on the one CUDA device in ``device_ids``, by default the first.

    Without CUDA the module stays where it is. Its keys in a state dict begin with "module.".
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module, self.dim, self.output_device = module, dim, output_device
        self.device_ids = list(device_ids or [0]) if varlib.cuda.is_available() else []
        if len(self.device_ids) > 1:
            raise NotImplementedError(f"DataParallel: cannot split a batch over {self.device_ids}")
        if self.device_ids:
            module.to(self.device_ids[0])

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            inputs, kwargs = _moved((inputs, kwargs), self.device_ids[0])
        return self.module(*inputs, **kwargs)
