/* The loops of pooling.c, which includes this once for each type. */

static OUT_OF_LINE int64_t NAME(first_nan)(const ELEMENT *window, const Strip *strip) {
    FOR_EACH_TAP (offset, strip)
        if (__builtin_isnan((double)window[offset]))
            return offset;
    return 0;
}

/* Which element wins cannot be predicted, so the search has no branches. */
static void NAME(find_maxima)(const Planes *p, const Strip *given) {
    const Strip copy = *given, *strip = &copy;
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

static void NAME(take_means)(const Planes *p, const Strip *given) {
    const Strip copy = *given, *strip = &copy;
    for (int64_t plane = 0; plane < p->count; plane++)
        for (int64_t i = 0; i < strip->windows; i++) {
            const ELEMENT *window =
                (const ELEMENT *)p->in + plane * p->plane + strip->corner + i * strip->stride;
            SUM sum = 0;
            FOR_EACH_TAP (offset, strip)
                sum += window[offset];
            ((ELEMENT *)p->out)[plane * p->windows + strip->first_window + i] =
                MEAN(sum, strip->divisor);
        }
}

static void NAME(spread_means)(const Planes *p, const Strip *given) {
    const Strip copy = *given, *strip = &copy;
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
