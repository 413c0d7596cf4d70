/* The distribution function of the gamma distribution with shape `a` and rate 1. */
#pragma once

/* The regularized incomplete gamma functions: the lower one, and the upper one, which is 1 less
 * that but keeps its digits when it is small. */
double gamma_cdf(double a, double x);
double gamma_survival(double a, double x);

/* dx/da along the curve on which gamma_cdf(a, x) is constant. This is the derivative of a draw x by
 * its shape (Figurnov, Mohamed and Mnih, "Implicit Reparameterization Gradients", 2018). */
double gamma_quantile_slope(double a, double x);
