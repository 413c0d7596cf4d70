"""A table of vectors that are looked up by index."""

from typing import Any, Self

from varlib._varext import Variable, empty
from varlib.nn import functional, init
from varlib.nn.modules._parameters import DeviceOption, DTypeOption
from varlib.nn.modules._settings import unusual_settings
from varlib.nn.modules.module import Module
from varlib.nn.parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]


class _Table(Module):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Variable | None = None,
        _freeze: bool = False,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        shape = (num_embeddings, embedding_dim)
        if sparse:
            raise NotImplementedError(f"{self._get_name()}: varlib has no sparse gradients")
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise AssertionError(
                f"{self._get_name()}: padding_idx {padding_idx} is outside {shape}"
            )
        if _weight is not None and _weight.shape != shape:
            raise AssertionError(f"{self._get_name()}: the weight is {_weight.shape}, not {shape}")
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        rows = empty(shape, device=device, dtype=dtype) if _weight is None else _weight
        self.weight = Parameter(rows, not _freeze)
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls, embeddings: Variable, freeze: bool = True, *args: Any, **kwargs: Any
    ) -> Self:
        """A layer over this matrix. The other arguments start at the constructor's third."""
        if embeddings.ndim != 2:
            raise AssertionError(f"from_pretrained: expected a matrix, not {embeddings.shape}")
        options: dict[str, Any] = {"_weight": embeddings, "_freeze": freeze, **kwargs}
        return cls(embeddings.shape[0], embeddings.shape[1], *args, **options)

    def reset_parameters(self) -> None:
        """Draw the rows from the standard normal distribution, but zero the padding."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0


class Embedding(_Table):
    """Replaces each index by a row of ``weight``. The row at ``padding_idx`` is not trained."""

    def forward(self, input: Variable) -> Variable:
        return functional.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )

    def extra_repr(self) -> str:
        usual = {"padding_idx": None, "max_norm": None, "norm_type": 2, "scale_grad_by_freq": False}
        return f"{self.num_embeddings}, {self.embedding_dim}{unusual_settings(self, usual)}"


class EmbeddingBag(_Table):
    """The 'sum', 'mean' or 'max' of each bag of embeddings, as ``embedding_bag`` gives it."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Variable | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__(num_embeddings, embedding_dim, *options, _weight, False, device, dtype)
        self.mode, self.include_last_offset = mode, include_last_offset

    @classmethod
    def from_pretrained(
        cls, embeddings: Variable, freeze: bool = True, *args: Any, **kwargs: Any
    ) -> Self:
        """A layer over this matrix. The other arguments start at the constructor's third."""
        named = dict(zip(("include_last_offset", "padding_idx"), args[5:], strict=False))
        options: dict[str, Any] = {"_weight": embeddings, **named, **kwargs}
        return cls(len(embeddings), embeddings.shape[-1], *args[:5], **options).requires_grad_(
            not freeze
        )

    def forward(
        self,
        input: Variable,
        offsets: Variable | None = None,
        per_sample_weights: Variable | None = None,
    ) -> Variable:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        bags = per_sample_weights, self.include_last_offset, self.padding_idx
        return functional.embedding_bag(input, self.weight, offsets, *options, *bags)

    def extra_repr(self) -> str:
        usual = {"max_norm": None, "norm_type": 2, "scale_grad_by_freq": False}
        return (
            f"{self.num_embeddings}, {self.embedding_dim}{unusual_settings(self, usual)}, "
            f"mode={self.mode!r}{unusual_settings(self, {'padding_idx': None})}"
        )
