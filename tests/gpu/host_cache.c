/* A segment cache over plain host memory and pretend streams, for test_segment_cache.py. */
#include <stdlib.h>

#include "allocators/segment_cache.h"

/* An event is the count of events recorded on its stream up to and including it. */
struct Stream {
    uintptr_t recorded, passed;
};

static Stream streams[3];
static MemoryStats stats;
static SegmentCache cache;
size_t capacity, held, reserves, live_events;

static void *reserve(SegmentCache *self, size_t nbytes, Stream *stream) {
    (void)self, (void)stream;
    void *segment = nbytes <= capacity - held ? malloc(nbytes) : NULL;
    held += segment ? nbytes : 0;
    reserves++;
    return segment;
}

static void give_back(SegmentCache *self, void *address, size_t nbytes, Stream *stream) {
    (void)self, (void)stream;
    held -= nbytes;
    free(address);
}

static void *record_event(Stream *stream) {
    live_events++;
    return (void *)++stream->recorded;
}

static bool finish_event(Stream *stream, void *event, bool wait) {
    if (wait && stream->passed < (uintptr_t)event)
        stream->passed = (uintptr_t)event;
    bool has_passed = stream->passed >= (uintptr_t)event;
    live_events -= has_passed;
    return has_passed;
}

void reset(size_t new_capacity, bool uncached) {
    static const SegmentSource source = {reserve, give_back, record_event, finish_event};
    capacity = new_capacity;
    held = reserves = live_events = 0;
    stats = (MemoryStats){.limit = SIZE_MAX};
    cache = (SegmentCache){.source = &source, .stats = &stats, .uncached = uncached};
}

Extent *allocate(size_t nbytes, int stream) {
    return segment_cache_allocate(&cache, nbytes, &streams[stream]);
}

void release(Extent *extent) {
    segment_cache_release(&cache, extent);
}

bool record_stream(Extent *extent, int stream) {
    return extent_record_stream(extent, &streams[stream]);
}

void flush(void) {
    segment_cache_flush(&cache);
}

void finish_stream(int stream) {
    streams[stream].passed = streams[stream].recorded;
}

size_t address_of(const Extent *extent) {
    return (uintptr_t)extent->address;
}

/* Writes a row for each extent, segment by segment, and returns their number. */
int list_extents(size_t rows[][7]) {
    int count = 0;
    for (const Segment *segment = cache.segments; segment; segment = segment->next) {
        for (const Extent *extent = segment->first; extent; extent = extent->after) {
            size_t *row = rows[count++];
            row[0] = address_of(extent);
            row[1] = extent->size;
            row[2] = extent->state;
            row[3] = extent->stream - streams;
            row[4] = address_of(segment->first);
            row[5] = segment->size;
            row[6] = segment->pool;
        }
    }
    return count;
}

int64_t statistic(int which, Pool pool) {
    const Statistic *all[] = {&stats.blocks,       &stats.block_bytes,   &stats.active_blocks,
                              &stats.active_bytes, &stats.split_blocks,  &stats.split_bytes,
                              &stats.segments,     &stats.segment_bytes, &stats.requested_bytes};
    return tally_current(&all[which]->pools[pool]);
}
