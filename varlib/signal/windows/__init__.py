"""Windows, under SciPy's names, which taper a signal before its spectrum is taken.

Each has `M` points. A window with `sym` is symmetric, as the design of filters wants. Without it,
it is periodic: the symmetric window of one more point, less the last.
"""

from varlib.signal.windows.windows import (
    bartlett,
    blackman,
    cosine,
    exponential,
    gaussian,
    general_cosine,
    general_hamming,
    hamming,
    hann,
    kaiser,
    nuttall,
)

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]
