/* Giving an instance, usually of a subclass, the contents of a Variable that was built for it. */
#pragma once

#include "variable/variable.h"

/* Everything but the attributes is replaced. The old values die with `built`, which this consumes.
 */
void variable_become(Variable *self, Variable *built);
