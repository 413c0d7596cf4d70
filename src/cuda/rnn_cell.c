/* The gates of recurrent layers on a device. */
#include "cuda/compute.h"

bool cuda_gates(Device device, DType dtype, const GatesJob *job) {
    static const char file[] = "rnn_cell";
    static const char *const steps[] = {[GATES_OF_LSTM_CELL] = "lstm_cell",
                                        [GATES_OF_LSTM_HIDDEN] = "lstm_hidden",
                                        [GATES_OF_GRU] = "gru"};
    const KernelName name = {file, steps[job->kind], dtype, dtype, 0};
    return cuda_launch(device, &name, grid_for_items(job->rows * job->width), job);
}
