/* Bessel functions and their relatives. Each takes k, the order of the derivative that is wanted,
 * which is 0 for the function itself. Floats go through them as doubles. */
#pragma once

/* The scaled forms are exp(-|x|) I(x) and exp(x) K(x). */
enum { BESSEL_J, BESSEL_Y, BESSEL_I, BESSEL_K, SCALED_BESSEL_I, SCALED_BESSEL_K };

/* Of one of those kinds, for n = 0 or 1. */
double bessel(int kind, int n, int k, double x);

double spherical_bessel_j0(int k, double x);
double airy_ai(int k, double x);
