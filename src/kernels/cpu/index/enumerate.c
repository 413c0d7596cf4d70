#include "kernels/enumerate.h"

#include "base/compiler.h"
#include "base/shape.h"

static int64_t list_triangle(MAYBE_UNUSED DType dtype, void *context) {
    const TrianglePlacesJob job = *(const TrianglePlacesJob *)context;
    int64_t *restrict rows = job.out, *restrict columns = job.out + job.count;
    for (int64_t row = job.upper ? 0 : larger(-job.diagonal, 0), done = 0; done < job.count;
         row++) {
        const int64_t first = job.upper ? larger(row + job.diagonal, 0) : 0;
        const int64_t end = job.upper ? job.columns : smaller(row + job.diagonal + 1, job.columns);
        for (int64_t column = first; column < end; column++, done++)
            rows[done] = row, columns[done] = column;
    }
    return 0;
}

/* Each choice is the last one with its last movable position moved on, and the rest packed after.
 */
static int64_t list_choices(MAYBE_UNUSED DType dtype, void *context) {
    const ChoicesJob job = *(const ChoicesJob *)context;
    const int64_t gap = !job.repeats, last = job.length - 1;
    int64_t *choice = job.out;
    for (int64_t k = 0; k < job.length; k++)
        choice[k] = k * gap;
    for (int64_t i = 1; i < job.count; i++, choice += job.length) {
        int64_t moved = last, *next = choice + job.length;
        while (moved > 0 && choice[moved] + (last - moved) * gap >= job.size - 1)
            moved--;
        for (int64_t k = 0; k < job.length; k++)
            next[k] = k < moved ? choice[k] : choice[moved] + 1 + (k - moved) * gap;
    }
    return 0;
}

Kernel kernel_triangle_places = {"triangle_places", list_triangle,
                                 .job_size = sizeof(TrianglePlacesJob)};
Kernel kernel_choices = {"choices", list_choices, .job_size = sizeof(ChoicesJob)};
