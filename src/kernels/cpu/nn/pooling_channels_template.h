/* The loops of pooling.c for an image whose channels lie side by side, with the results of those in
 * pooling_template.h. Each channel has a lane, and a tile of results is then transposed. */

#define WINDOWS_AT_ONCE 16
#define FOR_EACH_LANE(c) \
    WHOLE_BLOCK          \
    for (int c = 0; c < CHANNELS_AT_ONCE; c++)

ALWAYS_INLINE void NAME(maxima_of_channels)(ELEMENT *out, int64_t *winners, const ELEMENT *in,
                                            int64_t corner, int64_t channels, const Strip *strip) {
    _Alignas(64) ELEMENT best[CHANNELS_AT_ONCE];
    _Alignas(64) int32_t where[CHANNELS_AT_ONCE];
    FOR_EACH_LANE (c)
        best[c] = -INFINITY, where[c] = (int32_t)corner;
    FOR_EACH_TAP (offset, strip)
        FOR_EACH_LANE (c) {
            const ELEMENT value = in[(corner + offset) * channels + c], old = best[c];
            const bool wins = !(value <= old) & (old == old);
            const int32_t earlier = where[c];
            best[c] = wins ? value : old;
            where[c] = wins ? (int32_t)(corner + offset) : earlier;
        }
    FOR_EACH_LANE (c)
        out[c] = best[c], winners[c] = where[c];
}

ALWAYS_INLINE void NAME(means_of_channels)(ELEMENT *out, const ELEMENT *in, int64_t corner,
                                           int64_t channels, const Strip *strip) {
    _Alignas(64) double sums[CHANNELS_AT_ONCE];
    FOR_EACH_LANE (c)
        sums[c] = 0;
    FOR_EACH_TAP (offset, strip) {
        /* For the window below: the blocks of channels hop in a way that the CPU cannot foresee. */
        __builtin_prefetch(in + (corner + offset + strip->gaps[1] * strip->counts[1]) * channels);
        FOR_EACH_LANE (c)
            sums[c] += in[(corner + offset) * channels + c];
    }
    const double divisor = strip->divisor, inverse = 1 / divisor;
    if (__builtin_popcountll(strip->divisor) == 1) /* so the inverse is exact */
        FOR_EACH_LANE (c)
            out[c] = (ELEMENT)(sums[c] * inverse);
    else
        FOR_EACH_LANE (c)
            out[c] = (ELEMENT)(sums[c] / divisor);
}

/* The last block of channels overlaps the one before it. */
ALWAYS_INLINE void NAME(pool_channels)(const Planes *p, Strip strip, bool takes_means) {
    _Alignas(64) ELEMENT values[WINDOWS_AT_ONCE][CHANNELS_AT_ONCE];
    _Alignas(64) int64_t winners[WINDOWS_AT_ONCE][CHANNELS_AT_ONCE];
    const int64_t channels = p->count;
    for (int64_t first = 0; first < strip.windows; first += WINDOWS_AT_ONCE)
        for (int64_t next = 0; next < channels; next += CHANNELS_AT_ONCE) {
            const int64_t channel = smaller(next, channels - CHANNELS_AT_ONCE);
            const int64_t count = smaller(WINDOWS_AT_ONCE, strip.windows - first);
            const ELEMENT *in = (const ELEMENT *)p->in + channel;
            for (int64_t i = 0; i < count; i++) {
                const int64_t corner = strip.corner + (first + i) * strip.stride;
                if (takes_means)
                    NAME(means_of_channels)(values[i], in, corner, channels, &strip);
                else
                    NAME(maxima_of_channels)(values[i], winners[i], in, corner, channels, &strip);
            }
            const int64_t at = channel * p->windows + strip.first_window + first;
            dense_loops(DTYPE)->transpose((ELEMENT *)p->out + at, p->windows, values,
                                          CHANNELS_AT_ONCE, count, CHANNELS_AT_ONCE);
            if (p->winners) /* which only moves bits */
                dense_loops(DTYPE_FLOAT64)
                    ->transpose(p->winners + at, p->windows, winners, CHANNELS_AT_ONCE, count,
                                CHANNELS_AT_ONCE);
        }
}

#define DEFINE_LOOPS(target, attribute, name)                                           \
    attribute static void name##_maxima_##target(const Planes *p, const Strip *strip) { \
        NAME(pool_channels)(p, *strip, false);                                          \
    }                                                                                   \
    attribute static void name##_means_##target(const Planes *p, const Strip *strip) {  \
        NAME(pool_channels)(p, *strip, true);                                           \
    }
#define LOOP_ENTRIES(target, attribute, name) \
    [target] = {name##_maxima_##target, name##_means_##target},

FOR_TARGETS(DEFINE_LOOPS, NAME(channel))

static const StripLoop NAME(channel_loops)[][2] = {FOR_TARGETS(LOOP_ENTRIES, NAME(channel))};

#undef ELEMENT
#undef DTYPE
#undef NAME
