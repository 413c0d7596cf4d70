/* Lists of positions: the places of a triangle, and the ways to choose from a vector. They are made
 * on the CPU and then moved. */
#include "ops/ops.h"

#include "dispatch/launch.h"
#include "kernels/enumerate.h"

/* The job's first member is where it writes. */
static Variable *listed(Kernel *kernel, void *job, const int64_t *sizes, DType dtype,
                        Device device) {
    const Device maker = device == DEVICE_META ? device : DEVICE_CPU;
    Variable *list = variable_new(DTYPE_INT64, maker, (Shape){2, sizes}, NULL);
    if (list && list->numel)
        list = result_if(
            launch(&(Launch){kernel, maker, DTYPE_INT64, job, ACCESSES(fills(list, job))}), list);
    Py_XSETREF(list, op_to(list, dtype, device));
    return list;
}

/* The elements of rows whose lengths go 1, 2, ..., `longest`, but stop growing at `columns`. */
static __int128 staircase(__int128 longest, int64_t columns) {
    const __int128 steps = longest < 0 ? 0 : longest < columns ? longest : columns;
    return steps * (steps + 1) / 2 + (longest > columns ? (longest - columns) * columns : 0);
}

static void *call_triangle_indices(const Call *call) {
    const Argument *args = call->args;
    const int64_t rows = args[0].integer, columns = args[1].integer;
    const DType dtype = args[3].is_none ? DTYPE_INT64 : args[3].dtype;
    if (rows < 0 || columns < 0)
        return fail(PyExc_RuntimeError, "sizes must not be negative, but are %lld and %lld",
                    (long long)rows, (long long)columns);
    if (dtype != DTYPE_INT32 && dtype != DTYPE_INT64)
        return fail(PyExc_NotImplementedError, "indices are int32 or int64, not %s",
                    dtype_name(dtype));
    TrianglePlacesJob job = {.columns = columns,
                             .diagonal = smaller(larger(args[2].integer, -rows), columns),
                             .upper = *(const bool *)call->detail};
    const __int128 edge = (__int128)job.diagonal - job.upper;
    const __int128 below = staircase(edge + rows, columns) - staircase(edge, columns);
    const __int128 count = job.upper ? (__int128)rows * columns - below : below;
    if (count > INT64_MAX)
        return fail(PyExc_RuntimeError, "the triangle of %lld rows and %lld columns is too large",
                    (long long)rows, (long long)columns);
    job.count = (int64_t)count;
    return listed(&kernel_triangle_places, &job, (int64_t[]){2, job.count}, dtype,
                  args[4].is_none ? DEVICE_CPU : args[4].device);
}

static void *call_choices(const Call *call) {
    const Variable *x = call->args[0].tensor;
    ChoicesJob job = {NULL, call->args[1].integer, call->args[2].integer, x->numel,
                      call->args[3].flag};
    return listed(&kernel_choices, &job, (int64_t[]){job.count, job.length}, DTYPE_INT64,
                  x->device);
}

#define TRIANGLE_INDICES(name, upper)                                                     \
    {name "_indices(row: int, col: int, offset: int = 0, *, dtype: dtype | None = None, " \
          "device: Device | None = None) -> Tensor",                                      \
     "The rows, above the columns, of the elements that " name " keeps.", FUNCTION,       \
     call_triangle_indices, (&(const bool){upper})}

const OpDefinition enumeration_ops[] = {
    TRIANGLE_INDICES("tril", false),
    TRIANGLE_INDICES("triu", true),
    {"_choices(input: Tensor, count: int, r: int, with_replacement: bool) -> Tensor",
     "The positions of the first `count` ways to choose r elements of a vector.",
     FUNCTION | KEEPS_HALVES, call_choices},
    {0},
};
