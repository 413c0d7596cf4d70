/* The spans and their weights are worked out once, into a table that every row then follows. */
#include "kernels/resample.h"

#include <string.h>

#include "kernels/cpu/cpu_target.h"
#include "kernels/cpu/parallel.h"

#define TABLE_ON_STACK 8192
#define ROWS_AT_ONCE 4

typedef struct {
    int64_t first, count, weights; /* the last is where its weights begin */
} Entry;

typedef struct {
    const ResampleJob *job;
    Entry *entries; /* one for each element along the dimension of `out` */
    void *weights;
} Table;

/* At least as many as all spans have together. */
static int64_t weight_count(const Resampling *r) {
    return r->count * smaller(widest_span(r), r->size);
}

int64_t resample_workspace(const Resampling *r, DType dtype) {
    const int64_t bytes = length_out(r) * sizeof(Entry) + weight_count(r) * dtype_size(dtype);
    return bytes <= TABLE_ON_STACK ? 0 : bytes;
}

double resample_nanoseconds(const ResampleJob *job) {
    return (job->inner == 1 ? 0.5 : 0.15) * job->outer * job->inner *
           (weight_count(&job->along) + length_out(&job->along));
}

ALWAYS_INLINE void find_transposed_spans(const Resampling *r, Entry *entries) {
    memset(entries, 0, r->size * sizeof(Entry));
    for (int64_t j = 0; j < r->count; j++) {
        const Span span = span_of(r, j);
        for (int64_t i = span.first; i < span.first + span.count; i++)
            if (entries[i].count++ == 0)
                entries[i].first = j;
    }
    for (int64_t i = 1; i < r->size; i++)
        entries[i].weights = entries[i - 1].weights + entries[i - 1].count;
}

ALWAYS_INLINE void fill_table_for(const Table *table, DType dtype, Filter filter) {
    Resampling along = table->job->along, *r = &along;
    r->filter = filter;
    Entry *entries = table->entries;
    if (r->is_transposed)
        find_transposed_spans(r, entries);
    for (int64_t j = 0, next = 0; j < r->count; j++) {
        const Span span = span_of(r, j);
        const double scale = r->filter < SMOOTH_LINEAR ? 1 : 1 / total_weight(r, &span);
        if (!r->is_transposed)
            entries[j] = (Entry){span.first, span.count, next};
        for (int64_t i = span.first; i < span.first + span.count; i++) {
            const int64_t at =
                r->is_transposed ? entries[i].weights + j - entries[i].first : next++;
            const double weight = weight_of(r, &span, i) * scale;
            if (dtype == DTYPE_FLOAT32)
                ((float *)table->weights)[at] = weight;
            else
                ((double *)table->weights)[at] = weight;
        }
    }
}

/* For one long signal the table is most of the work, so the usual filters have their own code. */
static void fill_table(const Table *table, DType dtype) {
    const Filter filter = table->job->along.filter;
    if (filter == NEAREST)
        fill_table_for(table, dtype, NEAREST);
    else if (filter == LINEAR)
        fill_table_for(table, dtype, LINEAR);
    else
        fill_table_for(table, dtype, filter);
}

#define T float
#define NAME(function) function##_float32
#include "kernels/cpu/nn/resample_template.h"

#define T double
#define NAME(function) function##_float64
#include "kernels/cpu/nn/resample_template.h"

static int64_t resample(DType dtype, void *data) {
    const ResampleJob *job = data;
    const int64_t length = length_out(&job->along);
    _Alignas(Entry) char on_stack[TABLE_ON_STACK];
    Entry *entries = (Entry *)(job->workspace ? job->workspace : on_stack);
    const Table table = {job, entries, entries + length};
    const int width = parallel_width(resample_nanoseconds(job));
    fill_table(&table, dtype);
    if (job->inner == 1)
        parallel_for(width, job->outer, ROWS_AT_ONCE,
                     BY_FLOAT(dtype, along_rows_float32, along_rows_float64), &table);
    else
        parallel_for(width, job->outer * length, 1,
                     BY_FLOAT(dtype, across_rows_float32, across_rows_float64), &table);
    return 0;
}

Kernel kernel_resample = {"resample", resample, .job_size = sizeof(ResampleJob)};
