/* The derivative of a draw from the beta distribution with concentrations `a` and `b`. */
#pragma once

/* dx/da along the curve on which the distribution function is constant, over 1 - x. A Dirichlet
 * draw's derivatives are multiples of that (Jankowiak and Obermeyer, "Pathwise Derivatives Beyond
 * the Reparameterization Trick", 2018). */
double beta_quantile_slope(double a, double b, double x);
