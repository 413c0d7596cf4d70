#include "kernels/cpu/elementwise/reverse.h"

#include <string.h>

#include "base/compiler.h"
#include "kernels/cpu/cpu_target.h"

#define REVERSE_ITEMS(T)                                       \
    do {                                                       \
        typedef T __attribute__((may_alias, aligned(1))) Item; \
        const Item *first = (const Item *)last - (count - 1);  \
        for (int64_t i = 0; i < count; i++)                    \
            ((Item *)to)[i] = first[count - 1 - i];            \
    } while (0)

ALWAYS_INLINE void reverse_blocks(char *to, const char *last, size_t size, int64_t count) {
    for (char *end = to + count * size; to < end; to += size, last -= size)
        memcpy(to, last, size);
}

/* The usual sizes get loops in which they are constants. */
ALWAYS_INLINE void reverse(char *restrict to, const char *restrict last, size_t size,
                           int64_t count) {
    if (size == 1)
        REVERSE_ITEMS(uint8_t);
    else if (size == 2)
        REVERSE_ITEMS(uint16_t);
    else if (size == 4)
        REVERSE_ITEMS(uint32_t);
    else if (size == 8)
        REVERSE_ITEMS(uint64_t);
    else if (size == 12)
        reverse_blocks(to, last, 12, count);
    else if (size == 16)
        reverse_blocks(to, last, 16, count);
    else
        reverse_blocks(to, last, size, count);
}

#define REVERSE_LOOP(target, attribute, name)                                       \
    attribute static void name##_##target(void *to, const void *last, int64_t size, \
                                          int64_t count) {                          \
        reverse(to, last, size, count);                                             \
    }

FOR_TARGETS(REVERSE_LOOP, reverse)

void reverse_run(void *to, const void *last, int64_t item_size, int64_t count) {
    static __typeof__(reverse_run) *const loops[] = {FOR_TARGETS(TARGET_ENTRY, reverse)};
    loops[cpu_target](to, last, item_size, count);
}
