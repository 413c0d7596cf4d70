/* One step of an LSTM or a GRU, or one of its gradients. FORMULA names the kind of step. */
#include "kernels/math/vector_math.h"
#include "kernels/rnn_cell.h"

#define NAME(name) name
#include "kernels/rnn_cell_template.h"

KERNEL(RnnCellJob) {
    FOR_EACH_ITEM (item, p.rows * p.width) {
        int64_t row = item, column = split_index(&row, p.width);
        FORMULA(&p, row, column, column + 1);
    }
}
