#include "kernels/cpu/elementwise/reverse.h"

#include <string.h>

#include "base/compiler.h"
#include "kernels/cpu/cpu_target.h"

ALWAYS_INLINE void reverse(char *restrict to, const char *restrict last, size_t size,
                           int64_t count) {
    for (char *end = to + count * size; to < end; to += size, last -= size)
        memcpy(to, last, size);
}

#define REVERSE_LOOP(target, attribute, name)                                       \
    attribute static void name##_##target(void *to, const void *last, int64_t size, \
                                          int64_t count) {                          \
        UNROLLED                                                                    \
        for (int shift = 0; shift <= 4; shift++)                                    \
            if (size == 1 << shift)                                                 \
                reverse(to, last, 1 << shift, count);                               \
    }
#define TARGET_ENTRY(target, attribute, name) [target] = name##_##target,

FOR_TARGETS(REVERSE_LOOP, reverse)

void reverse_run(void *to, const void *last, int64_t item_size, int64_t count) {
    static __typeof__(reverse_run) *const loops[] = {FOR_TARGETS(TARGET_ENTRY, reverse)};
    loops[cpu_target](to, last, item_size, count);
}
