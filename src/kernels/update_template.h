/* The update rules for one type, on any device. The includer defines T, NAME(name), SQRT,
 * FOR_EACH_ELEMENT(i) as a loop over the elements of `job` that are this thread's, and
 * DECAYED(which, beta, step) as pow(beta, step) for the first or the second beta.
 *
 * Each rule's `_pass` takes constant flags for its optional buffers, so that every combination
 * compiles to a loop with no branches, which can be vectorized. */

#define ARRAY(index) ((T *)job->arrays[index])
#define STEP (job->numbers[UPDATE_STEPS].after)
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
    f.rate = o->lr / (1 - DECAYED(0, o->beta1, STEP));
    f.unbias = 1 / sqrt(1 - DECAYED(1, o->beta2, STEP));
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
    f.rate = o->lr / (1 + (STEP - 1) * o->lr_decay);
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

/* Adadelta */

ALWAYS_INLINE Factors NAME(adadelta_factors)(const UpdateJob *job) {
    return NAME(rmsprop_factors)(job);
}

ALWAYS_INLINE void NAME(adadelta)(Factors f, const UpdateJob *job) {
    const T *grad = ARRAY(UPDATE_GRAD);
    T *p = ARRAY(UPDATE_PARAMETER), *square = ARRAY(ADADELTA_SQUARE);
    T *square_step = ARRAY(ADADELTA_SQUARE_STEP);
    FOR_EACH_ELEMENT (i) {
        T g = NAME(descent)(f, grad[i], p[i]);
        T v = square[i] = f.beta2 * square[i] + f.gain2 * g * g;
        T step = SQRT(square_step[i] + f.eps) / SQRT(v + f.eps) * g;
        square_step[i] = f.beta2 * square_step[i] + f.gain2 * step * step;
        p[i] -= f.rate * step;
    }
}

/* Adamax */

ALWAYS_INLINE Factors NAME(adamax_factors)(const UpdateJob *job) {
    return NAME(adam_factors)(job);
}

ALWAYS_INLINE void NAME(adamax)(Factors f, const UpdateJob *job) {
    const T *grad = ARRAY(UPDATE_GRAD);
    T *p = ARRAY(UPDATE_PARAMETER), *mean = ARRAY(ADAMAX_MEAN), *largest = ARRAY(ADAMAX_LARGEST);
    FOR_EACH_ELEMENT (i) {
        T g = NAME(descent)(f, grad[i], p[i]);
        T m = mean[i] = f.beta1 * mean[i] + f.gain1 * g;
        T size = (g < 0 ? -g : g) + f.eps, faded = f.beta2 * largest[i];
        T u = largest[i] = size > faded || size != size ? size : faded;
        p[i] -= f.rate * m / u;
    }
}

/* NAdam. The step has `gain` of the gradient, beside `rate` of its mean. */

ALWAYS_INLINE Factors NAME(nadam_factors)(const UpdateJob *job) {
    const UpdateOptions *o = &job->options;
    const double product = job->numbers[NADAM_PRODUCT].after, next = NADAM_MOMENTUM(o, STEP + 1);
    Factors f = NAME(adam_factors)(job);
    f.gain = o->lr * (1 - NADAM_MOMENTUM(o, STEP)) / (1 - product);
    f.rate = o->lr * next / (1 - product * next);
    return f;
}

ALWAYS_INLINE void NAME(nadam)(Factors f, const UpdateJob *job) {
    const T *grad = ARRAY(UPDATE_GRAD);
    T *p = ARRAY(UPDATE_PARAMETER), *mean = ARRAY(ADAM_MEAN), *square = ARRAY(ADAM_SQUARE);
    FOR_EACH_ELEMENT (i) {
        T g = NAME(descent)(f, grad[i], p[i]);
        T m = mean[i] = f.beta1 * mean[i] + f.gain1 * g;
        T v = square[i] = f.beta2 * square[i] + f.gain2 * g * g;
        p[i] = f.shrink * p[i] - (f.gain * g + f.rate * m) / (SQRT(v) * f.unbias + f.eps);
    }
}

/* RAdam. `unbias` is 0 during the first steps, which do not divide by the mean square. */

ALWAYS_INLINE Factors NAME(radam_factors)(const UpdateJob *job) {
    const UpdateOptions *o = &job->options;
    const double faded = DECAYED(1, o->beta2, STEP), limit = 2 / (1 - o->beta2) - 1;
    const double length = limit - 2 * STEP * faded / (1 - faded);
    Factors f = NAME(adam_factors)(job);
    f.unbias = length > 5 ? sqrt((1 - faded) * (length - 4) * (length - 2) * limit /
                                 ((limit - 4) * (limit - 2) * length))
                          : 0;
    return f;
}

ALWAYS_INLINE void NAME(radam_pass)(Factors f, const UpdateJob *job, bool adapts) {
    const T *grad = ARRAY(UPDATE_GRAD);
    T *p = ARRAY(UPDATE_PARAMETER), *mean = ARRAY(ADAM_MEAN), *square = ARRAY(ADAM_SQUARE);
    FOR_EACH_ELEMENT (i) {
        T g = NAME(descent)(f, grad[i], p[i]);
        T m = mean[i] = f.beta1 * mean[i] + f.gain1 * g;
        T v = square[i] = f.beta2 * square[i] + f.gain2 * g * g;
        p[i] = f.shrink * p[i] - f.rate * (adapts ? m * f.unbias / (SQRT(v) + f.eps) : m);
    }
}

ALWAYS_INLINE void NAME(radam)(Factors f, const UpdateJob *job) {
    if (f.unbias != 0)
        NAME(radam_pass)(f, job, true);
    else
        NAME(radam_pass)(f, job, false);
}

/* Rprop */

ALWAYS_INLINE Factors NAME(rprop_factors)(const UpdateJob *job) {
    const UpdateOptions *o = &job->options;
    Factors f = NAME(common_factors)(o);
    f.shrink = o->etas[0];
    f.gain = o->etas[1];
    f.least = o->step_sizes[0];
    f.most = o->step_sizes[1];
    return f;
}

ALWAYS_INLINE void NAME(rprop)(Factors f, const UpdateJob *job) {
    const T *grad = ARRAY(UPDATE_GRAD);
    T *p = ARRAY(UPDATE_PARAMETER), *previous = ARRAY(RPROP_PREVIOUS), *sizes = ARRAY(RPROP_SIZE);
    FOR_EACH_ELEMENT (i) {
        T g = f.sign * grad[i], agreement = g * previous[i];
        T size = sizes[i] * (agreement > 0 ? f.gain : agreement < 0 ? f.shrink : 1);
        size = size < f.least ? f.least : size;
        size = sizes[i] = size > f.most ? f.most : size;
        g = previous[i] = agreement < 0 ? 0 : g;
        p[i] -= g > 0 ? size : g < 0 ? -size : 0;
    }
}

/* ASGD. `gain` is the weight of the new parameter in the average. */

ALWAYS_INLINE Factors NAME(asgd_factors)(const UpdateJob *job) {
    const double rate = job->numbers[ASGD_RATE].before;
    Factors f = NAME(common_factors)(&job->options);
    f.rate = rate;
    f.shrink = 1 - job->options.lambd * rate;
    f.gain = job->numbers[ASGD_WEIGHT].before;
    return f;
}

ALWAYS_INLINE void NAME(asgd)(Factors f, const UpdateJob *job) {
    const T *grad = ARRAY(UPDATE_GRAD);
    T *p = ARRAY(UPDATE_PARAMETER), *average = ARRAY(ASGD_AVERAGE);
    FOR_EACH_ELEMENT (i) {
        T x = p[i] = f.shrink * p[i] - f.rate * NAME(descent)(f, grad[i], p[i]);
        T mixed = average[i] + f.gain * (x - average[i]);
        average[i] = f.gain == 1 ? x : mixed;
    }
}

#undef ARRAY
#undef STEP
#undef Factors
#undef T
#undef NAME
#undef SQRT
