"""The private names and the switches of PyTorch that libraries reach for.

Nothing in varlib's core uses them. `PLACES` says where each appears. A module there that varlib has
finds its names through its ``__getattr__``, and any other is made up of them when it is imported.
"""

from __future__ import annotations

import builtins
import sys

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_AUTOCAST = "autocast custom_bwd custom_fwd"
_LEGACY_TYPES = (
    "BFloat16Tensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor IntTensor LongTensor "
    "ShortTensor"
)
_VIEW_COPIES = (
    "alias_copy as_strided_copy detach_copy diagonal_copy expand_copy permute_copy select_copy "
    "slice_copy split_copy split_with_sizes_copy squeeze_copy t_copy transpose_copy unbind_copy "
    "unfold_copy unsqueeze_copy view_as_complex_copy view_as_real_copy view_copy"
)
_TENSOR = {"_varext": "Tensor=Variable"}

#: For each module within varlib, the modules that define its names, and those names. A source that
#: starts with a dot is in this package. "a=b" gives b under the name a, and "*" all of __all__.
PLACES: dict[str, dict[str, str]] = {
    "": {
        ".amp": "GradScaler autocast clear_autocast_cache get_autocast_cpu_dtype "
        "get_autocast_dtype get_autocast_gpu_dtype is_autocast_cpu_enabled is_autocast_enabled "
        "set_autocast_enabled",
        ".deprecated": "chain_matmul range",
        ".devices": "has_lapack=ON has_mkl=OFF has_openmp=OFF has_spectral=ON",
        ".internals": "SymBool SymFloat SymInt _assert _check "
        "_has_compatible_shallow_copy_type is_storage typename",
        ".sparse": "dsmm=mm sparse_bsc sparse_bsr sparse_coo sparse_coo_tensor sparse_csc "
        "sparse_csr spmm=mm",
        ".spellings": "_shape_as_tensor _weight_norm batch_norm cond constant_pad_nd dropout_ "
        f"frobenius_norm get_device_module nuclear_norm while_loop {_VIEW_COPIES}",
        ".switches": "*",
        "_functions": "_is_all_true=all _is_any_true=any _standard_gamma unsafe_chunk=chunk "
        "unsafe_split=split",
    },
    "_C": {
        "_varext": "Generator Size TensorBase=Variable _LinAlgError=LinAlgError "
        "_TensorBase=Variable _disabled_torch_function_impl device dtype is_grad_enabled layout "
        "memory_format",
        "overrides": "DisableTorchFunction DisableTorchFunctionSubclass "
        "_has_torch_function=has_torch_function _has_torch_function_unary=has_torch_function_unary "
        "_has_torch_function_variadic=has_torch_function_variadic _is_torch_function_enabled "
        "_is_torch_function_mode_enabled",
        ".internals": "_TensorMeta _are_functorch_transforms_active _get_default_device "
        "_get_tracing_state _is_tracing _log_api_usage_once _set_grad_enabled",
        ".scripting": "_jit_set_profiling_executor _jit_set_profiling_mode",
    },
    "_C._functorch": {".internals": "is_batchedtensor"},
    "_dynamo": {
        "compiler": "disable is_compiling reset",
        ".scripting": "allow_in_graph assume_constant_result config graph_break mark_dynamic "
        "mark_static maybe_mark_dynamic",
    },
    "_jit_internal": {
        "jit": "export ignore is_scripting unused",
        ".scripting": "Final _copy_to_script_wrapper",
    },
    "_lowrank": {"_functions": "pca_lowrank svd_lowrank"},
    "_tensor": _TENSOR,
    "_tensor_str": {".internals": "get_printoptions printoptions"},
    "_utils": {
        "compiler": "is_compiling",
        ".internals": "_flatten_dense_tensors _unflatten_dense_tensors",
    },
    "_vmap_internals": {".derivatives": "_vmap vmap=_vmap"},
    "accelerator": {
        "cuda": "current_device_index=current_device device_count is_available synchronize",
        ".devices": "current_accelerator",
    },
    "amp": {".amp": f"{_AUTOCAST} GradScaler is_autocast_available"},
    "amp.autocast_mode": {".amp": f"{_AUTOCAST} is_autocast_available"},
    "amp.grad_scaler": {".amp": "GradScaler"},
    "autograd": {".devices": "set_multithreading_enabled=speed_setting"},
    "autograd.functional": {
        ".derivatives": "_as_tuple _construct_standard_basis_for _grad_postprocess "
        "_grad_preprocess _tuple_postprocess"
    },
    "autograd.profiler": {".profiler": "profile record_function"},
    "backends.cuda": {
        ".devices": "enable_flash_sdp=choose_kernel enable_math_sdp=choose_kernel "
        "enable_mem_efficient_sdp=choose_kernel flash_sdp_enabled=no is_built=yes "
        "math_sdp_enabled=yes matmul mem_efficient_sdp_enabled=no"
    },
    "backends.cudnn": {".devices": "allow_tf32=OFF flags=speed_setting version=none"},
    "backends.mkl": {".devices": "is_available=no"},
    "backends.mkldnn": {".devices": "enabled=OFF is_available=no"},
    "backends.openmp": {".devices": "is_available=no"},
    "backends.opt_einsum": {".devices": "enabled=OFF is_available=no"},
    "compiler": {".scripting": "allow_in_graph assume_constant_result cudagraph_mark_step_begin"},
    "cpu": {".devices": "device_count=one is_available=yes synchronize=wait_for_cpu"},
    "cpu.amp": {".amp": "autocast=cpu_autocast"},
    "cuda": {
        ".cuda_types": f"{_LEGACY_TYPES} BoolTensor",
        ".devices": "is_current_stream_capturing=no",
        "cuda": "is_bf16_supported=is_available",
    },
    "cuda.amp": {
        ".amp": "GradScaler=CudaGradScaler autocast=cuda_autocast custom_bwd=cuda_custom_bwd "
        "custom_fwd=cuda_custom_fwd"
    },
    "cuda.nvtx": {
        ".devices": "range=speed_setting",
        ".profiler": "mark=label range_pop=label range_push=label",
    },
    "distributed": {".devices": "is_available=no is_initialized=no"},
    "func": {".layers": "replace_all_batch_norm_modules_"},
    "functional": {**_TENSOR, "nn": "F=functional"},
    "fx": {".scripting": "wrap"},
    "jit": {
        ".devices": "optimized_execution=speed_setting",
        ".scripting": "Attribute Final ScriptFunction ScriptModule _script_if_tracing "
        "fork interface isinstance=is_instance script_if_tracing "
        "script_method set_fusion_strategy trace_module wait",
    },
    "library": {".scripting": "Library"},
    "masked": {".internals": "MaskedTensor masked_tensor=MaskedTensor"},
    "mps": {".devices": "device_count=zero empty_cache=none is_available=no manual_seed=seed_none"},
    "multiprocessing": {".multiprocessing": "*"},
    "nn._reduction": {".layers": "get_enum legacy_get_string"},
    "nn.attention": {".devices": "sdpa_kernel=speed_setting", ".layers": "SDPBackend"},
    "nn.functional": {
        **_TENSOR,
        "overrides": "handle_torch_function has_torch_function has_torch_function_unary "
        "has_torch_function_variadic",
    },
    "nn.modules.transformer": {".layers": "_get_activation_fn _get_clones"},
    "nn.utils": {"nn.utils.clip_grad": "clip_grad_norm=clip_grad_norm_", "nn.utils.fusion": "*"},
    "onnx": {".devices": "is_in_onnx_export=no"},
    "optim.lbfgs": {".line_search": "_cubic_interpolate _strong_wolfe"},
    "optim.lr_scheduler": {"optim.optimizer": "Optimizer"},
    "optim.optimizer": {
        ".optimizers": "_default_to_fused_or_foreach _get_scalar_dtype _get_value "
        "_use_grad_for_differentiable _view_as_real",
        "optim.optimizer": "_RequiredParameter=_Required",
    },
    "profiler": {".profiler": "profile record_function"},
    "serialization": {".types": "FILE_LIKE=FileLike MAP_LOCATION"},
    "sparse": {".sparse": f"{_LEGACY_TYPES} mm"},
    "testing": {".deprecated": "assert_allclose"},
    "torch_version": {".version": "TorchVersion __version__"},
    "types": {".types": "*"},
    "utils._pytree": {".pytree": "*"},
    "utils.checkpoint": {".spellings": "detach_variable"},
    "version": {".version": "__version__ cuda debug git_version hip rocm xpu"},
    "xpu": {".devices": "device_count=zero is_available=no"},
}


def _imported(name: str) -> ModuleType:
    __import__(name)
    return sys.modules[name]


def _source(name: str) -> ModuleType:
    return _imported(__name__ + name if name[0] == "." else f"varlib.{name}")


def origins(module: str) -> dict[str, tuple[str, str]]:
    """The source of each name that the table gives this module, and the name that it has there."""
    found = {}
    for source, names in PLACES.get(module.partition(".")[2], {}).items():
        for entry in _source(source).__all__ if names == "*" else names.split():
            name, _, original = entry.partition("=")
            found[name] = source, original or name
    return found


def has(module: str, name: str) -> bool:
    return f"{module}.{name}".partition(".")[2] in PLACES or name in origins(module)


def attribute(module: str, name: str) -> object:
    if f"{module}.{name}".partition(".")[2] in PLACES:
        return _imported(f"{module}.{name}")
    source, original = origins(module)[name]
    value = getattr(_source(source), original)
    if hasattr(builtins, name):  # which the module's own code may be using
        return value
    return vars(sys.modules[module]).setdefault(name, value)  # the next look is an ordinary one


class _Loader:
    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        from varlib._support.absent import explain_absences

        name, names = module.__name__, origins(module.__name__)
        vars(module).update(
            __all__=[known for known in names if known[0] != "_"],
            __getattr__=explain_absences(name),
            __dir__=lambda: sorted({*vars(module), *names}),
        )


def find_spec(module: str) -> ModuleSpec | None:
    """The work of varlib's finder, for one of its modules that has no file."""
    from importlib.machinery import ModuleSpec

    if module.partition(".")[2] not in PLACES:
        return None
    return ModuleSpec(module, _Loader(), is_package=True)  # type: ignore[arg-type]
