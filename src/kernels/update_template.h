/* The update rules for one type, on any device. The includer defines T, NAME(name), SQRT, and
 * FOR_EACH_ELEMENT(i) as a loop over the elements of `job` that are this thread's.
 *
 * Each rule's `_pass` takes constant flags for its optional buffers, so that every combination
 * compiles to a loop with no branches, which can be vectorized. */

#define ARRAY(index) ((T *)job->arrays[index])
#define Factors NAME(UpdateFactors)

ALWAYS_INLINE Factors NAME(common_factors)(const UpdateOptions *o) {
    Factors f = {0};
    f.sign = o->maximize ? -1 : 1;
    f.decay = o->weight_decay;
    f.rate = o->lr;
    f.eps = o->eps;
    return f;
}

/* The gradient to descend along. Without decay, an infinite parameter must not make it NaN. */
ALWAYS_INLINE T NAME(descent)(Factors f, T grad, T parameter) {
    return f.sign * grad + f.decay * (f.decay != 0 ? parameter : 0);
}

/* SGD */

ALWAYS_INLINE Factors NAME(sgd_factors)(const UpdateJob *job) {
    const UpdateOptions *o = &job->options;
    Factors f = NAME(common_factors)(o);
    f.momentum = o->momentum;
    f.kept = job->is_first ? 0 : o->momentum;
    f.gain = job->is_first ? 1 : 1 - o->dampening;
    f.nesterov = o->nesterov;
    return f;
}

ALWAYS_INLINE void NAME(sgd_pass)(Factors f, const UpdateJob *job, bool has_velocity,
                                  bool nesterov) {
    const T *grad = ARRAY(UPDATE_GRAD);
    T *p = ARRAY(UPDATE_PARAMETER), *velocity = ARRAY(SGD_VELOCITY);
    FOR_EACH_ELEMENT (i) {
        T g = NAME(descent)(f, grad[i], p[i]);
        if (has_velocity) {
            T v = velocity[i] = f.kept * velocity[i] + f.gain * g;
            g = nesterov ? g + f.momentum * v : v;
        }
        p[i] -= f.rate * g;
    }
}

ALWAYS_INLINE void NAME(sgd)(Factors f, const UpdateJob *job) {
    if (!ARRAY(SGD_VELOCITY))
        NAME(sgd_pass)(f, job, false, false);
    else if (f.nesterov)
        NAME(sgd_pass)(f, job, true, true);
    else
        NAME(sgd_pass)(f, job, true, false);
}

/* Adam */

ALWAYS_INLINE Factors NAME(adam_factors)(const UpdateJob *job) {
    const UpdateOptions *o = &job->options;
    Factors f = NAME(common_factors)(o);
    f.decay = o->decoupled_weight_decay ? 0 : o->weight_decay;
    f.shrink = o->decoupled_weight_decay ? 1 - o->lr * o->weight_decay : 1;
    f.beta1 = o->beta1;
    f.gain1 = 1 - o->beta1;
    f.beta2 = o->beta2;
    f.gain2 = 1 - o->beta2;
    f.rate = o->lr / (1 - pow(o->beta1, job->step));
    f.unbias = 1 / sqrt(1 - pow(o->beta2, job->step));
    return f;
}

ALWAYS_INLINE void NAME(adam_pass)(Factors f, const UpdateJob *job, bool amsgrad) {
    const T *grad = ARRAY(UPDATE_GRAD);
    T *p = ARRAY(UPDATE_PARAMETER), *mean = ARRAY(ADAM_MEAN), *square = ARRAY(ADAM_SQUARE);
    T *max_square = ARRAY(ADAM_MAX_SQUARE);
    FOR_EACH_ELEMENT (i) {
        T g = NAME(descent)(f, grad[i], p[i]);
        T m = mean[i] = f.beta1 * mean[i] + f.gain1 * g;
        T v = square[i] = f.beta2 * square[i] + f.gain2 * g * g;
        if (amsgrad) /* a NaN in either one stays */
            v = max_square[i] = v > max_square[i] || v != v ? v : max_square[i];
        p[i] = f.shrink * p[i] - f.rate * m / (SQRT(v) * f.unbias + f.eps);
    }
}

ALWAYS_INLINE void NAME(adam)(Factors f, const UpdateJob *job) {
    if (ARRAY(ADAM_MAX_SQUARE))
        NAME(adam_pass)(f, job, true);
    else
        NAME(adam_pass)(f, job, false);
}

/* RMSprop */

ALWAYS_INLINE Factors NAME(rmsprop_factors)(const UpdateJob *job) {
    const UpdateOptions *o = &job->options;
    Factors f = NAME(common_factors)(o);
    f.beta2 = o->beta2;
    f.gain2 = 1 - o->beta2;
    f.momentum = o->momentum;
    return f;
}

ALWAYS_INLINE void NAME(rmsprop_pass)(Factors f, const UpdateJob *job, bool has_velocity,
                                      bool centered) {
    const T *grad = ARRAY(UPDATE_GRAD);
    T *p = ARRAY(UPDATE_PARAMETER), *square = ARRAY(RMSPROP_SQUARE);
    T *velocity = ARRAY(RMSPROP_VELOCITY), *mean = ARRAY(RMSPROP_MEAN);
    FOR_EACH_ELEMENT (i) {
        T g = NAME(descent)(f, grad[i], p[i]);
        T v = square[i] = f.beta2 * square[i] + f.gain2 * g * g;
        if (centered) {
            T m = mean[i] += f.gain2 * (g - mean[i]);
            v -= m * m;
        }
        g /= SQRT(v) + f.eps;
        if (has_velocity)
            g = velocity[i] = f.momentum * velocity[i] + g;
        p[i] -= f.rate * g;
    }
}

ALWAYS_INLINE void NAME(rmsprop)(Factors f, const UpdateJob *job) {
    if (ARRAY(RMSPROP_VELOCITY) && ARRAY(RMSPROP_MEAN))
        NAME(rmsprop_pass)(f, job, true, true);
    else if (ARRAY(RMSPROP_VELOCITY))
        NAME(rmsprop_pass)(f, job, true, false);
    else if (ARRAY(RMSPROP_MEAN))
        NAME(rmsprop_pass)(f, job, false, true);
    else
        NAME(rmsprop_pass)(f, job, false, false);
}

/* Adagrad */

ALWAYS_INLINE Factors NAME(adagrad_factors)(const UpdateJob *job) {
    const UpdateOptions *o = &job->options;
    Factors f = NAME(common_factors)(o);
    f.rate = o->lr / (1 + (job->step - 1) * o->lr_decay);
    return f;
}

ALWAYS_INLINE void NAME(adagrad)(Factors f, const UpdateJob *job) {
    const T *grad = ARRAY(UPDATE_GRAD);
    T *p = ARRAY(UPDATE_PARAMETER), *sum = ARRAY(ADAGRAD_SUM);
    FOR_EACH_ELEMENT (i) {
        T g = NAME(descent)(f, grad[i], p[i]);
        sum[i] += g * g;
        p[i] -= f.rate * g / (SQRT(sum[i]) + f.eps);
    }
}

#undef ARRAY
#undef Factors
#undef T
#undef NAME
#undef SQRT
