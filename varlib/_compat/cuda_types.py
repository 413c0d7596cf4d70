"""``cuda.FloatTensor`` and the like, which make and recognize Variables on a CUDA device."""

import varlib
from varlib._tensor_types import TensorType, construct


class CudaTensorType(TensorType):
    device_type = "cuda"

    def __call__(cls, *data_or_sizes: object) -> varlib.Variable:
        device = varlib.device("cuda", varlib.cuda.current_device())
        return construct(data_or_sizes, cls.dtype, device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, varlib.Variable) and value.is_cuda and value.dtype == cls.dtype


def __getattr__(name: str) -> type:
    if not name.endswith("Tensor"):
        raise AttributeError(name)
    members = {"dtype": getattr(varlib, name).dtype, "__module__": __name__}
    made: type = globals().setdefault(name, CudaTensorType(name, (), members))
    return made
