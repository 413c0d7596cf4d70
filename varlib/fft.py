"""Discrete Fourier transforms. NumPy computes them, and they are differentiable to any order."""

import typing as _typing

from varlib import _functions
from varlib._support import absent as _absent, exports as _exports

fft = _functions.fft_fft
fft2 = _functions.fft_fft2
fftfreq = _functions.fft_fftfreq
fftn = _functions.fft_fftn
fftshift = _functions.fft_fftshift
hfft = _functions.fft_hfft
hfft2 = _functions.fft_hfft2
hfftn = _functions.fft_hfftn
ifft = _functions.fft_ifft
ifft2 = _functions.fft_ifft2
ifftn = _functions.fft_ifftn
ifftshift = _functions.fft_ifftshift
ihfft = _functions.fft_ihfft
ihfft2 = _functions.fft_ihfft2
ihfftn = _functions.fft_ihfftn
irfft = _functions.fft_irfft
irfft2 = _functions.fft_irfft2
irfftn = _functions.fft_irfftn
rfft = _functions.fft_rfft
rfft2 = _functions.fft_rfft2
rfftfreq = _functions.fft_rfftfreq
rfftn = _functions.fft_rfftn

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals())
    __getattr__ = _absent.explain_absences(__name__)
