"""The annotations that subclasses of layers import."""

_size_any_t = _size_1_t = _size_2_t = _size_3_t = _size_4_t = _size_6_t = int | tuple[int, ...]
_ratio_any_t = _ratio_2_t = _ratio_3_t = float | tuple[float, ...]
