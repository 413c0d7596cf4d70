"""Functions of whole modules, and of all their parameters at once."""

from typing import TYPE_CHECKING

from varlib._support.absent import explain_absences
from varlib.nn.utils import parametrizations, parametrize, rnn, stateless
from varlib.nn.utils.clip_grad import (
    clip_grad_norm_,
    clip_grad_value_,
    clip_grads_with_norm_,
    get_total_norm,
)
from varlib.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters
from varlib.nn.utils.init import skip_init
from varlib.nn.utils.spectral_norm import remove_spectral_norm, spectral_norm
from varlib.nn.utils.weight_norm import remove_weight_norm, weight_norm

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "clip_grads_with_norm_",
    "get_total_norm",
    "parameters_to_vector",
    "parametrizations",
    "parametrize",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "skip_init",
    "spectral_norm",
    "stateless",
    "vector_to_parameters",
    "weight_norm",
]

if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
