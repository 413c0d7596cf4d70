/* Where the set bytes of a mask are, as positions and then as coordinates. */
#include "kernels/indexing.h"

static int64_t find_nonzero(MAYBE_UNUSED DType dtype, void *context) {
    const NonzeroJob job = *(const NonzeroJob *)context;
    int64_t found = 0;
    if (!job.positions) {
        for (int64_t i = 0; i < job.count; i++)
            found += job.mask[i] != 0;
        return found;
    }
    for (int64_t i = 0; found < job.total; i++) { /* with no branch to mispredict */
        job.positions[found] = i;
        found += job.mask[i] != 0;
    }
    return 0;
}

static int64_t add_tallies(MAYBE_UNUSED DType dtype, void *context) {
    const NonzeroJob *job = context;
    int64_t total = 0;
    for (int64_t i = 0; i < job->stretches; i++)
        total += job->tallies[i];
    return total;
}

ALWAYS_INLINE void split_each(const CoordinatesJob *job, int64_t *restrict out, bool sums) {
    for (int64_t i = 0; i < job->count; i++, out += sums ? 1 : job->ndim) {
        int64_t rest = job->positions[i], offset = 0;
        for (int64_t d = job->ndim - 1; d > 0; d--) {
            const int64_t coordinate = rest % job->dims[d].size;
            rest /= job->dims[d].size;
            if (sums)
                offset += coordinate * job->dims[d].stride;
            else
                out[d] = coordinate;
        }
        *out = sums ? offset + rest * job->dims[0].stride : rest;
    }
}

static int64_t find_coordinates(MAYBE_UNUSED DType dtype, void *context) {
    const CoordinatesJob *job = context;
    job->sums ? split_each(job, job->out, true) : split_each(job, job->out, false);
    return 0;
}

Kernel kernel_nonzero = {"nonzero", .on_cpu = find_nonzero, .job_size = sizeof(NonzeroJob)};
Kernel kernel_add_tallies = {"add_tallies", .on_cpu = add_tallies, .job_size = sizeof(NonzeroJob)};
Kernel kernel_coordinates = {"coordinates", .on_cpu = find_coordinates,
                             .job_size = sizeof(CoordinatesJob)};
