"""PyTorch-style eager autograd with a fraction of the overhead, for small tensors."""

# Each module has one import statement here, since every further one would lengthen start-up.

import sys as _sys
from math import e as e, inf as inf, nan as nan, pi as pi

from varlib import _varext
from varlib._functions import *  # noqa: F403
from varlib._varext import (
    Generator as Generator,
    OutOfMemoryError as OutOfMemoryError,
    Size as Size,
    Storage as Storage,
    Variable as Variable,
    _quicken_module,
    _unpickle as _unpickle,
    _unpickle_extras as _unpickle_extras,
    bfloat16 as bfloat16,
    bool as bool,
    complex64 as complex64,
    complex128 as complex128,
    contiguous_format as contiguous_format,
    default_generator as default_generator,
    device as device,
    dtype as dtype,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    is_grad_enabled as is_grad_enabled,
    is_inference_mode_enabled as is_inference_mode_enabled,
    layout as layout,
    memory_format as memory_format,
    preserve_format as preserve_format,
    strided as strided,
    uint8 as uint8,
)

__version__ = "0.2.0"

# Imported on first use.
_SUBMODULES = {
    "autograd",
    "backends",
    "compiler",
    "cuda",
    "distributions",
    "fft",
    "jit",
    "linalg",
    "func",
    "functional",
    "memory",
    "nn",
    "optim",
    "overrides",
    "quasirandom",
    "random",
    "return_types",
    "serialization",
    "signal",
    "special",
    "storage",
    "testing",
    "utils",
}

# Top-level names that come from a submodule, which is imported on their first use.
_NAMES_BY_MODULE = {
    "_tensor_types": "BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor "
    "HalfTensor IntTensor LongTensor ShortTensor",
    "_alias": "alias_as_torch",
    "_support.limits": "finfo iinfo",
    "_support.settings": "get_default_device set_default_device set_default_tensor_type "
    "set_num_threads set_printoptions",
    "functional": "atleast_1d atleast_2d atleast_3d block_diag broadcast_shapes broadcast_tensors "
    "cartesian_prod einsum meshgrid",
    "autograd.anomaly_mode": "is_anomaly_check_nan_enabled is_anomaly_enabled",
    "autograd.grad_mode": "enable_grad inference_mode no_grad set_grad_enabled",
    "nn._dropouts": "alpha_dropout dropout feature_alpha_dropout",
    "nn.functional": "adaptive_avg_pool1d "
    "avg_pool1d bilinear celu celu_ channel_shuffle conv1d conv2d conv3d "
    "conv_transpose1d conv_transpose2d conv_transpose3d cosine_similarity "
    "group_norm hardshrink layer_norm max_pool1d max_pool2d max_pool3d "
    "pairwise_distance pixel_shuffle pixel_unshuffle prelu rms_norm rrelu rrelu_ selu selu_ "
    "threshold threshold_",
    "compiler": "compile",
    "func": "vmap",
    "serialization": "load save",
    "utils.dlpack": "from_dlpack to_dlpack",
}
_LAZY_NAMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

    from varlib import (
        autograd as autograd,
        backends as backends,
        compiler as compiler,
        cuda as cuda,
        distributions as distributions,
        fft as fft,
        func as func,
        functional as functional,
        jit as jit,
        linalg as linalg,
        memory as memory,
        nn as nn,
        optim as optim,
        overrides as overrides,
        quasirandom as quasirandom,
        random as random,
        return_types as return_types,
        serialization as serialization,
        signal as signal,
        special as special,
        storage as storage,
        testing as testing,
        utils as utils,
    )
    from varlib._alias import alias_as_torch as alias_as_torch
    from varlib._support.limits import finfo as finfo, iinfo as iinfo
    from varlib._support.settings import (
        get_default_device as get_default_device,
        set_default_device as set_default_device,
        set_default_tensor_type as set_default_tensor_type,
        set_num_threads as set_num_threads,
        set_printoptions as set_printoptions,
    )
    from varlib._tensor_types import *  # noqa: F403
    from varlib.autograd.anomaly_mode import (
        is_anomaly_check_nan_enabled as is_anomaly_check_nan_enabled,
        is_anomaly_enabled as is_anomaly_enabled,
    )
    from varlib.autograd.grad_mode import (
        enable_grad as enable_grad,
        inference_mode as inference_mode,
        no_grad as no_grad,
        set_grad_enabled as set_grad_enabled,
    )
    from varlib.compiler import compile as compile
    from varlib.func import vmap as vmap
    from varlib.functional import *  # noqa: F403
    from varlib.nn._dropouts import (
        alpha_dropout as alpha_dropout,
        dropout as dropout,
        feature_alpha_dropout as feature_alpha_dropout,
    )
    from varlib.nn.functional import (
        adaptive_avg_pool1d as adaptive_avg_pool1d,
        avg_pool1d as avg_pool1d,
        bilinear as bilinear,
        celu as celu,
        celu_ as celu_,
        channel_shuffle as channel_shuffle,
        conv1d as conv1d,
        conv2d as conv2d,
        conv3d as conv3d,
        conv_transpose1d as conv_transpose1d,
        conv_transpose2d as conv_transpose2d,
        conv_transpose3d as conv_transpose3d,
        cosine_similarity as cosine_similarity,
        group_norm as group_norm,
        hardshrink as hardshrink,
        layer_norm as layer_norm,
        max_pool1d as max_pool1d,
        max_pool2d as max_pool2d,
        max_pool3d as max_pool3d,
        pairwise_distance as pairwise_distance,
        pixel_shuffle as pixel_shuffle,
        pixel_unshuffle as pixel_unshuffle,
        prelu as prelu,
        rms_norm as rms_norm,
        rrelu as rrelu,
        rrelu_ as rrelu_,
        selu as selu,
        selu_ as selu_,
        threshold as threshold,
        threshold_ as threshold_,
    )
    from varlib.serialization import load as load, save as save
    from varlib.utils.dlpack import from_dlpack as from_dlpack, to_dlpack as to_dlpack
else:

    def __getattr__(name: str) -> object:
        if name in _LAZY_NAMES:
            # The package first. Python locks a module before its package, and so would deadlock
            # with a thread that is importing the package.
            __import__(f"varlib.{_LAZY_NAMES[name].partition('.')[0]}")
            module = __import__(f"varlib.{_LAZY_NAMES[name]}", fromlist=[name])
            return globals().setdefault(name, getattr(module, name))
        if name == "__all__":  # for `import *`, which should not hide the standard `random`
            unwanted = _SUBMODULES - {"autograd", "memory", "utils"}
            return [name for name in __dir__() if name[0] != "_" and name not in unwanted]
        if name.startswith("_foreach_"):
            from varlib._foreach import FUNCTIONS

            if name in FUNCTIONS:
                return globals().setdefault(name, FUNCTIONS[name])
        if name not in _SUBMODULES:
            from varlib._support.absent import look_further

            return look_further("varlib", name)
        __import__(f"varlib.{name}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY_NAMES, *_SUBMODULES})


class _Finder:
    """Python asks this last, for modules that have no file. Libraries and old pickles name some."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if not name.startswith("varlib."):
            return None
        import varlib._compat as compat
        import varlib._support.moved as moved

        return compat.find_spec(name) or moved.find_spec(name, _sys._getframe().f_back)


_quicken_module(__name__)
_first_package = vars(_varext).setdefault("_package", _sys.modules[__name__])
if _first_package is not _sys.modules[__name__]:
    __import__("varlib._support.reimport", fromlist=["restore"]).restore(_first_package)
else:
    _sys.meta_path.append(_Finder)
del TYPE_CHECKING, _quicken_module, _first_package

Tensor = Variable
UntypedStorage = Storage
newaxis = None

# From here on these names no longer mean Python's own types.
short = int16
int = int32
long = int64
float = float32
double = float64
half = float16
cfloat = complex64
cdouble = complex128
