/* One table of loops. The including file defines LOOPS_NAME, VECTOR_BYTES and REAL_BYTES. */
#include "kernels/cpu/linalg/dense/boxes.h"
#include "kernels/cpu/linalg/dense/distances.h"
#include "kernels/cpu/linalg/dense/matrix_vector.h"
#include "kernels/cpu/linalg/dense/product.h"
#if VECTOR_BYTES > 16
#include "kernels/cpu/linalg/dense/stencil.h"
#endif
#if REAL_BYTES == 8
#include "kernels/cpu/linalg/dense/elimination.h"
#endif

const DenseLoops LOOPS_NAME = {
    .lanes = LANES,
    .multiply = multiply,
    .multiply_tiny = multiply_tiny,
    .multiply_by_vector = multiply_by_vector,
    .compare_points = compare_points,
    .move_box = move_box,
    .transpose = transpose,
#if VECTOR_BYTES > 16
    .apply_stencil = apply_stencil,
    .add_stencil_gradient = add_stencil_gradient,
#endif
#if REAL_BYTES == 8
    .substitute = substitute,
    .factor_panel = factor_panel,
    .swap = swap,
#endif
};
