#include "kernels/backend.h"

#include "kernels/map_job.h"

/* The meta device has no values, so all that is left of an op there is its checks and shapes. */

Backend backends[DEVICE_COUNT] = {};
