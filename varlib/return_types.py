"""The named tuples that ops return, under the ops' names. Ops with like results share one."""

from varlib import _varext

cummax = cummin = kthvalue = max = median = min = mode = nanmedian = sort = topk = (
    _varext.ValuesIndices
)
aminmax = _varext.MinMax
frexp = _varext.MantissaExponent
histogram = _varext.Histogram
histogramdd = _varext.HistogramDD
geqrf = _varext.Reflections
linalg_cholesky_ex = _varext.FactorInfo
linalg_eigh = linalg_eig = _varext.Eigenpairs
linalg_inv_ex = _varext.InverseInfo
linalg_ldl_factor = _varext.LDPivots
linalg_ldl_factor_ex = _varext.LDPivotsInfo
linalg_lstsq = _varext.LeastSquares
linalg_lu = lu_unpack = _varext.PLU
linalg_lu_factor = _varext.LUPivots
linalg_lu_factor_ex = _varext.LUPivotsInfo
linalg_qr = qr = _varext.QR
linalg_slogdet = slogdet = _varext.SignLogabsdet
linalg_solve_ex = _varext.ResultInfo
linalg_svd = _varext.USVh
svd = _varext.USV
triangular_solve = _varext.TriangularSolution

__all__ = [name for name, value in globals().items() if isinstance(value, type)]


def _describe(result: tuple[object, ...], package: str) -> str:
    """The repr. A tuple that several ops share has the name of the most usual one."""
    kind = type(result)
    names = [name for name in __all__ if globals()[name] is kind]
    name = "max" if "max" in names else names[0]
    fields = zip(vars(kind)["__match_args__"], result, strict=True)
    lines = ",\n".join(f"{field}={value!r}" for field, value in fields)
    return f"{package}.return_types.{name}(\n{lines})"
