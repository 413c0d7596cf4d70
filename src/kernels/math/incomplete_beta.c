#include "kernels/math/incomplete_beta.h"

#include <math.h>
#include <stdbool.h>

#include "kernels/math/incomplete_gamma.h"
#include "kernels/math/special_math.h"

/* The fraction's steps grow as the root of the smaller concentration. From here an expansion, whose
 * relative error is about the inverse of that, replaces it. */
#define LARGE_CONCENTRATION 1e7
/* It also loses digits as one concentration dwarfs the other. From this ratio the logarithm of the
 * larger share is a scaled gamma draw, with a relative error of about the ratio's inverse square.
 */
#define LARGE_RATIO 1e4
#define MAX_FRACTION_STEPS 10000
#define FRACTION_TOLERANCE 1e-11

/* A number, and its derivative by the concentration in question. */
typedef struct {
    double value, slope;
} Sloped;

/* For 1 + t1 / (1 + t2 / ...): the last two numerators and denominators of its convergents. */
typedef struct {
    Sloped top[2], bottom[2];
} Fraction;

static void add_term(Sloped *last_two, double term, double term_slope, double scale) {
    Sloped next = {(last_two[1].value + term * last_two[0].value) * scale,
                   (last_two[1].slope + term * last_two[0].slope + term_slope * last_two[0].value) *
                       scale};
    last_two[0].value = last_two[1].value * scale;
    last_two[0].slope = last_two[1].slope * scale;
    last_two[1] = next;
}

/* The probability below y for concentrations p and q is y^p (1 - y)^q / (p B(p, q)) over this
 * fraction (DLMF 8.17.22). The slope is of its logarithm, by p if `by_first` and otherwise by q. */
static Sloped beta_fraction(double p, double q, double y, bool by_first) {
    const double dp = by_first, dq = !by_first;
    const double unit = 1 / (1 + (by_first ? p : q)); /* of slopes */
    Fraction f = {{{1, 0}, {1, 0}}, {{0, 0}, {1, 0}}};
    Sloped found = {1, 0};
    double scale = 1, before = 1 / p; /* 1 / (p + 2m) */
    for (int m = 0; m < MAX_FRACTION_STEPS; m++) {
        double middle = 1 / (p + 2 * m + 1), after = 1 / (p + 2 * m + 2);
        double odd = -(p + m) * before * (p + q + m) * middle * y;
        double odd_slope =
            -(dp * (p + q + m) + (p + m)) * before * middle * y - dp * odd * (before + middle);
        double even = (m + 1) * middle * (q - m - 1) * after * y;
        double even_slope = dq * (m + 1) * middle * after * y - dp * even * (middle + after);
        add_term(f.top, odd, odd_slope, scale);
        add_term(f.bottom, odd, odd_slope, scale);
        add_term(f.top, even, even_slope, 1);
        add_term(f.bottom, even, even_slope, 1);
        scale = 1 / f.bottom[1].value;
        before = after;

        const Sloped last = found;
        found.value = f.top[1].value * scale;
        found.slope = f.top[1].slope / f.top[1].value - f.bottom[1].slope * scale;
        if (!(fabs(found.value - last.value) > FRACTION_TOLERANCE * fabs(found.value) ||
              fabs(found.slope - last.slope) > FRACTION_TOLERANCE * (fabs(found.slope) + unit)))
            break;
    }
    return found;
}

/* digamma(a + b) - digamma(a), which keeps its digits where a is large. */
static double digamma_rise(double a, double b) {
    if (a < 1000)
        return digamma(a + b) - digamma(a);
    double gap = b / (a + b) / a; /* between the inverses */
    return log1p(b / a) + gap * (0.5 + (1 / a + 1 / (a + b)) / 12);
}

double beta_quantile_slope(double a, double b, double x) {
    if (!(a > 0 && b >= 0 && x >= 0 && x <= 1) || isinf(a + b))
        return NAN;
    if (b == 0 || x == 0 || x == 1)
        return 0; /* the ends of the support stay where they are */
    if (a >= LARGE_CONCENTRATION && b >= LARGE_CONCENTRATION) {
        double excess = x * (a + b) / a - 1;
        return x / a * (excess == 0 ? 1 : log1p(excess) / excess);
    }
    if (a > LARGE_RATIO * (b + 1))
        return -x * log(x) / (1 - x) / (a + (b - 1) / 2);
    if (b > LARGE_RATIO * (a + 1)) {
        double rate = b + (a - 1) / 2, draw = -log1p(-x);
        return (gamma_quantile_slope(a, rate * draw) - draw / 2) / rate;
    }
    /* For a small share the fraction below x stays the quicker one a little past the mean. */
    if (x < (a + (b > 10 * (a + 4) ? 4 : 1)) / (a + b + 2)) {
        Sloped below = beta_fraction(a, b, x, true);
        return -x / a / below.value * (log(x) + digamma_rise(a, b) - 1 / a - below.slope);
    }
    Sloped above = beta_fraction(b, a, 1 - x, false);
    return x / b / above.value * (log(x) + digamma_rise(a, b) - above.slope);
}
