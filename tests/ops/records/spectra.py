"""The Fourier transforms, and what goes with them. test_fft.py has more of their gradients."""

from functools import partial

import numpy as np

from ..compare import ACCUMULATED
from ..dtypes import FLOAT64, FLOATS, floating
from ..record import Op
from ..samples import T, call

FFT_REPLAYS = not np.__version__.startswith("1.")  # whose transforms are called through Python


def spectral(dtype):
    return np.dtype("complex128" if dtype == FLOAT64 else "complex64")


def by_numpy(name):
    """NumPy calls the dimensions axes, and has the Hermitian transforms of only one."""
    kind, suffix = (name[:-1], name[-1]) if name[-1] in "2n" else (name, "")

    def transform(x, s=None, dim=None, norm=None):
        if not suffix:
            return getattr(np.fft, kind)(x, s, -1 if dim is None else dim, norm)
        dims = dim or range(-(2 if suffix == "2" else len(s or x.shape)), 0)
        *others, last = zip(s or [None] * len(dims), dims, strict=True)
        if kind in ("rfft", "ihfft"):
            x = getattr(np.fft, kind)(x, *last, norm)
        for size, axis in others:
            x = (np.fft.ifft if kind[0] == "i" else np.fft.fft)(x, size, axis, norm)
        return x if kind in ("rfft", "ihfft") else getattr(np.fft, kind)(x, *last, norm)

    return transform


def stft(x, n_fft, hop_length, win_length=None, window=None, center=True, **_):
    window = np.ones(n_fft) if window is None else np.pad(window, (n_fft - win_length) // 2)
    x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2 * center,) * 2], "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(x, n_fft, -1)[..., ::hop_length, :]
    transform = np.fft.fft if np.iscomplexobj(x) else np.fft.rfft
    return np.swapaxes(transform(frames * window), -1, -2)


def stft_in_parts(*arguments, **options):
    spectra = stft(*arguments, **options)
    return np.stack([spectra.real, spectra.imag], -1)


SAMPLES = {
    "": [call(T(6)), call(T(2, 5, 3), 7, 1, "ortho"), call(T(3, 7), 4, norm="forward")],
    "2": [call(T(2, 3, 4))],
    "n": [call(T(3, 4)), call(T(3, 2, 4), (5, 3), (2, 0), "ortho")],
}
BAD = {
    "": [
        (RuntimeError, call(T(3), 0)),
        (RuntimeError, call(T(0))),
        (RuntimeError, call(T(3), norm="none")),
        (IndexError, call(T(3), dim=1)),
        (IndexError, call(T())),
    ],
    "2": [(IndexError, call(T(3))), (RuntimeError, call(T(3, 3), (3,)))],
    "n": [(RuntimeError, call(T(3, 3), dim=(1, -1))), (RuntimeError, call(T(3), (3, 3)))],
}
HAS_REAL_RESULT = {"irfft", "hfft"}
shift = partial(Op, samples=[call(T(3, 4)), call(T(5, 2), 0)], forms="function")

OPS = [
    *[
        Op(
            f"fft.{kind}{suffix}",
            by_numpy(kind + suffix),
            SAMPLES[suffix],
            forms="function out",
            result=floating if kind in HAS_REAL_RESULT else spectral,
            gradient=kind in HAS_REAL_RESULT or None,
            tolerance=ACCUMULATED,
            bad=BAD[suffix],
        )
        for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
        for suffix in SAMPLES
    ],
    shift("fft.fftshift", np.fft.fftshift, bad=[(IndexError, call(T(3), 1))]),
    shift("fft.ifftshift", np.fft.ifftshift),
    Op(
        "stft",
        stft_in_parts,
        [
            call(T(9), 4, 2, return_complex=False),
            call(T(2, 10), 6, 3, 4, T(4), False, return_complex=False),
        ],
        dtypes=FLOATS,
        tolerance=ACCUMULATED,
        bad=[
            (RuntimeError, call(T(9), 4)),
            (RuntimeError, call(T(9), 4, 0, return_complex=True)),
            (RuntimeError, call(T(9), 4, 1, 3, T(4), return_complex=True)),
            (RuntimeError, call(T(3), 4, center=False, return_complex=True)),
        ],
    ),
]
