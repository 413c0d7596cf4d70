"""Sharing memory with other array libraries through DLPack."""

from varlib import _functions, _varext
from varlib._varext import Variable

__all__ = ["from_dlpack", "to_dlpack"]

_MAX_VERSION = (1, 0)
_DLPACK_CPU = (1, 0)
_DLPACK_CUDA = 2
_DLPACK_CUDA_MANAGED = 13
_LEGACY_STREAM = 1


def to_dlpack(tensor: Variable) -> object:
    """An unversioned capsule over the Variable's memory. It can be consumed once."""
    if not isinstance(tensor, Variable):
        raise TypeError(f"to_dlpack: expected a Variable, not {type(tensor).__name__}")
    if tensor.is_cuda:
        _functions._cuda_await_faults(tensor.device)
    return tensor.detach().__dlpack__(stream=-1)


def _device_options(device: _varext.device | None) -> dict[str, object]:
    """What a producer must be told for its elements to arrive on the device."""
    return {"dl_device": _DLPACK_CPU} if device is not None and device.type == "cpu" else {}


def _cuda_index(source: object) -> int | None:
    """The CUDA device that a producer says its memory is on, if any."""
    locate = getattr(source, "__dlpack_device__", None)
    kind, index = locate() if locate else _DLPACK_CPU
    return int(index) if kind in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED) else None


def _stream_options(index: int | None) -> dict[str, object]:
    """Asks a producer on a CUDA device to make our current stream there wait for it."""
    if index is None:
        return {}
    from varlib import cuda

    return {"stream": cuda.current_stream(index).cuda_stream or _LEGACY_STREAM}


def _capsule_of(
    source: object, index: int | None, device: _varext.device | None, copy: bool | None
) -> tuple[object, bool]:
    """The capsule, and whether its producer has made the copy that was asked for."""
    export = getattr(source, "__dlpack__", None)
    if export is None:
        return source, False
    options = _device_options(device) or _stream_options(index)
    try:
        return export(max_version=_MAX_VERSION, copy=copy, **options), bool(copy)
    except TypeError:  # a producer from before DLPack 1.0 knows only of streams
        return export(**_stream_options(index)), False


def from_dlpack(
    ext_tensor: object, *, device: str | _varext.device | None = None, copy: bool | None = None
) -> Variable:
    """A Variable over the memory of a DLPack capsule, or of any object with ``__dlpack__``.

    With ``copy=None`` the elements are copied only if they must be: for another device, or because
    they are unaligned or in reverse order. ``copy=True`` always copies, and ``copy=False`` raises
    ``BufferError`` instead. Read-only memory is copied at the first write.
    """
    if copy is not None and not isinstance(copy, bool):
        raise TypeError(f"from_dlpack: copy must be a bool or None, not {type(copy).__name__}")
    # Through a Variable, so that a device that is not available is refused before anything else.
    target = None if device is None else _varext.empty(0, device=device).device
    index = _cuda_index(ext_tensor)
    capsule, is_copied = _capsule_of(ext_tensor, index, target, copy)
    result = _varext._from_capsule(capsule, copy is not False)
    if index is not None and result.is_cuda and result.device.index != index:
        # Only its address tells the device of managed memory, so the wrong stream has waited.
        capsule, is_copied = _capsule_of(ext_tensor, result.device.index, target, copy)
        result = _varext._from_capsule(capsule, copy is not False)
    if target is None or target == result.device:
        return result.clone() if copy and not is_copied else result
    if copy is False:
        raise BufferError(
            f"from_dlpack: copy=False, but going from {result.device} to {target} needs a copy"
        )
    return result.to(target)
