#if defined(__x86_64__)
#define LOOPS_NAME avx2_float64
#define VECTOR_BYTES 32
#define REAL_BYTES 8
#include "kernels/cpu/linalg/dense/instance.h"
#endif
