/* The gates of recurrent layers on a device. */
#include "cuda/compute.h"

#include "kernels/rnn_cell.h"

bool cuda_rnn_cell(Device device, DType dtype, void *data) {
    const RnnCellJob *job = data;
    static const char file[] = "rnn_cell";
    static const char *const steps[] = {
        [LSTM_CELL] = "lstm_cell", [LSTM_HIDDEN] = "lstm_hidden", [GRU_HIDDEN] = "gru"};
    const KernelName name = {file, steps[job->kind], dtype, dtype, 0};
    return cuda_launch(device, &name, grid_for_items(job->rows * job->width), job);
}
