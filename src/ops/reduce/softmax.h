#pragma once

#include "variable/variable.h"

/* Of floats. Passes NULL on. */
Variable *op_softmax(Variable *x, int dim);
