"""PyTorch's older names for dtypes, such as FloatTensor, which also make Variables."""

from varlib import _varext
from varlib._varext import Variable

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
]


def _is_data(value: object) -> bool:
    if hasattr(value, "__len__"):
        return not isinstance(value, _varext.Size)
    return hasattr(value, "__array__") and not hasattr(value, "__index__")


def construct(args: tuple[object, ...], dtype: _varext.dtype, device: _varext.device) -> Variable:
    """Integers or a Size give sizes, a Variable gives an alias, and other data is as as_tensor."""
    if len(args) == 1 and isinstance(source := args[0], Variable):
        if (source.dtype, source.device) != (dtype, device):
            raise TypeError(
                f"expected {dtype} on {device}, but got {source.dtype} on {source.device}"
            )
        return Variable(source)
    if len(args) == 1 and _is_data(args[0]):
        return _varext.as_tensor(args[0], dtype=dtype, device=device)
    return _varext.empty(*args or (0,), dtype=dtype, device=device)  # type: ignore[arg-type]


class TensorType(type):
    """Each such class makes CPU Variables of one dtype, and recognizes them in `isinstance`.

    They are classes so that annotations such as `FloatTensor | None` work.
    """

    dtype: _varext.dtype
    device_type = "cpu"

    def __call__(cls, *data_or_sizes: object) -> Variable:
        return construct(data_or_sizes, cls.dtype, CPU)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Variable) and (value.dtype, value.device) == (cls.dtype, CPU)


CPU = _varext.device("cpu")
BY_DTYPE: dict[_varext.dtype, TensorType] = {}


def _define(name: str, dtype: _varext.dtype) -> TensorType:
    doc = f"Makes CPU Variables of {dtype} from data or sizes, and recognizes them in `isinstance`."
    BY_DTYPE[dtype] = TensorType(name, (), {"dtype": dtype, "__module__": "varlib", "__doc__": doc})
    return BY_DTYPE[dtype]


BoolTensor = _define("BoolTensor", _varext.bool)
ByteTensor = _define("ByteTensor", _varext.uint8)
CharTensor = _define("CharTensor", _varext.int8)
ShortTensor = _define("ShortTensor", _varext.int16)
IntTensor = _define("IntTensor", _varext.int32)
LongTensor = _define("LongTensor", _varext.int64)
HalfTensor = _define("HalfTensor", _varext.float16)
BFloat16Tensor = _define("BFloat16Tensor", _varext.bfloat16)
FloatTensor = _define("FloatTensor", _varext.float32)
DoubleTensor = _define("DoubleTensor", _varext.float64)
# As in PyTorch, these two are only names that `Variable.type` gives and takes.
_define("ComplexFloatTensor", _varext.complex64)
_define("ComplexDoubleTensor", _varext.complex128)


def type_name(x: Variable) -> str:
    """As PyTorch spells it, since programs compare with such strings."""
    place = "" if x.device == CPU else f"{x.device.type}."
    return f"torch.{place}{BY_DTYPE[x.dtype].__name__}"


def parse_type_name(name: str) -> tuple[str, _varext.dtype]:
    """The kind of device and the dtype that a name such as 'torch.cuda.FloatTensor' stands for."""
    package, *place, last = name.split(".") if "." in name else ("", name)
    if package in ("torch", "varlib") and place in ([], ["cuda"], ["meta"]):
        for dtype, tensor_type in BY_DTYPE.items():
            if tensor_type.__name__ == last:
                return place[0] if place else "cpu", dtype
    raise ValueError(f"{name!r} names no type")
