/* The arithmetic that only a few other files build on. ops/common/elementwise.h has the rest. */
#pragma once

#include "graph/primitive.h"

extern const Primitive fmod_op;
