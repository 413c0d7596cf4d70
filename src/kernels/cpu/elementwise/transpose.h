/* Turning a block of elements on its side, so that a loop can read it in order. */
#pragma once

#include <stdint.h>

/* to[r * columns + c] = from[c * pitch + r], for elements of 4 or 8 bytes. */
void transpose_block(char *to, const char *from, int64_t item_size, int64_t pitch, int64_t rows,
                     int64_t columns);
