/* Chooses the loop for a product, and shares the work among threads. */
#include "kernels/gemm.h"

#include "base/compiler.h"
#include "kernels/cpu/blocks.h"
#include "kernels/cpu/parallel.h"

/* From this length on, sums along a vector repay adding up their lanes. */
#define LONG_VECTOR 32
/* Pieces of a result begin at multiples of these, which suit every target's tiles. */
#define ROW_GRAIN 24
#define COLUMN_GRAIN_BYTES 256
/* A piece with this many rows and columns spends next to nothing on packing. */
#define AMPLE_SIDE 512

#define INTEGER_PRODUCT(dtype, T, name)                                                           \
    static void name##_##dtype(const Product *p) {                                                \
        const T *a = (const T *)p->a, *b = (const T *)p->b, *addend = (const T *)p->addend;       \
        for (int64_t i = 0; i < p->m; i++)                                                        \
            for (int64_t j = 0; j < p->n; j++) {                                                  \
                T sum = addend ? addend[i * p->addend_row + j * p->addend_column] : 0;            \
                for (int64_t s = 0; s < p->k; s++)                                                \
                    sum += a[i * p->a_row + s * p->a_column] * b[s * p->b_row + j * p->b_column]; \
                ((T *)p->out)[i * p->out_row + j] = sum;                                          \
            }                                                                                     \
    }
#define INTEGER_ENTRY(dtype, T, name) [dtype] = name##_##dtype,

FOR_INTEGERS(INTEGER_PRODUCT, multiply)

/* A result of one row as one column, or a contiguous column as a row: (a b).T is b.T a.T. */
static Product transposed(const Product *p) {
    return (Product){
        .out = p->out,
        .a = p->b,
        .b = p->a,
        .m = p->n,
        .n = p->m,
        .k = p->k,
        .out_row = 1,
        .a_row = p->b_column,
        .a_column = p->b_row,
        .b_row = p->a_column,
        .b_column = p->a_row,
        .addend = p->addend,
        .addend_row = p->addend_column,
        .addend_column = p->addend_row,
        .subtracts = p->subtracts,
    };
}

static OUT_OF_LINE void multiply_thin(const DenseLoops *loops, const Product *whole,
                                      const Product *p) {
    const bool is_long = p->k >= LONG_VECTOR && !p->subtracts;
    /* The matrix that the tiles would have to pack is better read an element at a time, and the one
     * that they would read so is better read as vectors. */
    const bool turns = is_long         ? whole->n > 1
                       : whole->n == 1 ? p->a_row == 1 && p->out_row == 1 && p->addend_row <= 1
                                       : p->b_column != 1;
    Product turned;
    if (turns)
        turned = transposed(p), p = &turned;
    if (is_long)
        loops->multiply_by_vector(p, whole->m == 1 && whole->n == 1);
    else
        loops->multiply(p);
}

ALWAYS_INLINE void multiply_floats(DType dtype, const Product *whole, const Product *piece) {
    if (whole->m == 1 || whole->n == 1)
        multiply_thin(dense_loops(dtype), whole, piece);
    else
        dense_loops(dtype)->multiply(piece);
}

/* Complex products have no addend. */

#define COMPLEX_LOOPS(dtype, T, unused)                                               \
    static void multiply_##dtype(const Product *p) {                                  \
        for (int64_t i = 0; i < p->m; i++)                                            \
            for (int64_t j = 0; j < p->n; j++) {                                      \
                const T *a = (const T *)p->a + i * p->a_row;                          \
                const T *b = (const T *)p->b + j * p->b_column;                       \
                T sum = 0;                                                            \
                for (int64_t s = 0; s < p->k; s++, a += p->a_column, b += p->b_row) { \
                    sum += COMPLEX_OF(T, RE(*a) * RE(*b) - IM(*a) * IM(*b),           \
                                      RE(*a) * IM(*b) + IM(*a) * RE(*b));             \
                    KEEP_AS_LOOP;                                                     \
                }                                                                     \
                ((T *)p->out)[i * p->out_row + j] = sum;                              \
            }                                                                         \
    }                                                                                 \
    static void times_i_##dtype(const Product *p) {                                   \
        for (int64_t i = 0; i < p->m; i++)                                            \
            for (T *z = (T *)p->out + i * p->out_row, *end = z + p->n; z < end; z++)  \
                *z = COMPLEX_OF(T, -IM(*z), RE(*z));                                  \
    }

FOR_COMPLEX(COMPLEX_LOOPS, 0)

/* A long dot product keeps DOT_LANES sums of the products of like parts, and as many of unlike
 * ones. Those of each run go into doubles. */
#define DOT_LANES 32
#define DOT_RUN 1024

#define COMPLEX_DOT(dtype, T, name, attribute)                                                    \
    attribute static void name##_##dtype(const Product *p) {                                      \
        const T *a = (const T *)p->a, *b = (const T *)p->b;                                       \
        double re = 0, im = 0;                                                                    \
        for (int64_t s = 0; s < p->k;) {                                                          \
            T like[DOT_LANES] = {0}, unlike[DOT_LANES] = {0}, copies[2][DOT_LANES];               \
            for (const int64_t stop = smaller(p->k, s + DOT_RUN); s < stop; s += DOT_LANES / 2) { \
                const T *x = adjacent_##dtype(a, p->a_column, s, stop, copies[0]);                \
                const T *y = adjacent_##dtype(b, p->b_row, s, stop, copies[1]);                   \
                WHOLE_BLOCK                                                                       \
                for (int w = 0; w < DOT_LANES; w += 2) {                                          \
                    like[w] += x[w] * y[w], like[w + 1] += x[w + 1] * y[w + 1];                   \
                    unlike[w] += x[w] * y[w + 1], unlike[w + 1] += x[w + 1] * y[w];               \
                }                                                                                 \
            }                                                                                     \
            for (int w = 0; w < DOT_LANES; w += 2)                                                \
                re += (double)like[w] - like[w + 1], im += (double)unlike[w] + unlike[w + 1];     \
        }                                                                                         \
        ((T *)p->out)[0] = (T)re, ((T *)p->out)[1] = (T)im;                                       \
    }

/* The parts of the numbers from s on. They are copied unless they are adjacent, and enough. */
#define ADJACENT_PARTS(dtype, T, unused)                                                           \
    ALWAYS_INLINE const T *adjacent_##dtype(const T *parts, int64_t step, int64_t s, int64_t stop, \
                                            T *copy) {                                             \
        if (LIKELY(step == 1 && stop - s >= DOT_LANES / 2))                                        \
            return parts + 2 * s;                                                                  \
        for (int w = 0; w < DOT_LANES; w++)                                                        \
            copy[w] = s + w / 2 < stop ? parts[2 * (s + w / 2) * step + w % 2] : 0;                \
        return copy;                                                                               \
    }
#define COMPLEX_DOTS(target, attribute, name) FOR_FLOATS(COMPLEX_DOT, name##_##target, attribute)
#define DOT_ENTRIES(target, attribute, name) \
    [target] = {name##_##target##_DTYPE_FLOAT32, name##_##target##_DTYPE_FLOAT64},

FOR_FLOATS(ADJACENT_PARTS, 0)
FOR_TARGETS(COMPLEX_DOTS, dot)

/* a b is i (Im a) b + (Re a) b. With the parts of b's rows side by side, both are real products. */
static OUT_OF_LINE void multiply_complex(DType dtype, const Product *whole, const Product *piece) {
    const bool is_double = dtype == DTYPE_COMPLEX128;
    static void (*const dots[TARGET_COUNT][2])(const Product *) = {FOR_TARGETS(DOT_ENTRIES, dot)};
    if (whole->m == 1 && whole->n == 1 && whole->k >= LONG_VECTOR) {
        dots[cpu_target][is_double](piece);
        return;
    }
    if (is_tiny_complex_product(whole->m, whole->n, whole->k) || (whole->n == 1 && whole->k <= 3)) {
        (is_double ? multiply_DTYPE_COMPLEX128 : multiply_DTYPE_COMPLEX64)(piece);
        return;
    }
    const DType real = dtype_to_real(dtype);
    Product parts = *piece, all = *whole;
    all.n *= 2, parts.n *= 2, parts.out_row *= 2, parts.b_row *= 2, parts.b_column = 1;
    parts.a_row *= 2, parts.a_column *= 2, parts.a += dtype_size(real);
    multiply_floats(real, &all, &parts);
    (is_double ? times_i_DTYPE_COMPLEX128 : times_i_DTYPE_COMPLEX64)(piece);
    parts.a = piece->a;
    parts.addend = parts.out, parts.addend_row = parts.out_row, parts.addend_column = 1;
    multiply_floats(real, &all, &parts);
}

/* The order of summing follows from the sizes of the whole, however that is cut into pieces. */
ALWAYS_INLINE void multiply_piece(DType dtype, const Product *whole, const Product *piece) {
    static void (*const integer_loops[DTYPE_COUNT])(const Product *) = {
        FOR_INTEGERS(INTEGER_ENTRY, multiply)};
    if (dtype_is_float(dtype))
        multiply_floats(dtype, whole, piece);
    else if (dtype_is_complex(dtype))
        multiply_complex(dtype, whole, piece);
    else
        integer_loops[dtype](piece);
}

void gemm_on_this_thread(DType dtype, const Product *product) {
    multiply_piece(dtype, product, product);
}

/* Products of one size, each cut into a grid of pieces. */
typedef struct {
    DType dtype;
    const Product *first;
    const Input *a, *b; /* NULL if there is one product */
    Shape batch;
    int64_t piece_rows, piece_columns, pieces_across, pieces;
} Job;

static Product product_at(const Job *job, int64_t position) {
    Product p = *job->first;
    if (position) {
        p.out += position * p.m * p.n * dtype_size(job->dtype);
        p.a = matrix_in_batch(job->a, 0, job->batch, position);
        p.b = matrix_in_batch(job->b, 0, job->batch, position);
    }
    return p;
}

/* Along the last dimension of the batch. */
static int64_t last_step(const Input *operand) {
    const int d = operand->shape.ndim - 1;
    return d < 0 || operand->shape.sizes[d] == 1 ? 0 : operand->strides[d];
}

static bool are_tiny(const Job *job) {
    const Product *p = job->first;
    return job->batch.ndim && dtype_is_float(job->dtype) && p->k >= 1 && p->k <= TINY_DEPTH &&
           p->n <= dense_loops(job->dtype)->lanes && p->m <= 2 * TINY_DEPTH;
}

/* Finding a product in the batch costs as much as a tiny complex one, so neighbours go together. */
static void multiply_complex_row(const Job *job, Product p, int64_t count) {
    const int64_t size = dtype_size(job->dtype);
    const int64_t a_step = last_step(job->a) * size, b_step = last_step(job->b) * size;
    for (; count > 0; count--, p.out += p.m * p.n * size, p.a += a_step, p.b += b_step)
        multiply_complex(job->dtype, &p, &p);
}

static void multiply_products(const void *context, int64_t begin, int64_t end,
                              MAYBE_UNUSED int thread) {
    const Job *job = context;
    const bool is_complex = dtype_is_complex(job->dtype);
    const bool goes_by_rows = is_complex ? job->batch.ndim > 0 : are_tiny(job);
    const int64_t row = goes_by_rows ? job->batch.sizes[job->batch.ndim - 1] : 1;
    for (int64_t i = begin, count; i < end; i += count) {
        const Product p = product_at(job, i);
        count = row == 1 ? 1 : smaller(end - i, row - i % row);
        if (count == 1)
            multiply_piece(job->dtype, &p, &p);
        else if (is_complex)
            multiply_complex_row(job, p, count);
        else
            dense_loops(job->dtype)->multiply_tiny(&p, count, last_step(job->a), last_step(job->b));
    }
}

static void multiply_pieces(const void *context, int64_t begin, int64_t end,
                            MAYBE_UNUSED int thread) {
    const Job *job = context;
    const int64_t size = dtype_size(job->dtype);
    for (int64_t i = begin; i < end; i++) {
        Product p = product_at(job, i / job->pieces);
        const int64_t down = i % job->pieces / job->pieces_across, across = i % job->pieces_across;
        keep_rows(&p, size, down * job->piece_rows, job->piece_rows);
        keep_columns(&p, size, across * job->piece_columns, job->piece_columns);
        multiply_piece(job->dtype, job->first, &p);
    }
}

static int64_t piece_length(int64_t total, int64_t pieces, int64_t grain) {
    return smaller(total, parts_in(parts_in(total, pieces), grain) * grain);
}

/* Finds the grid of at most `wanted` pieces whose largest is quickest. Besides its arithmetic, a
 * piece reads its rows of a and packs its columns of b. */
static void choose_pieces(Job *job, int64_t wanted) {
    const int64_t m = job->first->m, n = job->first->n;
    double least = 0;
    for (int64_t across = 1; across <= wanted; across++) {
        int64_t rows = piece_length(m, wanted / across, m < 4 * ROW_GRAIN ? 2 : ROW_GRAIN);
        int64_t columns = piece_length(n, across, COLUMN_GRAIN_BYTES / dtype_size(job->dtype));
        double cost = (double)rows * columns + 8.0 * rows + 16.0 * columns;
        if (across == 1 || cost < least)
            least = cost, job->piece_rows = rows, job->piece_columns = columns;
    }
    job->pieces_across = parts_in(n, job->piece_columns);
    job->pieces = job->pieces_across * parts_in(m, job->piece_rows);
}

static void run(Job *job, int64_t count) {
    const Product *p = job->first;
    const int width = parallel_width(count * gemm_nanoseconds(job->dtype, p->m, p->n, p->k));
    if (width == 1 || count >= 4 * width || count % width == 0) {
        parallel_for(width, count, 1, multiply_products, job);
        return;
    }
    /* More pieces than threads even out their speeds, where the pieces can still be large. */
    const int64_t ample = (p->m / AMPLE_SIDE) * (p->n / AMPLE_SIDE) / width;
    choose_pieces(job, width * larger(1, smaller(ample, 4)));
    parallel_for(width, count * job->pieces, 1, multiply_pieces, job);
}

void gemm(DType dtype, const Product *product) {
    if (is_brief_product(product))
        gemm_on_this_thread(dtype, product);
    else if (product->m && product->n)
        run(&(Job){.dtype = dtype, .first = product}, 1);
}

static int64_t multiply_one(DType dtype, void *job) {
    if (is_brief_product(job))
        multiply_piece(dtype, job, job);
    else
        gemm(dtype, job);
    return 0;
}

static int64_t multiply_batch(DType dtype, void *context) {
    const BatchedProductJob *job = context;
    const Product first = first_product(job);
    run(&(Job){dtype, &first, &job->a, &job->b, job->out.shape},
        shape_checked_numel(job->out.shape));
    return 0;
}

Kernel kernel_product = {"product", multiply_one, .job_size = sizeof(Product)};
Kernel kernel_batched_product = {"batched_product",
                                 multiply_batch,
                                 .extra_dtypes = DTYPE_SET(FOR_COMPLEX),
                                 .job_size = sizeof(BatchedProductJob),
                                 .strided = {offsetof(BatchedProductJob, out),
                                             offsetof(BatchedProductJob, a),
                                             offsetof(BatchedProductJob, b)},
                                 .strided_count = 3};
