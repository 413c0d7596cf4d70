/* The record in which kernels report a bad value; see cuda/faults.h. */
#pragma once

#include <stdint.h>

#include "kernels/deferred_error.h"

enum { FAULT_NONE, FAULT_BEING_WRITTEN, FAULT_READY };

/* In host memory that the device can reach. Only the host sets the state back to FAULT_NONE. */
typedef struct {
    unsigned state;
    unsigned is_real; /* whether the bad value is `real` rather than values[0] */
    DeferredError error;
    double real;
    int64_t values[3];
} FaultRecord;

/* A member of the parameters of a kernel that may report. */
typedef struct {
    FaultRecord *record;
    DeferredError error;
} FaultSite;

#ifdef __CUDACC__
/* One report is kept until the host has raised it, and the others are dropped. */
template <typename Number>
static inline void report_fault(const FaultSite &site, Number bad, int64_t second = 0,
                                int64_t third = 0) {
    FaultRecord *record = site.record;
    volatile unsigned *state = &record->state;
    if (*state != FAULT_NONE ||
        atomicCAS(&record->state, FAULT_NONE, FAULT_BEING_WRITTEN) != FAULT_NONE)
        return;
    record->error = site.error;
    record->is_real = (Number)0.5 != 0;
    record->real = (double)bad;
    record->values[0] = (int64_t)bad;
    record->values[1] = second;
    record->values[2] = third;
    __threadfence_system();
    *state = FAULT_READY;
}
#endif
