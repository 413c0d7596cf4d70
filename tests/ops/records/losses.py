"""Losses. The references take their options by keyword."""

import numpy as np

from ..compare import ACCUMULATED
from ..dtypes import FLOAT64, FLOATS, INT32, NUMBERS, UINT8, floating
from ..record import Op
from ..samples import ANY, POSITIVE, Domain, Given, Holding, T, call

PROBABILITY = Domain(floats=(0.05, 0.95))


def reduced(losses, reduction="mean", count=None):
    if reduction == "none":
        return losses
    return losses.sum() / (1 if reduction == "sum" else losses.size if count is None else count)


def of_distance(function):
    def reference(x, target, size_average=None, reduce=None, reduction="mean", weight=None):
        weight = np.ones(x.shape) if weight is None else weight
        return reduced(function(abs(x - target)) * weight, reduction, weight.sum())

    return reference


def huber(x, target, reduction="mean", delta=1.0, weight=1):
    distance = abs(x - target)
    losses = np.where(distance < delta, distance**2 / 2, delta * (distance - delta / 2))
    return reduced(losses * weight, reduction)


def smooth_l1(x, target, reduction="mean", beta=1.0):
    if beta == 0:
        return reduced(abs(x - target), reduction)
    return huber(x, target, reduction, beta) / beta


def binary(p, target, weight=1, reduction="mean"):
    log_p, log_q = np.maximum(np.log(p), -100), np.maximum(np.log1p(-p), -100)
    return reduced(-weight * (target * log_p + (1 - target) * log_q), reduction)


def logits(x, target, weight=1, reduction="mean"):
    return reduced(weight * (np.logaddexp(0, x) - target * x), reduction)


def kl_div(x, target, reduction, log_target=False):
    p = np.exp(target) if log_target else target
    losses = np.where(p == 0, 0, p * (np.log(p) - x))
    return losses.sum() / len(x) if reduction == "batchmean" else reduced(losses, reduction)


def gaussian(x, target, var, full=False, reduction="mean"):
    var = var[..., None] if 0 < np.ndim(var) < x.ndim else var
    losses = np.log(var * (2 * np.pi if full else 1)) + (x - target) ** 2 / var
    return reduced(losses / 2, reduction)


def poisson(x, target, log_input=True, full=False, reduction="mean"):
    losses = np.exp(x) - target * x if log_input else x - target * np.log(x + 1e-8)
    stirling = np.log(np.sqrt(2 * np.pi * target) * (target / np.e) ** target)
    return reduced(losses + full * np.where(target > 1, stirling, 0), reduction)


def classes_last(x):
    return np.moveaxis(x, int(x.ndim > 1), -1)


def nll(x, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0):
    x = classes_last(x)
    weight = np.ones(x.shape[-1]) if weight is None else weight
    losses, total = np.zeros(x.shape[:-1]), np.float64(0)
    for sample in np.ndindex(losses.shape):
        label = int(target.reshape(losses.shape)[sample])
        if label != ignore_index:
            terms = -weight * x[sample]
            losses[sample] = (1 - label_smoothing) * terms[label]
            losses[sample] += label_smoothing and label_smoothing * terms.mean()
            total += weight[label]
    return reduced(losses, reduction, total)


def cross_entropy(x, target, weight=None, reduction="mean", label_smoothing=0, **options):
    x = x - np.logaddexp.reduce(x, int(x.ndim > 1), keepdims=True)
    if target.shape != x.shape:
        return nll(
            x, target, weight, reduction=reduction, label_smoothing=label_smoothing, **options
        )
    x, target = classes_last(x), classes_last(target)
    target = (1 - label_smoothing) * target + label_smoothing / x.shape[-1]
    return reduced(-(x * target * (1 if weight is None else weight)).sum(-1), reduction)


def loss(name, reference, samples, bad, dtypes=FLOATS, **fields):
    bad = [*bad, (ValueError, call(*samples[0].args, reduction="median"))]
    fields |= {"forms": "function", "dtypes": dtypes, "tolerance": ACCUMULATED, "follows": 0}
    return Op(f"nn.functional.{name}", reference, samples, bad=bad, **fields)


PAIRS = [
    call(T(3, 4), T(3, 4)),
    call(T(67), T(67), reduction="none"),
    call(T(), T(), reduction="sum"),
    call(T(0, 2), T(0, 2)),
]
WEIGHTED_PAIRS = [*PAIRS, call(T(2, 3), T(2, 3), None, None, "mean", T(2, 3))]
WEIGHTED = {"domain": (ANY, ANY, POSITIVE)}
BAD_WEIGHT = [(ValueError, call(T(2), T(2), None, None, "mean", T(1)))]
BAD_BINARY = [(ValueError, call(T(3), T(3, 1))), (RuntimeError, call(T(3), T(3), T(2, 3)))]

LABELS = Given([2, 0, 1, 2])
IMAGE_LABELS = Given([[[0, 2], [1, -100]], [[1, 1], [2, 0]]])
INDEXED = [
    call(T(4, 3), LABELS),
    call(T(4, 3), Given([2, 0, 1, 2], UINT8), ignore_index=2, reduction="none"),
    call(T(2, 3, 2, 2), IMAGE_LABELS),
    call(T(2, 3, 2, 2), IMAGE_LABELS, reduction="none"),
    call(T(3), Given(1), reduction="sum"),
    call(T(3), Given([1]), reduction="none"),
    call(T(0, 3), Given([], np.int64)),
    call(Holding([[-np.inf, 1], [np.nan, 2]]), Given([1, -100])),
]
BAD_INDEXED = [
    (IndexError, call(T(2, 3), Given([0, 3]))),
    (IndexError, call(T(2, 3), Given([-1, 0]))),
    (IndexError, call(T(1, 0), Given([0]))),
    (ValueError, call(T(2, 3), Given([0, 1, 2]))),
    (RuntimeError, call(T(2, 3), Given([[0], [1]]))),
    (RuntimeError, call(T(2, 3), Given([0, 1], INT32))),
    (RuntimeError, call(T(4, 3), LABELS, T(2))),
    (RuntimeError, call(T(4, 3), LABELS, T(3, dtype=FLOAT64))),
]

OPS = [
    loss("mse_loss", of_distance(np.square), WEIGHTED_PAIRS, BAD_WEIGHT, **WEIGHTED),
    loss("l1_loss", of_distance(abs), WEIGHTED_PAIRS, BAD_WEIGHT, **WEIGHTED),
    loss(
        "smooth_l1_loss",
        smooth_l1,
        [*PAIRS, call(T(9), T(9), beta=2.5), call(T(9), T(9), beta=0)],
        [(RuntimeError, call(T(2), T(2), beta=-1))],
    ),
    loss(
        "huber_loss",
        huber,
        [*PAIRS, call(T(9), T(9), "mean", 2.5, T(9))],
        [(RuntimeError, call(T(2), T(2), delta=0))],
    ),
    loss(
        "binary_cross_entropy",
        binary,
        [
            *PAIRS,
            call(T(2, 3), T(2, 3), T(3)),
            call(Holding([0, 0, 1, 1]), Holding([0, 1, 0, 1]), reduction="none"),
        ],
        [
            *BAD_BINARY,
            (RuntimeError, call(Holding([1.5]), T(1))),
            (RuntimeError, call(Holding([np.nan]), T(1))),
            (RuntimeError, call(T(1), Holding([-0.5]))),
            (RuntimeError, call(T(1), T(1, dtype=FLOAT64))),
        ],
        domain=PROBABILITY,
    ),
    loss(
        "binary_cross_entropy_with_logits",
        logits,
        [
            *PAIRS,
            call(T(2, 3), T(2, 3), T(3)),
            call(Holding([0, 1e4, -1e4]), Holding([1, 0, 1]), reduction="none"),
        ],
        [*BAD_BINARY, (RuntimeError, call(T(3), T(3), None, None, None, "mean", T(2)))],
        domain=(ANY, PROBABILITY),
    ),
    loss(
        "kl_div",
        kl_div,
        [
            call(T(3, 4), T(3, 4), reduction="batchmean"),
            call(T(3, 4), T(4), reduction="sum", log_target=True),
            call(T(2), Holding([0, 1]), reduction="none"),
        ],
        [],
        domain=(ANY, PROBABILITY),
    ),
    loss(
        "gaussian_nll_loss",
        gaussian,
        [
            call(T(3, 4), T(3, 4), T(3, 4)),
            call(T(3, 4), T(3, 4), T(3), full=True, reduction="none"),
            call(T(3, 4), T(4), T(3, 1), reduction="sum"),
            call(T(3), T(3), 0.5),
        ],
        [(ValueError, call(T(3, 4), T(3, 4), T(4))), (ValueError, call(T(3), T(3), -1.0))],
        domain=(ANY, ANY, POSITIVE),
    ),
    loss(
        "poisson_nll_loss",
        poisson,
        [call(T(3, 4), T(3, 4)), call(T(9), T(9), log_input=False, full=True, reduction="none")],
        [],
        dtypes=NUMBERS,
        result=floating,
        domain=Domain(floats=(0.2, 4), integers=(1, 5)),
    ),
    loss("nll_loss", nll, INDEXED, [*BAD_INDEXED, (ValueError, call(T(), Given(0)))]),
    loss(
        "cross_entropy",
        cross_entropy,
        [
            *INDEXED,
            call(T(2, 3, 2, 2), IMAGE_LABELS, label_smoothing=0.2),
            call(T(3), Given([1]), label_smoothing=0.2, reduction="none"),
            call(T(4, 3), T(4, 3)),
            call(T(2, 3, 2), T(2, 3, 2), T(3), label_smoothing=0.2, reduction="none"),
        ],
        [
            *BAD_INDEXED,
            (RuntimeError, call(T(4, 3), LABELS, label_smoothing=1.5)),
            (RuntimeError, call(T(4, 3), T(4, 3), ignore_index=0)),
            (RuntimeError, call(T(4), LABELS)),
        ],
        domain=(ANY, PROBABILITY),
    ),
]
