/* The loops of random_windows.c, which includes this once for each type. */

/* The last window ends with the axis. No draw puts one outside. */
static inline int64_t NAME(start_of)(const Axis *axis, int64_t step, T draw) {
    const int64_t room = axis->size - axis->kernel;
    if (step == axis->steps - 1)
        return room;
    const T stride = (T)room / (axis->steps - 1);
    const int64_t start = (int64_t)((step + draw) * stride) - (int64_t)(draw * stride);
    return start < room ? start : room;
}

static inline int64_t NAME(winner)(const Axis *axes, const T *plane, int64_t corner) {
    T best = plane[corner];
    int64_t winner = corner;
    for (int64_t i = 0; i < axes[0].kernel; i++)
        for (int64_t j = 0; j < axes[1].kernel; j++)
            for (int64_t k = 0; k < axes[2].kernel; k++) {
                const int64_t at = corner + (i * axes[1].size + j) * axes[2].size + k;
                if (UNLIKELY(plane[at] != plane[at]))
                    return at;
                winner += (at - winner) & -(int64_t)(plane[at] > best);
                best = plane[at] > best ? plane[at] : best;
            }
    return winner;
}

static void NAME(in_planes)(const void *data, int64_t plane, int64_t end, MAYBE_UNUSED int thread) {
    const RandomWindowsJob job = *(const RandomWindowsJob *)data;
    const Axis *axes = job.axes;
    for (int64_t *out = job.winners + plane * window_count(axes); plane < end; plane++) {
        T draws[AXES] = {0};
        for (int d = 0; d < job.rank; d++) {
            const T draw = ((const T *)job.draws)[plane * job.rank + d];
            draws[job.rank == AXES ? d : AXES - 1 - d] = draw >= 0 && draw <= 1 ? draw : 0;
        }
        for (int64_t i = 0; i < axes[0].steps; i++)
            for (int64_t j = 0; j < axes[1].steps; j++) {
                const int64_t row = NAME(start_of)(&axes[0], i, draws[0]) * axes[1].size +
                                    NAME(start_of)(&axes[1], j, draws[1]);
                for (int64_t k = 0; k < axes[2].steps; k++)
                    *out++ =
                        NAME(winner)(axes, (const T *)job.in + plane * plane_size(axes),
                                     row * axes[2].size + NAME(start_of)(&axes[2], k, draws[2]));
            }
    }
}

#undef T
#undef NAME
