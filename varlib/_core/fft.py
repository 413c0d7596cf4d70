"""NumPy's Fourier transforms, for src/interop/numpy_fft.c, which numbers them in this order."""

import sys

import numpy as np
import numpy.fft

# The ufunc of NumPy 2, the function of numpy.fft, and whether the input and the output are real.
_TRANSFORMS = (
    ("fft", np.fft.fft, False, False),
    ("ifft", np.fft.ifft, False, False),
    ("rfft_n_even", np.fft.rfft, True, False),
    ("rfft_n_odd", np.fft.rfft, True, False),
    ("irfft", np.fft.irfft, False, True),
)


def _type_codes(number: int, precision: str) -> list[str]:
    """Those of the input and the output. A complex type has the capital of its parts' letter."""
    real = np.dtype(precision).char
    return [real if is_real else real.upper() for is_real in _TRANSFORMS[number][2:]]


def find_loop(number: int, precision: str) -> tuple[np.ufunc, int] | None:
    """The ufunc and the index of its loop, unless this NumPy has none of the known form."""
    ufunc = getattr(sys.modules.get("numpy.fft._pocketfft_umath"), _TRANSFORMS[number][0], None)
    if not isinstance(ufunc, np.ufunc) or ufunc.signature not in ("(n),()->(m)", "(m),()->(n)"):
        return None
    given, wanted = _type_codes(number, precision)
    types = f"{given}{given.lower()}->{wanted}"
    return (ufunc, ufunc.types.index(types)) if types in ufunc.types else None


def transform(
    number: int, data: bytes, precision: str, outer: int, inner: int, n: int, scale: float
) -> bytes:
    """What the loop would do, through numpy.fft."""
    name, function = _TRANSFORMS[number][:2]
    given, wanted = _type_codes(number, precision)
    signals = np.frombuffer(data, given).reshape(outer, -1, inner)
    with np.errstate(all="ignore"):
        result = function(signals, n, 1, "forward" if name[0] == "i" else "backward")  # unscaled
        parts = np.ascontiguousarray(result).view(result.real.dtype)
        return (parts * scale).astype(wanted.lower()).tobytes()
