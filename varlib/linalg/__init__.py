"""Linear algebra. Matrices are the last two dimensions, and the others are a batch."""

import typing as _typing

from varlib import _functions
from varlib._composed.decompositions import eigh as eigh
from varlib._composed.decompositions import eigvalsh as eigvalsh
from varlib._composed.decompositions import qr as qr
from varlib._composed.decompositions import svd as svd
from varlib._composed.decompositions import svdvals as svdvals
from varlib._composed.rank import cond as cond
from varlib._composed.rank import lstsq as lstsq
from varlib._composed.rank import matrix_rank as matrix_rank
from varlib._composed.rank import pinv as pinv
from varlib._support import absent as _absent
from varlib._support import exports as _exports
from varlib._varext import LinAlgError as LinAlgError

cholesky = _functions.linalg_cholesky
cholesky_ex = _functions.linalg_cholesky_ex
cross = _functions.linalg_cross
det = _functions.linalg_det
diagonal = _functions.linalg_diagonal
inv = _functions.linalg_inv
inv_ex = _functions.linalg_inv_ex
matmul = _functions.matmul
matrix_exp = _functions.linalg_matrix_exp
matrix_norm = _functions.linalg_matrix_norm
matrix_power = _functions.linalg_matrix_power
multi_dot = _functions.linalg_multi_dot
norm = _functions.linalg_norm
slogdet = _functions.linalg_slogdet
solve = _functions.linalg_solve
solve_ex = _functions.linalg_solve_ex
solve_triangular = _functions.linalg_solve_triangular
vecdot = _functions.linalg_vecdot
vector_norm = _functions.linalg_vector_norm

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals())
    __getattr__ = _absent.explain_absences(__name__)
