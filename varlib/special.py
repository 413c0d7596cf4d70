"""Special functions, under SciPy's names."""

import typing as _typing

from varlib import _functions as ops
from varlib._support import absent as _absent, exports as _exports

airy_ai = ops.special_airy_ai
bessel_j0 = ops.special_bessel_j0
bessel_j1 = ops.special_bessel_j1
bessel_y0 = ops.special_bessel_y0
bessel_y1 = ops.special_bessel_y1
chebyshev_polynomial_t = ops.special_chebyshev_polynomial_t
chebyshev_polynomial_u = ops.special_chebyshev_polynomial_u
chebyshev_polynomial_v = ops.special_chebyshev_polynomial_v
chebyshev_polynomial_w = ops.special_chebyshev_polynomial_w
entr = ops.special_entr
erfcx = ops.special_erfcx
hermite_polynomial_h = ops.special_hermite_polynomial_h
hermite_polynomial_he = ops.special_hermite_polynomial_he
i0e = ops.special_i0e
i1 = ops.special_i1
i1e = ops.special_i1e
laguerre_polynomial_l = ops.special_laguerre_polynomial_l
legendre_polynomial_p = ops.special_legendre_polynomial_p
log_ndtr = ops.special_log_ndtr
modified_bessel_k0 = ops.special_modified_bessel_k0
modified_bessel_k1 = ops.special_modified_bessel_k1
ndtr = ops.special_ndtr
ndtri = ops.special_ndtri
scaled_modified_bessel_k0 = ops.special_scaled_modified_bessel_k0
scaled_modified_bessel_k1 = ops.special_scaled_modified_bessel_k1
shifted_chebyshev_polynomial_t = ops.special_shifted_chebyshev_polynomial_t
shifted_chebyshev_polynomial_u = ops.special_shifted_chebyshev_polynomial_u
shifted_chebyshev_polynomial_v = ops.special_shifted_chebyshev_polynomial_v
shifted_chebyshev_polynomial_w = ops.special_shifted_chebyshev_polynomial_w
spherical_bessel_j0 = ops.special_spherical_bessel_j0
xlog1py = ops.special_xlog1py
zeta = ops.special_zeta
modified_bessel_i1 = i1

# Those that the top level has too.
digamma = ops.digamma
erf = ops.erf
erfc = ops.erfc
erfinv = ops.erfinv
exp2 = ops.exp2
expm1 = ops.expm1
i0 = ops.i0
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
gammainc = ops.igamma
gammaincc = ops.igammac
gammaln = ops.lgamma
modified_bessel_i0 = ops.i0
psi = ops.digamma
multigammaln = ops.mvlgamma

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals())
    _exports.make_overridable(globals(), __all__)
    __getattr__ = _absent.explain_absences(__name__)
