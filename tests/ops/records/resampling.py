"""Resizing, sampling, shuffling and the rarer pools. The references visit one result at a time."""

import itertools
import math
from functools import partial

import numpy as np

from ..compare import EXACT
from ..dtypes import ALL_DTYPES, FLOATS, NUMBERS, floating
from ..samples import ANY, POSITIVE, Domain, Given, T, call
from .layers import layer


def cubic(d, a=-0.75):
    d = abs(d)
    return (
        (a + 2) * d**3 - (a + 3) * d**2 + 1
        if d <= 1
        else a * (d**3 - 5 * d**2 + 8 * d - 4) * (d < 2)
    )


def weights_at(place, size, mode, repeats_border=True):
    weights = np.zeros(size)
    for tap in range(math.floor(place) - 1, math.floor(place) + 3):
        if repeats_border or 0 <= tap < size:
            distance = abs(tap - place)
            weights[np.clip(tap, 0, size - 1)] += (
                cubic(distance) if mode == "bicubic" else max(1 - distance, 0)
            )
    return weights


def interpolate(x, size, mode="nearest", align_corners=False, antialias=False):
    for dim, count in enumerate(np.broadcast_to(size, x.ndim - 2), 2):
        n, steps = x.shape[dim], np.arange(count)
        places = np.linspace(0, n - 1, count) if align_corners else (steps + 0.5) * n / count - 0.5
        if mode == "nearest":
            matrix = np.eye(n)[steps * n // count]
        elif antialias:
            matrix = np.maximum(1 - abs(np.arange(n) - places[:, None]) / max(n / count, 1), 0)
            matrix /= matrix.sum(1, keepdims=True)
        else:
            matrix = np.array([weights_at(place, n, mode) for place in places])
        x = np.moveaxis(np.tensordot(matrix, x, (1, dim)), 0, dim)
    return x


def grid_sample(x, grid, mode="bilinear", padding_mode="zeros"):
    result = np.zeros((*x.shape[:2], *grid.shape[1:3]))
    for n, i, j in np.ndindex(grid.shape[:3]):
        across, down = (
            weights_at((place + 1) * size / 2 - 0.5, size, mode, padding_mode == "border")
            for place, size in zip(grid[n, i, j], x.shape[:1:-1], strict=True)
        )
        result[n, :, i, j] = x[n] @ across @ down
    return result


def affine_grid(theta, size, align_corners):
    axes = [np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / n) for n in size[2:]]
    places = np.meshgrid(*axes, indexing="ij")[::-1]
    return np.einsum("nij,j...->n...i", theta, np.array([*places, np.ones(size[2:])]))


def pixel_shuffle(x, r):
    c, i, j = np.ogrid[: x.shape[-3] // r**2, : x.shape[-2] * r, : x.shape[-1] * r]
    return x[..., c * r * r + i % r * r + j % r, i // r, j // r]


def pixel_unshuffle(x, r):
    c, i, j = np.ogrid[: x.shape[-3] * r**2, : x.shape[-2] // r, : x.shape[-1] // r]
    return x[..., c // r**2, i * r + c // r % r, j * r + c % r]


def fold(columns, size, kernel, padding=0):
    steps = [n + 2 * padding - kernel + 1 for n in size]
    patches = columns.reshape(*columns.shape[:-2], -1, kernel, kernel, *steps)
    images = np.zeros((*patches.shape[:-4], *(n + 2 * padding for n in size)), columns.dtype)
    for i, j in np.ndindex(*steps):
        images[..., i : i + kernel, j : j + kernel] += patches[..., i, j]
    return images[..., padding : padding + size[0], padding : padding + size[1]]


def over_windows(function, x, axes):
    windows = [x[(..., *window)] for window in itertools.product(*axes)]
    results = [function(window.reshape(*x.shape[: -len(axes)], -1), axis=-1) for window in windows]
    return np.stack(results, -1).reshape(*results[0].shape, *map(len, axes))


def adaptive_max_pool(x, sizes):
    pairs = zip(x.shape[-len(sizes) :], sizes, strict=True)
    axes = [[slice(i * n // m, math.ceil((i + 1) * n / m)) for i in range(m)] for n, m in pairs]
    return over_windows(np.max, x, axes)


def fractional_max_pool(x, width, sizes, *_):
    """For two windows, which lie at the ends whatever is drawn."""
    pairs = zip(x.shape[-len(sizes) :], sizes, strict=True)
    starts = [np.linspace(0, n - width, m).astype(int) for n, m in pairs]
    return over_windows(np.max, x, [[slice(i, i + width) for i in each] for each in starts])


def lp_pool(rank, x, p, width):
    axes = [[slice(i, i + width) for i in range(0, n - width + 1, width)] for n in x.shape[-rank:]]
    return over_windows(partial(np.linalg.norm, ord=p), x, axes)


def max_unpool(rank, x, indices, width):
    sizes, planes = [n * width for n in x.shape[-rank:]], x.shape[:-rank]
    result = np.zeros((*planes, math.prod(sizes)), x.dtype)
    np.put_along_axis(result, indices.astype(int).reshape(*planes, -1), x.reshape(*planes, -1), -1)
    return result.reshape(*planes, *sizes)


def local_response_norm(x, size, alpha):
    near = [x[:, max(c - size // 2, 0) : c + (size + 1) // 2] for c in range(x.shape[1])]
    return x / (1 + alpha / size * np.stack([(each**2).sum(1) for each in near], 1)) ** 0.75


MOVING = {"dtypes": ALL_DTYPES, "tolerance": EXACT}
SHAPES = {1: (2, 5), 2: (1, 2, 3, 5), 3: (1, 2, 3, 5)}

OPS = [
    layer(
        "interpolate",
        interpolate,
        [
            call(T(1, 2, 3), 5, mode="linear"),
            call(T(2, 1, 3, 4), (5, 3)),
            call(T(1, 1, 3, 4), (4, 2), mode="bicubic", align_corners=True),
            call(T(1, 1, 7, 2), 3, mode="bilinear", antialias=True),
            call(T(1, 3, 2, 3), (3, 5), mode="bilinear"),
            call(T(0, 1, 2, 2, 2), 3, mode="trilinear"),
        ],
        [
            call(T(1, 1, 2), 0),
            (ValueError, call(T(1, 1, 2))),
            (ValueError, call(T(1, 1, 2), (2, 2))),
            (ValueError, call(T(1, 1, 2), 3, align_corners=True)),
            (NotImplementedError, call(T(1, 1, 2), 3, mode="bilinear")),
        ],
    ),
    layer(
        "grid_sample",
        grid_sample,
        [
            call(T(2, 2, 3, 4), T(2, 1, 3, 2)),
            call(T(1, 1, 2, 3), T(1, 2, 2, 2), "bicubic", "border"),
        ],
        [call(T(1, 1, 2, 2), T(1, 1, 1, 3)), (ValueError, call(T(1, 1, 2, 2), T(1, 1, 1, 2), "x"))],
        domain=(ANY, Domain(floats=(-1.3, 1.3))),
    ),
    layer(
        "affine_grid",
        affine_grid,
        [call(T(2, 2, 3), (2, 1, 2, 3), False), call(T(1, 3, 4), (1, 1, 2, 3, 2), True)],
        [(ValueError, call(T(1, 3, 3), (1, 1, 2, 2), False))],
    ),
    layer(
        "pixel_shuffle", pixel_shuffle, [call(T(2, 8, 1, 3), 2)], [call(T(3, 1, 1), 2)], **MOVING
    ),
    layer(
        "pixel_unshuffle", pixel_unshuffle, [call(T(2, 2, 4), 2)], [call(T(1, 2, 3), 2)], **MOVING
    ),
    layer(
        "channel_shuffle",
        lambda x, groups: x[:, np.arange(x.shape[1]).reshape(groups, -1).T.ravel()],
        [call(T(2, 6, 2), 2)],
        [call(T(1, 3, 1), 2)],
        **MOVING,
    ),
    layer(
        "fold",
        fold,
        [call(T(2, 8, 2), (2, 3), 2), call(T(4, 6), (1, 2), 2, padding=1)],
        [call(T(1, 4, 3), (2, 3), 2), call(T(1, 3, 2), (2, 3), 2)],
        dtypes=ALL_DTYPES,
    ),
    layer(
        "local_response_norm",
        local_response_norm,
        [call(T(2, 2, 3), 1, 0.5), call(T(2, 4, 3), 2, 0.7).on(FLOATS)],
        [call(T(1, 1, 1), 0, 1)],
        dtypes=NUMBERS,
        result=floating,
        domain=Domain(integers=(-9, 9)),
    ),
    *[
        layer(
            f"adaptive_max_pool{n}d",
            adaptive_max_pool,
            [call(T(*shape), (1, 2, 3)[-n:])],
            [call(T(*shape), (-1,) * n)],
        )
        for n, shape in SHAPES.items()
    ],
    *[
        layer(
            f"fractional_max_pool{n}d",
            fractional_max_pool,
            [call(T(1, *[4] * n), 2, (2,) * n, None, False, T(1, 1, n))],
            [call(T(1, *[3] * n), 2, (3,) * n)],
            domain=(ANY, Domain(floats=(0.1, 0.9))),
        )
        for n in (2, 3)
    ],
    *[
        layer(f"lp_pool{n}d", partial(lp_pool, n), [call(T(*shape), 3, 2)], domain=POSITIVE)
        for n, shape in SHAPES.items()
    ],
    *[
        layer(
            f"max_unpool{n}d",
            partial(max_unpool, n),
            [call(T(*[1] * n, 2), Given(np.reshape([1, 2], [*[1] * n, 2])), 2)],
            [call(T(*[1] * n, 1), Given(np.full([1] * (n + 1), 8)), 2)],
            follows=0,
        )
        for n in (1, 2, 3)
    ],
]
