"""Automatic differentiation: the backward pass, custom ops, checks and the modes of recording."""

from varlib._support.absent import explain_absences
from varlib._varext import backward, grad
from varlib.autograd import forward_ad, functional, graph
from varlib.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from varlib.autograd.function import Function
from varlib.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from varlib.autograd.gradcheck import gradcheck, gradgradcheck
from varlib.autograd.variable import Variable

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "forward_ad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
