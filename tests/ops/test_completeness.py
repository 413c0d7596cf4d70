"""No op goes untested."""

import importlib

import varlib
from varlib._composed.compose import defined

from .records import OPS
from .test_aliases import ALIASES

# Ops that a record cannot describe, by the file that tests them.
TESTED_ELSEWHERE = {
    "test_factories.py": "empty zeros ones full eye arange linspace rand randn tensor "
    "empty_like zeros_like ones_like full_like logspace "
    "new_empty new_zeros new_ones new_full new_tensor",
    "test_random.py": "rand_like randn_like randint randint_like randperm normal bernoulli poisson "
    "multinomial uniform random exponential geometric log_normal cauchy",
    "test_rearranging.py": "view_as reshape_as expand_as as_strided _choices meshgrid "
    "cartesian_prod",
    "test_retyped_views.py": "imag view_as_real view_as_complex is_conj is_neg",
    "test_complex.py": "complex polar",
    "test_casts.py": "cfloat cdouble half bfloat16",
    "test_aliases.py": " ".join(ALIASES) + " __div_ __rdiv_",
    "../variable/test_dtypes_and_settings.py": "type type_as new real "
    "resolve_conj resolve_neg __reversed_",
    "../distributions/test_gamma.py": "_standard_gamma",
    "../distributions/test_sampling.py": "binomial _log_gamma_draws _as_dirichlet_draws",
    "../variable/test_script_idioms.py": "tril_indices triu_indices "
    "unravel_index asarray get_device",
    "../distributions/test_fast_paths.py": "_normal_log_prob _entropy_terms",
    "../distributions/test_accuracy.py": "_poisson_log_prob _binomial_log_prob _gamma_log_prob "
    "_normal_kl "
    "_falloff _cauchy_quantile _binary_entropy _deviance _unit_deviance _lgamma_rest _digamma_rest",
    "../gpu/test_along_dim.py": "_running_extreme",
    "../variable/test_spellings.py": "set _elements_of _increment_version apply map scalar_tensor "
    "empty_strided new_empty_strided frombuffer resize_as is_set_to is_shared dim_order "
    "share_memory is_same_size is_nonzero is_signed to_dense histogramdd svd_lowrank pca_lowrank",
    "test_linalg.py": "_decompose",
    "test_bins.py": "_count_in_bins",
    "test_short_attention.py": "_short_attention",
    "test_complex_linalg.py": "linalg.eig linalg.eigvals _as_eigenpairs _lu _swap_rows "
    "_ldl _ldl_solve",
    "test_fft.py": "fft.fftfreq fft.rfftfreq istft bartlett_window blackman_window hamming_window "
    "hann_window kaiser_window",
    "test_masking.py": "_weigh",
    "test_activations.py": "nn.functional.softmax nn.functional.log_softmax",
    "../optim/test_lbfgs.py": "_lbfgs_direction",
    "test_scales.py": "_known_within _known_finite",
    "test_long_slices.py": "_replace_nans",
    "test_narrow_and_strided.py": "_repeat_slices",
    "../nn/test_resampling.py": "_add_bags _find_in_bags _bags_from_offsets _ctc_losses "
    "_fractional_winners",
    "../nn/test_gates.py": "_lstm_cell _lstm_hidden _gru_step",
    "../interop/test_numpy.py": "from_numpy",
    "test_functional.py": "_reduce_losses _constant_pad",
    "test_dropout.py": "nn.functional.dropout nn.functional.dropout1d nn.functional.dropout2d "
    "nn.functional.dropout3d _dropout_by_mask",
    "../nn/test_rarer_layers.py": "nn.functional.alpha_dropout nn.functional.feature_alpha_dropout "
    "nn.functional.rrelu",
    "../memory/test_copy_on_write.py": "_lazy_clone",
}

RECORDED = {op.name for op in OPS}
EXEMPT = {name for names in TESTED_ELSEWHERE.values() for name in names.split()}


def test_every_op_has_a_record():
    for submodule in varlib._SUBMODULES:  # importing one defines its ops
        getattr(varlib, submodule)
    for family in varlib._functions._COMPOSED:
        importlib.import_module(f"varlib._composed.{family}")
    names = {name.removesuffix("_") for name in varlib._varext._op_names() | defined}
    assert "add" in names
    assert sorted(names - RECORDED - EXEMPT) == []


def test_no_recorded_op_is_also_exempt():
    assert sorted(RECORDED & EXEMPT) == []


def test_records_have_distinct_names():
    names = [repr(op) for op in OPS]
    assert sorted({name for name in names if names.count(name) > 1}) == []
