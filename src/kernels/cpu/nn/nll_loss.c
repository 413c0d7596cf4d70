#include "kernels/nll_loss.h"

#include "base/scalar.h"

/* The range is tested at every use, since memory shared with NumPy can change at any time. */
ALWAYS_INLINE double weight_of(const NllLossJob *job, DType dtype, int64_t label) {
    if (label == job->ignore_index || (uint64_t)label >= (uint64_t)job->classes)
        return 0;
    return job->weights ? load_real(job->weights, dtype, label) : 1;
}

ALWAYS_INLINE void pick(const NllLossJob *job, DType dtype, double divisor) {
    double total = 0;
    for (int64_t o = 0, sample = 0; sample < job->samples; o++) {
        for (int64_t i = 0; i < job->inner; i++, sample++) {
            const int64_t label = job->labels[sample];
            double weight = weight_of(job, dtype, label), loss = 0;
            if (weight != 0)
                loss -=
                    weight * load_real(job->in, dtype, (o * job->classes + label) * job->inner + i);
            total += loss;
            if (!job->adds_up)
                store_real(job->out, dtype, sample, loss);
        }
    }
    if (job->adds_up)
        store_real(job->out, dtype, 0, total / divisor);
}

ALWAYS_INLINE void place(const NllLossJob *job, DType dtype, double divisor) {
    for (int64_t o = 0, sample = 0; sample < job->samples; o++) {
        for (int64_t i = 0; i < job->inner; i++, sample++) {
            const int64_t label = job->labels[sample];
            const double weight = weight_of(job, dtype, label);
            if (weight != 0)
                store_real(job->out, dtype, (o * job->classes + label) * job->inner + i,
                           -weight *
                               (load_real(job->in, dtype, job->adds_up ? 0 : sample) / divisor));
        }
    }
}

ALWAYS_INLINE int64_t run_as(DType dtype, NllLossJob *job) {
    double total = 0;
    for (int64_t i = 0; i < job->samples; i++) {
        const int64_t label = job->labels[i];
        if (label != job->ignore_index && (uint64_t)label >= (uint64_t)job->classes) {
            job->bad_label = label;
            return 1;
        }
        total += weight_of(job, dtype, label);
    }
    if (job->task == NLL_SHARE)
        store_real(job->out, dtype, 0, -1 / (job->classes * total));
    else if (job->task == NLL_PICK)
        pick(job, dtype, job->averages ? total : 1);
    else
        place(job, dtype, job->averages ? total : 1);
    return 0;
}

static int64_t run_nll_loss(DType dtype, void *job) {
    return BY_FLOAT(dtype, run_as(DTYPE_FLOAT32, job), run_as(DTYPE_FLOAT64, job));
}

Kernel kernel_nll_loss = {"nll_loss", run_nll_loss, .job_size = sizeof(NllLossJob)};
