/* The arithmetic of the optimizers: one pass over a parameter, its gradient and its state. */
#pragma once

#include "kernels/cpu/cpu_target.h"
#include "kernels/kernel.h"

/* One group's options. Those that a rule does not have are zero. */
typedef struct {
    double lr, lr_decay, weight_decay, eps;
    double momentum, dampening;
    double beta1, beta2; /* decay of the mean gradient and of the mean square, by any name */
    double initial_value, momentum_decay;
    double etas[2], step_sizes[2]; /* Rprop's */
    double lambd, alpha, t0;       /* ASGD's */
    bool maximize, nesterov, amsgrad, centered, decoupled_weight_decay;
    /* What a Mode calls `lr`, `momentum` and `beta1`, or 0. That of `beta2` is the next. */
    int32_t rate_token, momentum_token, betas_token;
} UpdateOptions;

#define NADAM_MOMENTUM(o, step) ((o)->beta1 * (1 - pow(0.96, (step) * (o)->momentum_decay) / 2))

/* The arrays of one update. Which buffer of state is which depends on the rule. */
enum { UPDATE_GRAD, UPDATE_PARAMETER, UPDATE_BUFFERS, UPDATE_ARRAYS = UPDATE_BUFFERS + 3 };
enum { SGD_VELOCITY = UPDATE_BUFFERS };
enum { ADAM_MEAN = UPDATE_BUFFERS, ADAM_SQUARE, ADAM_MAX_SQUARE };
enum { RMSPROP_SQUARE = UPDATE_BUFFERS, RMSPROP_VELOCITY, RMSPROP_MEAN };
enum { ADAGRAD_SUM = UPDATE_BUFFERS };
enum { ADADELTA_SQUARE = UPDATE_BUFFERS, ADADELTA_SQUARE_STEP };
enum { ADAMAX_MEAN = UPDATE_BUFFERS, ADAMAX_LARGEST };
enum { RPROP_PREVIOUS = UPDATE_BUFFERS, RPROP_SIZE };
enum { ASGD_AVERAGE = UPDATE_BUFFERS };

/* The single numbers in a parameter's state, which are always on the CPU. */
enum { UPDATE_STEPS, UPDATE_NUMBERS = 3 };
enum { NADAM_PRODUCT = 1 };
enum { ASGD_RATE = 1, ASGD_WEIGHT };

typedef struct {
    char *data;
    DType dtype;
    double before, after; /* the step; advance_numbers sets both */
} UpdateNumber;

typedef struct UpdateRule UpdateRule;

/* The update of one parameter. The arrays are contiguous, of one dtype, and do not overlap. A
 * buffer that the options do not call for is NULL. */
typedef struct {
    const UpdateRule *rule;
    UpdateOptions options;
    char *arrays[UPDATE_ARRAYS]; /* the gradient is only read */
    int64_t count;
    bool is_first; /* the buffers are new */
    int number_count;
    UpdateNumber numbers[UPDATE_NUMBERS];
} UpdateJob;

/* Reads the job's numbers, and works out their next values. */
void advance_numbers(UpdateJob *job);

/* For the CPU. It also stores the next numbers, which is all that it does for a count of 0. */
extern Kernel kernel_update;

/* For a CUDA device: updates of one rule, none of them empty, as if one after another. It only
 * reads their numbers. With a count of 0 it makes the rule's code ready. */
#define UPDATES_AT_ONCE 24
typedef struct {
    const UpdateRule *rule;
    int count;
    int applied; /* left by the kernel: how many the device took, which is fewer on failure */
    UpdateJob updates[UPDATES_AT_ONCE];
} UpdateBatchJob;

extern Kernel kernel_update_batch;

/* The numbers that a rule uses for every element, which the host works out in double precision.
 * Those that a rule does not have are zero. There is no padding, so they can be compared as bytes.
 */
#define UPDATE_FACTORS(Real)                                                            \
    struct {                                                                            \
        Real sign, decay, shrink, rate, eps;                                            \
        Real momentum, kept, gain, nesterov;     /* the velocity; the last is 0 or 1 */ \
        Real beta1, gain1, beta2, gain2, unbias; /* the two means */                    \
        Real least, most;                        /* bounds on a step */                 \
    }
typedef UPDATE_FACTORS(float) UpdateFactors_float;
typedef UPDATE_FACTORS(double) UpdateFactors_double;

typedef union {
    UpdateFactors_float in_float;
    UpdateFactors_double in_double;
} UpdateFactors;

struct UpdateRule {
    void (*loops[TARGET_COUNT][DTYPE_COUNT])(const UpdateJob *);
    void (*advance)(UpdateJob *); /* sets `after` for its numbers beyond the steps, or NULL */
    /* For other devices: the rule's function in update_template.h, and its factors. */
    const char *name;
    void (*find_factors)(DType dtype, const UpdateJob *, UpdateFactors *);
};

extern const UpdateRule sgd_rule, adam_rule, rmsprop_rule, adagrad_rule, adadelta_rule, adamax_rule,
    nadam_rule, radam_rule, rprop_rule, asgd_rule;
/* It has no arithmetic on arrays, and only stores `lr` in its one number. */
extern const UpdateRule store_rate_rule;
