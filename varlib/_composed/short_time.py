"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

from varlib import _functions, _varext as ops
from varlib._composed.compose import PLAIN, Tensor, composed
from varlib._support.mistakes import warn

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from typing import Any


def _frame_sizes(
    n_fft: int, hop_length: int | None, win_length: int | None, window: Tensor | None
) -> tuple[int, int]:
    hop = n_fft // 4 if hop_length is None else hop_length
    width = n_fft if win_length is None else win_length
    if hop < 1 or not 0 < width <= n_fft:
        raise RuntimeError(
            f"expected 0 < hop_length and 0 < win_length <= n_fft, but they are {hop}, {width} "
            f"and {n_fft}"
        )
    if window is not None and window.shape != (width,):
        raise RuntimeError(f"win_length is {width}, but the window has shape {list(window.shape)}")
    return hop, width


def _centred(window: Tensor, n_fft: int) -> Tensor:
    spare = n_fft - len(window)
    return (
        _functions._constant_pad(window, [spare // 2, spare - spare // 2], 0) if spare else window
    )


@composed(PLAIN)
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The spectra of a signal's frames, or of a batch's, in the shape (..., frequencies, frames).

    Frames of `n_fft` points start every `hop_length` (n_fft // 4), and are weighed by the window,
    which has `win_length` points in their middle. `center` first pads the signal by half a frame.
    A real signal needs `return_complex`, and by default gives only rfft's frequencies.
    """
    hop, width = _frame_sizes(n_fft, hop_length, win_length, window)
    is_complex = input.is_complex() or (window is not None and window.is_complex())
    if input.ndim not in (1, 2) or not (input.is_floating_point() or input.is_complex()):
        raise RuntimeError(
            f"expected 1 or 2 dimensions of floating or complex values, but got {input.dtype} of "
            f"shape {list(input.shape)}"
        )
    if return_complex is None and not is_complex:
        raise RuntimeError("a real input needs return_complex, which should be True")
    if onesided and is_complex:
        raise RuntimeError("the result cannot be onesided if the input or the window is complex")
    if center and align_to_window is not None:
        raise RuntimeError("align_to_window needs center=False")
    signal = input
    if center:
        signal = _functions.nn_functional_pad(input[None], [n_fft // 2] * 2, pad_mode)[0]
    if signal.shape[-1] < n_fft:
        raise RuntimeError(f"a frame of {n_fft} points is too long for shape {list(input.shape)}")
    if align_to_window:
        signal = _functions._constant_pad(
            input, [(n_fft - width) // 2, (n_fft - width + 1) // 2], 0
        )
    frames = signal.unfold(-1, n_fft, hop)
    if window is not None or width < n_fft:
        frames = frames * _centred(input.new_ones(width) if window is None else window, n_fft)
    transform = _functions.fft_fft if is_complex or onesided is False else _functions.fft_rfft
    spectra = transform(frames, norm="ortho" if normalized else None).mT
    return ops.view_as_real(spectra) if return_complex is False else spectra


def _overlap_add(frames: Tensor, hop: int) -> Tensor:
    count, n = frames.shape[-2:]
    starts = ops.arange(0, count * hop, hop, device=frames.device)
    places = (starts[:, None] + ops.arange(n, device=frames.device)).flatten()
    total = frames.new_zeros([*frames.shape[:-2], n + hop * (count - 1)])
    return total.index_add(-1, places, frames.flatten(-2))


def _frames_of(spectra: Tensor, n_fft: int, onesided: bool, as_complex: bool, norm: Any) -> Tensor:
    if spectra.shape[-2] != (n_fft // 2 + 1 if onesided else n_fft):
        raise RuntimeError(
            f"shape {list(spectra.shape)} does not hold the frequencies of {n_fft} points, with "
            f"onesided={onesided}"
        )
    if onesided and as_complex:
        raise RuntimeError("onesided spectra cannot give a complex signal")
    return (_functions.fft_ifft if as_complex else _functions.fft_irfft)(
        spectra.mT, n_fft, -1, norm
    )


@composed(PLAIN)
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose stft, with the same arguments, is nearest to the input.

    `length` crops it, or pads it with zeros. Raises if some point has no weight in any window.
    """
    hop, width = _frame_sizes(n_fft, hop_length, win_length, window)
    if not input.is_complex() or input.ndim not in (2, 3) or input.numel() == 0:
        raise RuntimeError(
            f"expected complex spectra, but got {input.dtype} of shape {list(input.shape)}"
        )
    if hop > width:
        raise RuntimeError(f"hop_length {hop} exceeds win_length {width}")
    if window is not None and window.is_complex() and not return_complex:
        raise RuntimeError("a complex window needs return_complex=True")
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    frames = _frames_of(input, n_fft, onesided, return_complex, "ortho" if normalized else None)
    window = _centred(frames.real.new_ones(width) if window is None else window, n_fft)
    signal = _overlap_add(frames * window, hop)
    weights = _overlap_add((window * window).expand(frames.shape[-2:]), hop)
    start = n_fft // 2 if center else 0
    length = len(weights) - 2 * start if length is None else length
    if length < 0:
        raise RuntimeError(f"the length must not be negative, but is {length}")
    signal, weights = signal[..., start : start + length], weights[start : start + length]
    if not weights.is_meta and ops._all_samples(weights.abs() < 1e-11).any():
        raise RuntimeError("the windows leave some point with no weight (window overlap add min)")
    if length == len(weights):
        return signal / weights
    warn(f"istft: the signal has {len(weights)} points, and is padded with zeros to {length}")
    return _functions._constant_pad(signal / weights, [0, length - len(weights)], 0)
