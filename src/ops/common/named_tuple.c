#include "ops/common/named_tuple.h"

#include "interop/python_module.h"
#include "variable/format_object.h"

PyObject *tuple_of_variables(Variable *const *items, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i] ? (PyObject *)items[i] : Py_None));
    return tuple;
}

#define MAX_FIELDS 4

static struct {
    const char *name, *doc;
    PyStructSequence_Field fields[MAX_FIELDS + 1];
    PyTypeObject *type;
} kinds[] = {
#define KIND(title, text, ...)                                                      \
    {                                                                               \
        .name = "varlib._varext." title, .doc = title "(sequence, /)\n--\n\n" text, \
        .fields = {__VA_ARGS__}                                                     \
    }
#define INFO {"info", "For each matrix, 0, or the order at which its factorization failed."}
#define PACKED {"LU", "L below the diagonal, and U on and above it."}
#define PIVOTS {"pivots", "For each row in turn, the row that it swaps with, counted from 1."}
#define BLOCKS {"LD", "The lower triangle of D, and L below that."}
#define BLOCK_PIVOTS {"pivots", "The swaps, from 1. The two of a block of order 2 are negative."}
#define LEFT {"U", "The left singular vectors, as columns."}
#define SINGULAR {"S", "The singular values, largest first."}
    [VALUES_INDICES] = KIND("ValuesIndices", "The chosen elements, and where each was.",
                            {"values", "The chosen elements."},
                            {"indices", "The index of each along the dimension."}),
    [MIN_MAX] = KIND("MinMax", "The result of aminmax.", {"min", "The smallest elements."},
                     {"max", "The largest elements."}),
    [SIGN_LOGABSDET] = KIND("SignLogabsdet", "The result of slogdet.",
                            {"sign", "The sign of the determinant: -1, 0 or 1, or its phase."},
                            {"logabsdet", "The logarithm of its absolute value."}),
    [RESULT_INFO] =
        KIND("ResultInfo", "The result of solve_ex.", {"result", "The solutions."}, INFO),
    [INVERSE_INFO] =
        KIND("InverseInfo", "The result of inv_ex.", {"inverse", "The inverse matrices."}, INFO),
    [FACTOR_INFO] =
        KIND("FactorInfo", "The result of cholesky_ex.", {"L", "The triangular factors."}, INFO),
    [MANTISSA_EXPONENT] = KIND("MantissaExponent", "The result of frexp.",
                               {"mantissa", "Each element over its power of two."},
                               {"exponent", "The exponents of those powers, as int32."}),
    KIND("Histogram", "The result of histogram.", {"hist", "The count or density of each bin."},
         {"bin_edges", "The edges of the bins."}),
    KIND("HistogramDD", "The result of histogramdd.", {"hist", "The count or density of each bin."},
         {"bin_edges", "The edges of the bins, for each dimension."}),
    KIND("LUPivots", "The result of lu_factor.", PACKED, PIVOTS),
    KIND("LUPivotsInfo", "The result of lu_factor_ex.", PACKED, PIVOTS, INFO),
    KIND("LDPivots", "The result of ldl_factor.", BLOCKS, BLOCK_PIVOTS),
    KIND("LDPivotsInfo", "The result of ldl_factor_ex.", BLOCKS, BLOCK_PIVOTS, INFO),
    KIND("PLU", "The result of linalg.lu and lu_unpack.", {"P", "The permutation matrix."},
         {"L", "The lower triangular factor, with ones on its diagonal."},
         {"U", "The upper triangular factor."}),
    KIND("Reflections", "The result of geqrf.", {"a", "R, above the reflections' vectors."},
         {"tau", "The scale of each reflection."}),
    KIND("TriangularSolution", "The result of triangular_solve.", {"solution", "The solutions."},
         {"cloned_coefficient", "A copy of the matrices, broadcast."}),
    KIND("Eigenpairs", "The result of eig and eigh.",
         {"eigenvalues", "The eigenvalues, which eigh gives smallest first."},
         {"eigenvectors", "The unit eigenvectors, as columns."}),
    KIND("QR", "The result of qr.", {"Q", "The factor with orthonormal columns."},
         {"R", "The upper triangular factor."}),
    KIND("USVh", "The result of linalg.svd.", LEFT, SINGULAR,
         {"Vh", "The right singular vectors, as rows."}),
    KIND("USV", "The result of varlib.svd.", LEFT, SINGULAR,
         {"V", "The right singular vectors, as columns."}),
    KIND("LeastSquares", "The result of lstsq.", {"solution", "The shortest of the best fits."},
         {"residuals", "The sums of squared errors, or an empty Variable."},
         {"rank", "The rank of each matrix, or an empty Variable."},
         {"singular_values", "Those of each matrix, or an empty Variable."}),
};

PyObject *named_pair(PairKind kind, Variable *first, Variable *second) {
    PyObject *pair = first && second ? PyStructSequence_New(kinds[kind].type) : NULL;
    if (!pair) {
        Py_XDECREF(first);
        Py_XDECREF(second);
        return NULL;
    }
    PyStructSequence_SetItem(pair, 0, (PyObject *)first);
    PyStructSequence_SetItem(pair, 1, (PyObject *)second);
    if (!PyObject_GC_IsTracked(pair)) /* as it comes before Python 3.13 */
        PyObject_GC_Track(pair);
    return pair;
}

static PyObject *named_tuple_repr(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    static LazyImport describe = {.module = "varlib.return_types", .name = "_describe"};
    return lazy_call(&describe, "(Os)", self, package_in_reprs);
}

static bool replace_repr(PyTypeObject *type) {
    static PyMethodDef method = {"__repr__", named_tuple_repr, METH_NOARGS, NULL};
    PyObject *descriptor = PyDescr_NewMethod(type, &method);
    const bool replaced =
        descriptor && PyObject_SetAttrString((PyObject *)type, "__repr__", descriptor) == 0;
    Py_XDECREF(descriptor);
    return replaced;
}

bool named_tuples_init(PyObject *module) {
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        PyStructSequence_Desc description = {kinds[i].name, kinds[i].doc, kinds[i].fields, 0};
        while (kinds[i].fields[description.n_in_sequence].name)
            description.n_in_sequence++;
        kinds[i].type = PyStructSequence_NewType(&description);
        if (!kinds[i].type || !replace_repr(kinds[i].type) ||
            PyModule_AddType(module, kinds[i].type) < 0)
            return false;
    }
    return true;
}
