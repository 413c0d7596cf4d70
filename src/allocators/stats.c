#include "allocators/stats.h"

MemoryStats device_stats[DEVICE_COUNT] = {
    [DEVICE_CPU] = {.limit = SIZE_MAX},
    [DEVICE_META] = {.limit = SIZE_MAX},
};

bool stats_allow_segment(const MemoryStats *stats, size_t nbytes) {
    size_t reserved = (size_t)statistic_current(&stats->segment_bytes);
    return reserved <= stats->limit && nbytes <= stats->limit - reserved;
}

void stats_add_segment(MemoryStats *stats, size_t nbytes) {
    statistic_raise(&stats->segments, pool_of(nbytes), 1);
    statistic_raise(&stats->segment_bytes, pool_of(nbytes), nbytes);
}

void stats_remove_segment(MemoryStats *stats, size_t nbytes) {
    statistic_lower(&stats->segments, pool_of(nbytes), 1);
    statistic_lower(&stats->segment_bytes, pool_of(nbytes), nbytes);
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

OUT_OF_LINE void statistic_note_peaks(Statistic *statistic) {
    Tally *small = &statistic->pools[POOL_SMALL], *large = &statistic->pools[POOL_LARGE];
    const int64_t in_small = tally_current(small), in_large = tally_current(large);
    small->peak = larger(small->peak, in_small);
    large->peak = larger(large->peak, in_large);
    statistic->peak = larger(statistic->peak, in_small + in_large);
    const int64_t below_sum = statistic->peak - in_large;
    small->ceiling = small->peak < below_sum ? small->peak : below_sum;
    small->headroom = small->ceiling - in_small;
}

static void reset_peak(Statistic *statistic) {
    statistic->peak = statistic->pools[POOL_SMALL].peak = statistic->pools[POOL_LARGE].peak = 0;
    statistic_note_peaks(statistic);
}

void stats_reset_peaks(MemoryStats *stats) {
    reset_peak(&stats->blocks);
    reset_peak(&stats->block_bytes);
    reset_peak(&stats->requested_bytes);
    reset_peak(&stats->segments);
    reset_peak(&stats->segment_bytes);
    reset_peak(&stats->active_blocks);
    reset_peak(&stats->active_bytes);
    reset_peak(&stats->split_blocks);
    reset_peak(&stats->split_bytes);
}
