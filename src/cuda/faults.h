/* How a kernel reports a bad value, such as an index out of range, with no wait at its launch and
 * no harm to the context.
 *
 * The kernel's parameters hold a FaultSite (cuda/kernels/fault.h). A thread that meets a bad value
 * calls report_fault(p.fault, value, ...), and goes on without touching memory out of bounds. The
 * next wait that reads from the device or synchronizes with it raises the error, once. */
#pragma once

#include "cuda/driver.h"
#include "cuda/kernels/fault.h"

/* Runs no Python code. */
MUST_CHECK bool cuda_fault_site(Device device, DeferredError error, FaultSite *site);

/* For a copy between devices. Wrong values travel with it, so from now on a wait for `to` raises
 * the faults of `from` too. */
void cuda_share_faults(Device to, Device from);

/* For after a wait. Raises, and forgets, any fault that the device has reported. */
MUST_CHECK bool cuda_check_faults(Device device);

/* The same for a result that goes to another library, whose waits would raise nothing. It waits
 * only if a kernel that can report has been launched since the last time. */
MUST_CHECK bool cuda_await_faults(Device device);
