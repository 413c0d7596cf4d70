"""Which devices there are, and which is current."""

from varlib import _functions, _varext
from varlib._support.moved import keep_old_names
from varlib.cuda import _driver

DeviceLike = _varext.device | str | int | None


def index_of(device: DeviceLike) -> int:
    """The index of a usable CUDA device. None and plain "cuda" mean the current one."""
    name = _varext.device("cuda" if device is None else device)
    if name.type != "cuda":
        raise ValueError(f"expected a CUDA device, not '{name}'")
    index = _functions._cuda_current_device() if name.index is None else name.index
    _driver.open_device(index)
    return index


def resolve(device: DeviceLike) -> _varext.device:
    return _varext.device("cuda", index_of(device))


def device_count() -> int:
    """The number of devices: 0 without cuda-python, a driver or a GPU."""
    try:
        return _driver.device_count()
    except RuntimeError:
        return 0


def is_available() -> bool:
    """Whether there is a device to use. This initializes the driver, so fork before calling it."""
    return device_count() > 0


def init() -> None:
    """Set the current device up now instead of at its first use."""
    index_of(None)


def current_device() -> int:
    """The index of the device that "cuda" means on this thread."""
    return index_of(None)


def set_device(device: _varext.device | str | int) -> None:
    """Choose this thread's current device. A negative index does nothing."""
    if not (isinstance(device, int) and device < 0):
        _functions._cuda_set_device(index_of(device))


def get_device_name(device: DeviceLike = None) -> str:
    """The device's product name."""
    name: bytes = _driver.call(
        "cuDeviceGetName", 256, _driver.call("cuDeviceGet", index_of(device))
    )
    return name.partition(b"\0")[0].decode()


def synchronize(device: DeviceLike = None) -> None:
    """Wait until every stream of the device has done its work."""
    _driver.wait(index_of(device), "cuCtxSynchronize")


keep_old_names(__name__)
