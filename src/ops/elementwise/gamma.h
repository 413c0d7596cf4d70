/* What the gamma sampler needs from gamma.c. */
#pragma once

#include "ops/common/elementwise.h"

/* Takes shapes and the draws that were made with them, and gives the draws a history. */
extern const Primitive gamma_draw_op;
