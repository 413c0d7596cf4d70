"""The ops that complex numbers bring, as far as they take real input too."""

import numpy as np

from ..compare import EQUAL
from ..dtypes import BOOL, always, floating
from .unary import FEW_SAMPLES, unary


def sgn(x):
    return x / np.abs(x) if x.dtype.kind == "c" else 1 * (x > 0) - 1 * (x < 0)


def angle(x):
    return np.angle(x if x.dtype.kind == "c" else np.where(x == 0, 0, x))


def conjugate(x):
    return x.conj() if x.dtype.kind == "c" else x


PLAIN = {"samples": FEW_SAMPLES, "forms": "function method"}

OPS = [
    unary("sgn", sgn, samples=FEW_SAMPLES, tolerance=EQUAL),
    unary("angle", angle, samples=FEW_SAMPLES, forms="function method out", result=floating),
    unary("conj", conjugate, **PLAIN, view=True),
    unary("conj_physical", conjugate, samples=FEW_SAMPLES, forms="function method out", view=True),
    unary("isreal", np.isreal, **PLAIN, result=always(BOOL), gradient=False),
]
