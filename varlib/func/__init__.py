"""Transforms that batch a function or turn it into its derivative, as ``torch.func`` has them.

Arguments and results may be Variables or nested dicts, lists and tuples of them. Transforms nest,
and a result requires grad only if it depends on something outside the transform that does.
"""

import varlib.autograd  # a package before its modules, or threads can deadlock on their locks
import varlib.nn  # noqa: F401
from varlib._support.absent import explain_absences
from varlib.func._forward import jvp, linearize
from varlib.func._jacobians import hessian, jacfwd, jacrev
from varlib.func._modules import stack_module_state
from varlib.func._reverse import grad, grad_and_value, vjp
from varlib.func._vmap import vmap
from varlib.nn._functional_call import functional_call

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "linearize",
    "stack_module_state",
    "vjp",
    "vmap",
]

TYPE_CHECKING = False
if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
