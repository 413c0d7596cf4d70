/* Each algorithm halves its matrix until the parts are small, so that matrix products do nearly all
 * the work (F. Gustavson, "Recursion leads to automatic variable blocking for dense linear-algebra
 * algorithms"). */
#include "kernels/cpu/linalg/factor.h"

#include <math.h>
#include <string.h>

#include "base/compiler.h"
#include "kernels/cpu/parallel.h"
#include "kernels/gemm.h"

/* Up to this order, plain loops finish before vector loops have started. */
#define TINY_ORDER 8
/* The largest triangle that is solved without halving it. */
#define SUBSTITUTION_ORDER 64
/* The largest symmetric block that is updated as a whole, its unused half included. */
#define SYMMETRIC_ORDER 48

/* What the algorithms share */

static inline double *at(const Grid *g, int64_t row, int64_t column) {
    return g->data + row * g->step + column;
}

static Grid block(const Grid *g, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    return (Grid){at(g, row, column), rows, columns, g->step};
}

/* About half of an order above 8, in whole vectors. */
static int64_t first_half(int64_t n) {
    return (n / 2 + 7) & -8;
}

/* out -= a b, as a job for gemm. */
static Product difference(const Grid *out, Matrix a, const Grid *b) {
    return (Product){
        .out = (char *)out->data,
        .a = a.data,
        .b = (const char *)b->data,
        .m = out->rows,
        .n = out->columns,
        .k = b->rows,
        .out_row = out->step,
        .a_row = a.row_stride,
        .a_column = a.column_stride,
        .b_row = b->step,
        .b_column = 1,
        .subtracts = true,
    };
}

static void subtract_product(const Grid *out, Matrix a, const Grid *b) {
    const Product product = difference(out, a, b);
    gemm(DTYPE_FLOAT64, &product);
}

static inline void swap_rows(const Grid *g, int64_t i, int64_t other) {
    double *restrict a = at(g, i, 0), *restrict b = at(g, other, 0);
    for (int64_t j = 0, count = i == other ? 0 : g->columns; j < count; j++) {
        double held = a[j];
        a[j] = b[j];
        b[j] = held;
    }
}

/* For rows that may be long, of a whole grid and not a block of one. */
static inline void swap_long_rows(const Grid *g, int64_t i, int64_t other) {
    if (g->columns < TINY_ORDER)
        swap_rows(g, i, other);
    else if (i != other)
        dense_loops(DTYPE_FLOAT64)->swap(at(g, i, 0), at(g, other, 0), g->step);
}

/* Triangular systems */

static void substitute_singly(const Substitution *s) {
    for (int64_t j = 0; j < s->k; j++)
        for (int64_t i = 0; i < s->n; i++) {
            const double *row = s->lower + i * s->lower_row;
            double x = s->b[i * s->b_row + j];
            for (int64_t t = 0; t < i; t++)
                x -= row[t * s->lower_column] * s->b[t * s->b_row + j];
            s->b[i * s->b_row + j] = s->has_unit_diagonal ? x : x / row[i * s->lower_column];
        }
}

/* An upper triangle is a lower one with its rows and columns counted from the end. */
ALWAYS_INLINE Substitution substitution(const Matrix *a, unsigned options, const Grid *b) {
    const int64_t start = options & UPPER ? b->rows - 1 : 0, sign = options & UPPER ? -1 : 1;
    return (Substitution){
        .lower = (const double *)a->data + start * (a->row_stride + a->column_stride),
        .b = at(b, start, 0),
        .n = b->rows,
        .k = b->columns,
        .lower_row = sign * a->row_stride,
        .lower_column = sign * a->column_stride,
        .b_row = sign * b->step,
        .has_unit_diagonal = options & UNIT_DIAGONAL,
    };
}

typedef struct {
    const Matrix *a;
    unsigned options;
    const Grid *b;
    int64_t piece_columns;
    void (*multiply)(DType, const Product *);
} System;

/* Solves for `count` rows from `start` on, from which the earlier solutions are already taken. */
static void solve_rows(const System *system, const Grid *b, int64_t start, int64_t count) {
    if (count <= SUBSTITUTION_ORDER) {
        const Matrix corner = matrix_part(system->a, start, start, count, count);
        const Grid rows = block(b, start, 0, count, b->columns);
        const Substitution step = substitution(&corner, system->options, &rows);
        dense_loops(DTYPE_FLOAT64)->substitute(&step);
        return;
    }
    const int64_t sooner = first_half(count), later = count - sooner;
    const int64_t first = system->options & UPPER ? start + later : start;
    const int64_t second = system->options & UPPER ? start : start + sooner;
    solve_rows(system, b, first, sooner);
    const Grid solved = block(b, first, 0, sooner, b->columns);
    const Grid rest = block(b, second, 0, later, b->columns);
    const Product product =
        difference(&rest, matrix_part(system->a, second, first, later, sooner), &solved);
    system->multiply(DTYPE_FLOAT64, &product);
    solve_rows(system, b, second, later);
}

static void solve_pieces(const void *job, int64_t begin, int64_t end, MAYBE_UNUSED int thread) {
    const System *system = job;
    const Grid *b = system->b;
    const int64_t first = begin * system->piece_columns;
    const Grid piece =
        block(b, 0, first, b->rows, smaller(end * system->piece_columns, b->columns) - first);
    solve_rows(system, &piece, 0, b->rows);
}

/* Threads share out the right sides if there are enough, and otherwise each product. */
static void solve_blocked(const Matrix *a, unsigned options, const Grid *b) {
    const int64_t n = b->rows, k = b->columns, grain = 32;
    const int width = parallel_width(gemm_nanoseconds(DTYPE_FLOAT64, n, k, n / 2));
    if (width == 1 || k < width * grain) {
        solve_rows(&(System){a, options, b, k, gemm}, b, 0, n);
        return;
    }
    const int64_t columns = parts_in(k, width * grain) * grain;
    parallel_for(width, parts_in(k, columns), 1, solve_pieces,
                 &(System){a, options, b, columns, gemm_on_this_thread});
}

void triangular_solve(const Matrix *a, unsigned options, const Grid *b) {
    if (b->rows > TINY_ORDER) {
        solve_blocked(a, options, b);
    } else if (b->rows) {
        const Substitution whole = substitution(a, options, b);
        if (b->columns < 4)
            substitute_singly(&whole);
        else
            dense_loops(DTYPE_FLOAT64)->substitute(&whole);
    }
}

#define CORNER_ORDER 16

static OUT_OF_LINE void solve_corner(const Matrix *a, unsigned options, char *x,
                                     double *workspace) {
    _Alignas(64) double converted[CORNER_ORDER * CORNER_ORDER];
    const int64_t n = a->rows;
    const Grid right = {workspace, n, 1, 1};
    const Matrix corner = grid_as_matrix(&(Grid){converted, n, n, CORNER_ORDER});
    if (BY_FLOAT(a->dtype, false, true)) {
        const Substitution step = substitution(a, options, &(Grid){(double *)x, n, 1, 1});
        substitute_singly(&step);
        return;
    }
    matrix_convert(converted, DTYPE_FLOAT64, CORNER_ORDER, a);
    matrix_convert(workspace, DTYPE_FLOAT64, n, &(Matrix){x, a->dtype, 1, n, n, 1});
    const Substitution step = substitution(&corner, options, &right);
    substitute_singly(&step);
    matrix_convert(x, a->dtype, n, &(Matrix){(char *)workspace, DTYPE_FLOAT64, 1, n, n, 1});
}

void triangular_solve_vector(const Matrix *a, unsigned options, char *x, double *workspace) {
    if (a->rows <= CORNER_ORDER) {
        solve_corner(a, options, x, workspace);
        return;
    }
    const int64_t size = dtype_size(a->dtype), sooner = first_half(a->rows),
                  later = a->rows - sooner;
    const int64_t first = options & UPPER ? later : 0, second = options & UPPER ? 0 : sooner;
    const Matrix solved = matrix_part(a, first, first, sooner, sooner);
    const Matrix rest = matrix_part(a, second, second, later, later);
    triangular_solve_vector(&solved, options, x + first * size, workspace);
    Product known =
        difference(&(Grid){workspace, later, 1, 1}, matrix_part(a, second, first, later, sooner),
                   &(Grid){NULL, sooner, 1, 1});
    known.b = x + first * size;
    known.subtracts = false; /* which allows sums along vectors */
    gemm(a->dtype, &known);
    for (int64_t i = 0; BY_FLOAT(a->dtype, true, false) && i < later; i++)
        ((float *)x)[second + i] -= ((float *)workspace)[i];
    for (int64_t i = 0; BY_FLOAT(a->dtype, false, true) && i < later; i++)
        ((double *)x)[second + i] -= workspace[i];
    triangular_solve_vector(&rest, options, x + second * size, workspace);
}

/* LU */

ALWAYS_INLINE int64_t lu_singly(double *data, int64_t n, int64_t *pivots) {
    const Grid *a = &(Grid){data, n, n, grid_step(n)};
    int64_t fault = 0;
    for (int64_t j = 0; j < n; j++) {
        int64_t best = j;
        for (int64_t i = j + 1; i < n; i++)
            if (fabs(*at(a, i, j)) > fabs(*at(a, best, j)) || isnan(*at(a, i, j)))
                best = i;
        swap_rows(a, j, pivots[j] = best);
        const double *top = at(a, j, 0), pivot = top[j];
        if (pivot == 0 && !fault)
            fault = j + 1;
        for (int64_t i = j + 1; i < n; i++) {
            double *row = at(a, i, 0), multiplier = row[j] = pivot == 0 ? row[j] : row[j] / pivot;
            for (int64_t c = j + 1; c < n && c < TINY_ORDER; c++)
                row[c] -= multiplier * top[c];
        }
    }
    return fault;
}

/* The search for pivots runs down columns, so it works on a transposed copy. */
static int64_t lu_of_panel(const Lu *lu, int64_t first, int64_t width) {
    const DenseLoops *loops = dense_loops(DTYPE_FLOAT64);
    const Grid *a = &lu->grid;
    const Panel panel = {lu->panel, a->rows - first, width, grid_step(a->rows)};
    int64_t *pivots = lu->pivots + first;
    /* What lies past the end of a column is computed with, so it should be nothing slow. */
    for (int64_t c = 0; c < width; c++)
        memset(panel.columns + c * panel.step + ((panel.height - 1) & -8), 0, 8 * sizeof(double));
    loops->transpose(panel.columns, panel.step, at(a, first, first), a->step, panel.height, width);
    const int64_t fault = loops->factor_panel(&panel, pivots);
    for (int64_t j = 0; j < width; j++)
        swap_long_rows(a, first + j, pivots[j] += first);
    loops->transpose(at(a, first, first), a->step, panel.columns, panel.step, width, panel.height);
    return fault ? first + fault : 0;
}

/* Factors some columns from the diagonal down. Swaps move whole rows. */
static int64_t lu_of_columns(const Lu *lu, int64_t first, int64_t width) {
    if (width <= LU_PANEL_COLUMNS)
        return lu_of_panel(lu, first, width);
    const Grid *a = &lu->grid;
    const Matrix all = grid_as_matrix(a);
    const int64_t left = first_half(width), middle = first + left, below = a->rows - middle;
    const int64_t fault = lu_of_columns(lu, first, left);
    const Matrix corner = matrix_part(&all, first, first, left, left);
    const Grid upper = block(a, first, middle, left, width - left);
    const Grid rest = block(a, middle, middle, below, width - left);
    solve_blocked(&corner, LOWER | UNIT_DIAGONAL, &upper);
    subtract_product(&rest, matrix_part(&all, middle, first, below, left), &upper);
    const int64_t later_fault = lu_of_columns(lu, middle, width - left);
    return fault ? fault : later_fault;
}

/* The columns of a wide matrix that lie past the diagonal are right sides. */
static int64_t lu_by_halves(const Lu *lu) {
    const Grid *a = &lu->grid;
    const int64_t n = smaller(a->rows, a->columns), fault = lu_of_columns(lu, 0, n);
    const Matrix all = grid_as_matrix(a), square = matrix_part(&all, 0, 0, n, n);
    const Grid rest = block(a, 0, n, n, a->columns - n);
    if (rest.columns)
        solve_blocked(&square, LOWER | UNIT_DIAGONAL, &rest);
    return fault;
}

int64_t lu_factor(const Lu *lu) {
    const int64_t n = lu->grid.rows;
    double *data = lu->grid.data;
    if (n > TINY_ORDER)
        return lu_by_halves(lu);
    /* A constant order unrolls the loops. */
    return n == 2   ? lu_singly(data, 2, lu->pivots)
           : n == 3 ? lu_singly(data, 3, lu->pivots)
                    : lu_singly(data, n, lu->pivots);
}

void lu_solve(const Lu *lu, const Grid *b) {
    const Matrix factors = grid_as_matrix(&lu->grid);
    for (int64_t i = 0; i < b->rows; i++)
        swap_long_rows(b, i, lu->pivots[i]);
    triangular_solve(&factors, LOWER | UNIT_DIAGONAL, b);
    triangular_solve(&factors, UPPER, b);
}

double lu_parity(const Lu *lu) {
    double parity = 1;
    for (int64_t i = 0; i < lu->grid.rows; i++)
        parity = lu->pivots[i] == i ? parity : -parity;
    return parity;
}

/* det(U) inverse(U), by back substitution with every division cancelled by hand. The first pass
 * leaves element (i, j) of the inverse times the diagonal elements from i to j, and the second
 * multiplies it by the others. */
static void upper_adjugate(const Grid *u, double *weights, const Grid *out) {
    const int64_t n = u->rows;
    memset(out->data, 0, n * out->step * sizeof(double));
    for (int64_t i = n - 1; i >= 0; i--) {
        *at(out, i, i) = 1;
        double between = 1;
        for (int64_t k = i + 1; k < n; between *= *at(u, k, k), k++)
            weights[k] = *at(u, i, k) * between;
        /* A strip of columns at a time, which leaves out most of the zeros below the diagonal. */
        for (int64_t j = i + 1; j < n; j += SUBSTITUTION_ORDER) {
            const int64_t columns = smaller(n - j, SUBSTITUTION_ORDER), rows = j + columns - i - 1;
            const Grid row = block(out, i, j, 1, columns),
                       later = block(out, i + 1, j, rows, columns);
            subtract_product(&row, grid_as_matrix(&(Grid){weights + i + 1, 1, rows, 0}), &later);
        }
    }
    double before = 1;
    for (int64_t i = 0; i < n; before *= *at(u, i, i), i++) {
        double outside = before;
        for (int64_t j = n - 1; j >= i; outside *= *at(u, j, j), j--)
            *at(out, i, j) *= outside;
    }
}

/* Whether every product of neighbouring pivots, with or without one of them, is in range. */
static bool has_moderate_products(const Grid *u) {
    double product = 1;
    for (int64_t i = 0; i < u->rows; i++) {
        const double size = fabs(*at(u, i, i));
        product *= size > 0 ? size : 1;
        if (product < 0x1p-300 || product > 0x1p300)
            return false;
    }
    return true;
}

/* Divides each row of U by a power of two, so that the running product of the pivots stays near 1.
 * The adjugate then lacks the powers of all the other rows in each column. `workspace` holds 2 n.
 */
static void balanced_adjugate(const Grid *u, double *workspace, const Grid *out) {
    const int64_t n = u->rows;
    double *shifts = workspace + n, fraction = 1, total = 0;
    for (int64_t i = 0; i < n; i++) {
        const double pivot = *at(u, i, i);
        int shift = 0;
        if (isnormal(fraction * pivot))
            fraction = frexp(fraction * pivot, &shift);
        for (int64_t j = i; j < n; j++)
            *at(u, i, j) = ldexp(*at(u, i, j), -shift);
        total += shifts[i] = shift;
    }
    upper_adjugate(u, workspace, out);
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = i; j < n; j++)
            *at(out, i, j) = ldexp(*at(out, i, j), (int)fmax(-4096, fmin(total - shifts[j], 4096)));
}

/* With P A = L U, the cofactors are det(P) P.T inverse(L).T adjugate(U).T. */
void lu_cofactors(const Lu *lu, const Grid *out) {
    const int64_t n = out->rows;
    const Matrix transposed = matrix_transposed(grid_as_matrix(&lu->grid));
    const double parity = lu_parity(lu);
    (has_moderate_products(&lu->grid) ? upper_adjugate : balanced_adjugate)(&lu->grid, lu->panel,
                                                                            out);
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = i; j < n; j++) {
            const double element = *at(out, i, j);
            *at(out, i, j) = 0;
            *at(out, j, i) = parity * element;
        }
    triangular_solve(&transposed, UPPER | UNIT_DIAGONAL, out);
    for (int64_t i = n - 1; i >= 0; i--)
        swap_rows(out, i, lu->pivots[i]);
}

/* Cholesky */

static int64_t cholesky_singly(const Grid *a) {
    for (int64_t i = 0; i < a->rows; i++) {
        double *row = at(a, i, 0), root = 0;
        for (int64_t j = i; j < a->rows; j++) {
            double rest = row[j];
            for (int64_t s = 0; s < i && s < TINY_ORDER; s++)
                rest -= *at(a, s, i) * *at(a, s, j);
            if (j == i && !(rest > 0))
                return row[i] = rest, i + 1;
            row[j] = j == i ? (root = sqrt(rest)) : rest / root;
        }
    }
    return 0;
}

/* a -= u.T u, at least on and above the diagonal. */
static void subtract_square(const Grid *a, const Grid *u) {
    const int64_t n = a->rows, top = n <= SYMMETRIC_ORDER ? n : first_half(n);
    const Matrix transposed = matrix_transposed(grid_as_matrix(u));
    if (top == n) {
        subtract_product(a, transposed, u);
        return;
    }
    const Grid left = block(u, 0, 0, u->rows, top), right = block(u, 0, top, u->rows, n - top);
    const Grid first = block(a, 0, 0, top, top), between = block(a, 0, top, top, n - top);
    const Grid last = block(a, top, top, n - top, n - top);
    subtract_square(&first, &left);
    subtract_product(&between, transposed, &right);
    subtract_square(&last, &right);
}

static int64_t cholesky_by_halves(const Grid *a) {
    if (a->rows <= TINY_ORDER)
        return cholesky_singly(a);
    const int64_t top = first_half(a->rows), bottom = a->rows - top;
    const Grid first = block(a, 0, 0, top, top), between = block(a, 0, top, top, bottom);
    const Grid last = block(a, top, top, bottom, bottom);
    int64_t fault = cholesky_by_halves(&first);
    if (fault)
        return fault;
    const Matrix lower = matrix_transposed(grid_as_matrix(&first));
    solve_blocked(&lower, LOWER, &between);
    subtract_square(&last, &between);
    fault = cholesky_by_halves(&last);
    return fault ? top + fault : 0;
}

int64_t cholesky_factor(const Grid *a) {
    const int64_t fault = cholesky_by_halves(a);
    for (int64_t i = 1; i < a->rows; i++)
        memset(at(a, i, 0), 0, i * sizeof(double));
    return fault;
}

/* Overwrites g with half the lower triangle of L.T g, mirrored. A band of that takes only the rows
 * of g from its own on, and the columns up to its end. */
static void mirror_half_product(const Lu *factor, const Grid *g) {
    const Matrix upper = matrix_transposed(grid_as_matrix(&factor->grid));
    for (int64_t first = 0, n = g->rows; first < n; first += LU_PANEL_COLUMNS) {
        const int64_t stop = smaller(first + LU_PANEL_COLUMNS, n);
        const Grid band = {factor->panel, stop - first, stop, g->step};
        const Grid below = block(g, first, 0, n - first, stop);
        Product product =
            difference(&band, matrix_part(&upper, first, first, band.rows, below.rows), &below);
        product.subtracts = false;
        gemm_on_this_thread(DTYPE_FLOAT64, &product);
        for (int64_t i = first; i < stop; i++)
            for (int64_t j = 0; j <= i; j++) {
                *at(g, i, j) = *at(g, j, i) = 0.5 * *at(&band, i - first, j);
                KEEP_AS_LOOP;
            }
    }
}

/* The result is symmetric, so the second solution is for strips of columns from the diagonal down.
 */
void cholesky_gradient(const Lu *factor, const Grid *grad) {
    const int64_t n = grad->rows, strip = 32;
    const Matrix upper = matrix_transposed(grid_as_matrix(&factor->grid));
    mirror_half_product(factor, grad);
    triangular_solve(&upper, UPPER, grad);
    for (int64_t first = 0; first < n; first += strip) {
        const int64_t width = smaller(strip, n - first), rest = n - first - width;
        const Matrix corner = matrix_part(&upper, first, first, n - first, n - first);
        const Grid columns = block(grad, first, first, n - first, width);
        double *below = at(grad, first + width, first), *beside = at(grad, first, first + width);
        for (int64_t i = 1; i < width; i++)
            for (int64_t j = 0; j < i; j++) {
                const double held = *at(&columns, i, j);
                *at(&columns, i, j) = *at(&columns, j, i);
                *at(&columns, j, i) = held;
                KEEP_AS_LOOP;
            }
        dense_loops(DTYPE_FLOAT64)->transpose(below, grad->step, beside, grad->step, width, rest);
        triangular_solve(&corner, UPPER, &columns);
        dense_loops(DTYPE_FLOAT64)->transpose(beside, grad->step, below, grad->step, rest, width);
    }
}
