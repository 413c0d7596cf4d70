/* Cross products, one to a thread. */
#include "kernels/cross.h"

KERNEL(CrossJob) {
    FOR_EACH_ITEM (item, p.outer * p.inner) {
        int64_t outer = item;
        const int64_t within = split_index(&outer, p.inner), x = 3 * outer * p.inner + within;
        const T *a = (const T *)p.left, *b = (const T *)p.right;
        CROSS_PRODUCT(T, (T *)p.out, a, b, x, x + p.inner, x + 2 * p.inner);
    }
}
