/* The factors of eig, eigh, svd and qr on the CPU. The checks, the derivatives and all other cases
 * are in varlib/_composed/. */
#include "ops/linalg/matrices.h"

#include "interop/lapack_routines.h"
#include "variable/c_stack.h"

/* Up to this many elements in a matrix or a factor, the size of the workspace cannot overflow. */
#define MOST_ELEMENTS 0x1p48

typedef struct {
    DecomposeKind kind;
    bool wants_vectors, option, any_signs;
    const LapackRoutines *lapack;
    Variable **later_factors; /* which the caller owns even on failure */
    int64_t *gave_up;
} DecomposeParams;

static bool find_decomposition(const char *name, DecomposeParams *params) {
    static const char *const names[][2] = {[DECOMPOSE_EIGH] = {"eigvalsh", "eigh"},
                                           [DECOMPOSE_SVD] = {"svdvals", "svd"},
                                           [DECOMPOSE_QR] = {"r", "qr"},
                                           [DECOMPOSE_EIG] = {"eigvals", "eig"},
                                           [DECOMPOSE_REFLECTIONS] = {"raw", "raw"}};
    for (int i = 0; i < 2 * COUNT_OF(names); i++)
        if (strcmp(name, names[params->kind = i / 2][params->wants_vectors = i % 2]) == 0)
            return true;
    return fail(PyExc_ValueError, "there is no decomposition '%s'", name);
}

static Variable *new_factor(const Variable *x, const FactorLayout *factor) {
    int64_t sizes[MAX_DIMS];
    memcpy(sizes, x->sizes, x->ndim * sizeof *sizes);
    sizes[x->ndim - 2] = factor->rows;
    sizes[x->ndim - 1] = factor->columns;
    return variable_new(factor->dtype, DEVICE_CPU, (Shape){x->ndim - factor->is_vector, sizes},
                        NULL);
}

static Variable *decompose_forward(FORWARD_ARGUMENTS) {
    const DecomposeParams *p = params;
    Variable *x = in[0], **later = p->later_factors;
    DecomposeJob job = {p->kind,      p->wants_vectors, p->option,
                        p->any_signs, p->lapack,        input_like(x)};
    const int64_t nbytes = plan_decompose(&job);
    Variable *first = new_factor(x, &job.factors[0]);
    bool ok = first != NULL;
    for (int i = 1; ok && i < job.factor_count; i++)
        ok = (later[i - 1] = new_factor(x, &job.factors[i])) != NULL;
    ok = ok && check_c_stack_has(LAPACK_STACK_BYTES) &&
         launch(&(Launch){&kernel_decompose, DEVICE_CPU, x->dtype, &job,
                          ACCESSES(reads(x, &job.in.data), fills(first, &job.out[0]),
                                   fills(later[0], &job.out[1]), fills(later[1], &job.out[2]),
                                   workspace(nbytes, &job.workspace)),
                          .nanoseconds = (50.0 + smaller(row_count(x), column_count(x))) * x->numel,
                          .outcome = p->gave_up});
    return result_if(ok, first);
}

static void *call_decompose(const Call *call) {
    static const Primitive op = {"decompose", .forward = decompose_forward};
    Variable *x = call->args[0].tensor, *factors[MAX_FACTORS] = {NULL};
    int64_t gave_up = 0;
    DecomposeParams params = {.option = call->args[2].flag,
                              .any_signs = call->args[3].flag,
                              .later_factors = factors + 1,
                              .gave_up = &gave_up};
    if (!find_decomposition(call->args[1].text, &params))
        return NULL;
    if (x->device != DEVICE_CPU || !(dtype_is_float(x->dtype) || dtype_is_complex(x->dtype)) ||
        x->ndim < 2 || x->numel == 0 || is_differentiated(&x, 1))
        Py_RETURN_NONE;
    if ((params.kind == DECOMPOSE_EIGH || params.kind == DECOMPOSE_EIG) &&
        row_count(x) != column_count(x))
        Py_RETURN_NONE;
    const double rows = row_count(x), columns = column_count(x),
                 side = rows > columns ? rows : columns;
    if ((params.option ? side * side : rows * columns) > MOST_ELEMENTS)
        return PyErr_NoMemory();
    if (!find_lapack_routines(&params.lapack))
        return NULL;
    if (!params.lapack)
        Py_RETURN_NONE;
    PyObject *answer = NULL;
    if ((factors[0] = apply_to(&op, x, &params)))
        answer = gave_up ? Py_NewRef(Py_None)
                         : tuple_of_variables(factors, 1 + !!factors[1] + !!factors[2]);
    for (int i = 0; i < MAX_FACTORS; i++)
        Py_XDECREF(factors[i]);
    return answer;
}

const OpDefinition decomposition_ops[] = {
    {"_decompose(input: Tensor, name: str, option: bool, any_signs: bool = False) -> Any",
     "The factors of floating or complex matrices on the CPU that are not being differentiated. "
     "None for any other input, and on failure.",
     FUNCTION, call_decompose},
    {0},
};
