"""Special functions, under SciPy's names."""

import typing as _typing

from varlib import _functions as ops
from varlib._support import absent as _absent, exports as _exports

entr = ops.special_entr
erfcx = ops.special_erfcx
log_ndtr = ops.special_log_ndtr
ndtr = ops.special_ndtr
ndtri = ops.special_ndtri
xlog1py = ops.special_xlog1py

# Those that the top level has too.
digamma = ops.digamma
erf = ops.erf
erfc = ops.erfc
erfinv = ops.erfinv
exp2 = ops.exp2
expm1 = ops.expm1
log1p = ops.log1p
log_softmax = ops.log_softmax
logit = ops.logit
logsumexp = ops.logsumexp
polygamma = ops.polygamma
round = ops.round
sinc = ops.sinc
softmax = ops.softmax
xlogy = ops.xlogy
expit = ops.sigmoid
gammaln = ops.lgamma
psi = ops.digamma
multigammaln = ops.mvlgamma

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals())
    __getattr__ = _absent.explain_absences(__name__)
