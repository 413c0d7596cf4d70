"""What PyTorch's own samples leave out: pivots at size, indefinite matrices and complex spectra."""

import numpy as np
import pytest
import torch

import varlib


def both(function, *arrays):
    """The function's results with each library, as arrays."""
    for ours, theirs in zip(
        *(function(lib, *map(lib.tensor, arrays)) for lib in (varlib, torch)), strict=True
    ):
        np.testing.assert_allclose(ours.numpy(force=True), theirs.numpy(force=True), atol=1e-9)


def normal(kind, *shape):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    return real + 1j * imaginary if kind is complex else real


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("shape", [(40, 40), (3, 30, 11), (3, 11, 30)])
def test_lu_has_the_same_pivots(kind, shape):
    both(lambda lib, a: lib.linalg.lu_factor(a), normal(kind, *shape))


@pytest.mark.parametrize(("kind", "hermitian"), [(float, False), (complex, False), (complex, True)])
def test_ldl_has_the_same_factors(kind, hermitian):
    def solve(lib, a, b):
        factors, pivots = lib.linalg.ldl_factor(a, hermitian=hermitian)
        return factors, pivots, lib.linalg.ldl_solve(factors, pivots, b, hermitian=hermitian)

    both(solve, normal(kind, 20, 12, 12), normal(kind, 12, 2))


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("name", ["fft", "ifft", "irfft", "hfft", "fftn", "irfft2", "hfftn"])
def test_transforms_have_the_same_gradients(kind, name):
    def slope(lib, x):
        spectrum = getattr(lib.fft, name)(x.requires_grad_(), norm="ortho")
        return spectrum, *lib.autograd.grad((spectrum + 1j).abs().sum(), x)

    both(slope, normal(kind, 3, 5))


def test_stft_aligned_to_its_window():
    options = {"center": False, "return_complex": True, "align_to_window": True}
    both(
        lambda lib, x, w: [lib.stft(x, 8, 3, 4, w, **options)], normal(float, 21), normal(float, 4)
    )
