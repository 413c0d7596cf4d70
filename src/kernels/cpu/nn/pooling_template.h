/* The loops of pooling.c, which includes this once for each type. */

static OUT_OF_LINE int64_t NAME(first_nan)(const ELEMENT *window, const Strip *strip) {
    FOR_EACH_TAP (offset, strip)
        if (__builtin_isnan((double)window[offset]))
            return offset;
    return 0;
}

ALWAYS_INLINE ELEMENT NAME(maximum)(ELEMENT best, ELEMENT value) {
    return (value > best) | IS_NAN(value) ? value : best;
}

/* Where nobody asks for the winners, a tap at a time for all the windows makes vector loops. */
ALWAYS_INLINE void NAME(maxima_by_taps)(const Planes *p, const Strip *strip, int64_t stride) {
    for (int64_t plane = 0; plane < p->count; plane++) {
        const ELEMENT *restrict in = (const ELEMENT *)p->in + plane * p->plane + strip->corner;
        ELEMENT *restrict out = (ELEMENT *)p->out + plane * p->windows + strip->first_window;
        const int64_t second = strip->counts[2] > 1 ? strip->gaps[2] : 0;
        for (int64_t i = 0; i < strip->windows; i++)
            out[i] = NAME(maximum)(in[i * stride], in[second + i * stride]);
        FOR_EACH_TAP (offset, strip)
            for (int64_t i = 0; offset > second && i < strip->windows; i++)
                out[i] = NAME(maximum)(out[i], in[offset + i * stride]);
    }
}

/* Which element wins cannot be predicted, so the search has no branches. */
static void NAME(find_maxima)(const Planes *p, const Strip *given) {
    const Strip copy = *given, *strip = &copy;
    if (!p->winners && strip->windows >= LONG_STRIP && strip->stride <= 2) {
        if (strip->stride == 1)
            NAME(maxima_by_taps)(p, strip, 1);
        else
            NAME(maxima_by_taps)(p, strip, 2);
        return;
    }
    for (int64_t plane = 0; plane < p->count; plane++)
        for (int64_t i = 0; i < strip->windows; i++) {
            const int64_t corner = strip->corner + i * strip->stride;
            const int64_t result = plane * p->windows + strip->first_window + i;
            const ELEMENT *window = (const ELEMENT *)p->in + plane * p->plane + corner;
            ELEMENT best = window[0];
            int64_t where = 0;
            bool has_nan = false;
            FOR_EACH_TAP (offset, strip) {
                const ELEMENT value = window[offset];
                where += (offset - where) & -(int64_t)(value > best);
                best = value > best ? value : best;
                has_nan |= __builtin_isnan((double)value);
            }
            if (UNLIKELY(has_nan))
                where = NAME(first_nan)(window, strip);
            ((ELEMENT *)p->out)[result] = window[where];
            if (p->winners)
                p->winners[result] = corner + where;
        }
}

ALWAYS_INLINE void NAME(means_of_planes)(const Planes *p, const Strip *strip, int64_t first,
                                         int count) {
    for (int64_t i = 0; i < strip->windows; i++) {
        const ELEMENT *window =
            (const ELEMENT *)p->in + first * p->plane + strip->corner + i * strip->stride;
        SUM sums[4] = {0};
        FOR_EACH_TAP (offset, strip)
            for (int n = 0; n < count; n++)
                sums[n] += window[n * p->plane + offset];
        for (int n = 0; n < count; n++)
            ((ELEMENT *)p->out)[(first + n) * p->windows + strip->first_window + i] =
                MEAN(sums[n], strip->divisor);
    }
}

/* Each addition waits for the one before, so four planes advance together. */
static void NAME(take_means)(const Planes *p, const Strip *given) {
    const Strip strip = *given;
    int64_t plane = 0;
    for (; p->count - plane >= 4; plane += 4)
        NAME(means_of_planes)(p, &strip, plane, 4);
    for (; plane < p->count; plane++)
        NAME(means_of_planes)(p, &strip, plane, 1);
}

/* A tap at a time for many windows, which saves starting the loops over the taps for each. A
 * `width` of 2 is for pairs of taps that fill a row, which then counts as one tap with every share
 * twice. */
ALWAYS_INLINE void NAME(spread_by_taps)(const Planes *p, Strip strip, int width) {
    enum { WINDOWS = 64 };
    ELEMENT shares[2 * WINDOWS];
    const int64_t stride = width > 1 ? 1 : strip.stride;
    strip.counts[2] /= width;
    for (int64_t plane = 0; plane < p->count; plane++)
        for (int64_t first = 0; first < strip.windows; first += WINDOWS) {
            const int64_t count = smaller(WINDOWS, strip.windows - first);
            const ELEMENT *in = (const ELEMENT *)p->in + plane * p->windows + strip.first_window;
            ELEMENT *out =
                (ELEMENT *)p->out + plane * p->plane + strip.corner + first * strip.stride;
            for (int64_t i = 0; i < count; i++)
                shares[i * width] = shares[i * width + width - 1] = in[first + i] / strip.divisor;
            FOR_EACH_TAP (offset, &strip)
                for (int64_t i = 0; i < count * width; i++)
                    out[offset + i * stride] += shares[i];
        }
}

static void NAME(spread_means)(const Planes *p, const Strip *given) {
    const Strip copy = *given, *strip = &copy;
    if (strip->windows >= LONG_STRIP) {
        if (strip->stride == 2 && strip->counts[2] == 2 && strip->gaps[2] == 1)
            NAME(spread_by_taps)(p, copy, 2);
        else
            NAME(spread_by_taps)(p, copy, 1);
        return;
    }
    for (int64_t i = 0; i < strip->windows; i++)
        for (int64_t plane = 0; plane < p->count; plane++) {
            ELEMENT *window =
                (ELEMENT *)p->out + plane * p->plane + strip->corner + i * strip->stride;
            const ELEMENT share =
                ((const ELEMENT *)p->in)[plane * p->windows + strip->first_window + i] /
                strip->divisor;
            FOR_EACH_TAP (offset, strip)
                window[offset] += share;
        }
}

static void NAME(take_winners)(const Planes *p, MAYBE_UNUSED const Strip *unused) {
    for (int64_t plane = 0, i = 0; plane < p->count; plane++)
        for (; i < (plane + 1) * p->windows; i++) {
            const uint64_t where = p->winners[i];
            ((ELEMENT *)p->out)[i] =
                where < (uint64_t)p->plane ? ((const ELEMENT *)p->in)[plane * p->plane + where] : 0;
        }
}

static void NAME(spread_winners)(const Planes *p, MAYBE_UNUSED const Strip *unused) {
    for (int64_t plane = 0, i = 0; plane < p->count; plane++)
        for (; i < (plane + 1) * p->windows; i++) {
            const uint64_t where = p->winners[i];
            if (where < (uint64_t)p->plane)
                ((ELEMENT *)p->out)[plane * p->plane + where] += ((const ELEMENT *)p->in)[i];
        }
}

static const StripLoop NAME(loops)[] = {
    [FIND_MAXIMA] = NAME(find_maxima),   [TAKE_WINNERS] = NAME(take_winners),
    [TAKE_MEANS] = NAME(take_means),     [SPREAD_WINNERS] = NAME(spread_winners),
    [SPREAD_MEANS] = NAME(spread_means),
};

#undef SUM
#undef ELEMENT
#undef NAME
