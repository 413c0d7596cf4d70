"""The CUDA driver as cuda-python offers it. Nothing else imports that package."""

import contextlib
import functools
import importlib
import os
import threading
from typing import Any

from varlib import _functions
from varlib._varext import OutOfMemoryError

MAX_DEVICES = 16  # as many as the C core has room for
LEGACY_STREAM = 1  # what the driver and the exchange protocols call the default stream

_INVALID_VALUE = 1
OUT_OF_MEMORY = 2
NOT_READY = 600
_PINNED_FOR_ALL_CONTEXTS = 1

_lock = threading.RLock()
_contexts: dict[int, int] = {}
_pools: dict[int, int] = {}
_loader_pid: int | None = None  # of the process that initialized the driver


class CudaError(RuntimeError):
    """A call to the driver failed. ``code`` is the driver's number for the error."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class CudaOutOfMemoryError(CudaError, OutOfMemoryError):
    """The driver had no memory for something of its own, such as an event or a kernel."""


class DeviceIndexError(IndexError, RuntimeError):
    """A kernel met an index out of range. On the CPU that is one or the other, by the op."""


def _unavailable(reason: str) -> RuntimeError:
    return RuntimeError(f"CUDA is not available: {reason}")


@functools.cache
def _bindings() -> Any:
    try:
        return importlib.import_module("cuda.bindings.driver")
    except ImportError as error:
        raise _unavailable(
            "the cuda-python package is missing, or older than 12.8; `pip install '.[cuda]'` in "
            "varlib's source folder adds it"
        ) from error


def _invoke(name: str, *arguments: object) -> Any:
    """The function's output, or a list if it has several."""
    status, *outputs = getattr(_bindings(), name)(*arguments)
    if status:
        meaning = (_bindings().cuGetErrorString(status)[1] or b"unknown error").decode()
        kind = CudaOutOfMemoryError if status == OUT_OF_MEMORY else CudaError
        note = _functions._cuda_error_note(int(status))
        message = f"CUDA error in {name}: {meaning} ({status.name}, {status:d}){note}"
        raise kind(message, int(status))
    return outputs[0] if len(outputs) == 1 else outputs


def is_initialized() -> bool:
    """Whether this process has initialized the driver."""
    return _loader_pid == os.getpid()


def initialize() -> None:
    """Load the driver, or raise an error that names what is missing."""
    global _loader_pid
    if is_initialized():
        return
    if _loader_pid is not None:
        raise _unavailable(
            "this process was forked after its parent initialized it; start workers with "
            "multiprocessing's 'spawn' method"
        )
    _bindings()
    try:
        _invoke("cuInit", 0)
    except CudaError as error:
        raise _unavailable(f"the driver found no usable GPU ({error})") from None
    except RuntimeError as error:  # each version of the bindings has its own words for this
        raise _unavailable(
            "NVIDIA's driver, libcuda.so.1, could not be loaded or is older than CUDA 12"
        ) from error
    _loader_pid = os.getpid()


def call(name: str, *arguments: object) -> Any:
    """Call a function that needs no context."""
    initialize()
    return _invoke(name, *arguments)


def call_on(index: int, name: str, *arguments: object) -> Any:
    """Call a function in a device's context, and leave the thread's own context as it was."""
    call("cuCtxPushCurrent", open_device(index))
    try:
        with contextlib.suppress(CudaOutOfMemoryError):
            return _invoke(name, *arguments)
        _functions._cuda_make_room()  # the cache may hold all that a kernel or a stream could use
        return _invoke(name, *arguments)
    finally:
        _invoke("cuCtxPopCurrent")


def wait(index: int, name: str, *arguments: object) -> None:
    """Call a function that waits for a device, and raise any fault that a kernel has reported."""
    call_on(index, name, *arguments)
    _functions._cuda_check_faults(f"cuda:{index}")


def is_done(index: int, query: str, handle: int) -> bool:
    """The answer of cuStreamQuery or cuEventQuery. Yes is as good as a wait."""
    try:
        wait(index, query, handle)
    except CudaError as error:
        if error.code != NOT_READY:
            raise
        return False
    return True


def device_count() -> int:
    return min(int(call("cuDeviceGetCount")), MAX_DEVICES)


def version() -> tuple[int, int]:
    """The newest version of CUDA that the driver supports."""
    number = int(call("cuDriverGetVersion"))
    return number // 1000, number % 1000 // 10


def compute_capability(index: int) -> tuple[int, int]:
    names, device = _bindings().CUdevice_attribute, call("cuDeviceGet", index)
    major = call("cuDeviceGetAttribute", names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = call("cuDeviceGetAttribute", names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    return int(major), int(minor)


def _function_address(name: str, version: int) -> int:
    return int(_invoke("cuGetProcAddress", name.encode(), version, 0)[0] or 0)


def open_device(index: int) -> int:
    """Make a device usable, and return its context. The C core calls this at the first mention."""
    if index in _contexts:
        return _contexts[index]
    count = device_count()
    if not 0 <= index < count:
        raise RuntimeError(f"there is no device cuda:{index}; the number of devices is {count}")
    with _lock:
        if index not in _contexts:
            read_environment()
            # The primary context, which other libraries share. It is never released.
            context = int(call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", index)))
            _functions._cuda_install(index, context, _function_address)
            _contexts[index] = context
    return _contexts[index]


@functools.cache
def read_environment() -> None:
    """Once, before the allocator is first used, chosen or asked about."""
    name = os.environ.get("VARLIB_CUDA_ALLOCATOR")
    try:
        _functions._cuda_set_allocator(name or "caching")
    except ValueError:
        raise ValueError(
            f"VARLIB_CUDA_ALLOCATOR is {name!r}; expected caching, uncached or stream_ordered"
        ) from None


def _create_pool(index: int) -> int:
    api = _bindings()
    properties = api.CUmemPoolProps()
    properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = index
    pool = call_on(index, "cuMemPoolCreate", properties)
    # By default a pool gives its idle memory back at every wait, such as that of item().
    threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    call_on(index, "cuMemPoolSetAttribute", pool, threshold, api.cuuint64_t(2**64 - 1))
    return int(pool)


def memory_pool(index: int) -> tuple[int, int]:
    """The pool for stream-ordered memory, and the address of the function that trims it."""
    with _lock:
        if index not in _pools:
            _pools[index] = _create_pool(index)
    return _pools[index], _function_address("cuMemPoolTrimTo", 11020)


def allocate(function: str, nbytes: int, pool: int, stream: int) -> int:
    """The address of new memory, or 0 if there is no room. The C core has entered the context."""
    more = {"cuMemAllocFromPoolAsync": [pool, stream], "cuMemHostAlloc": [_PINNED_FOR_ALL_CONTEXTS]}
    try:
        return int(_invoke(function, nbytes, *more.get(function, [])))
    except CudaError as error:
        if error.code != OUT_OF_MEMORY:
            raise
        return 0


def device_of(address: int) -> int:
    """The index of the device whose memory holds the address."""
    ordinal = _bindings().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    try:
        return int(call("cuPointerGetAttribute", ordinal, address))
    except CudaError as error:
        if error.code != _INVALID_VALUE:
            raise
        raise ValueError(f"the CUDA driver knows no memory at {address:#x}") from None
