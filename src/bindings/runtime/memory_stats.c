/* The figures and controls behind varlib.memory. */
#include "bindings/slots.h"

#include "allocators/stats.h"
#include "variable/pool.h"

static PyObject *describe_amounts(long long current, long long peak, long long total) {
    return Py_BuildValue("(LLL)", current, peak, total);
}

static PyObject *describe_tally(const Tally *tally) {
    return describe_amounts(tally_current(tally), tally->peak, tally->total);
}

static PyObject *describe(const Statistic *statistic) {
    const Tally *small = &statistic->pools[POOL_SMALL], *large = &statistic->pools[POOL_LARGE];
    return Py_BuildValue("{sNsNsN}", "all",
                         describe_amounts(statistic_current(statistic), statistic->peak,
                                          small->total + large->total),
                         "small_pool", describe_tally(small), "large_pool", describe_tally(large));
}

static void *call_memory_counters(const Call *call) {
    const MemoryStats stats = device_stats[call->args[0].device]; /* as of one moment */
    return Py_BuildValue(
        "{sNsNsNsNsNsNsNsNsNsLsLsL}", "blocks", describe(&stats.blocks), "block_bytes",
        describe(&stats.block_bytes), "requested_bytes", describe(&stats.requested_bytes),
        "segments", describe(&stats.segments), "segment_bytes", describe(&stats.segment_bytes),
        "active_blocks", describe(&stats.active_blocks), "active_bytes",
        describe(&stats.active_bytes), "split_blocks", describe(&stats.split_blocks), "split_bytes",
        describe(&stats.split_bytes), "retries", (long long)stats.retries, "failures",
        (long long)stats.failures, "flushes", (long long)stats.flushes);
}

static void *call_reset_peaks(const Call *call) {
    stats_reset_peaks(&device_stats[call->args[0].device]);
    Py_RETURN_NONE;
}

static void *call_memory_limit(const Call *call) {
    size_t limit = device_stats[call->args[0].device].limit;
    return limit == SIZE_MAX ? Py_NewRef(Py_None) : PyLong_FromSize_t(limit);
}

static void *call_set_memory_limit(const Call *call) {
    const Argument *limit = &call->args[0];
    MemoryStats *stats = &device_stats[call->args[1].device];
    stats->limit = limit->is_none ? SIZE_MAX : (size_t)limit->integer;
    /* Cached blocks would go on serving requests, and a driver's pool is beyond the statistics. */
    if (!stats_allow_segment(stats, 0) || (device_is_cuda(call->args[1].device) && !limit->is_none))
        memory_empty_caches();
    Py_RETURN_NONE;
}

static void *call_object_pool(const Call *Py_UNUSED(call)) {
    const ObjectPool pool = variable_pool;
    return Py_BuildValue("{snsnsKsK}", "size", (Py_ssize_t)(pool.capacity - pool.room), "capacity",
                         (Py_ssize_t)pool.capacity, "hits", (unsigned long long)pool.hits, "misses",
                         (unsigned long long)pool.misses);
}

static void *call_empty_cache(const Call *Py_UNUSED(call)) {
    memory_empty_caches();
    Py_RETURN_NONE;
}

const OpDefinition memory_ops[] = {
    {"_memory_counters(device: Device) -> dict[str, Any]",
     "The device's counters; each statistic is (current, peak, total) by pool.", FUNCTION,
     call_memory_counters},
    {"_reset_peaks(device: Device) -> None", "Lowers each peak to its current value.", FUNCTION,
     call_reset_peaks},
    {"_memory_limit(device: Device) -> int | None", "The limit on reserved bytes.", FUNCTION,
     call_memory_limit},
    {"_set_memory_limit(nbytes: int | None, device: Device) -> None",
     "Sets the limit on reserved bytes.", FUNCTION, call_set_memory_limit},
    {"_object_pool() -> dict[str, int]", "The counters of the pool of Variables.", FUNCTION,
     call_object_pool},
    {"_empty_cache() -> None", "Returns pooled objects and cached memory to the system.", FUNCTION,
     call_empty_cache},
    {0},
};
