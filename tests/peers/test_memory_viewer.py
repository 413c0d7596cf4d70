"""PyTorch's viewer reads varlib's histories of device memory."""

from gpu.helpers import MIB, buffer
from torch.cuda import _memory_viz as viewer

from varlib import cuda


def test_pytorchs_viewer_reads_a_history(gpu):
    cuda.record_memory_history()
    try:
        kept = [buffer(100), buffer(3 * MIB)]
        del kept[0]
        snapshot = cuda.memory_history()
    finally:
        cuda.record_memory_history(False)
    assert "total_reserved: 22.0MiB" in viewer.segsum(snapshot)
    assert "cudaMalloc(" in viewer.trace(snapshot)
