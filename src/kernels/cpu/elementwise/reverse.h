/* Copying a run of elements in reverse order. */
#pragma once

#include <stdint.h>

/* to[i] = last[-i], for items of any size. The two runs do not overlap. */
void reverse_run(void *to, const void *last, int64_t item_size, int64_t count);
