"""Mixtures of the members of one batch."""

from typing import Any

from varlib import Size, Tensor
from varlib._varext import _plain_common_shape
from varlib.distributions import constraints
from varlib.distributions.categorical import Categorical
from varlib.distributions.distribution import SCALAR, Distribution, Shape


class MixtureSameFamily(Distribution):
    """A draw from the component that `mixture_distribution`, a `Categorical`, has chosen.

    The components lie along the last batch dimension of `component_distribution`.
    """

    arg_constraints = {}

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        mixture, components = mixture_distribution, component_distribution
        if not (isinstance(mixture, Categorical) and isinstance(components, Distribution)):
            raise ValueError(
                "MixtureSameFamily: expected a Categorical and a Distribution, "
                f"not a {type(mixture).__name__} and a {type(components).__name__}"
            )
        batch = _plain_common_shape(mixture.batch_shape, components.batch_shape[:-1])
        if batch is None or mixture.param_shape[-1:] != components.batch_shape[-1:]:
            raise ValueError(
                f"MixtureSameFamily: weights of shape {list(mixture.param_shape)} do not fit "
                f"components of batch shape {list(components.batch_shape)}"
            )
        self._store(mixture, components)
        super().__init__(batch, components.event_shape, validate_args)

    def _store(self, mixture: Categorical, components: Distribution) -> None:
        self._mixture_distribution, self._component_distribution = mixture, components
        self._num_component = mixture.param_shape[-1]
        self._event_ndims = len(components.event_shape)

    def _expand_into(self, new: Any, shape: Size) -> None:
        components = self._component_distribution.expand((*shape, self._num_component))
        new._store(self._mixture_distribution.expand(shape), components)

    @property
    def mixture_distribution(self) -> Categorical:
        """The distribution of the choice among the components."""
        return self._mixture_distribution

    @property
    def component_distribution(self) -> Distribution:
        """The components, along its last batch dimension."""
        return self._component_distribution

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        """The values that every component can take."""
        return constraints.MixtureSameFamilyConstraint(self._component_distribution.support)

    def _pad(self, x: Tensor) -> Tensor:
        """Makes room for the dimension of the components."""
        return x.unsqueeze(-1 - self._event_ndims)

    def _pad_mixture_dimensions(self, x: Tensor) -> Tensor:
        """Makes room for the dimensions of an event."""
        return x.reshape((*x.shape, *[1] * self._event_ndims))

    def _average(self, x: Tensor) -> Tensor:
        weights = self._pad_mixture_dimensions(self.mixture_distribution.probs)
        return (weights * x).sum(-1 - self._event_ndims)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        components = self.component_distribution
        return self._average(
            components.variance + (components.mean - self._pad(self.mean)).square()
        )

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        mixture, components = self.mixture_distribution, self.component_distribution
        if mixture.batch_shape != self._batch_shape:
            mixture = mixture.expand(self._batch_shape)
        if components.batch_shape[:-1] != self._batch_shape:
            components = components.expand((*self._batch_shape, self._num_component))
        choices = self._pad_mixture_dimensions(mixture.sample(sample_shape).unsqueeze(-1))
        dim = -1 - self._event_ndims
        return components.sample(sample_shape).take_along_dim(choices, dim).squeeze(dim)

    def log_prob(self, x: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(x)
        log_weights = self.mixture_distribution.logits.log_softmax(-1)
        return (self.component_distribution.log_prob(self._pad(x)) + log_weights).logsumexp(-1)

    def cdf(self, x: Tensor) -> Tensor:
        return self._average(self.component_distribution.cdf(self._pad(x)))

    def __repr__(self) -> str:
        mixture, components = self.mixture_distribution, self.component_distribution
        return f"{type(self).__name__}(\n  {mixture},\n  {components})"
