"""The dense layer, normalizations and distances."""

from functools import partial

import numpy as np

from ..compare import ACCUMULATED
from ..dtypes import FLOAT64, FLOATS, NUMBERS, floating
from ..record import Op
from ..samples import ANY, POSITIVE, Domain, Holding, T, call


def standardized(x, axes, eps=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def layer_norm(x, shape, weight=1, bias=0, eps=1e-5):
    weight = 1 if weight is None else weight
    return standardized(x, tuple(range(-len(shape), 0)), eps) * weight + bias


def rms_norm(x, shape, weight=1, eps=0):
    return weight * x / np.sqrt((x**2).mean(tuple(range(-len(shape), 0)), keepdims=True) + eps)


def channel_affine(x, weight, bias):
    return np.moveaxis(np.moveaxis(x, 1, -1) * weight + bias, -1, 1)


def channel_norm(axes, x, mean=None, variance=None, weight=1, bias=0, own_statistics=True):
    if own_statistics:
        x = standardized(x, (*axes, *range(2, x.ndim)))
    else:
        x = channel_affine(channel_affine(x, 1, -mean), (variance + 1e-5) ** -0.5, 0)
    return channel_affine(x, weight, bias)


def batch_norm(x, mean, variance, weight=1, bias=0, training=False):
    return channel_norm([0], x, mean, variance, weight, bias, training)


def group_norm(x, groups, weight=1, bias=0):
    x = standardized(x.reshape(len(x), groups, -1), 2).reshape(x.shape)
    return channel_affine(x, weight, bias)


def normalize(x, p=2, dim=1, eps=1e-12):
    return x / np.maximum((abs(x) ** p).sum(dim, keepdims=True) ** (1 / p), eps)


def cosine_similarity(a, b, dim=1, eps=1e-8):
    a, b = (normalize(x, 2, dim, eps) for x in np.broadcast_arrays(a, b))
    return (a * b).sum(dim)


def pairwise_distance(a, b, p=2, keepdim=False):
    return np.linalg.norm(a - b + 1e-6, p, -1, keepdim)


def layer(name, reference, samples, bad=(), **fields):
    fields = {"forms": "function", "dtypes": FLOATS, "tolerance": ACCUMULATED, **fields}
    bad = [each if isinstance(each, tuple) else (RuntimeError, each) for each in bad]
    return Op(f"nn.functional.{name}", reference, samples, bad=bad, **fields)


POSITIVE_VARIANCE = (ANY, ANY, POSITIVE, ANY)

OPS = [
    layer(
        "linear",
        lambda x, weight, bias=0: x @ weight.T + bias,
        [
            call(T(2, 3), T(4, 3), T(4)),
            call(T(3), T(4, 3), T(4)),
            call(T(2, 2, 3), T(4, 3)),
            call(T(2, 2, 3), T(4, 3), T(2, 1)),
            call(T(2, 3), T(3), T()),
            call(T(2, 0, 3), T(4, 3), T(4)),
            call(T(2, 2, 0), T(4, 0), T(4)),
        ],
        [
            call(T(2, 3), T(3, 4)),
            call(T(), T(1, 1)),
            call(T(2, 3), T(2, 4, 3)),
            call(T(3), T(4, 3), T(2, 4)),
            call(T(2, 3), T(4, 3, dtype=FLOAT64)),
            call(T(2, 3), T(4, 3), T(4, dtype=FLOAT64)),
        ],
        forms="function out",
        dtypes=NUMBERS,
    ),
    layer(
        "layer_norm",
        layer_norm,
        [
            call(T(2, 67), (67,), T(67), T(67)),
            call(T(2, 3, 4), (3, 4), T(3, 4), eps=0.5),
            call(T(5), (5,)),
            call(T(19, 3), (3,), None, T(3)),
            call(T(2, 531), (531,), T(531)),
            call(T(0, 3), (3,), T(3), T(3)),
        ],
        [
            call(T(2, 3), (2,)),
            call(T(3), (1, 3)),
            call(T(2, 3), ()),
            call(T(2, 3), (3,), T(1)),
            call(T(2, 3), (3,), None, T(3, dtype=FLOAT64)),
        ],
    ),
    layer("rms_norm", rms_norm, [call(T(2, 9), (9,)), call(T(2, 3, 4), (3, 4), T(3, 4), 0.5)]),
    layer(
        "batch_norm",
        batch_norm,
        [
            call(T(4, 3), T(3), T(3), T(3), T(3)),
            call(T(2, 3, 2, 2), T(3), T(3)),
            call(T(2, 3, 4), None, None, T(3), T(3), True),
        ],
        [
            call(T(4, 3), None, None),
            call(T(4, 3), T(3), T(2), training=True),
            call(T(4, 3), T(3), T(3), T(2), training=True),
            call(T(3), T(3), T(3)),
            (ValueError, call(T(1, 3), T(3), T(3), training=True)),
            (ValueError, call(T(4, 3), T(3), None, training=True)),
            (ValueError, call(T(4, 3), T(3), T(3), eps=-1)),
        ],
        domain=POSITIVE_VARIANCE,
    ),
    layer(
        "instance_norm",
        partial(channel_norm, []),
        [call(T(2, 3, 4), None, None, T(3), T(3)), call(T(2, 3, 4), T(3), T(3), T(3), T(3), False)],
        [(ValueError, call(T(2, 3, 1)))],
        domain=POSITIVE_VARIANCE,
    ),
    layer(
        "group_norm",
        group_norm,
        [call(T(2, 4, 3), 2, T(4), T(4)), call(T(2, 6), 1)],
        [call(T(2, 4), 3), call(T(2, 4), 0)],
    ),
    layer(
        "normalize",
        normalize,
        [call(T(3, 4)), call(T(2, 3, 4), 1, (0, 2)), call(T(2, 2), eps=9), call(Holding([[0, 0]]))],
        [(IndexError, call(T(3)))],
        forms="function out",
    ),
    layer(
        "cosine_similarity",
        cosine_similarity,
        [
            call(T(3, 4), T(3, 4)),
            call(T(2, 1, 4), T(3, 1), -1),
            call(T(2, 2), T(2, 2), eps=9),
            call(Holding([[0, 0]]), T(1, 2)),
        ],
        [call(T(2, 3), T(2, 4)), call(T(2, 3), T(2, 3), eps=-1)],
    ),
    layer(
        "pairwise_distance",
        pairwise_distance,
        [call(T(3, 4), T(4)), call(T(3, 4), T(3, 4), 1, keepdim=True)],
        dtypes=NUMBERS,
        result=floating,
        domain=(Domain(integers=(1, 99)), Domain(integers=(0, 1))),  # no difference wraps around
    ),
]
