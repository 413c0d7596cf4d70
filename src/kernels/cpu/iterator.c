/* The one iterator: runs a MapJob's loop over operands of any strides. */
#include "kernels/map_job.h"

#include <stdlib.h>

#include "base/compiler.h"
#include "kernels/converting_map.h"
#include "kernels/cpu/elementwise/short_rows.h"
#include "kernels/cpu/elementwise/transpose.h"
#include "kernels/cpu/parallel.h"

/* Up to this many elements, planning a better walk costs more than it saves. */
#define PLAIN_WALK_ELEMENTS 128
/* Rows up to this long cost more to start than to compute. */
#define SHORT_ROW 5
/* Operands of this many elements stay in the second-level cache. */
#define CACHED_ELEMENTS 32768
/* The most elements in a tile that is not for transposing. */
#define TILE_ELEMENTS 4096
/* A tile that is turned on its side fits the first-level cache. */
#define TURNED_ROWS 64
#define TURNED_ROW_BYTES 384
#define TURNED_BYTES (TURNED_ROWS * TURNED_ROW_BYTES)

typedef struct {
    Loop loop;
    bool copies; /* the loop is a plain copy */
    int input_count;
    int axis_count;
    int64_t item_sizes[MAX_OPERANDS];
    WalkAxis axes[MAX_DIMS]; /* innermost first */
} Walk;

typedef struct {
    char *out;
    const char *in[MAX_INPUTS];
} Position;

static inline void advance(const Walk *walk, Position *at, const WalkAxis *axis, int64_t count) {
    at->out += count * axis->steps[0] * walk->item_sizes[0];
    for (int i = 0; i < walk->input_count; i++)
        at->in[i] += count * axis->steps[1 + i] * walk->item_sizes[1 + i];
}

static inline Rows rows_of(const Walk *walk, const WalkAxis *across, const WalkAxis *down) {
    return (Rows){walk->loop, walk->input_count, walk->item_sizes, across, down};
}

/* `across` and `down` are the block's two axes, and hold its sizes. */
static inline void visit_rows(const Walk *walk, Position at, const WalkAxis *across,
                              const WalkAxis *down) {
    const Rows rows = rows_of(walk, across, down);
    if (walk->copies && can_copy_rows(&rows)) {
        copy_short_rows(&rows, at.out, at.in[0]);
        return;
    }
    if (can_join_rows(&rows)) {
        run_joined_rows(&rows, at.out, at.in);
        return;
    }
    for (int64_t row = 0; row < down->size; row++) {
        walk->loop(at.out, at.in, across->steps, across->size);
        advance(walk, &at, down, 1);
    }
}

/* The plain walk: row by row, on one thread. */
static void visit(const Walk *walk, const Position *start, int axis) {
    /* Field by field: a wide load of what has just been stored would stall. */
    const volatile Position *from = start;
    Position at = {from->out, {from->in[0], from->in[1], from->in[2]}};
    if (axis == 1) {
        visit_rows(walk, at, &walk->axes[0], &walk->axes[1]);
        return;
    }
    for (int64_t i = 0; i < walk->axes[axis].size; i++) {
        visit(walk, &at, axis - 1);
        advance(walk, &at, &walk->axes[axis], 1);
    }
}

/* The tiled walk. The first two axes are cut into tiles, which threads share. */

typedef struct {
    const Walk *walk;
    Position start;
    int64_t columns, rows; /* of a whole tile */
    int64_t across, down;  /* tiles along the first two axes */
    unsigned turned;       /* a bit for each input that is read through a transposed copy */
} Tiling;

static void swap_axes(Walk *walk, int a, int b) {
    WalkAxis kept = walk->axes[a];
    walk->axes[a] = walk->axes[b];
    walk->axes[b] = kept;
}

static bool is_transposed(const Walk *walk, int input, int axis) {
    return walk->axes[0].steps[1 + input] > 1 && walk->axes[axis].steps[1 + input] == 1 &&
           walk->axes[axis].size > SHORT_ROW;
}

/* An input that runs across the output's rows touches a new cache line at every element. If there
 * is one, this makes the axis that it runs along the second. */
static bool find_transposed_input(Walk *walk) {
    for (int i = 0; i < walk->input_count; i++) {
        for (int a = 1; a < walk->axis_count; a++) {
            if (is_transposed(walk, i, a)) {
                swap_axes(walk, 1, a);
                return true;
            }
        }
    }
    return false;
}

static void plan_turned_tiles(const Walk *walk, Tiling *tiling) {
    int64_t widest = 4;
    for (int i = 0; i < walk->input_count; i++) {
        if (is_transposed(walk, i, 1) &&
            (walk->item_sizes[1 + i] == 4 || walk->item_sizes[1 + i] == 8)) {
            tiling->turned |= 1 << i;
            widest = walk->item_sizes[1 + i] > widest ? walk->item_sizes[1 + i] : widest;
        }
    }
    tiling->rows = TURNED_ROWS;
    tiling->columns = TURNED_ROW_BYTES / widest;
}

/* Tiles that are not turned have at most so many elements. Returns the number of tiles. */
static int64_t plan_tiles(Walk *walk, Tiling *tiling, int64_t elements, bool may_turn) {
    const WalkAxis *first = &walk->axes[0], *second = &walk->axes[1];
    const Rows rows = rows_of(walk, first, second);
    if (first->size <= SHORT_ROW && second->size >= 4 * first->size && !can_join_rows(&rows) &&
        !(walk->copies && can_copy_rows(&rows))) {
        swap_axes(walk, 0, 1);
        tiling->rows = second->size;
        tiling->columns = elements / 8;
    } else if (may_turn && find_transposed_input(walk)) {
        plan_turned_tiles(walk, tiling);
    } else {
        tiling->columns = smaller(elements, first->size);
        tiling->rows = elements / tiling->columns;
    }
    tiling->across = (first->size - 1) / tiling->columns + 1;
    tiling->down = (second->size - 1) / tiling->rows + 1;
    int64_t count = tiling->across * tiling->down;
    for (int a = 2; a < walk->axis_count; a++)
        count *= walk->axes[a].size;
    return count;
}

/* Where a tile starts. Its sizes go into the two axes. */
static Position find_tile(const Tiling *tiling, int64_t tile, WalkAxis *across, WalkAxis *down) {
    const Walk *walk = tiling->walk;
    Position at = tiling->start;
    int64_t column = tile % tiling->across * tiling->columns;
    tile /= tiling->across;
    int64_t row = tile % tiling->down * tiling->rows;
    tile /= tiling->down;
    *across = walk->axes[0];
    *down = walk->axes[1];
    across->size = smaller(tiling->columns, across->size - column);
    down->size = smaller(tiling->rows, down->size - row);
    advance(walk, &at, across, column);
    advance(walk, &at, down, row);
    for (int a = 2; tile; tile /= walk->axes[a++].size)
        advance(walk, &at, &walk->axes[a], tile % walk->axes[a].size);
    return at;
}

static void visit_tiles(const void *job, int64_t begin, int64_t end, MAYBE_UNUSED int thread) {
    const Tiling *tiling = job;
    const Walk *walk = tiling->walk;
    /* Too large for the smallest thread stacks. Without it the inputs are read where they are. */
    char *buffers = tiling->turned ? malloc(walk->input_count * TURNED_BYTES) : NULL;
    for (int64_t tile = begin; tile < end; tile++) {
        WalkAxis across, down;
        Position at = find_tile(tiling, tile, &across, &down);
        for (int i = 0; buffers && i < walk->input_count; i++) {
            if (!(tiling->turned >> i & 1))
                continue;
            char *buffer = buffers + i * TURNED_BYTES;
            transpose_block(buffer, at.in[i], walk->item_sizes[1 + i], across.steps[1 + i],
                            down.size, across.size);
            at.in[i] = buffer;
            across.steps[1 + i] = 1;
            down.steps[1 + i] = across.size;
        }
        visit_rows(walk, at, &across, &down);
    }
    free(buffers);
}

static OUT_OF_LINE void visit_in_tiles(Walk *walk, Position start, double nanoseconds) {
    Tiling tiling = {.walk = walk, .start = start};
    const int64_t count = plan_tiles(walk, &tiling, TILE_ELEMENTS, true);
    if (walk->axes[0].steps[0] != 1 || tiling.turned)
        nanoseconds *= 2;
    parallel_for(parallel_width(nanoseconds), count, 1, visit_tiles, &tiling);
}

/* For operands that all have `dtype`. Returns the number of elements. */
ALWAYS_INLINE int64_t start_walk(Walk *walk, Position *start, const MapJob *job, DType dtype,
                                 const char *const *in) {
    walk->loop = job->kernel->loops[cpu_target][dtype];
    walk->input_count = job->kernel->arity;
    walk->copies = walk->input_count == 1 && job->kernel == cast_kernel(dtype, dtype);
    walk->axis_count = job->axis_count;
    int64_t count = 1;
    for (int a = 0; a < walk->axis_count; a++)
        count *= (walk->axes[a] = job->axes[a]).size;
    if (walk->axis_count < 2)
        walk->axes[1] = (WalkAxis){.size = 1}, walk->axis_count = 2;

    *start = (Position){.out = job->out};
    walk->item_sizes[0] = dtype_size(job->out_dtype);
    for (int i = 0; i < walk->input_count; i++) {
        start->in[i] = in[i];
        walk->item_sizes[1 + i] = dtype_size(dtype);
    }
    return count;
}

/* A short axis within a long one, as between many points and a few centres, would start a block for
 * every few rows. With the long one second, rows are joined or turned. That passes over the
 * operands several times, so they must stay in the cache. */
static void bring_long_axis_forward(Walk *walk, int64_t count) {
    if (walk->axis_count < 3 || walk->axes[1].size > 2 * SHORT_ROW ||
        count > (walk->axes[0].size > SHORT_ROW ? SHORT_PATH_ELEMENTS : CACHED_ELEMENTS))
        return;
    int longest = 1;
    for (int a = 2; a < walk->axis_count; a++)
        longest = walk->axes[a].size > walk->axes[longest].size ? a : longest;
    if (walk->axes[longest].size >= 4 * walk->axes[1].size)
        swap_axes(walk, 1, longest);
}

/* Whether tiles would do little for the first two axes, short of sharing them among threads. */
static bool suits_plain_walk(const Walk *walk) {
    const WalkAxis *across = &walk->axes[0], *down = &walk->axes[1];
    const Rows rows = rows_of(walk, across, down);
    bool runs_along_rows = across->size > SHORT_ROW;
    for (int k = 0; k <= walk->input_count; k++)
        runs_along_rows &= across->steps[k] <= 1;
    return runs_along_rows || can_join_rows(&rows) || (walk->copies && can_copy_rows(&rows)) ||
           larger(across->size, down->size) <= SHORT_ROW;
}

/* Visits each index of the output once, in an order that suits its memory. An output that overlaps
 * itself is walked in order, by one thread. */
static OUT_OF_LINE void iterate(const MapJob *job, DType dtype, const char *const *in) {
    Walk walk;
    Position start;
    const int64_t count = start_walk(&walk, &start, job, dtype, in);
    const bool overlaps = first_overlapping_axis(walk.axes, walk.axis_count) >= 0;
    if (!overlaps)
        bring_long_axis_forward(&walk, count);
    const DType widest = dtype_size(dtype) > walk.item_sizes[0] ? dtype : job->out_dtype;
    if (count <= PLAIN_WALK_ELEMENTS || overlaps ||
        (count <= SHORT_PATH_ELEMENTS && suits_plain_walk(&walk)))
        visit(&walk, &start, walk.axis_count - 1);
    else
        visit_in_tiles(&walk, start, count * map_nanoseconds(job->kernel, widest));
}

ALWAYS_INLINE void visit_short_rows(const MapJob *job, DType dtype, const char **in, int arity) {
    const Loop loop = job->kernel->loops[cpu_target][dtype];
    const WalkAxis *across = &job->axes[0], *down = &job->axes[1];
    const int64_t row_bytes = down->steps[0] * dtype_size(job->out_dtype);
    int64_t in_bytes[MAX_INPUTS];
    for (int i = 0; i < arity; i++)
        in_bytes[i] = down->steps[1 + i] * dtype_size(dtype);
    char *out = job->out;
    for (int64_t rows = down->size; rows > 0; rows--, out += row_bytes) {
        loop(out, in, across->steps, across->size);
        for (int i = 0; i < arity; i++)
            in[i] += in_bytes[i];
    }
}

ALWAYS_INLINE void convert_host_inputs(const MapJob *job, DType dtype, const char **in,
                                       Element *spare) {
    for (unsigned rest = job->host_inputs; rest; rest &= rest - 1) {
        const int i = __builtin_ctz(rest);
        in[i] = element_as(dtype, in[i], job->in_dtypes[i], &spare[i]);
    }
}

static OUT_OF_LINE void run_any_map(DType dtype, const MapJob *job) {
    const char *in[MAX_INPUTS] = {job->in[0], job->in[1], job->in[2]};
    Element spare[MAX_INPUTS];
    convert_host_inputs(job, dtype, in, spare);
    const WalkAxis *axes = job->axes;
    if (job->axis_count == 1 && axes->size <= SHORT_PATH_ELEMENTS)
        job->kernel->loops[cpu_target][dtype](job->out, in, axes->steps, axes->size);
    else if (job->axis_count > 2 || job->axis_count == 1 || axes[1].size > MAX_SHORT_ROWS ||
             axes->size > SHORT_PATH_ELEMENTS / MAX_SHORT_ROWS)
        iterate(job, dtype, in);
    else if (job->kernel->arity == 2)
        visit_short_rows(job, dtype, in, 2);
    else
        visit_short_rows(job, dtype, in, job->kernel->arity == 1 ? 1 : 3);
}

static int64_t run_map(DType dtype, void *context) {
    const MapJob *job = context;
    const WalkAxis *axes = job->axes;
    if (!job->host_inputs && job->axis_count == 1 && axes->size <= SHORT_PATH_ELEMENTS)
        job->kernel->loops[cpu_target][dtype](job->out, job->in, axes->steps, axes->size);
    else
        run_any_map(dtype, job);
    return 0;
}

static size_t map_job_size(const void *job) {
    return offsetof(MapJob, axes) + ((const MapJob *)job)->axis_count * sizeof(WalkAxis);
}

Kernel kernel_map = {"map", run_map, .job_size = sizeof(MapJob), .used_size = map_job_size,
                     TAKES_ANY_DTYPE};

/* The converting walk. All that it keeps is in the workspace, as small thread stacks lack the room.
 */

#define CONVERTED_TILE_BYTES 4096

typedef struct {
    Tiling tiling;
    Walk stored,
        computing; /* with the sizes of the elements in memory, and of those that the loop sees */
    Loop casts[MAX_OPERANDS]; /* NULL for an operand that needs none */
    _Alignas(MAX_BLOCK_BYTES) char buffers[][MAX_OPERANDS][CONVERTED_TILE_BYTES]; /* by thread */
} Conversion;

int64_t converting_workspace_bytes(int width) {
    return sizeof(Conversion) + (int64_t)width * MAX_OPERANDS * CONVERTED_TILE_BYTES;
}

/* Between operand k's part of a tile and a dense buffer: out of that for the output, and into it
 * for an input. */
static void convert_tile(const Conversion *conversion, int k, char *stored, char *buffer,
                         const WalkAxis *across, const WalkAxis *down) {
    const int64_t step = across->steps[k], row_step = down->steps[k];
    const bool is_one_run = row_step == step * across->size;
    const int64_t length = is_one_run ? across->size * down->size : across->size;
    const int64_t steps[] = {k ? 1 : step, k ? step : 1};
    for (int64_t rows = is_one_run ? 1 : down->size; rows > 0; rows--) {
        conversion->casts[k](k ? buffer : stored, (const char *[]){k ? stored : buffer}, steps,
                             length);
        stored += row_step * conversion->stored.item_sizes[k];
        buffer += length * conversion->computing.item_sizes[k];
    }
}

static void visit_converted_tiles(const void *job, int64_t begin, int64_t end, int thread) {
    Conversion *conversion = ((const ConvertingJob *)job)->workspace;
    char (*buffers)[CONVERTED_TILE_BYTES] = conversion->buffers[thread];
    for (int64_t tile = begin; tile < end; tile++) {
        WalkAxis across, down;
        const Position stored = find_tile(&conversion->tiling, tile, &across, &down);
        Position at = stored;
        WalkAxis new_across = across, new_down = down;
        for (int k = 0; k <= conversion->computing.input_count; k++) {
            if (!conversion->casts[k])
                continue;
            new_across.steps[k] = 1, new_down.steps[k] = across.size;
            if (k == 0) {
                at.out = buffers[k];
            } else {
                convert_tile(conversion, k, (char *)stored.in[k - 1], buffers[k], &across, &down);
                at.in[k - 1] = buffers[k];
            }
        }
        visit_rows(&conversion->computing, at, &new_across, &new_down);
        if (conversion->casts[0])
            convert_tile(conversion, 0, stored.out, buffers[0], &across, &down);
    }
}

static Loop cast_loop(DType from, DType to) {
    return from == to ? NULL : cast_kernel(from, to)->loops[cpu_target][from];
}

static int64_t run_converting_map(DType dtype, void *context) {
    const ConvertingJob *converting = context;
    const MapJob *job = converting->map;
    const char *in[MAX_INPUTS] = {job->in[0], job->in[1], job->in[2]};
    Element spare[MAX_INPUTS];
    convert_host_inputs(job, dtype, in, spare);

    Conversion *conversion = converting->workspace;
    Walk *walk = &conversion->stored;
    conversion->tiling = (Tiling){.walk = walk};
    start_walk(walk, &conversion->tiling.start, job, dtype, in);
    const DType result_dtype = map_result_dtype(job->kernel, dtype);
    const int64_t widest = larger(dtype_size(dtype), dtype_size(result_dtype));
    const int64_t tiles =
        plan_tiles(walk, &conversion->tiling, CONVERTED_TILE_BYTES / widest, false);
    conversion->computing = *walk;
    conversion->computing.item_sizes[0] = dtype_size(result_dtype);
    conversion->casts[0] = cast_loop(result_dtype, job->out_dtype);
    for (int i = 0; i < walk->input_count; i++) {
        const DType stored = job->host_inputs >> i & 1 ? dtype : job->in_dtypes[i];
        walk->item_sizes[1 + i] = dtype_size(stored);
        conversion->casts[1 + i] = cast_loop(stored, dtype);
    }
    parallel_for(converting->width, tiles, 1, visit_converted_tiles, converting);
    return 0;
}

Kernel kernel_converting_map = {"converting_map", run_converting_map, TAKES_ANY_DTYPE};
