/* One step of an LSTM or a GRU, or one of its gradients. FORMULA names the kind of step. */
#include "kernels/gates.h"
#include "kernels/vector_math.h"

#define NAME(name) name
#include "kernels/gates_template.h"

KERNEL(GatesJob) {
    FOR_EACH_ITEM (item, p.rows * p.width) {
        int64_t row = item, column = split_index(&row, p.width);
        FORMULA(&p, row, column, column + 1);
    }
}
