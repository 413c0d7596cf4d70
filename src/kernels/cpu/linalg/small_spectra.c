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

/* The diagonal and the one beside it. */
typedef struct {
    double d[SIDE], e[SIDE];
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

/* Inserts the value among `count` ascending ones, or with a sign of -1 descending ones. */
static inline void insert(double *values, int count, double value, int sign) {
    for (; count > 0 && sign * values[count - 1] > sign * value; count--)
        values[count] = values[count - 1];
    values[count] = value;
}

bool small_eigenvalues(const double *given, int n, bool reads_upper, double *values) {
    double a[SIDE][SIDE], w[SIDE];
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++)
            if (!(fabs(a[i][j] = a[j][i] = given[reads_upper ? i * n + j : j * n + i]) <
                  LARGEST_ELEMENT))
                return false;
    Band band;
    for (int j = 0; j < n - 1; j++) {
        const double *v = a[j], scale = make_reflection(a[j] + j + 1, n - j - 1, &band.e[j]);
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
    for (int j = 0; j < n; j++)
        insert(values, j, band.d[j], 1);
    return true;
}

/* Reflects `count` vectors so that the first becomes (*first, 0, ...). */
static inline void reduce_first(double *x, int count, int apart, int length, int step,
                                double *first) {
    double v[SIDE];
    for (int i = 0; i == 0 || i < length; i++)
        v[i] = x[i * step];
    const double scale = make_reflection(v, length, first);
    for (int c = 1; scale != 0 && c < count; c++) {
        double *other = x + c * apart, along = 0;
        for (int i = 0; i < length; i++)
            along += v[i] * other[i * step];
        for (int i = 0; i < length; i++)
            other[i * step] -= scale * along * v[i];
    }
}

bool small_singular_values(const double *given, int m, int n, double *values) {
    const int count = m < n ? m : n, length = m < n ? n : m;
    double a[SIDE * SIDE];
    for (int j = 0; j < count; j++)
        for (int i = 0; i < length; i++)
            if (!(fabs(a[j * SIDE + i] = given[m < n ? i * m + j : j * m + i]) < LARGEST_ELEMENT))
                return false;
    Band band;
    for (int j = 0; j < count; j++) {
        double *corner = a + j * SIDE + j;
        reduce_first(corner, count - j, SIDE, length - j, 1, &band.d[j]);
        if (j + 1 < count)
            reduce_first(corner + SIDE, length - j, 1, count - j - 1, SIDE, &band.e[j]);
    }
    if (!diagonalize(&band, count, bidiagonal_step))
        return false;
    for (int j = 0; j < count; j++)
        insert(values, j, fabs(band.d[j]), -1);
    /* LAPACK can find more digits of a value that is tiny beside the largest. */
    return values[count - 1] > 0x1p-20 * values[0];
}
