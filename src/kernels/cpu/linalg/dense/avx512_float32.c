#if defined(__x86_64__)
#define LOOPS_NAME avx512_float32
#define VECTOR_BYTES 64
#define REAL_BYTES 4
#include "kernels/cpu/linalg/dense/instance.h"
#endif
