"""The ranges and precisions of the dtypes."""

from varlib import _varext
from varlib._support.dtypes import name_of_dtype

# The bits of the fraction, the top exponent, and the decimal digits that are kept.
_FLOAT_FORMATS = {
    _varext.float16: (10, 15, 3),
    _varext.bfloat16: (7, 127, 2),
    _varext.float32: (23, 127, 6),
    _varext.float64: (52, 1023, 15),
}
_FOR_PYTHON_TYPE = {int: _varext.int64, float: _varext.float64, complex: _varext.complex128}

# Kept, since programs ask for `finfo(dtype).eps` in their inner loops.
_FLOAT_LIMITS: dict[object, dict[str, object]] = {}


def _as_dtype(name: str, value: object) -> _varext.dtype:
    """Python's types of numbers stand for dtypes here, as they do in `dtype=`."""
    dtype = _FOR_PYTHON_TYPE.get(value, value) if isinstance(value, type) else value
    if not isinstance(dtype, _varext.dtype):
        raise TypeError(f"{name}: expected a varlib.dtype, not {value!r}")
    return dtype


class _Limits:
    def __init__(self, dtype: _varext.dtype) -> None:
        self.bits = 8 * dtype.itemsize
        self.dtype = name_of_dtype(dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Limits) and self.dtype == other.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)


class finfo(_Limits):
    """The limits of a floating dtype, of the parts of a complex one, or of the default one."""

    __module__ = "varlib"

    def __init__(self, type: object = None) -> None:
        try:
            self.__dict__ = _FLOAT_LIMITS[type].copy()
        except (KeyError, TypeError):
            self._look_up(type)

    def _look_up(self, type: object) -> None:
        dtype = _varext.get_default_dtype() if type is None else _as_dtype("finfo", type)
        dtype = dtype.to_real()
        if not dtype.is_floating_point:
            raise TypeError(f"finfo: {dtype} is not a floating dtype; use iinfo for integers")
        if dtype not in _FLOAT_LIMITS:
            self._work_out(dtype)
            _FLOAT_LIMITS[dtype] = vars(self).copy()
        vars(self).update(_FLOAT_LIMITS[dtype])

    def _work_out(self, dtype: _varext.dtype) -> None:
        super().__init__(dtype)
        fraction_bits, top_exponent, digits = _FLOAT_FORMATS[dtype]
        self.eps = 2.0**-fraction_bits
        self.max = (2 - self.eps) * 2.0**top_exponent
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - top_exponent)
        self.resolution = 10.0**-digits

    def __repr__(self) -> str:
        names = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        fields = ", ".join(f"{name}={getattr(self, name):g}" for name in names)
        return f"finfo({fields}, dtype={self.dtype})"


class iinfo(_Limits):
    """The limits of an integer dtype."""

    __module__ = "varlib"

    def __init__(self, type: object) -> None:
        dtype = _as_dtype("iinfo", type)
        if dtype.is_floating_point or dtype.is_complex or dtype is _varext.bool:
            raise TypeError(f"iinfo: {dtype} is not an integer dtype; use finfo for floats")
        super().__init__(dtype)
        self.min = -(1 << self.bits - 1) if dtype.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
