/* A response is a stencil applied to the image, and an image is the mirrored stencil applied to the
 * response. Which lanes each tap takes from the padding is the same in every plane, so it is worked
 * out once, as a table. */
#include "kernels/cpu/nn/convolution_direct.h"

#include <string.h>

#include "kernels/cpu/parallel.h"

#define MOST_TAPS 64
/* An item of work is some planes of the target, at some spots. */
#define ITEM_ROWS 48
#define SEPARATE_ITEM_ROWS 8
#define ITEM_SPOTS 16

typedef struct {
    int64_t lanes;
    bool is_mirrored, is_separate;
    bool may_overlap; /* whether two spots of one item may hold the same element */
    int64_t source[AXES], target[AXES]; /* the sizes of their planes */
    /* Vectors lie within runs of the target. A run is a row, or several if those of the source are
     * as long. */
    int64_t run, runs, spot_count;
    int64_t groups, rows, depth;
} Outline;

static Outline outline_of(const DenseLoops *loops, const ConvolutionSizes *s,
                          ConvolutionRole wanted) {
    Outline o = {.lanes = loops->lanes,
                 .is_mirrored = wanted == IMAGE,
                 .is_separate = s->channels == 1 && s->filters == 1,
                 .run = 1,
                 .runs = 1};
    bool continues = true;
    for (int a = AXES - 1; a >= 0; a--) {
        o.source[a] = o.is_mirrored ? s->axes[a].steps : s->axes[a].size;
        o.target[a] = o.is_mirrored ? s->axes[a].size : s->axes[a].steps;
        *(continues ? &o.run : &o.runs) *= o.target[a];
        continues &= o.source[a] == o.target[a];
    }
    o.may_overlap = wanted != FILTERS && o.run == o.target[2] && o.run > o.lanes;
    o.spot_count = parts_in(o.runs * parts_in(o.run, o.lanes), SPOTS_AT_ONCE) * SPOTS_AT_ONCE;
    o.groups = o.is_separate ? 1 : s->groups;
    o.rows = o.is_separate ? s->groups : o.is_mirrored ? s->channels : s->filters;
    o.depth = o.is_mirrored ? s->filters : s->channels;
    return o;
}

bool direct_convolution_needs(DType dtype, const ConvolutionSizes *s, ConvolutionRole wanted,
                              ConvolutionNeeds *needs) {
    const int64_t taps = window_size(s->axes);
    const bool has_wide_vectors = TARGET_COUNT > 1 && cpu_target != TARGET_PORTABLE;
    if (!dtype_is_float(dtype) || !has_wide_vectors || taps == 1 || taps > MOST_TAPS ||
        (s->axes[0].stride | s->axes[1].stride | s->axes[2].stride) != 1)
        return false;
    const DenseLoops *loops = dense_loops(dtype);
    const Outline o = outline_of(loops, s, wanted);
    /* Multiplications for one tap of one group. This way spends them on empty lanes too, and cannot
     * keep the CPU busy with few rows. The other way pays for copying. */
    const double direct =
        (double)o.spot_count * o.lanes * o.depth * (o.is_separate ? 3 : larger(o.rows, 3));
    const double copying =
        (double)window_count(s->axes) * s->channels * (s->filters + (o.is_mirrored ? 24 : 12));
    if (direct > copying || (wanted == FILTERS && !o.is_separate))
        return false;
    needs->direct_loops = loops;
    needs->nanoseconds = direct * taps * s->batch * s->groups * dtype_size(dtype) / 400;
    needs->workspace_bytes = (double)o.spot_count * (sizeof(Spot) + taps * sizeof(uint16_t));
    needs->threads = parallel_width(needs->nanoseconds);
    return true;
}

/* The table */

/* How far the source is read ahead of the target, by one tap along one axis. */
static int64_t shift_of(const Outline *o, const Axis *axis, int64_t tap) {
    const int64_t shift = tap * axis->dilation - axis->before;
    return o->is_mirrored ? -shift : shift;
}

static int64_t source_position(const Outline *o, const int64_t *index) {
    return (index[0] * o->source[1] + index[1]) * o->source[2] + index[2];
}

/* Marks, for each tap, the lanes that lie inside the source among `count` from `lane` on. They hold
 * part of one row of the target, from `index` on. */
static void mark_inside(const Outline *o, const Axis *axes, const int64_t *index, int64_t lane,
                        int64_t count, uint16_t *inside) {
    for (int64_t k = 0; k < axes[2].kernel; k++) {
        const int64_t column = index[2] + shift_of(o, &axes[2], k);
        const int64_t first = larger(0, -column), stop = smaller(count, o->source[2] - column);
        if (first >= stop)
            continue;
        const unsigned bits = ((1u << (stop - first)) - 1) << (lane + first);
        for (int64_t i = 0; i < axes[0].kernel; i++)
            for (int64_t j = 0; j < axes[1].kernel; j++) {
                const uint64_t depth = index[0] + shift_of(o, &axes[0], i);
                const uint64_t row = index[1] + shift_of(o, &axes[1], j);
                if (depth < (uint64_t)o->source[0] && row < (uint64_t)o->source[1])
                    inside[((i * axes[1].kernel + j) * axes[2].kernel + k) * o->spot_count] |= bits;
            }
    }
}

static void fill_table(const Outline *o, const Axis *axes, Spot *spots, uint16_t *inside) {
    int64_t index[AXES] = {0}, position = 0;
    const Spot *const first = spots;
    for (int64_t run = 0; run < o->runs; run++)
        for (int64_t left = o->run; left > 0; left -= o->lanes, spots++, inside++) {
            /* A row ends in a whole vector that overlaps the one before, and so needs no masks. */
            if (left < o->lanes && o->may_overlap && (spots - first) % ITEM_SPOTS != 0)
                position -= o->lanes - left, index[2] -= o->lanes - left, left = o->lanes;
            *spots = (Spot){source_position(o, index), position, smaller(left, o->lanes)};
            position += spots->lanes;
            for (int64_t lane = 0, count; lane < spots->lanes; lane += count) {
                count = smaller(spots->lanes - lane, o->target[2] - index[2]);
                mark_inside(o, axes, index, lane, count, inside);
                index[2] += count;
                for (int a = AXES - 1; a > 0 && index[a] == o->target[a]; a--)
                    index[a] = 0, index[a - 1]++;
            }
        }
}

static void fill_shifts(const Outline *o, const Axis *axes, int64_t *shifts) {
    for (int64_t i = 0; i < axes[0].kernel; i++)
        for (int64_t j = 0; j < axes[1].kernel; j++)
            for (int64_t k = 0; k < axes[2].kernel; k++)
                *shifts++ = source_position(o, (int64_t[]){shift_of(o, &axes[0], i),
                                                           shift_of(o, &axes[1], j),
                                                           shift_of(o, &axes[2], k)});
}

/* The work */

typedef struct {
    const ConvolutionJob *job;
    const Outline *outline;
    Stencil first; /* for the first image and group */
    int64_t element, item_rows, item_spots, row_parts, spot_parts;
} Task;

/* For some rows of one group. `unit` counts the groups of all images. */
static Stencil stencil_at(const Task *task, int64_t unit, int64_t group, int64_t first_row) {
    const Outline *o = task->outline;
    Stencil s = task->first;
    const int64_t target = unit * o->rows + first_row;
    const int64_t source = o->is_separate ? target : unit * o->depth;
    s.rows = smaller(o->rows - first_row, task->item_rows);
    s.source += source * s.source_plane * task->element;
    s.target += target * s.target_plane * task->element;
    if (s.weights)
        s.weights +=
            (group * o->rows * o->depth * s.taps + first_row * s.weight_row) * task->element;
    if (s.bias)
        s.bias += (group * o->rows + first_row) * task->element;
    return s;
}

static void apply_stencils(const void *context, int64_t begin, int64_t end,
                           MAYBE_UNUSED int thread) {
    const Task *task = context;
    for (int64_t item = begin; item < end; item++) {
        const int64_t place = item / task->row_parts, unit = place / task->spot_parts;
        const int64_t first_spot = place % task->spot_parts * task->item_spots;
        const Stencil s = stencil_at(task, unit, unit % task->outline->groups,
                                     item % task->row_parts * task->item_rows);
        task->job->needs.direct_loops->apply_stencil(
            &s, first_spot, smaller(first_spot + task->item_spots, s.spot_count));
    }
}

static void sum_gradients(const void *context, int64_t begin, int64_t end,
                          MAYBE_UNUSED int thread) {
    const Task *task = context;
    const ConvolutionJob *job = task->job;
    /* Enough images at once to repay adding up the lanes of the sums. */
    const int64_t batch = job->sizes.batch, images = parts_in(32, task->first.spot_count);
    for (int64_t item = begin; item < end; item++) {
        const int64_t first_row = item * task->item_rows, taps = task->first.taps;
        const int64_t count = smaller(task->outline->rows - first_row, task->item_rows) * taps;
        double totals[SEPARATE_ITEM_ROWS * MOST_TAPS];
        memset(totals, 0, count * sizeof *totals);
        for (int64_t image = 0; image < batch; image += images) {
            const Stencil s = stencil_at(task, image, 0, first_row);
            job->needs.direct_loops->add_stencil_gradient(&s, smaller(batch - image, images),
                                                          task->outline->rows, totals);
        }
        for (int64_t i = 0; i < count; i++) {
            if (task->element == sizeof(float))
                ((float *)job->out)[first_row * taps + i] = (float)totals[i];
            else
                ((double *)job->out)[first_row * taps + i] = totals[i];
        }
    }
}

void convolve_directly(DType dtype, const ConvolutionJob *job) {
    const ConvolutionSizes *sizes = &job->sizes;
    const Outline o = outline_of(job->needs.direct_loops, sizes, job->wanted);
    const int64_t taps = window_size(sizes->axes), filter = sizes->channels * taps;
    int64_t shifts[MOST_TAPS];
    Spot *spots = memset(job->workspace, 0, (size_t)job->needs.workspace_bytes);
    uint16_t *inside = (uint16_t *)(spots + o.spot_count);
    fill_table(&o, sizes->axes, spots, inside);
    fill_shifts(&o, sizes->axes, shifts);
    Task task = {
        .job = job,
        .outline = &o,
        .first =
            {
                .target = job->wanted == FILTERS ? (char *)job->given[RESPONSE] : job->out,
                .source = job->given[o.is_mirrored ? RESPONSE : IMAGE],
                .weights = job->given[FILTERS],
                .bias = job->bias,
                .depth = o.depth,
                .taps = taps,
                .target_plane = o.run * o.runs,
                .source_plane = o.source[0] * o.source[1] * o.source[2],
                .weight_row = o.is_mirrored ? taps : filter,
                .weight_depth = o.is_mirrored ? filter : taps,
                .is_separate = o.is_separate,
                .spot_count = o.spot_count,
                .spots = spots,
                .inside = inside,
                .shifts = shifts,
            },
        .element = dtype_size(dtype),
        .item_rows = o.is_separate ? SEPARATE_ITEM_ROWS : ITEM_ROWS,
        .item_spots = o.is_separate ? 16 * ITEM_SPOTS : ITEM_SPOTS,
    };
    task.row_parts = parts_in(o.rows, task.item_rows);
    task.spot_parts = parts_in(o.spot_count, task.item_spots);
    if (job->wanted == FILTERS)
        parallel_for(job->needs.threads, task.row_parts, 1, sum_gradients, &task);
    else
        parallel_for(job->needs.threads, sizes->batch * o.groups * task.spot_parts * task.row_parts,
                     1, apply_stencils, &task);
}
