#include "ops/common/cpu_fallback.h"

#include "dispatch/launch.h"
#include "ops/ops.h"

bool cpu_fallback(HostWork work, const void *context, Variable *const *operands, int input_count,
                  int output_count) {
    const int count = input_count + output_count;
    Variable *on_host[MAX_HOST_OPERANDS] = {0};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        Variable *x = operands[i];
        if (!x)
            continue;
        on_host[i] = x->device == DEVICE_CPU ? variable_ref(x)
                     : i < input_count       ? copy_new(x, x->dtype, DEVICE_CPU)
                                             : op_zeros(shape_of(x), x->dtype, DEVICE_CPU);
        ok = on_host[i] != NULL;
    }
    ok = ok && work(on_host, context);
    for (int i = 0; i < count; i++) {
        if (ok && i >= input_count && on_host[i] != operands[i])
            ok = copy_into(operands[i], on_host[i]);
        Py_XDECREF(on_host[i]);
    }
    return ok;
}
