/* A CUDA device's counterparts of the loops that find and move elements by their positions. They
 * keep the terms of backend.h. Counts are above 0, and arrays are dense unless they have steps. */
#pragma once

#include "base/device.h"
#include "kernels/indexing_jobs.h"
#include "kernels/indirect.h"

/* As for indirect_read and indirect_write. */
typedef struct {
    const IndirectWalk *walk;
    DType dtype;
    char *to;
    const char *from;
    const int64_t *offsets; /* NULL, in a read, for a single 0 */
    int64_t limit;          /* an offset from here on is reported, and counts as NOWHERE */
    Combine combine;        /* any but REPLACE needs elements of 4 or 8 bytes */
    bool is_from_host;      /* for a write of a single element */
} MoveJob;

typedef struct {
    bool (*positions)(Device device, const PositionsJob *job);
    bool (*coordinates)(Device device, const CoordinatesJob *job);
    bool (*read)(Device device, const MoveJob *job);
    bool (*write)(Device device, const MoveJob *job);
    bool (*nonzero)(Device device, const NonzeroJob *job);
    bool (*can_join)(void); /* false without a compiler, where plain copies still work */
    bool (*join)(Device device, DType dtype, const JoinJob *job);
    bool (*triangle)(Device device, DType dtype, const TriangleJob *job);
} IndexingKernels;
