"""Random valid values, for the targets to start from."""

from collections import Counter, OrderedDict, defaultdict, deque
from types import SimpleNamespace

import numpy as np

import varlib

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64"]
NUMPY_DTYPES = [*DTYPES, "uint16", "uint32", "uint64", "float16", ">i4", ">f8"]
KEYS = [
    "a",
    "b",
    "a.b",
    "",
    "__metadata__",
    'é"[{\\',
    0,
    -7,
    2**70,
    0.5,
    None,
    (1, ("x",)),
    b"\xff",
]


def shape(rng, most_dims=3):
    return tuple(
        rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 4]) for _ in range(rng.randint(0, most_dims))
    )


def array(rng, sizes, dtype="float64", low=0, high=5):
    count = int(np.prod(sizes))
    return np.array(rng.choices(range(low, high), k=count)).astype(dtype).reshape(sizes)


def in_some_layout(rng, values):
    """A Variable with the array's values, which may be transposed or have gaps."""
    x = varlib.tensor(values)
    match rng.randrange(4) if x.ndim else None:
        case 0:
            return x.transpose(0, -1).contiguous().transpose(0, -1).detach()
        case 1:
            return varlib.stack([x, x], -1)[..., 1].detach()
    return x


def variable(rng):
    x = in_some_layout(rng, array(rng, shape(rng), rng.choice(DTYPES)))
    trains = x.is_floating_point() and rng.random() < 0.5
    if rng.random() < 0.3:
        return varlib.nn.Parameter(x, trains)
    return varlib.Variable(x, requires_grad=trains, volatile=not trains and rng.random() < 0.2)


def plain_leaf(rng):
    match rng.randrange(4):
        case 0:
            values = array(rng, shape(rng), rng.choice(NUMPY_DTYPES))
            return values.T if rng.random() < 0.3 else values
        case 1:
            return array(rng, (), rng.choice(NUMPY_DTYPES))[()]
    return rng.choice([*KEYS, True, b"", float("nan"), -float("inf"), -0.0])


def any_leaf(rng):
    match rng.randrange(8):
        case 0 | 1 | 2 | 3:
            return variable(rng)
        case 4:
            generator = varlib.Generator().manual_seed(rng.getrandbits(64))
            return rng.choice([generator, varlib.int8, varlib.device("cuda:3"), varlib.Size([2])])
    return plain_leaf(rng)


def state(rng, leaf, depth=2):
    if depth == 0 or rng.random() < 0.2:
        return leaf(rng)
    kind = rng.choice([list, tuple, dict, dict, OrderedDict, Counter, set])
    keys = rng.sample(KEYS, rng.randint(0, 3))
    if kind is set:  # of what is hashed alike in every process, so that a seed replays
        return set(rng.sample([0, -7, 2**70, 0.5, (1, (2,))], len(keys)))
    if kind is Counter:
        return Counter(keys)
    items = {key: state(rng, leaf, depth - 1) for key in keys}
    return kind(items.values() if kind in (list, tuple) else items)


def entangled_state(rng):
    """One with shared objects, views, attributes, cycles and the rarer containers."""
    parts = [state(rng, any_leaf, 1) for _ in range(2)]
    base = varlib.nn.Buffer(varlib.arange(12.0).view(3, 4))
    rare = [base, base.T, base[1:, ::2], base[0].unfold(0, 2, 1), base[2].expand(2, 4)]
    rare += [1j, bytearray(b"a"), frozenset([1]), varlib.strided]
    parts += rng.sample(rare, 3)
    for _ in range(3):
        a, b = rng.choices(parts, k=2)
        holder = rng.choice([OrderedDict(a=a), SimpleNamespace(a=a), variable(rng)])
        holder.note = rng.choice([b, holder])
        parts.append(rng.choice([holder, holder, deque([a, b], 3), defaultdict(list, a=a), (a, b)]))
    return parts
