/* Zeros the elements on one side of a diagonal. */
#include "kernels/indexing_jobs.h"

KERNEL(TriangleJob) {
    FOR_EACH_ITEM (item, p.count) {
        int64_t rest = item;
        const int64_t column = split_index(&rest, p.columns), row = split_index(&rest, p.rows);
        if (p.keeps_upper ? column - row < p.diagonal : column - row > p.diagonal)
            ((T *)p.data)[item] = T();
    }
}
