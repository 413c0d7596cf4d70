/* Reflections reduce the matrix to a band, and QR steps with Wilkinson's shift then make that
 * diagonal (G. Golub and C. Van Loan, "Matrix Computations", chapter 8). */
#include "kernels/cpu/linalg/small_spectra.h"

#include <math.h>

#define SIDE SMALL_SPECTRUM_SIDE
#define MOST_STEPS (10 * SIDE)
/* Fourth powers of elements up to this stay in range. */
#define LARGEST_ELEMENT 0x1p200
/* A smaller sum of squares may have lost its terms. It is made NaN, which then spreads. */
#define LEAST_SQUARES 0x1p-900

/* An orthogonal matrix that undergoes all that is done to one side of the input. Its rows end as
 * the vectors. The size is 0 if those are not wanted. */
typedef struct {
    int size;
    double rows[SIDE][SIDE];
} Basis;

/* The diagonal and the one beside it. A symmetric matrix has the left basis alone. */
typedef struct {
    double d[SIDE], e[SIDE];
    Basis left, right;
} Band;

static inline double root(double squares) {
    return squares > LEAST_SQUARES ? sqrt(squares) : NAN;
}

/* Makes v the vector of the reflection I - scale v v.T that turns it into (*first, 0, ...), and
 * returns the scale. */
static double make_reflection(double *v, int length, double *first) {
    double squares = v[0] * v[0];
    bool is_done = true;
    for (int i = 1; i < length; i++)
        squares += v[i] * v[i], is_done &= v[i] == 0;
    *first = is_done ? v[0] : -copysign(root(squares), v[0]);
    v[0] -= *first;
    return is_done ? 0 : -1 / (*first * v[0]);
}

typedef struct {
    double c, s, length;
} Rotation;

static inline Rotation rotation(double x, double z) {
    const double length = root(x * x + z * z);
    return (Rotation){x / length, z / length, length};
}

static inline void start_basis(Basis *basis, int size) {
    basis->size = size;
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++)
            basis->rows[i][j] = i == j;
}

/* Of the rows from `first` on, where v starts. */
static inline void reflect_basis(Basis *basis, int first, const double *v, double scale) {
    for (int c = 0; scale != 0 && c < basis->size; c++) {
        double along = 0;
        for (int i = first; i < basis->size; i++)
            along += v[i - first] * basis->rows[i][c];
        for (int i = first; i < basis->size; i++)
            basis->rows[i][c] -= scale * along * v[i - first];
    }
}

/* Of rows k and k + 1. */
static inline void rotate_basis(Basis *basis, int k, Rotation r) {
    for (int c = 0; c < basis->size; c++) {
        const double x = basis->rows[k][c], z = basis->rows[k + 1][c];
        basis->rows[k][c] = r.c * x + r.s * z;
        basis->rows[k + 1][c] = r.c * z - r.s * x;
    }
}

/* The eigenvalue of [[a, b], [b, c]] that is nearer to c. */
static double wilkinson_shift(double a, double b, double c) {
    const double half = (a - c) / 2;
    return c - b * b / (half + copysign(root(half * half + b * b), half));
}

static void tridiagonal_step(Band *band, int first, int last) {
    double *d = band->d, *e = band->e;
    double x = d[first] - wilkinson_shift(d[last - 1], e[last - 1], d[last]), z = e[first];
    for (int k = first; k < last; k++) {
        const Rotation r = rotation(x, z);
        rotate_basis(&band->left, k, r);
        const double t = r.s * (d[k + 1] - d[k]) + 2 * r.c * e[k];
        if (k > first)
            e[k - 1] = r.length;
        d[k] += r.s * t, d[k + 1] -= r.s * t;
        x = e[k] = r.c * t - e[k];
        if (k + 1 < last)
            z = r.s * e[k + 1], e[k + 1] *= r.c;
    }
}

static void bidiagonal_step(Band *band, int first, int last) {
    double *d = band->d, *e = band->e;
    const double above = last - 1 > first ? e[last - 2] : 0;
    const double shift =
        wilkinson_shift(d[last - 1] * d[last - 1] + above * above, d[last - 1] * e[last - 1],
                        d[last] * d[last] + e[last - 1] * e[last - 1]);
    double x = d[first] * d[first] - shift, z = d[first] * e[first];
    for (int k = first; k < last; k++) {
        const Rotation right = rotation(x, z);
        if (k > first)
            e[k - 1] = right.length;
        const Rotation left = rotation(right.c * d[k] + right.s * e[k], right.s * d[k + 1]);
        const double beside = right.c * e[k] - right.s * d[k], next = right.c * d[k + 1];
        rotate_basis(&band->right, k, right);
        rotate_basis(&band->left, k, left);
        d[k] = left.length;
        x = e[k] = left.c * beside + left.s * next;
        d[k + 1] = left.c * next - left.s * beside;
        if (k + 1 < last)
            z = left.s * e[k + 1], e[k + 1] *= left.c;
    }
}

static inline bool splits_at(const Band *band, int i) {
    return fabs(band->e[i]) <= 0x1p-53 * (fabs(band->d[i]) + fabs(band->d[i + 1]));
}

/* Whether it converged, which a band with NaN in it does not. */
static inline bool diagonalize(Band *band, int n, void (*step)(Band *, int, int)) {
    for (int last = n - 1, steps = 0; last > 0;) {
        int first = last;
        while (first > 0 && !splits_at(band, first - 1))
            first--;
        if (first == last)
            last--;
        else if (steps++ == MOST_STEPS || isnan(band->d[last]))
            return false;
        else
            step(band, first, last);
    }
    return true;
}

/* Inserts the value among `count` ascending ones, or with a sign of -1 descending ones. `order`
 * tells when each came. */
static inline void insert(double *values, int *order, int count, double value, int sign) {
    int at = count;
    for (; at > 0 && sign * values[at - 1] > sign * value; at--)
        values[at] = values[at - 1], order[at] = order[at - 1];
    values[at] = value, order[at] = count;
}

/* Writes `count` vectors, which lie `apart`, with `step` between their elements. */
static void write_vectors(const Basis *basis, const int *order, int count, double *out, int apart,
                          int step) {
    for (int j = 0; j < count; j++)
        for (int i = 0; i < basis->size; i++)
            out[j * apart + i * step] = basis->rows[order[j]][i];
}

bool small_eigenvalues(const double *given, int n, bool reads_upper, double *values,
                       double *vectors) {
    double a[SIDE][SIDE], w[SIDE];
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++)
            if (!(fabs(a[i][j] = a[j][i] = given[reads_upper ? i * n + j : j * n + i]) <
                  LARGEST_ELEMENT))
                return false;
    Band band;
    start_basis(&band.left, vectors ? n : 0);
    for (int j = 0; j < n - 1; j++) {
        const double *v = a[j], scale = make_reflection(a[j] + j + 1, n - j - 1, &band.e[j]);
        reflect_basis(&band.left, j + 1, v + j + 1, scale);
        double along = 0;
        for (int i = j + 1; scale != 0 && i < n; i++) {
            double sum = 0;
            for (int c = j + 1; c < n; c++)
                sum += a[i][c] * v[c];
            w[i] = scale * sum, along += w[i] * v[i];
        }
        for (int i = j + 1; scale != 0 && i < n; i++)
            w[i] -= scale / 2 * along * v[i];
        for (int i = j + 1; scale != 0 && i < n; i++)
            for (int c = j + 1; c < n; c++)
                a[i][c] -= v[i] * w[c] + w[i] * v[c];
    }
    for (int j = 0; j < n; j++)
        band.d[j] = a[j][j];
    if (!diagonalize(&band, n, tridiagonal_step))
        return false;
    int order[SIDE];
    for (int j = 0; j < n; j++)
        insert(values, order, j, band.d[j], 1);
    if (vectors)
        write_vectors(&band.left, order, n, vectors, n, 1);
    return true;
}

/* Reflects `count` vectors so that the first becomes (*first, 0, ...). */
static inline void reduce_first(double *x, int count, int apart, int length, int step,
                                double *first, Basis *basis) {
    double v[SIDE];
    for (int i = 0; i == 0 || i < length; i++)
        v[i] = x[i * step];
    const double scale = make_reflection(v, length, first);
    reflect_basis(basis, basis->size - length, v, scale);
    for (int c = 1; scale != 0 && c < count; c++) {
        double *other = x + c * apart, along = 0;
        for (int i = 0; i < length; i++)
            along += v[i] * other[i * step];
        for (int i = 0; i < length; i++)
            other[i * step] -= scale * along * v[i];
    }
}

bool small_singular_values(const double *given, int m, int n, double *values, double *u,
                           double *vh) {
    const int count = m < n ? m : n, length = m < n ? n : m;
    double a[SIDE * SIDE];
    for (int j = 0; j < count; j++)
        for (int i = 0; i < length; i++)
            if (!(fabs(a[j * SIDE + i] = given[m < n ? i * m + j : j * m + i]) < LARGEST_ELEMENT))
                return false;
    Band band;
    start_basis(&band.left, u ? length : 0);
    start_basis(&band.right, u ? count : 0);
    for (int j = 0; j < count; j++) {
        double *corner = a + j * SIDE + j;
        reduce_first(corner, count - j, SIDE, length - j, 1, &band.d[j], &band.left);
        if (j + 1 < count)
            reduce_first(corner + SIDE, length - j, 1, count - j - 1, SIDE, &band.e[j],
                         &band.right);
    }
    if (!diagonalize(&band, count, bidiagonal_step))
        return false;
    int order[SIDE];
    for (int j = 0; j < count; j++) {
        insert(values, order, j, fabs(band.d[j]), -1);
        for (int i = 0; band.d[j] < 0 && i < band.right.size; i++)
            band.right.rows[j][i] *= -1;
    }
    /* LAPACK can find more digits of a value that is tiny beside the largest. */
    if (!(values[count - 1] > 0x1p-20 * values[0]))
        return false;
    if (u) {
        write_vectors(m < n ? &band.right : &band.left, order, count, u, m, 1);
        write_vectors(m < n ? &band.left : &band.right, order, count, vh, 1, count);
    }
    return true;
}
