/* Runs the SampleJob whose kind is VARIANT, on arrays of T. For categories there are two launches:
 * one with U as double makes the running sums, and one with U as int64 searches them. */
#include "cuda/kernels/generate_parameters.h"

#include <float.h>

#include "cuda/kernels/philox.cuh"

static inline void check(const SampleJob &job, const FaultSite &fault) {
    const T limit = sizeof(T) < sizeof(double) && job.bound == DBL_MAX ? FLT_MAX : job.bound;
    FOR_EACH_ITEM (i, job.count) {
        const T value = ((const T *)job.first)[i];
        if (!(value >= 0 && value <= limit))
            return report_fault(fault, value);
    }
}

static inline T draw(const SampleJob &job, RandomSource *source, int64_t i) {
    const T first = ((const T *)job.first)[i];
    const T second = job.second ? ((const T *)job.second)[i] : 0;
    if constexpr (VARIANT == SAMPLE_BERNOULLI && BY_FLOAT(T_DTYPE, true, false))
        return random_word(source) < (uint64_t)(first * 0x1p32f);
    else if constexpr (VARIANT == SAMPLE_BERNOULLI)
        return random_unit(source) < first;
    else
        return random_sample(source, (SampleKind)VARIANT, DTYPE_FLOAT64, first, second, job.bound);
}

/* A block takes one row at a time. `shared` has a place for each of its threads. */

static inline void scale_row(const SampleJob &job, const FaultSite &fault, int64_t r,
                             double *shared) {
    double *row = (double *)job.first + r * job.categories, largest = 0;
    for (int64_t i = threadIdx.x; i < job.categories; i += blockDim.x)
        largest = fmax(largest, row[i]);
    shared[threadIdx.x] = largest;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half)
            shared[threadIdx.x] = fmax(shared[threadIdx.x], shared[threadIdx.x + half]);
        __syncthreads();
    }
    largest = shared[0];
    if (largest == 0 && threadIdx.x == 0)
        report_fault(fault, r);
    for (int64_t i = threadIdx.x; i < job.categories; i += blockDim.x)
        row[i] /= largest;
}

/* Each thread sums a piece, and adds the last sum before it. A tree of additions could round so
 * that the sums fall, or rise at a weight of zero. */
static inline void sum_row(const SampleJob &job, int64_t r, double *shared) {
    double *row = (double *)job.first + r * job.categories, sum = 0;
    const int64_t length = (job.categories - 1) / blockDim.x + 1, start = threadIdx.x * length;
    const int64_t end = start + length < job.categories ? start + length : job.categories;
    for (int64_t i = start; i < end; i++)
        row[i] = sum += row[i];
    shared[threadIdx.x] = sum;
    __syncthreads();
    for (int t = 1; threadIdx.x == 0 && t < blockDim.x; t++)
        shared[t] += shared[t - 1];
    __syncthreads();
    for (int64_t i = start; threadIdx.x > 0 && i < end; i++)
        row[i] += shared[threadIdx.x - 1];
}

/* The index of the first running sum above a point below the total: never that of a weight of 0. */
static inline int64_t random_category(RandomSource *state, const double *sums, int64_t categories) {
    double point = random_unit(state) * sums[categories - 1];
    int64_t low = 0;
    for (int64_t length = categories; length > 1; length -= length / 2)
        low += sums[low + length / 2 - 1] > point ? 0 : length / 2;
    return low;
}

static inline void search_sums(const SampleJob &job, uint64_t key) {
    FOR_EACH_ITEM (i, job.count * job.samples) {
        RandomSource source = random_source(key, i);
        int64_t r = i;
        split_index(&r, job.samples);
        const double *sums = (const double *)job.first + r * job.categories;
        job.chosen[i] = random_category(&source, sums, job.categories);
    }
}

KERNEL(SampleParameters) {
    if constexpr (VARIANT == SAMPLE_CHECK) {
        check(p.job, p.fault);
    } else if constexpr (U_DTYPE == DTYPE_INT64) {
        search_sums(p.job, p.key);
    } else if constexpr (VARIANT == SAMPLE_SCALE_ROWS || VARIANT == SAMPLE_CATEGORIES) {
        __shared__ double shared[ROW_THREADS];
        for (int64_t r = blockIdx.x; r < p.job.count; r += gridDim.x) {
            VARIANT == SAMPLE_SCALE_ROWS ? scale_row(p.job, p.fault, r, shared)
                                         : sum_row(p.job, r, shared);
            __syncthreads();
        }
    } else {
        FOR_EACH_ITEM (i, p.job.count) {
            RandomSource source = random_source(p.key, i);
            ((T *)p.job.first)[i] = draw(p.job, &source, i);
        }
    }
}
