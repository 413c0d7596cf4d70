/* The special functions that the C library lacks. Floats go through them as doubles. */
#pragma once

double digamma(double x);

/* The n-th derivative of digamma, for a whole n >= 0. */
double polygamma(double n, double x);

/* The n-th derivative of log(x) - digamma(x), for a whole n >= 1 and x > 0. */
double polygamma_rest(double n, double x);

/* Hurwitz's zeta function, the sum of (q + k)^-s over k = 0, 1, 2, ..., and its derivative by s. */
double hurwitz_zeta(double s, double q);
double hurwitz_zeta_slope(double s, double q);

double inverse_erf(double y);

/* Of the standard normal distribution: the logarithm of its distribution function, that
 * logarithm's derivative, and the function's inverse. */
double log_normal_cdf(double x);
double log_normal_cdf_slope(double x);
double normal_quantile(double p);

/* log_normal_cdf_slope(-x) - x, for x >= FAR_TAIL, where the two nearly cancel. */
#define FAR_TAIL 6
double normal_hazard_excess(double x);
