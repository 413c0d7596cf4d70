/* Splits row-major positions into coordinates, or turns them into offsets. */
#include "kernels/indexing_jobs.h"

KERNEL(CoordinatesJob) {
    FOR_EACH_ITEM (i, p.count) {
        int64_t rest = p.positions[i], offset = 0;
        for (int d = p.ndim - 1; d >= 0 && rest >= 0; d--) {
            const int64_t coordinate = d ? split_index(&rest, p.dims[d].size) : rest;
            if (p.sums)
                offset += coordinate * p.dims[d].stride;
            else
                p.out[i * p.ndim + d] = coordinate;
        }
        if (p.sums)
            p.out[i] = rest < 0 ? NOWHERE : offset;
    }
}
