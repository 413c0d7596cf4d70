"""Fourier transforms beyond the records: complex inputs, derivatives, istft and the windows."""

import subprocess
import sys

import numpy as np
import pytest

import varlib
from varlib import fft
from varlib.signal import windows

from .records.spectra import FFT_REPLAYS, by_numpy
from .test_complex_linalg import assert_close, check_transforms, normal

KINDS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


def of_complex(name, *arguments):
    """The transform as a function of a complex Variable, and its reference."""
    part = (lambda z: z.real) if name.startswith(("rfft", "ihfft")) else (lambda z: z)
    transform, reference = getattr(fft, name), by_numpy(name)
    return lambda z: transform(part(z), *arguments), lambda z: reference(part(z), *arguments)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("suffix", "arguments"),
    [("", (4,)), ("", (9, 0, "ortho")), ("", (1,)), ("n", ((2, 6), (1, 0), "forward"))],
)
def test_values_and_derivatives_with_padding_and_cropping(kind, suffix, arguments):
    function, reference = of_complex(kind + suffix, *arguments)
    z = normal(3, 5)
    assert_close(function(varlib.tensor(z)), reference(z))
    assert_close(function(varlib.tensor(z).cfloat()), reference(z), 1e-5)
    check_transforms(function, z)


@pytest.mark.parametrize("kind", KINDS)
def test_a_compiled_transform_replays_with_its_gradient(kind):
    function, _ = of_complex(kind, 6)
    slope = varlib.func.grad(lambda z: function(z).abs().sum())
    compiled = varlib.compile(slope, fullgraph=FFT_REPLAYS)
    for key in range(5):
        z = varlib.tensor(normal(2, 4, key=key))
        assert_close(compiled(z), slope(z).numpy())


def test_nothing_to_transform_gives_zeros():
    assert fft.fft(varlib.ones(2, 0), 3).tolist() == [[0j] * 3] * 2
    assert fft.irfft(varlib.ones(0, 3)).shape == (0, 4)
    assert fft.fftn(varlib.tensor(2.0)).item() == 2


def test_a_real_transform_refuses_a_complex_input():
    with pytest.raises(RuntimeError, match=r"rfft: expected a real input, not complex64"):
        fft.rfft(varlib.tensor([1j]))


def test_a_numpy_whose_loops_are_unknown_computes_the_same():
    program = """if True:
        import numpy as np, varlib, varlib._core.fft
        varlib._core.fft.find_loop = lambda *_: None
        x = np.random.default_rng(0).normal(size=(2, 5, 3))
        for name in "fft ifft rfft irfft hfft ihfft".split():
            for n, dtype in [(4, varlib.float32), (7, varlib.float64)]:
                function = varlib.vmap(lambda x: getattr(varlib.fft, name)(x, n, 0, "ortho"))
                expected = getattr(np.fft, name)(x, n, 1, "ortho")
                assert np.allclose(function(varlib.tensor(x, dtype=dtype)), expected, atol=1e-5)
    """
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("n", [1, 4, 5])
def test_frequencies(n):
    assert_close(fft.fftfreq(n, 0.3, dtype=varlib.float64), np.fft.fftfreq(n, 0.3))
    assert_close(fft.rfftfreq(n, d=2, out=varlib.empty(0)), np.fft.rfftfreq(n, 2), 1e-7)
    assert fft.fftfreq(n).dtype == varlib.float32


@pytest.mark.parametrize(
    "options", [{}, {"hop_length": 3, "normalized": True}, {"onesided": False, "center": False}]
)
@pytest.mark.parametrize("is_complex", [False, True])
def test_istft_undoes_stft(options, is_complex):
    signal = normal(2, 20) if is_complex else normal(2, 20).real
    options = {"window": varlib.hamming_window(8, dtype=varlib.float64), **options}
    spectra = varlib.stft(varlib.tensor(signal), 8, return_complex=True, **options)
    assert_close(spectra.istft(8, length=20, return_complex=is_complex, **options), signal)


def test_the_derivatives_of_istft():
    check_transforms(lambda z, w: varlib.istft(z, 4, 2, window=w.abs()), normal(3, 4), normal(4))


def test_istft_refuses_windows_that_leave_a_point_out():
    with pytest.raises(RuntimeError, match="no weight"):
        varlib.istft(varlib.tensor(normal(3, 4)), 4, 4, window=varlib.hann_window(4))


def test_istft_warns_when_it_pads():
    with pytest.warns(UserWarning, match="padded"):
        signal = varlib.istft(varlib.tensor(normal(3, 4)), 4, length=8)
    assert signal[5:].tolist() == [0, 0, 0]


WINDOWS = {
    "bartlett": np.bartlett,
    "blackman": np.blackman,
    "hamming": np.hamming,
    "hann": np.hanning,
    "kaiser": lambda n: np.kaiser(n, 12),
}


@pytest.mark.parametrize("name", WINDOWS)
@pytest.mark.parametrize("n", [0, 1, 2, 7])
def test_windows_that_numpy_has(name, n):
    symmetric = WINDOWS[name](n)
    periodic = WINDOWS[name](n + 1)[:n] if n != 1 else symmetric
    assert_close(getattr(windows, name)(n, dtype=varlib.float64), symmetric)
    assert_close(getattr(windows, name)(n, sym=False), periodic, 1e-7)
    assert_close(getattr(varlib, f"{name}_window")(n), periodic, 1e-7)
    leaf = getattr(varlib, f"{name}_window")(n, False, dtype=varlib.float16, requires_grad=True)
    assert (leaf.dtype, leaf.is_leaf, leaf.requires_grad) == (varlib.float16, True, True)


def test_the_other_windows():
    k = np.arange(5)
    assert_close(windows.cosine(5), np.sin(np.pi * (k + 0.5) / 5), 1e-7)
    assert_close(windows.gaussian(5, std=2), np.exp(-((k - 2) ** 2) / 8), 1e-7)
    assert_close(windows.exponential(5, center=1, tau=2, sym=False), np.exp(-abs(k - 1) / 2), 1e-7)
    assert_close(windows.general_hamming(5, alpha=0.5), np.hanning(5), 1e-7)
    assert_close(windows.general_cosine(5, a=[0.42, 0.5, 0.08]), np.blackman(5), 1e-7)
    assert_close(windows.nuttall(3), np.array([0.0003628, 1, 0.0003628]), 1e-7)
    assert windows.kaiser(3, beta=1000).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("exception", "make"),
    [
        (ValueError, lambda: windows.hann(-1)),
        (ValueError, lambda: windows.hann(3, dtype=varlib.int64)),
        (ValueError, lambda: windows.gaussian(3, std=0)),
        (ValueError, lambda: windows.exponential(3, center=1)),
        (ValueError, lambda: windows.general_cosine(3, a=[])),
        (RuntimeError, lambda: varlib.hann_window(-1)),
        (RuntimeError, lambda: varlib.hann_window(3, dtype=varlib.int64)),
        (RuntimeError, lambda: fft.fftfreq(-1)),
    ],
)
def test_bad_lengths_and_parameters(exception, make):
    with pytest.raises(exception):
        make()
