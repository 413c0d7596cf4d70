#include "ops/common/ranges.h"

#include <math.h>

#include "kernels/map.h"

/* The bits of floats that are not negative are in the order of their values, with NaN last. A
 * magnitude is outside if either difference is negative. */
#define DEFINE_SCAN(name, attribute, T, Bits)                                              \
    attribute static bool name(const char *data, int64_t count, double low, double high) { \
        const T bounds[] = {(T)low, (T)high};                                              \
        Bits bits[2], outside = 0;                                                         \
        memcpy(bits, bounds, sizeof bits);                                                 \
        for (int64_t i = 0; i < count; i++) {                                              \
            Bits magnitude;                                                                \
            memcpy(&magnitude, data + i * sizeof(T), sizeof(T));                           \
            magnitude &= (Bits) - 1 >> 1;                                                  \
            outside |= (magnitude - bits[0]) | (bits[1] - magnitude);                      \
        }                                                                                  \
        return outside <= (Bits) - 1 >> 1;                                                 \
    }

#define DEFINE_SCANS(target, attribute, name)                                \
    DEFINE_SCAN(name##_##target##_DTYPE_FLOAT32, attribute, float, uint32_t) \
    DEFINE_SCAN(name##_##target##_DTYPE_FLOAT64, attribute, double, uint64_t)

FOR_TARGETS(DEFINE_SCANS, scan)

static const struct {
    bool (*loops[TARGET_COUNT][DTYPE_COUNT])(const char *, int64_t, double, double);
} scans = {FLOAT_ENTRIES(scan)};

/* Over the dimensions from `dim` on. The last ones make a run of `run` contiguous elements. */
static bool is_part_within(const Variable *x, const char *data, int dim, int outer, int64_t run,
                           double low, double high) {
    if (dim == outer)
        return scans.loops[cpu_target][x->dtype](data, run, low, high);
    const int64_t step = strides_of(x)[dim] * dtype_size(x->dtype);
    for (int64_t i = 0; i < (step ? x->sizes[dim] : 1); i++)
        if (!is_part_within(x, data + i * step, dim + 1, outer, run, low, high))
            return false;
    return true;
}

bool known_within(const Variable *x, double low, double high) {
    if (x->numel == 0 || x->device == DEVICE_META)
        return true;
    if (x->device != DEVICE_CPU || !dtype_is_float(x->dtype))
        return false;
    if (x->flags & IS_CONTIGUOUS || strides_are_dense(shape_of(x), strides_of(x)))
        return scans.loops[cpu_target][x->dtype](variable_read(x), x->numel, low, high);
    int outer = x->ndim;
    int64_t run = 1;
    while (outer > 0 && strides_of(x)[outer - 1] == run)
        run *= x->sizes[--outer];
    return is_part_within(x, variable_read(x), 0, outer, run, low, high);
}
