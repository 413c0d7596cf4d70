/* The one list of the families of ops. Each is a table that ends in a zeroed entry.
 *
 * Overloads of one name are tried in this order, which is why random_ops follows sampling_ops. */
#pragma once

#include "ops/op.h"

#define FOR_OP_FAMILIES(X)  \
    X(activation_ops)       \
    X(arithmetic_ops)       \
    X(attention_ops)        \
    X(bag_ops)              \
    X(batch_norm_ops)       \
    X(bin_ops)              \
    X(bit_ops)              \
    X(blend_ops)            \
    X(cholesky_ops)         \
    X(clamp_ops)            \
    X(class_loss_ops)       \
    X(classical_ops)        \
    X(comparison_ops)       \
    X(complex_ops)          \
    X(convolution_ops)      \
    X(copy_ops)             \
    X(cross_ops)            \
    X(ctc_ops)              \
    X(decomposition_ops)    \
    X(density_ops)          \
    X(determinant_ops)      \
    X(diagonal_ops)         \
    X(distance_ops)         \
    X(distinct_ops)         \
    X(dropout_ops)          \
    X(eigen_ops)            \
    X(einsum_ops)           \
    X(elementwise_loss_ops) \
    X(embedding_ops)        \
    X(enumeration_ops)      \
    X(exponent_ops)         \
    X(extreme_ops)          \
    X(factory_ops)          \
    X(fold_ops)             \
    X(fourier_ops)          \
    X(gamma_ops)            \
    X(gather_ops)           \
    X(grid_sample_ops)      \
    X(guard_ops)            \
    X(hinge_loss_ops)       \
    X(interpolate_ops)      \
    X(join_ops)             \
    X(layer_norm_ops)       \
    X(lbfgs_ops)            \
    X(linear_ops)           \
    X(logarithm_ops)        \
    X(loss_ops)             \
    X(lu_ops)               \
    X(mask_ops)             \
    X(matmul_ops)           \
    X(nonzero_ops)          \
    X(norm_ops)             \
    X(pad_ops)              \
    X(pooling_ops)          \
    X(product_ops)          \
    X(rearrange_ops)        \
    X(recurrent_ops)        \
    X(reorder_ops)          \
    X(reshape_ops)          \
    X(retype_ops)           \
    X(rounding_ops)         \
    X(sampling_ops)         \
    X(random_ops)           \
    X(scan_ops)             \
    X(scatter_view_ops)     \
    X(search_ops)           \
    X(selection_ops)        \
    X(shuffle_ops)          \
    X(sinc_ops)             \
    X(softmax_ops)          \
    X(solve_ops)            \
    X(sort_ops)             \
    X(special_ops)          \
    X(split_ops)            \
    X(stirling_ops)         \
    X(strided_ops)          \
    X(subscript_ops)        \
    X(sum_ops)              \
    X(trigonometry_ops)     \
    X(unary_ops)            \
    X(variance_ops)

#define DECLARE_FAMILY(table) extern const OpDefinition table[];
FOR_OP_FAMILIES(DECLARE_FAMILY)
