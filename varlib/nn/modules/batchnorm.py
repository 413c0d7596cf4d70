"""Layers that standardize each channel over a batch."""

from typing import TYPE_CHECKING, Any

from varlib import _varext
from varlib._support.exports import defined_names
from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.modules._parameters import DeviceOption, DTypeOption
from varlib.nn.modules._settings import settings
from varlib.nn.modules.lazy import LazyLayer
from varlib.nn.modules.normalization import _Affine
from varlib.nn.parameter import UninitializedBuffer, UninitializedParameter


class _NormBase(_Affine):
    _input_ndims: tuple[int, ...]
    _channel_dim = 1
    _version = 2  # the first had no num_batches_tracked

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._add_affine([num_features], affine, bias, device, dtype)
        statistics = {
            "running_mean": _varext.empty(num_features, device=device, dtype=dtype),
            "running_var": _varext.empty(num_features, device=device, dtype=dtype),
            "num_batches_tracked": _varext.empty((), device=device, dtype=_varext.int64),
        }
        for name, buffer in statistics.items():
            self.register_buffer(name, buffer if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.reset_running_stats()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        *rest: Any,
        **named: Any,
    ) -> None:
        if (local_metadata.get("version") or 1) < 2 and self.track_running_stats:
            count = self.num_batches_tracked
            count = _varext.tensor(0) if count is None or count.is_meta else count
            state_dict.setdefault(f"{prefix}num_batches_tracked", count)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest, **named)

    def _check_input_dim(self, input: Variable) -> None:
        if input.ndim not in self._input_ndims:
            ndims = " or ".join(map(str, self._input_ndims))
            raise ValueError(f"{self._get_name()}: expected {ndims} dimensions, not {input.shape}")

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {settings(self, 'eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, {settings(self, 'track_running_stats')}"
        )


class _BatchNorm(_NormBase):
    def forward(self, input: Variable) -> Variable:
        self._check_input_dim(input)
        count = self.num_batches_tracked if self.training and self.track_running_stats else None
        momentum = self.momentum
        if momentum is None:  # the plain mean over all batches
            momentum = 0.0 if count is None else 1 / (int(count) + 1)
        is_untracked = self.training and not self.track_running_stats
        mean, var = (None, None) if is_untracked else (self.running_mean, self.running_var)
        from_batch = self.training or (mean is None and var is None)
        try:
            return functional.batch_norm(
                input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps
            )
        except Exception:
            count = None
            raise
        finally:  # a checkpoint may stop its second run once the statistics have moved
            if count is not None:
                count.add_(1)


class _LazyNormBase(LazyLayer):
    _unknown = "num_features"

    def __init__(
        self: Any,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        for name, _ in list(self.named_parameters()):
            setattr(self, name, UninitializedParameter(device=device, dtype=dtype))
        if track_running_stats:
            self.running_mean = UninitializedBuffer(device=device, dtype=dtype)
            self.running_var = UninitializedBuffer(device=device, dtype=dtype)
            self.num_batches_tracked.zero_()

    def _size_from(self: Any, input: Variable) -> Any:
        self._check_input_dim(input)
        return input.shape[self._channel_dim]

    def _shape_of(self: Any, name: str) -> tuple[int, ...]:
        return (self.num_features,)


class BatchNorm1d(_BatchNorm):
    """Standardizes each channel of [batch, channels] or [batch, channels, length].

    Training uses the batch's own statistics and keeps running ones, which evaluation uses.
    """

    _input_ndims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """As BatchNorm1d, for [batch, channels, height, width]."""

    _input_ndims = (4,)


class BatchNorm3d(_BatchNorm):
    """As BatchNorm1d, for [batch, channels, depth, height, width]."""

    _input_ndims = (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch normalization of [batch, channels, ...]. Here one process has the whole batch."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: None = None,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
        *,
        bias: bool = True,
    ) -> None:
        if process_group is not None:
            raise NotImplementedError("SyncBatchNorm: varlib runs in one process")
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def _check_input_dim(self, input: Variable) -> None:
        if input.ndim < 2:
            raise ValueError(f"SyncBatchNorm: expected at least 2 dimensions, not {input.shape}")


class LazyBatchNorm1d(_LazyNormBase, BatchNorm1d):
    """A BatchNorm1d that takes ``num_features`` from its first input."""

    cls_to_become = BatchNorm1d


class LazyBatchNorm2d(_LazyNormBase, BatchNorm2d):
    """A BatchNorm2d that takes ``num_features`` from its first input."""

    cls_to_become = BatchNorm2d


class LazyBatchNorm3d(_LazyNormBase, BatchNorm3d):
    """A BatchNorm3d that takes ``num_features`` from its first input."""

    cls_to_become = BatchNorm3d


if not TYPE_CHECKING:
    __all__ = defined_names(globals())
