"""A table of vectors that are looked up by index."""

from typing import Any, Self

from varlib._varext import Variable, empty
from varlib.nn import functional, init
from varlib.nn.modules._parameters import DeviceOption, DTypeOption
from varlib.nn.modules._settings import unusual_settings
from varlib.nn.modules.module import Module
from varlib.nn.parameter import Parameter

__all__ = ["Embedding"]


class Embedding(Module):
    """Replaces each index by a row of ``weight``. The row at ``padding_idx`` is not trained."""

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
            raise NotImplementedError("Embedding: varlib has no sparse gradients")
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise AssertionError(f"Embedding: padding_idx {padding_idx} is outside shape {shape}")
        if _weight is not None and _weight.shape != shape:
            raise AssertionError(f"Embedding: the weight has shape {_weight.shape}, not {shape}")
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
