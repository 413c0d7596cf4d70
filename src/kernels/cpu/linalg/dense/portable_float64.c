#define LOOPS_NAME portable_float64
#define VECTOR_BYTES 16
#define REAL_BYTES 8
#include "kernels/cpu/linalg/dense/instance.h"
