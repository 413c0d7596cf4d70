#pragma once

#include "graph/primitive.h"

/* a + b * c in one pass, for any dtype but bool. */
extern const Primitive addcmul_op;
