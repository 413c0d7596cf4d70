#define LOOPS_NAME portable_float32
#define VECTOR_BYTES 16
#define REAL_BYTES 4
#include "kernels/cpu/linalg/dense/instance.h"
