/* The arithmetic of the optimizers: one pass over a parameter, its gradient and its state. */
#pragma once

#include "base/dtype.h"
#include "kernels/cpu/cpu_target.h"

/* One group's options. Those that a rule does not have are zero. */
typedef struct {
    double lr, lr_decay, weight_decay, eps;
    double momentum, dampening;
    double beta1, beta2; /* decay of the mean gradient and of the mean square: RMSprop's alpha */
    double initial_value;
    bool maximize, nesterov, amsgrad, centered, decoupled_weight_decay;
} UpdateOptions;

/* The arrays of one update. Which buffer of state is which depends on the rule. */
enum { UPDATE_GRAD, UPDATE_PARAMETER, UPDATE_BUFFERS, UPDATE_ARRAYS = UPDATE_BUFFERS + 3 };
enum { SGD_VELOCITY = UPDATE_BUFFERS };
enum { ADAM_MEAN = UPDATE_BUFFERS, ADAM_SQUARE, ADAM_MAX_SQUARE };
enum { RMSPROP_SQUARE = UPDATE_BUFFERS, RMSPROP_VELOCITY, RMSPROP_MEAN };
enum { ADAGRAD_SUM = UPDATE_BUFFERS };

/* The update of one parameter. The arrays are contiguous, of one dtype, and do not overlap. A
 * buffer that the options do not call for is NULL. */
typedef struct {
    const UpdateOptions *options;
    const char *grad;
    char *written[UPDATE_ARRAYS]; /* from UPDATE_PARAMETER on */
    int64_t count;
    double step;   /* counting this one */
    bool is_first; /* the buffers are new */
} UpdateArrays;

/* The most updates that a device is handed together. */
#define UPDATES_AT_ONCE 24

/* The numbers that a rule uses for every element, which the host works out in double precision.
 * Those that a rule does not have are zero. There is no padding, so they can be compared as bytes.
 */
#define UPDATE_FACTORS(Real)                                                            \
    struct {                                                                            \
        Real sign, decay, shrink, rate, eps;                                            \
        Real momentum, kept, gain, nesterov;     /* the velocity; the last is 0 or 1 */ \
        Real beta1, gain1, beta2, gain2, unbias; /* the two means */                    \
    }
typedef UPDATE_FACTORS(float) UpdateFactors_float;
typedef UPDATE_FACTORS(double) UpdateFactors_double;

typedef union {
    UpdateFactors_float in_float;
    UpdateFactors_double in_double;
} UpdateFactors;

typedef struct {
    void (*loops[TARGET_COUNT][DTYPE_COUNT])(const UpdateArrays *);
    /* For other devices: the rule's function in update_template.h, and its factors. */
    const char *name;
    void (*find_factors)(DType dtype, const UpdateArrays *, UpdateFactors *);
} UpdateKernel;

extern const UpdateKernel sgd_kernel, adam_kernel, rmsprop_kernel, adagrad_kernel;

/* Runs the kernel on the CPU, with threads if the arrays are large. */
void run_update(const UpdateKernel *kernel, DType dtype, const UpdateArrays *arrays);
