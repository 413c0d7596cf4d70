"""Functions of all the parameters of a model at once."""

from varlib.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_
from varlib.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "vector_to_parameters"]
