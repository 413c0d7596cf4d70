"""Linear algebra. Matrices are the last two dimensions, and the others are a batch."""

import typing as _typing

from varlib import _functions
from varlib._support import absent as _absent, exports as _exports
from varlib._varext import LinAlgError as LinAlgError

cholesky = _functions.linalg_cholesky
cholesky_ex = _functions.linalg_cholesky_ex
cond = _functions.linalg_cond
cross = _functions.linalg_cross
det = _functions.linalg_det
diagonal = _functions.linalg_diagonal
eigh = _functions.linalg_eigh
eigvalsh = _functions.linalg_eigvalsh
inv = _functions.linalg_inv
inv_ex = _functions.linalg_inv_ex
lstsq = _functions.linalg_lstsq
matmul = _functions.matmul
matrix_exp = _functions.linalg_matrix_exp
matrix_norm = _functions.linalg_matrix_norm
matrix_power = _functions.linalg_matrix_power
matrix_rank = _functions.linalg_matrix_rank
multi_dot = _functions.linalg_multi_dot
norm = _functions.linalg_norm
pinv = _functions.linalg_pinv
qr = _functions.linalg_qr
slogdet = _functions.linalg_slogdet
solve = _functions.linalg_solve
solve_ex = _functions.linalg_solve_ex
solve_triangular = _functions.linalg_solve_triangular
svd = _functions.linalg_svd
svdvals = _functions.linalg_svdvals
vecdot = _functions.linalg_vecdot
vector_norm = _functions.linalg_vector_norm

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals())
    _exports.make_overridable(globals(), __all__)
    __getattr__ = _absent.explain_absences(__name__)
