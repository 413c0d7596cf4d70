#include "kernels/cpu/linalg/factor_plain.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/gemm.h"

/* Up to this many rows or columns are eliminated one at a time. */
#define SMALL_ORDER 8

/* Operations on elements and rows */

static inline double *at(const PlainGrid *g, int64_t row, int64_t column) {
    return g->data + ((row * g->step + column) << g->is_complex);
}

static inline Complex128 element(const PlainGrid *g, int64_t row, int64_t column) {
    const double *parts = at(g, row, column);
    return COMPLEX_OF(Complex128, parts[0], g->is_complex ? parts[1] : 0);
}

static inline void store(const PlainGrid *g, int64_t row, int64_t column, Complex128 value) {
    double *parts = at(g, row, column);
    parts[0] = RE(value);
    if (g->is_complex)
        parts[1] = IM(value);
}

static inline Complex128 conjugate(Complex128 z) {
    return COMPLEX_OF(Complex128, RE(z), -IM(z));
}

/* The measure by which LAPACK chooses pivots. */
static inline double size_of(Complex128 z) {
    return fabs(RE(z)) + fabs(IM(z));
}

/* Smith's method, which squares nothing. A real divisor divides each part alone. */
static inline Complex128 quotient(Complex128 a, Complex128 b) {
    if (IM(b) == 0)
        return COMPLEX_OF(Complex128, RE(a) / RE(b), IM(a) / RE(b));
    if (fabs(RE(b)) < fabs(IM(b)))
        a = COMPLEX_OF(Complex128, IM(a), -RE(a)), b = COMPLEX_OF(Complex128, IM(b), -RE(b));
    const double ratio = IM(b) / RE(b), divisor = RE(b) + IM(b) * ratio;
    return COMPLEX_OF(Complex128, (RE(a) + IM(a) * ratio) / divisor,
                      (IM(a) - RE(a) * ratio) / divisor);
}

/* Row `to` loses a multiple of row `from`, in the columns from `first` on. */
static inline void subtract_row(const PlainGrid *g, int64_t to, Complex128 factor, int64_t from,
                                int64_t first) {
    double *restrict out = at(g, to, first);
    const double *restrict in = at(g, from, first), re = RE(factor), im = IM(factor);
    const int64_t count = g->columns - first;
    for (int64_t j = 0; !g->is_complex && j < count; j++)
        out[j] -= re * in[j];
    for (int64_t j = 0; g->is_complex && j < count; j++) {
        out[2 * j] -= re * in[2 * j] + -im * in[2 * j + 1];
        out[2 * j + 1] -= re * in[2 * j + 1] + im * in[2 * j];
    }
}

static void divide_row(const PlainGrid *g, int64_t row, Complex128 divisor, int64_t first) {
    for (int64_t j = first; j < g->columns; j++)
        store(g, row, j, quotient(element(g, row, j), divisor));
}

static inline void swap(const PlainGrid *g, int64_t i, int64_t j, int64_t row, int64_t column) {
    const Complex128 held = element(g, i, j);
    store(g, i, j, element(g, row, column));
    store(g, row, column, held);
}

static void swap_rows(const PlainGrid *g, int64_t i, int64_t other) {
    for (int64_t j = 0; i != other && j < g->columns; j++)
        swap(g, i, j, other, j);
}

static void transpose(const PlainGrid *g) {
    for (int64_t i = 0; i < g->rows; i++)
        for (int64_t j = 0; j < i; j++)
            swap(g, i, j, j, i);
}

static PlainGrid block(const PlainGrid *g, int64_t row, int64_t column, int64_t rows,
                       int64_t columns) {
    return (PlainGrid){at(g, row, column), rows, columns, g->step, g->is_complex};
}

/* Multiplies by i, or by -i for a negative sign. */
static void turn(const PlainGrid *g, double sign) {
    for (int64_t i = 0; i < g->rows; i++)
        for (double *z = at(g, i, 0), *end = z + 2 * g->columns; z < end; z += 2) {
            const double re = z[0];
            z[0] = -sign * z[1], z[1] = sign * re;
        }
}

/* out -= a b. With the parts of b's rows side by side, that is a real product for each of a's. */
static void subtract_product(PlainGrid out, PlainGrid a, PlainGrid b) {
    const int parts = 1 + out.is_complex;
    Product p = {
        .out = (char *)out.data,
        .a = (const char *)a.data,
        .b = (const char *)b.data,
        .m = out.rows,
        .n = parts * out.columns,
        .k = b.rows,
        .out_row = parts * out.step,
        .a_row = parts * a.step,
        .a_column = parts,
        .b_row = parts * b.step,
        .b_column = 1,
        .subtracts = true,
    };
    gemm(DTYPE_FLOAT64, &p);
    if (!out.is_complex)
        return;
    p.a += sizeof(double);
    turn(&out, -1);
    gemm(DTYPE_FLOAT64, &p);
    turn(&out, 1);
}

/* Triangular systems and LU */

static void substitute(const PlainGrid *a, unsigned options, const PlainGrid *b) {
    const int64_t n = a->rows;
    for (int64_t done = 0; done < n; done++) {
        const int64_t i = options & UPPER ? n - 1 - done : done;
        const int64_t first = options & UPPER ? i + 1 : 0;
        for (int64_t j = first; j < first + done; j++)
            subtract_row(b, i, element(a, i, j), j, 0);
        if (!(options & UNIT_DIAGONAL))
            divide_row(b, i, element(a, i, i), 0);
    }
}

void plain_triangular_solve(const PlainGrid *a, unsigned options, const PlainGrid *b) {
    if (a->rows <= SMALL_ORDER) {
        substitute(a, options, b);
        return;
    }
    const int64_t sooner = a->rows / 2, later = a->rows - sooner;
    const int64_t first = options & UPPER ? later : 0, second = options & UPPER ? 0 : sooner;
    const PlainGrid corners[] = {block(a, first, first, sooner, sooner),
                                 block(a, second, second, later, later)};
    const PlainGrid solved = block(b, first, 0, sooner, b->columns);
    const PlainGrid rest = block(b, second, 0, later, b->columns);
    plain_triangular_solve(&corners[0], options, &solved);
    subtract_product(rest, block(a, second, first, later, sooner), solved);
    plain_triangular_solve(&corners[1], options, &rest);
}

/* Factors the columns from `first` up to `stop`, and leaves the later ones but for the swaps. */
static int64_t lu_singly(const PlainGrid *whole, int64_t first, int64_t stop, int64_t *pivots,
                         bool swaps) {
    const PlainGrid left = block(whole, 0, 0, whole->rows, stop), *a = &left;
    int64_t fault = 0;
    for (int64_t j = first; j < smaller(a->rows, stop); j++) {
        int64_t best = j;
        for (int64_t i = j + 1; swaps && i < a->rows; i++) {
            const double size = size_of(element(a, i, j));
            if (size > size_of(element(a, best, j)) || isnan(size))
                best = i;
        }
        swap_rows(whole, j, pivots[j] = best);
        const Complex128 pivot = element(a, j, j);
        if (pivot == 0 && !fault)
            fault = j + 1;
        for (int64_t i = j + 1; i < a->rows; i++) {
            if (pivot != 0 || element(a, i, j) != 0)
                store(a, i, j, quotient(element(a, i, j), pivot));
            subtract_row(a, i, element(a, i, j), j, j + 1);
        }
    }
    return fault;
}

int64_t plain_lu_factor(const PlainGrid *a, int64_t *pivots, bool swaps) {
    return lu_singly(a, 0, a->columns, pivots, swaps);
}

static int64_t lu_of_columns(const PlainGrid *a, int64_t first, int64_t stop, int64_t *pivots,
                             bool swaps) {
    const int64_t steps = smaller(a->rows, stop) - first;
    if (steps <= SMALL_ORDER)
        return lu_singly(a, first, stop, pivots, swaps);
    const int64_t left = steps / 2, middle = first + left, below = a->rows - middle;
    const int64_t fault = lu_of_columns(a, first, middle, pivots, swaps);
    const PlainGrid corner = block(a, first, first, left, left);
    const PlainGrid upper = block(a, first, middle, left, stop - middle);
    plain_triangular_solve(&corner, LOWER | UNIT_DIAGONAL, &upper);
    subtract_product(block(a, middle, middle, below, stop - middle),
                     block(a, middle, first, below, left), upper);
    const int64_t later_fault = lu_of_columns(a, middle, stop, pivots, swaps);
    return fault ? fault : later_fault;
}

int64_t plain_lu_by_halves(const PlainGrid *a, int64_t *pivots, bool swaps) {
    return smaller(a->rows, a->columns) < 6 * SMALL_ORDER
               ? plain_lu_factor(a, pivots, swaps)
               : lu_of_columns(a, 0, a->columns, pivots, swaps);
}

void plain_lu_solve(const PlainGrid *lu, const int64_t *pivots, const PlainGrid *b) {
    for (int64_t i = 0; i < b->rows; i++)
        swap_rows(b, i, pivots[i]);
    plain_triangular_solve(lu, LOWER | UNIT_DIAGONAL, b);
    plain_triangular_solve(lu, UPPER, b);
}

/* Determinants and cofactors */

Complex128 scaled_value(Scaled x) {
    const int exponent = (int)larger(-4096, smaller(x.exponent, 4096));
    return exponent ? COMPLEX_OF(Complex128, ldexp(RE(x.fraction), exponent),
                                 ldexp(IM(x.fraction), exponent))
                    : x.fraction;
}

/* The fraction is rescaled only once it is far from 1. */
static Scaled moderated(Scaled x) {
    const double size = size_of(x.fraction);
    if ((size > 0x1p-100 && size < 0x1p100) || size == 0 || !isfinite(size))
        return x;
    const int shift = ilogb(size);
    return (Scaled){scaled_value((Scaled){x.fraction, -shift}), x.exponent + shift};
}

static Scaled times(Scaled x, Complex128 factor) {
    const Scaled y = moderated((Scaled){factor, x.exponent});
    return moderated((Scaled){x.fraction * y.fraction, y.exponent});
}

static Scaled parity(const int64_t *pivots, int64_t n) {
    double sign = 1;
    for (int64_t i = 0; i < n; i++)
        sign = pivots[i] == i ? sign : -sign;
    return (Scaled){sign, 0};
}

Scaled plain_lu_determinant(const PlainGrid *lu, const int64_t *pivots) {
    Scaled product = parity(pivots, lu->rows);
    for (int64_t i = 0; i < lu->rows; i++)
        product = times(product, element(lu, i, i));
    return product;
}

/* det(U) inverse(U), with every division cancelled as in factor.c. Each row of U is first divided
 * by the power of two that keeps the running product of the pivots moderate. */
static void upper_adjugate(const PlainGrid *u, Scaled running, int64_t *shifts,
                           const PlainGrid *out) {
    const int64_t n = u->rows;
    Complex128 before = running.fraction;
    for (int64_t i = 0; i < n; i++) {
        const Scaled next = element(u, i, i) == 0 ? running : times(running, element(u, i, i));
        shifts[i] = next.exponent - running.exponent, running = next;
        for (int64_t j = i; j < n; j++)
            store(u, i, j, scaled_value((Scaled){element(u, i, j), -shifts[i]}));
    }
    memset(out->data, 0, (n * n << out->is_complex) * sizeof(double));
    for (int64_t i = n - 1; i >= 0; i--) {
        Complex128 between = 1;
        store(out, i, i, 1);
        for (int64_t k = i + 1; k < n; between *= element(u, k, k), k++)
            subtract_row(out, i, element(u, i, k) * between, k, k);
    }
    for (int64_t i = 0; i < n; before *= element(u, i, i), i++) {
        Complex128 outside = before;
        for (int64_t j = n - 1; j >= i; outside *= element(u, j, j), j--)
            store(
                out, i, j,
                scaled_value((Scaled){element(out, i, j) * outside, running.exponent - shifts[j]}));
    }
}

void plain_lu_cofactors(const PlainGrid *lu, int64_t *pivots, const PlainGrid *out) {
    upper_adjugate(lu, parity(pivots, lu->rows), pivots + lu->rows, out);
    transpose(out);
    transpose(lu);
    plain_triangular_solve(lu, UPPER | UNIT_DIAGONAL, out);
    for (int64_t i = lu->rows - 1; i >= 0; i--)
        swap_rows(out, i, pivots[i]);
}

/* Cholesky */

int64_t plain_cholesky_factor(const PlainGrid *a) {
    int64_t fault = 0;
    for (int64_t i = 0; i < a->rows; i++) {
        for (int64_t s = 0; !fault && s < i; s++)
            subtract_row(a, i, conjugate(element(a, s, i)), s, i);
        memset(at(a, i, 0), 0, (i << a->is_complex) * sizeof(double));
        const double rest = RE(element(a, i, i));
        if (fault || (fault = rest > 0 ? 0 : i + 1))
            continue;
        divide_row(a, i, sqrt(rest), i + 1);
        store(a, i, i, sqrt(rest));
    }
    return fault;
}

/* LDL */

/* The element across the diagonal from this one. */
static Complex128 mirrored(const PlainGrid *a, int64_t row, int64_t column, bool is_hermitian) {
    return is_hermitian ? conjugate(element(a, row, column)) : element(a, row, column);
}

/* Completes row and column i from the upper triangle, from `first` on. */
static void complete(const PlainGrid *a, int64_t i, int64_t first, bool is_hermitian) {
    for (int64_t j = first; j < i; j++)
        store(a, i, j, mirrored(a, j, i, is_hermitian));
    for (int64_t j = i + 1; j < a->rows; j++)
        store(a, j, i, mirrored(a, i, j, is_hermitian));
    if (is_hermitian)
        store(a, i, i, RE(element(a, i, i)));
}

/* The row of the largest element in a column, from row `first` on and off the diagonal. */
static int64_t largest_off_diagonal(const PlainGrid *a, int64_t column, int64_t first,
                                    double *size) {
    int64_t best = column;
    *size = 0;
    for (int64_t i = first; i < a->rows; i++)
        if (i != column && size_of(element(a, i, column)) > *size)
            *size = size_of(element(a, best = i, column));
    return best;
}

/* The order of the block of D at k, whose last row is to swap with `*other`. */
static int choose_block(const PlainGrid *a, int64_t k, bool is_hermitian, int64_t *other) {
    complete(a, k, k, is_hermitian);
    const double bound = (1 + sqrt(17)) / 8, own = size_of(element(a, k, k));
    double in_column, in_row;
    const int64_t rival = largest_off_diagonal(a, k, k, &in_column);
    complete(a, rival, k, is_hermitian);
    largest_off_diagonal(a, rival, k, &in_row);
    const bool keeps = !(own < bound * in_column && own < bound * in_column * (in_column / in_row));
    *other = keeps ? k : rival;
    return keeps || size_of(element(a, rival, rival)) >= bound * in_row ? 1 : 2;
}

/* Overwrites x with the solution of [[a, b], [c, d]] y = x, where b and c are the large ones. */
static void solve_pair(Complex128 a, Complex128 b, Complex128 c, Complex128 d, Complex128 *x) {
    const Complex128 p = quotient(a, b), q = quotient(d, c);
    const Complex128 first = quotient(x[0], b), second = quotient(x[1], c);
    x[0] = quotient(q * first - second, p * q - 1);
    x[1] = quotient(p * second - first, p * q - 1);
}

/* Overwrites row i of the block's columns with the multiples of its rows that would clear them. */
static void find_multipliers(const PlainGrid *a, int64_t k, int order, int64_t i) {
    Complex128 factors[] = {element(a, i, k), element(a, i, k + order - 1)};
    if (order == 1)
        factors[0] = quotient(factors[0], element(a, k, k));
    else
        solve_pair(element(a, k, k), element(a, k + 1, k), element(a, k, k + 1),
                   element(a, k + 1, k + 1), factors);
    for (int j = 0; j < order; j++)
        store(a, i, k + j, factors[j]);
}

/* Some rows of g, from row `to` on, lose multiples of those from row `from` on, in the columns from
 * `first` on. The multipliers have a row for each of the former, and a column for each of the
 * latter. */
static void subtract_rows(const PlainGrid *g, int64_t to, PlainGrid multipliers, int64_t from,
                          int64_t first) {
    const int64_t columns = g->columns - first;
    if (!g->is_complex && columns > SMALL_ORDER) {
        subtract_product(block(g, to, first, multipliers.rows, columns), multipliers,
                         block(g, from, first, multipliers.columns, columns));
        return;
    }
    for (int64_t j = 0; j < multipliers.columns; j++)
        for (int64_t i = 0; i < multipliers.rows; i++)
            subtract_row(g, to + i, element(&multipliers, i, j), from + j, first);
}

/* The upper triangle is updated in bands of this many rows. */
#define BAND_ROWS 24

/* What is yet to be factored is kept in its upper triangle. Rows and columns are completed from
 * that before they are searched or swapped. */
int64_t plain_ldl_factor(const PlainGrid *a, int32_t *pivots, bool is_hermitian) {
    const int64_t n = a->rows;
    int64_t fault = 0, other;
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j <= i; j++)
            store(a, j, i, mirrored(a, i, j, is_hermitian));
    for (int64_t k = 0, order; k < n; k += order) {
        order = choose_block(a, k, is_hermitian, &other);
        const int64_t last = k + order - 1;
        if (order == 2)
            complete(a, last, k, is_hermitian);
        for (int64_t j = k; last != other && j < n; j++)
            swap(a, last, j, other, j);
        for (int64_t i = k; last != other && i < n; i++)
            swap(a, i, last, i, other);
        pivots[k] = pivots[last] = (int32_t)(order == 1 ? other + 1 : -other - 1);
        const bool is_zero = order == 1 && element(a, k, k) == 0;
        if (is_zero && !fault)
            fault = k + 1;
        for (int64_t i = last + 1; !is_zero && i < n; i++)
            find_multipliers(a, k, (int)order, i);
        for (int64_t i = last + 1; !is_zero && i < n; i += BAND_ROWS)
            subtract_rows(a, i, block(a, i, k, smaller(n - i, BAND_ROWS), order), k, i);
    }
    for (int64_t i = 0; i + 1 < n; i++)
        memset(at(a, i, i + 1), 0, ((n - i - 1) << a->is_complex) * sizeof(double));
    return fault;
}

static bool are_ldl_pivots(const int32_t *pivots, int64_t n) {
    for (int64_t k = 0; k < n; k++)
        if (pivots[k] == 0 || llabs(pivots[k]) > n ||
            (pivots[k] < 0 && (++k == n || pivots[k] != pivots[k - 1])))
            return false;
    return true;
}

static void solve_block(const PlainGrid *ld, int64_t k, int64_t last, bool is_hermitian,
                        const PlainGrid *b) {
    if (k == last)
        divide_row(b, k, element(ld, k, k), 0);
    for (int64_t j = 0; k < last && j < b->columns; j++) {
        Complex128 x[] = {element(b, k, j), element(b, last, j)};
        solve_pair(element(ld, k, k), mirrored(ld, last, k, is_hermitian), element(ld, last, k),
                   element(ld, last, last), x);
        store(b, k, j, x[0]);
        store(b, last, j, x[1]);
    }
}

bool plain_ldl_solve(const PlainGrid *ld, const int32_t *pivots, bool is_hermitian,
                     const PlainGrid *b) {
    const int64_t n = ld->rows;
    if (!are_ldl_pivots(pivots, n))
        return false;
    for (int64_t k = 0, last; k < n; k = last + 1) {
        last = k + (pivots[k] < 0);
        swap_rows(b, last, llabs(pivots[k]) - 1);
        subtract_rows(b, last + 1, block(ld, last + 1, k, n - last - 1, last - k + 1), k, 0);
        solve_block(ld, k, last, is_hermitian, b);
    }
    for (int64_t last = n - 1, k; last >= 0; last = k - 1) {
        k = last - (pivots[last] < 0);
        for (int64_t j = k; j <= last; j++)
            for (int64_t i = last + 1; i < n; i++)
                store(ld, j, i, mirrored(ld, i, j, is_hermitian));
        subtract_rows(b, k, block(ld, k, last + 1, last - k + 1, n - last - 1), last + 1, 0);
        swap_rows(b, last, llabs(pivots[last]) - 1);
    }
    return true;
}
