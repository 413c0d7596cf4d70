"""A softmax over many classes that spends less on the rare ones (Grave and others, 2017)."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from varlib import _varext as ops
from varlib._varext import Variable
from varlib.nn.modules._parameters import DeviceOption, DTypeOption
from varlib.nn.modules.container import ModuleList, Sequential
from varlib.nn.modules.linear import Linear
from varlib.nn.modules.module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Variable
    loss: Variable


class AdaptiveLogSoftmaxWithLoss(Module):
    """Classes are sorted from common to rare, and split into clusters at ``cutoffs``.

    The head scores the first classes and the later clusters. Each of those scores its own classes,
    through ``div_value`` times fewer features than the one before.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        bounds = [*cutoffs, n_classes]
        if len(bounds) < 2 or any(low >= high for low, high in itertools.pairwise([0, *bounds])):
            raise ValueError(f"{self._get_name()}: {cutoffs} must rise between 0 and {n_classes}")
        self.in_features, self.n_classes, self.cutoffs = in_features, n_classes, bounds
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters = bounds[0], len(bounds) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (low, high) in enumerate(itertools.pairwise(bounds), 1):
            sizes = itertools.pairwise(
                [in_features, int(in_features // div_value**depth), high - low]
            )
            self.tail.append(Sequential(*(Linear(*pair, False, device, dtype) for pair in sizes)))

    def reset_parameters(self) -> None:
        """Draw the weights of the head and of every cluster again."""
        for layer in self.head, *itertools.chain(*self.tail):
            layer.reset_parameters()

    def forward(self, input_: Variable, target_: Variable) -> _ASMoutput:
        """The log-probability of each target, and minus their mean."""
        if target_.ndim > 1 or input_.ndim == 0 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(f"{self._get_name()}: {input_.shape} does not suit {target_.shape}")
        rows, targets = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1)
        in_head, output = targets, rows.new_zeros(len(rows))
        for cluster, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            is_here = (targets >= low) & (targets < high)
            in_head = in_head.masked_fill(is_here, self.shortlist_size + cluster)
            if len(chosen := is_here.nonzero()[:, 0]):
                scores = self.tail[cluster](rows[chosen]).log_softmax(1)
                output = output.index_copy(
                    0, chosen, scores.gather(1, targets[chosen, None] - low)[:, 0]
                )
        output = output + self.head(rows).log_softmax(1).gather(1, in_head[:, None])[:, 0]
        return _ASMoutput(output.view(target_.shape), -output.mean())

    def log_prob(self, input: Variable) -> Variable:
        """The log-probabilities of all classes."""
        first, clusters = (
            self.head(input).log_softmax(-1).split([self.shortlist_size, self.n_clusters], -1)
        )
        rest = [
            tail(input).log_softmax(-1) + clusters[..., i, None] for i, tail in enumerate(self.tail)
        ]
        return ops.cat([first, *rest], -1)

    def predict(self, input: Variable) -> Variable:
        """The most likely class of each row."""
        return self.log_prob(input).argmax(-1)
