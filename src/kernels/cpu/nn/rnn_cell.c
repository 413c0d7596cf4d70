#include "kernels/rnn_cell.h"

#include <stddef.h>

#include "kernels/cpu/parallel.h"
#include "kernels/map.h"
#include "kernels/math/vector_math.h"

#define T float
#define NAME(name) name##_DTYPE_FLOAT32
#include "kernels/rnn_cell_template.h"

#define T double
#define NAME(name) name##_DTYPE_FLOAT64
#include "kernels/rnn_cell_template.h"

#define DEFINE_TASK(dtype, T, kind, target, attribute)                                           \
    attribute static void kind##_##target##_##dtype(const void *job, int64_t begin, int64_t end, \
                                                    MAYBE_UNUSED int thread) {                   \
        for (int64_t row = begin; row < end; row++)                                              \
            kind##_##dtype(job, row, 0, ((const RnnCellJob *)job)->width);                       \
    }

#define DEFINE_TASKS(target, attribute, kind) FOR_FLOATS(DEFINE_TASK, kind, target, attribute)

FOR_TARGETS(DEFINE_TASKS, lstm_cell)
FOR_TARGETS(DEFINE_TASKS, lstm_hidden)
FOR_TARGETS(DEFINE_TASKS, gru)

static const struct {
    RangeTask loops[TARGET_COUNT][DTYPE_COUNT];
} tasks[] = {[LSTM_CELL] = {FLOAT_ENTRIES(lstm_cell)},
             [LSTM_HIDDEN] = {FLOAT_ENTRIES(lstm_hidden)},
             [GRU_HIDDEN] = {FLOAT_ENTRIES(gru)}};

static int64_t run_rnn_cell(DType dtype, void *data) {
    const RnnCellJob *job = data;
    parallel_for(parallel_width(rnn_cell_nanoseconds(job)), job->rows, 1,
                 tasks[job->kind].loops[cpu_target][dtype], job);
    return 0;
}

Kernel kernel_rnn_cell = {"rnn_cell", run_rnn_cell, .job_size = sizeof(RnnCellJob)};
