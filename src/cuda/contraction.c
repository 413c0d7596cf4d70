#include "cuda/contraction.h"

#include "kernels/cpu/linalg/dense/loops.h"

/* About as many blocks as a large device has multiprocessors. The plan does not ask the device, so
 * that every device sums in the same order. */
#define AMPLE_BLOCKS 128
/* Fewer multiplications than this take about as long as the launch, however they are done. */
#define BRIEF_WORK 0x1p18
/* A thread must have this many terms to sum before parts repay their second launch. */
#define LONG_SUM 512
#define SHORTEST_PART 128

static int64_t blocks_for(const Contraction *c, ContractionForm form) {
    static const struct {
        int rows, columns;
    } tiles[] = {
        [BY_STRIPS] = {STRIP_ROWS, STRIP_COLUMNS},
        [BY_SMALL_TILES] = {SMALL_TILE, SMALL_TILE},
        [BY_MEDIUM_TILES] = {MEDIUM_TILE, MEDIUM_TILE},
        [BY_LARGE_TILES] = {LARGE_TILE, LARGE_TILE},
    };
    const int64_t entries = c->parts * c->entries;
    if (form == BY_TEAMS)
        return parts_in(entries * c->rows * c->columns, CONTRACTION_THREADS / c->team);
    return entries * parts_in(c->rows, tiles[form].rows) *
           parts_in(c->columns, tiles[form].columns);
}

/* Larger tiles read the operands fewer times, but must be mostly full and occupy the device. */
static bool suits_tiles(const Contraction *c, ContractionForm form, int side) {
    return smaller(c->rows, c->columns) > side * 3 / 4 &&
           (double)blocks_for(c, form) * larger(1, c->depth / LONG_SUM) >= AMPLE_BLOCKS;
}

static ContractionForm choose_form(const Contraction *c, DType dtype) {
    if ((double)c->entries * c->rows * c->columns * c->depth < BRIEF_WORK)
        return BY_TEAMS;
    /* One row of long sums has nothing to gain from shared memory. */
    if (c->rows <= 2 * STRIP_ROWS && c->columns >= STRIP_COLUMNS / 2)
        return c->rows > 1 || c->depth <= 64 ? BY_STRIPS : BY_TEAMS;
    if (smaller(c->rows, c->columns) < 8 || c->rows * c->columns < SMALL_TILE * SMALL_TILE / 4)
        return BY_TEAMS;
    if (dtype_size(dtype) <= 4 && suits_tiles(c, BY_LARGE_TILES, LARGE_TILE))
        return BY_LARGE_TILES;
    return suits_tiles(c, BY_MEDIUM_TILES, MEDIUM_TILE) ? BY_MEDIUM_TILES : BY_SMALL_TILES;
}

/* A block keeps at least eight teams if there is work for them, which is enough neighbours to use
 * whole sectors of memory when an operand does not run along its terms. */
static int choose_team(const Contraction *c) {
    const int limit = CONTRACTION_THREADS / (c->entries * c->rows * c->columns < 8 ? 1 : 8);
    int team = 1;
    while (c->depth >= 32 && team < limit && 16 * team <= c->depth)
        team *= 2;
    return team;
}

void plan_contraction(Contraction *c, DType dtype) {
    c->parts = 1;
    c->part_depth = c->depth;
    c->form = choose_form(c, dtype);
    c->team = c->form == BY_TEAMS ? choose_team(c) : 1;
    /* A team's threads wait for memory at each term, so their sums count as longer. */
    const int64_t length = c->form == BY_TEAMS ? c->depth / c->team * 4 : c->depth;
    if (length < LONG_SUM)
        return;
    const int64_t parts =
        smaller(4 * AMPLE_BLOCKS / blocks_for(c, c->form), length / SHORTEST_PART);
    if (parts >= 4) {
        c->part_depth = parts_in(parts_in(c->depth, parts), 32) * 32;
        c->parts = parts_in(c->depth, c->part_depth);
    }
}

static bool launch_planned(Device device, const char *file, const char *formula, DType dtype,
                           const Contraction *c) {
    const int64_t blocks = blocks_for(c, c->form);
    uint32_t threads = CONTRACTION_THREADS;
    if (c->form == BY_TEAMS && c->team == 1 && blocks == 1)
        threads = grid_for_items(c->parts * c->entries * c->rows * c->columns).threads.x;
    return cuda_launch(device, &(KernelName){file, formula, dtype, dtype, c->form},
                       grid_of_blocks(blocks, threads), c);
}

static bool add_parts(Device device, DType dtype, char *out, const Contraction *parted) {
    Contraction sum = {
        .out = out,
        .b = parted->out,
        .entries = 1,
        .rows = 1,
        .columns = parted->out_count,
        .depth = parted->parts,
        .parts = 1,
        .part_depth = parted->parts,
        .form = BY_TEAMS,
    };
    sum.team = choose_team(&sum);
    return launch_planned(device, "add_parts", NULL, dtype, &sum);
}

bool launch_contraction(Device device, const char *file, const char *formula, DType dtype,
                        Contraction *c) {
    if (c->parts == 1)
        return launch_planned(device, file, formula, dtype, c);
    Allocation parts;
    if (!cuda_scratch(device, c->parts * c->out_count, dtype_size(dtype), &parts))
        return false;
    char *out = c->out;
    c->out = parts.data;
    const bool queued =
        launch_planned(device, file, formula, dtype, c) && add_parts(device, dtype, out, c);
    c->out = out;
    cuda_release_scratch(&parts);
    return queued;
}
