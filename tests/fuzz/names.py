"""The names of devices, and the formats of buffers."""

import re
import warnings

import numpy as np

import varlib
from fuzz import samples
from fuzz.mutations import a_few_times, mutated_text
from fuzz.oracles import REFUSED, attempt

FORMATS = [*"?bBhHiIlLqQpefdgFD", "S3", "U1", "V4", "M8[s]", "m8[s]", "f4,f4", "i4,i1"]
SHARED = [*samples.DTYPES, "float16", "complex64", "complex128"]
WIDER = {"uint16": "int32", "uint32": "int64", "uint64": "int64"}


def try_device(rng):
    text = rng.choice(["cpu", "meta", "cuda"]) + rng.choice(["", f":{rng.randrange(1200)}"])
    for _ in a_few_times(rng) if rng.random() < 0.8 else ():
        text = mutated_text(rng, text)
    device = attempt(lambda: varlib.device(text), [RuntimeError, UnicodeEncodeError], "device: ")
    expected = re.fullmatch(r"(cpu|meta|cuda)(?::([0-9]{1,3}))?", text)
    assert (device is REFUSED) == (expected is None)
    if expected:
        assert (device.type, device.index) == (expected[1], expected[2] and int(expected[2]))
        assert varlib.device(str(device)) == device
    return device is not REFUSED


def some_array(rng):
    """Random bytes at any alignment, in either byte order, and with any strides."""
    dtype = np.dtype(rng.choice(FORMATS)).newbyteorder(rng.choice("<>="))
    data = rng.choice([bytes, bytearray])(rng.randbytes(400))
    values = np.frombuffer(data, dtype, 12, rng.randrange(8)).reshape(3, 4)
    wide = np.broadcast_to(values[0], (2, 4))
    return rng.choice([values, values.T, values[::-1, ::2], values[:0], values[0, 0, ...], wide])


def try_buffer(rng):
    values = some_array(rng)
    convert = rng.choice([varlib.tensor, varlib.as_tensor, varlib.from_numpy])
    name = values.dtype.name
    overflows = name == "uint64" and values.max(initial=0) >= 2**63
    with warnings.catch_warnings(action="ignore"):  # of an array that is read-only
        x = attempt(lambda: convert(values), [TypeError, ValueError], r"\w+: .*(no dtype|not fit)")
    assert (x is REFUSED) == (overflows or WIDER.get(name, name) not in SHARED)
    if x is not REFUSED:
        assert x.dtype == getattr(varlib, WIDER.get(name, name))
        assert repr(x.tolist()) == repr(values.tolist())
    return x is not REFUSED
