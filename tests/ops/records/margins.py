"""The losses with margins, CTC and bags of embeddings. The references loop over the terms."""

import itertools

import numpy as np

from ..dtypes import ALL_DTYPES, floating
from ..samples import Given, T, call
from .layers import cosine_similarity, layer, pairwise_distance


def loss(name, losses, samples, bad=(), **fields):
    def reference(*args, reduction="mean", **kwargs):
        return {"none": np.asarray, "mean": np.mean, "sum": np.sum}[reduction](
            losses(*args, **kwargs)
        )

    bad = [*bad, (ValueError, call(*samples[0].args, reduction="median"))]
    return layer(name, reference, samples, bad, follows=0, **fields)


def hinge(x):
    return np.maximum(x, 0)


def multi_margin(x, target, p=1, margin=1, weight=None):
    return [
        (1 if weight is None else weight[y])
        * (hinge(margin - row[y] + np.delete(row, y)) ** p).sum()
        / len(row)
        for row, y in zip(x, target.astype(int), strict=True)
    ]


def multilabel_margin(x, target):
    listed = [list(itertools.takewhile(lambda y: y >= 0, row)) for row in target.astype(int)]
    return [
        hinge(1 - row[ys, None] + np.delete(row, ys)).sum() / len(row)
        for row, ys in zip(x, listed, strict=True)
    ]


def triplet(anchor, positive, negative, margin=1, swap=False):
    far = [pairwise_distance(x, negative) for x in (anchor, positive)[: 1 + swap]]
    return hinge(margin + pairwise_distance(anchor, positive) - np.min(far, 0))


def ctc(log_probs, targets, steps, lengths):
    def of_one(scores, labels):
        paths = itertools.product(range(scores.shape[1]), repeat=len(scores))
        paths = [p for p in paths if [c for c, _ in itertools.groupby(p) if c] == list(labels)]
        return -np.logaddexp.reduce([scores[range(len(p)), p].sum() for p in paths])

    return [of_one(log_probs[: steps[n], n], targets[n, : lengths[n]]) for n in range(len(steps))]


def embedding_bag(indices, weight, *rest, mode="sum"):
    rows = weight[indices.astype(int)]
    return getattr(rows * rest[-1][..., None] if rest else rows, mode)(1)


ANY_DTYPE = {"dtypes": ALL_DTYPES, "result": floating}
SIGNS = Given([1, -1, -1, 1])

OPS = [
    loss(
        "margin_ranking_loss",
        lambda a, b, y, margin=0: hinge(margin - y * (a - b)),
        [call(T(4), T(4), SIGNS, 0.5, reduction="none")],
        [call(T(4), T(1, 4), SIGNS)],
        **ANY_DTYPE,
    ),
    loss(
        "hinge_embedding_loss",
        lambda x, y, margin=1: np.where(y == 1, x, hinge(margin - x)),
        [call(T(2, 4), SIGNS, 2.0)],
        **ANY_DTYPE,
    ),
    loss(
        "cosine_embedding_loss",
        lambda a, b, y, margin: np.where(
            y == 1, 1 - (c := cosine_similarity(a, b)), hinge(c - margin)
        ),
        [call(T(4, 3), T(4, 3), SIGNS, -0.5)],
        [call(T(4), T(4), SIGNS, 0)],
        **ANY_DTYPE,
    ),
    loss(
        "soft_margin_loss",
        lambda x, y: np.logaddexp(0, -x * y),
        [call(T(2, 4), SIGNS)],
        [call(T(), SIGNS)],
    ),
    loss(
        "multilabel_soft_margin_loss",
        lambda x, y, weight=1: (weight * (np.logaddexp(0, x) - x * y)).mean(-1),
        [call(T(2, 3), T(2, 3), T(3), reduction="none")],
    ),
    loss(
        "multi_margin_loss",
        multi_margin,
        [
            call(T(2, 3), Given([2, 0])),
            call(T(2, 3), Given([1, 1]), 2, 3.0, T(3), reduction="none"),
        ],
        [
            call(T(1, 3), Given([3])),
            call(T(2, 3), Given([0])),
            (ValueError, call(T(1, 3), Given([0]), 3)),
        ],
    ),
    loss(
        "multilabel_margin_loss",
        multilabel_margin,
        [call(T(3, 4), Given([[3, 0, -1, 1], [-1, 0, 0, 0], [1, 1, 2, 0]]), reduction="none")],
        [call(T(1, 2), Given([[2, -1]])), call(T(1, 2), Given([0, 1]))],
    ),
    *[
        loss(
            name,
            triplet,
            [call(T(4, 3), T(4, 3), T(4, 3), margin=2.0, swap=True)],
            [(ValueError, call(T(3), T(3), T(3), margin=0))],
            **ANY_DTYPE,
        )
        for name in ("triplet_margin_loss", "triplet_margin_with_distance_loss")
    ],
    loss(
        "ctc_loss",
        ctc,
        [call(T(4, 2, 3), Given([[1, 1], [2, 0]]), (4, 2), (2, 1), reduction="none")],
        [call(T(2, 1, 3), Given([[1]]), (3,), (1,)), call(T(2, 1, 3), Given([[3]]), (2,), (1,))],
        gradient=None,  # it is that of the logits
    ),
    layer(
        "embedding_bag",
        embedding_bag,
        [
            *[call(Given([[0, 2], [1, 1]]), T(3, 2), mode=mode) for mode in ("sum", "mean", "max")],
            call(Given([[0, 2], [2, 2]]), T(3, 2), None, None, 2, False, "sum", False, T(2, 2)),
        ],
        [(ValueError, call(Given([0]), T(3, 2), mode="sum"))],
        follows=1,
    ),
]
