"""Signal processing. The transforms are in varlib.fft."""

from varlib.signal import windows

__all__ = ["windows"]
