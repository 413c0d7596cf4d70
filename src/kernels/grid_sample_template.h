/* The taps of up to BLOCK places along one axis, in the type T, on the CPU and on devices. Each
 * stage is a loop of its own, which the compiler can vectorize. */

/* Brings places inside, and multiplies in the slope of that. One that ends on a border has none. */
ALWAYS_INLINE void NAME(pad)(const Sampling *how, int axis, int count, T *places, T *slopes) {
    const T last = how->sizes[axis] - 1, margin = how->aligns_corners ? 0 : 0.5;
    const T half = last + 2 * margin, period = half > 0 ? 2 * half : 1;
    if (how->padding == PAD_REFLECTION)
        for (int i = 0; i < count; i++) {
            const T from_edge = places[i] + margin, distance = fabs(from_edge);
            const T rest = distance - (T)floor(distance / period) * period;
            places[i] = (rest < half ? rest : period - rest) - margin;
            slopes[i] = (rest < half) == (from_edge > 0) ? 1 : -1;
        }
    if (how->padding != PAD_ZEROS)
        for (int i = 0; i < count; i++) {
            const T place = places[i];
            slopes[i] = ((place > 0) & (place < last)) ? slopes[i] : 0;
            places[i] = place < 0 ? 0 : place > last ? last : place;
        }
}

/* `grid` points to the first of the places. */
ALWAYS_INLINE void NAME(find_taps_along)(const GridSampleJob *job, int axis, const T *grid,
                                         int count, int64_t (*offsets)[BLOCK],
                                         T (*weights)[BLOCK]) {
    const Sampling *how = &job->how;
    const int order = how->orders[axis];
    const bool is_cubic = how->taps_along == 4; /* which pads each tap, and not the place */
    const int64_t size = how->sizes[axis], stride = job->strides[axis];
    const T scale = grid_scale(how, axis), shift = how->aligns_corners ? 0 : 0.5;
    T places[BLOCK], slopes[BLOCK], bases[BLOCK], taps[BLOCK], unused[BLOCK];
    for (int i = 0; i < count; i++)
        places[i] = (grid[i * how->rank + axis] + 1) * scale - shift, slopes[i] = unused[i] = 1;
    if (!is_cubic)
        NAME(pad)(how, axis, count, places, slopes);
    if (how->taps_along == 1)
        for (int i = 0; i < count; i++)
            bases[i] = rint(places[i]), places[i] = 0;
    else
        for (int i = 0; i < count; i++)
            bases[i] = floor(places[i]), places[i] -= bases[i];
    if (order % 2 == 0)
        for (int i = 0; i < count; i++)
            slopes[i] = order ? slopes[i] * slopes[i] : 1;
    for (int tap = 0; tap < how->taps_along; tap++) {
        const Polynomial p = tap_polynomial(how, axis, tap);
        const T c0 = p.terms[0], c1 = p.terms[1], c2 = p.terms[2], c3 = p.terms[3];
        for (int i = 0; i < count; i++) {
            weights[tap][i] =
                (((c3 * places[i] + c2) * places[i] + c1) * places[i] + c0) * slopes[i];
            taps[i] = bases[i] + (tap - is_cubic);
        }
        if (is_cubic)
            NAME(pad)(how, axis, count, taps, unused);
        for (int i = 0; i < count; i++) {
            const int64_t at = ((taps[i] >= 0) & (taps[i] < 0x1p62f)) ? taps[i] : 0x1p62f;
            offsets[tap][i] = at < size ? at * stride : OUTSIDE;
        }
    }
}

typedef struct {
    int count; /* for each place */
    int64_t offsets[MAX_TAPS][BLOCK];
    T weights[MAX_TAPS][BLOCK];
} NAME(Taps);

/* Combines the taps of all axes, for `count` places from this one on. */
ALWAYS_INLINE void NAME(find_taps)(const GridSampleJob *job, int64_t place, int count,
                                   NAME(Taps) * all) {
    const T *grid = (const T *)job->grid + place * job->how.rank;
    int64_t offsets[MAX_TAPS_ALONG][BLOCK];
    T weights[MAX_TAPS_ALONG][BLOCK];
    all->count = 1;
    for (int i = 0; i < count; i++)
        all->offsets[0][i] = 0, all->weights[0][i] = 1;
    for (int axis = 0; axis < job->how.rank; axis++) {
        NAME(find_taps_along)(job, axis, grid, count, offsets, weights);
        for (int tap = job->how.taps_along - 1; tap >= 0; tap--) /* the earlier ones are read */
            for (int old = 0, made = tap * all->count; old < all->count; old++, made++)
                for (int i = 0; i < count; i++) {
                    all->offsets[made][i] = all->offsets[old][i] + offsets[tap][i];
                    all->weights[made][i] = all->weights[old][i] * weights[tap][i];
                }
        all->count *= job->how.taps_along;
    }
}
