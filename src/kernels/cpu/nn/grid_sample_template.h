/* The loops of grid_sample.c, which includes this once for each type. */
#include "kernels/grid_sample_template.h"

#define DEFINE_FINDER(target, attribute, name)                                                \
    attribute static void name##_##target(const GridSampleJob *job, int64_t place, int count, \
                                          NAME(Taps) * taps) {                                \
        NAME(find_taps)(job, place, count, taps);                                             \
    }

FOR_TARGETS(DEFINE_FINDER, NAME(find_taps))

static void (*const NAME(finders)[])(const GridSampleJob *, int64_t, int,
                                     NAME(Taps) *) = {FOR_TARGETS(TARGET_ENTRY, NAME(find_taps))};

/* A tap outside counts as 0 times its weight, so that a place of NaN gives NaN. */
ALWAYS_INLINE void NAME(move)(const GridSampleJob *job, const NAME(Taps) * taps, int count,
                              T *images, T *samples, int channels, bool spreads) {
    const int64_t stride = job->channel_stride, places = job->places;
    for (int i = 0; i < count; i++) {
        T values[CHANNELS_AT_ONCE];
        for (int c = 0; c < channels; c++)
            values[c] = spreads ? samples[c * places + i] : 0;
        for (int tap = 0; tap < taps->count; tap++) {
            const int64_t offset = taps->offsets[tap][i];
            const T weight = taps->weights[tap][i];
            KEEP_AS_LOOP;
            if (spreads && offset >= 0)
                for (int c = 0; c < channels; c++)
                    images[c * stride + offset] += weight * values[c];
            else if (LIKELY(offset >= 0))
                for (int c = 0; c < channels; c++)
                    values[c] += weight * images[c * stride + offset];
            else if (!spreads)
                for (int c = 0; c < channels; c++)
                    values[c] += weight * 0;
        }
        for (int c = 0; !spreads && c < channels; c++)
            samples[c * places + i] = values[c];
    }
}

/* The block that begins at this place of an image, in the channels from `channel` up to `end`. */
ALWAYS_INLINE void NAME(move_block)(const GridSampleJob *job, int64_t image, int64_t place,
                                    int64_t channel, int64_t end, bool spreads) {
    const int count = smaller(job->places - place, BLOCK);
    NAME(Taps) taps;
    NAME(finders)[cpu_target](job, image * job->places + place, count, &taps);
    for (; channel < end; channel += CHANNELS_AT_ONCE) {
        T *images = (T *)job->images + image * job->batch_stride + channel * job->channel_stride;
        T *samples = (T *)job->samples + (image * job->channels + channel) * job->places + place;
        switch (end - channel) {
        case 1:
            NAME(move)(job, &taps, count, images, samples, 1, spreads);
            break;
        case 2:
            NAME(move)(job, &taps, count, images, samples, 2, spreads);
            break;
        case 3:
            NAME(move)(job, &taps, count, images, samples, 3, spreads);
            break;
        default:
            NAME(move)(job, &taps, count, images, samples, CHANNELS_AT_ONCE, spreads);
        }
    }
}

/* Adds to each tap's product with the samples, over these channels. */
ALWAYS_INLINE void NAME(multiply)(const GridSampleJob *job, const NAME(Taps) * taps, int count,
                                  const T *images, const T *samples, int channels,
                                  T (*products)[BLOCK]) {
    for (int i = 0; i < count; i++)
        for (int tap = 0; tap < taps->count; tap++) {
            const int64_t offset = taps->offsets[tap][i];
            T sum = products[tap][i];
            KEEP_AS_LOOP;
            if (offset < 0)
                continue;
            for (int c = 0; c < channels; c++)
                sum += samples[c * job->places + i] * images[c * job->channel_stride + offset];
            products[tap][i] = sum;
        }
}

/* The axes differ only in the weights, so one pass over the channels serves them all. */
static OUT_OF_LINE void NAME(find_slopes)(const GridSampleJob *job, int64_t image, int64_t place) {
    const int count = smaller(job->places - place, BLOCK), rank = job->how.rank;
    const int64_t first = image * job->places + place;
    NAME(Taps) taps;
    T products[MAX_TAPS][BLOCK], sums[BLOCK];
    for (int axis = 0; axis < rank; axis++) {
        GridSampleJob along = *job;
        along.how.orders[axis]++;
        NAME(finders)[cpu_target](&along, first, count, &taps);
        if (axis == 0)
            memset(products, 0, taps.count * sizeof products[0]);
        for (int64_t c = 0, done; axis == 0 && c < job->channels; c += done) {
            const T *images =
                (T *)job->images + image * job->batch_stride + c * job->channel_stride;
            const T *samples =
                (T *)job->samples + (image * job->channels + c) * job->places + place;
            if (job->channels - c >= CHANNELS_AT_ONCE)
                NAME(multiply)(job, &taps, count, images, samples, done = CHANNELS_AT_ONCE,
                               products);
            else
                NAME(multiply)(job, &taps, count, images, samples, done = 1, products);
        }
        memset(sums, 0, sizeof sums);
        for (int tap = 0; tap < taps.count; tap++)
            for (int i = 0; i < count; i++)
                sums[i] += taps.weights[tap][i] * products[tap][i];
        for (int i = 0; i < count; i++)
            ((T *)job->slopes)[(first + i) * rank + axis] = sums[i];
    }
}

/* Out of line, so that its taps are not on the stack together with those of find_slopes. */
static OUT_OF_LINE void NAME(take_block)(const GridSampleJob *job, int64_t image, int64_t place) {
    NAME(move_block)(job, image, place, 0, job->channels, false);
}

static void NAME(take)(const void *data, int64_t item, int64_t end, MAYBE_UNUSED int thread) {
    const GridSampleJob *job = data;
    for (const int64_t parts = parts_in(job->places, BLOCK); item < end; item++)
        if (job->slopes)
            NAME(find_slopes)(job, item / parts, item % parts * BLOCK);
        else
            NAME(take_block)(job, item / parts, item % parts * BLOCK);
}

static void NAME(spread)(const void *data, int64_t item, int64_t end, MAYBE_UNUSED int thread) {
    const GridSampleJob *job = data;
    for (const int64_t parts = parts_in(job->channels, CHANNELS_TO_SPREAD); item < end; item++) {
        const int64_t first = item % parts * CHANNELS_TO_SPREAD;
        for (int64_t place = 0; place < job->places; place += BLOCK)
            NAME(move_block)(job, item / parts, place, first,
                             smaller(first + CHANNELS_TO_SPREAD, job->channels), true);
    }
}

#undef DEFINE_FINDER
#undef T
#undef NAME
