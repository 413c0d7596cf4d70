"""The ops, whether written in C or in Python. `__all__` has those of varlib's top level."""

from varlib import _varext

# The functions and the methods that each module of varlib._composed defines. They exist from the
# start, and the first call of one imports its module.
_COMPOSED = {
    "conversions": (
        "resolve_conj resolve_neg is_conj is_neg isreal asarray scalar_tensor get_device "
        "is_nonzero is_signed",
        "type new resolve_conj resolve_neg is_conj is_neg isreal __reversed__ get_device "
        "is_nonzero is_signed apply_ map_",
    ),
    "decompositions": (
        "qr svd linalg.eig linalg.eigvals linalg.eigh linalg.eigvalsh linalg.qr linalg.svd "
        "linalg.svdvals",
        "qr svd",
    ),
    "differences": ("gradient", ""),
    "distances": ("dist", "dist"),
    "elementwise": (
        "isclose allclose deg2rad rad2deg float_power mvlgamma rsub positive",
        "isclose allclose deg2rad deg2rad_ rad2deg rad2deg_ float_power "
        "float_power_ mvlgamma mvlgamma_ positive __div__ __rdiv__",
    ),
    "enumerations": ("unravel_index combinations vander linalg.vander", ""),
    "histograms": ("histc histogram histogramdd", "histc histogram"),
    "in_place": (
        "abs_ acos_ acosh_ addmv_ arccos_ arccosh_ arcsin_ arcsinh_ arctan_ arctanh_ asin_ asinh_ "
        "atan_ atanh_ ceil_ clamp_ clamp_max_ clamp_min_ clip_ conj_physical_ cos_ cosh_ deg2rad_ "
        "erf_ erfc_ exp_ exp2_ expm1_ fill_ fix_ floor_ frac_ gcd_ i0_ index_put_ lcm_ ldexp_ "
        "log_ log10_ log1p_ log2_ logit_ nan_to_num_ neg_ negative_ rad2deg_ reciprocal_ relu_ "
        "resize_as_ round_ rsqrt_ sigmoid_ sin_ sinc_ sinh_ sqrt_ square_ tan_ tanh_ trunc_ "
        "xlogy_ zero_",
        "",
    ),
    "indexing": (
        "masked_select repeat_interleave nonzero_static",
        "masked_select repeat_interleave nonzero_static",
    ),
    "low_rank": ("svd_lowrank pca_lowrank", ""),
    "matrices": (
        "matrix_exp linalg.matrix_exp linalg.diagonal",
        "matrix_exp",
    ),
    "memory": (
        "empty_strided frombuffer is_same_size",
        "new_empty_strided set_ resize_as_ is_set_to is_shared share_memory_ dim_order "
        "is_same_size to_dense",
    ),
    "ordering": ("quantile nanquantile msort", "quantile nanquantile msort"),
    "products": (
        "addbmm tensordot inner",
        "addbmm addbmm_ inner",
    ),
    "rank": ("pinverse linalg.cond linalg.lstsq linalg.matrix_rank linalg.pinv", "pinverse"),
    "reductions": (
        "nanmean cummax cummin trapezoid trapz cumulative_trapezoid",
        "nanmean cummax cummin",
    ),
    "reflections": ("geqrf orgqr ormqr linalg.householder_product", "geqrf orgqr ormqr"),
    "scatter_views": ("as_strided_scatter fill", "as_strided_scatter"),
    "shapes": ("ravel narrow_copy adjoint diagflat", "ravel narrow_copy adjoint diagflat"),
    "short_time": ("stft istft", "stft istft"),
    "spectra": (
        "fft.fftfreq fft.rfftfreq fft.fftshift fft.ifftshift bartlett_window blackman_window "
        "hamming_window hann_window kaiser_window",
        "",
    ),
    "statistics": ("cov corrcoef", "cov corrcoef"),
    "systems": (
        "lu lu_solve lu_unpack triangular_solve linalg.lu linalg.lu_factor linalg.lu_factor_ex "
        "linalg.lu_solve linalg.ldl_factor linalg.ldl_factor_ex linalg.ldl_solve "
        "linalg.tensorinv linalg.tensorsolve",
        "lu lu_solve triangular_solve",
    ),
}
for _family, (_function_names, _method_names) in _COMPOSED.items():
    _varext._defer_ops(f"varlib._composed.{_family}", _function_names, False)
    _varext._defer_ops(f"varlib._composed.{_family}", _method_names, True)

# Those of nn.functional exist from the start too, since a pickle looks for an op in the extension.
_LAYER_FUNCTIONS = (
    "affine_grid alpha_dropout bilinear cosine_embedding_loss cosine_similarity ctc_loss dropout1d "
    "dropout2d dropout3d embedding_bag feature_alpha_dropout fractional_max_pool2d "
    "fractional_max_pool3d gaussian_nll_loss hinge_embedding_loss kl_div local_response_norm "
    "lp_pool1d lp_pool2d lp_pool3d margin_ranking_loss max_unpool1d max_unpool2d max_unpool3d "
    "multilabel_soft_margin_loss normalize pairwise_distance poisson_nll_loss rrelu "
    "soft_margin_loss tanhshrink triplet_margin_loss triplet_margin_with_distance_loss"
)
_varext._defer_ops(
    "varlib.nn.functional", f" {_LAYER_FUNCTIONS}".replace(" ", " nn.functional."), False
)

_IN_SUBMODULES = {"backward", "grad", "block_diag", "cartesian_prod", "einsum", "meshgrid"}

_functions = {
    name: value for name, value in vars(_varext).items() if isinstance(value, _varext.OpFunction)
}
__all__ = [
    name
    for name, function in _functions.items()
    if (name[0] != "_" or name == "_lazy_clone")
    and name not in _IN_SUBMODULES
    and ("_" not in name or function.__name__ == name)  # which a dotted name is not
]
globals().update(_functions)
