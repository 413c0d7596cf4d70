#include "variable/c_stack.h"

#include "allocators/system.h"
#include "base/compiler.h"

/* For one more round of the recursion, its kernels, and unwinding. At most half of a stack. */
#define RESERVED_BYTES ((size_t)256 << 10)
/* The low end of a stack, which grows towards it. Empty if the system does not tell where it is. */
typedef struct {
    bool looked_up;
    uintptr_t start;
    size_t nbytes;
} Reserve;

static OUT_OF_LINE Reserve find_reserve(void) {
    StackBounds stack = system_stack_bounds();
    size_t half = stack.nbytes / 2;
    return (Reserve){true, (uintptr_t)stack.lowest, half < RESERVED_BYTES ? half : RESERVED_BYTES};
}

/* Far too many if the system does not tell where the stack is. */
ALWAYS_INLINE size_t bytes_left(size_t *reserved) {
    static _Thread_local Reserve reserve;
    if (UNLIKELY(!reserve.looked_up))
        reserve = find_reserve();
    *reserved = reserve.nbytes;
    return (uintptr_t)__builtin_frame_address(0) - reserve.start;
}

bool check_c_stack(void) {
    size_t reserved;
    const size_t left = bytes_left(&reserved);
    return LIKELY(left >= reserved) ||
           fail(PyExc_RecursionError, "calls are nested too deeply for this thread's stack");
}

bool c_stack_has(size_t nbytes) {
    size_t reserved;
    return bytes_left(&reserved) >= nbytes;
}

bool check_c_stack_has(size_t nbytes) {
    size_t reserved;
    const size_t left = bytes_left(&reserved);
    return LIKELY(left >= nbytes) ||
           fail(PyExc_RecursionError, "needs %zu bytes of this thread's stack, but %zu are left",
                nbytes, left);
}
